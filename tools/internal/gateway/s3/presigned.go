package s3

import (
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"
)

func presigned(query url.Values) bool {
	return query.Has("X-Amz-Signature") || query.Has("AWSAccessKeyId")
}

// signatureParameters are those of a presigned URL that stand for no header.
var signatureParameters = []string{"X-Amz-Algorithm", "X-Amz-Credential", "X-Amz-Date", "X-Amz-Expires", "X-Amz-Signedheaders", "X-Amz-Signature"}

// hoistedHeader returns the request's headers, with those that the maker of a presigned URL has moved into it.
func (r *request) hoistedHeader() http.Header {
	if !presigned(r.query) {
		return r.in.Header
	}
	header := r.in.Header.Clone()
	for name, values := range r.query {
		name = http.CanonicalHeaderKey(name)
		if isAmazons(name) && !slices.Contains(signatureParameters, name) || name == "Content-Type" || name == "Content-Md5" {
			header[name] = values
		}
	}
	return header
}

func (r *request) checkPresigned(c fiber.Ctx, known accounts, streamed bool) (err error) {
	if r.query.Has("X-Amz-Signature") {
		err = middlewares.VerifyPresignedV4Signature(noRoot, known, r.handler.Region, streamed)(c)
	} else {
		err = r.checkVersion2(c, known)
	}
	for name, values := range r.header {
		if r.in.Header[name] == nil && (!strings.Contains(name, "-Checksum-") || isRealChecksum(name, values[0])) {
			c.Request().Header.Set(name, values[0])
		}
	}
	return err
}

// isRealChecksum reports whether a header has the checksum of some bytes. Some SDKs put that of an empty body
// into each URL, since they have not seen the real one.
func isRealChecksum(name, value string) bool {
	algorithm := types.ChecksumAlgorithm(strings.ToUpper(strings.TrimPrefix(name, "X-Amz-Checksum-")))
	if !slices.Contains(algorithms, algorithm) {
		return false
	}
	empty, err := computeChecksum(strings.NewReader(""), algorithm)
	return err == nil && value != empty.value
}

// version2Parameters are those that a signature of version 2 covers, in order.
var version2Parameters = []string{
	"delete", "location", "partNumber", "response-cache-control", "response-content-disposition", "response-content-encoding",
	"response-content-language", "response-content-type", "response-expires", "tagging", "uploadId", "uploads", "versionId",
}

// checkVersion2 checks the older kind of presigned URL, which the front end refuses and boto3 makes by default.
func (r *request) checkVersion2(c fiber.Ctx, known accounts) error {
	account, err := known.GetUserAccount(r.query.Get("AWSAccessKeyId"))
	if err != nil {
		return err
	}
	mac := hmac.New(sha1.New, []byte(account.Secret))
	mac.Write([]byte(r.version2Text()))
	if !hmac.Equal([]byte(base64.StdEncoding.EncodeToString(mac.Sum(nil))), []byte(r.query.Get("Signature"))) {
		return s3err.GetAPIError(s3err.ErrSignatureDoesNotMatch)
	} else if expires, _ := strconv.ParseInt(r.query.Get("Expires"), 10, 64); expires < time.Now().Unix() {
		return s3err.GetAPIError(s3err.ErrExpiredPresignRequest)
	}
	utils.ContextKeyAccount.Set(c, account)
	utils.ContextKeyIsRoot.Set(c, false)
	if stream := c.Request().BodyStream(); stream != nil {
		utils.ContextKeyBodyReader.Set(c, stream)
	}
	return nil
}

// version2Text returns what such a URL signs.
func (r *request) version2Text() string {
	lines := []string{r.in.Method, r.header.Get("Content-Md5"), r.header.Get("Content-Type"), r.query.Get("Expires")}
	for _, name := range slices.SortedFunc(maps.Keys(r.header), func(a, b string) int { return strings.Compare(strings.ToLower(a), strings.ToLower(b)) }) {
		if isAmazons(name) {
			lines = append(lines, strings.ToLower(name)+":"+strings.Join(r.header[name], ","))
		}
	}
	resource, separator := r.rawPath(), "?"
	if r.key == "" && !strings.HasSuffix(resource, "/") {
		resource += "/"
	}
	for _, name := range version2Parameters {
		if !r.query.Has(name) {
			continue
		}
		if resource, separator = resource+separator+name, "&"; r.query.Get(name) != "" {
			resource += "=" + r.query.Get(name)
		}
	}
	return strings.Join(append(lines, resource), "\n")
}
