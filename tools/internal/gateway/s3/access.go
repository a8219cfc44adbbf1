package s3

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/auth"
	"github.com/versity/versitygw/s3api/middlewares"
	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/gateway"
)

const (
	maxHeaderBytes   = 16 << 10
	maxDocumentBytes = 4 << 20
	maxPutBytes      = 5 << 30
)

// noRoot is the front end's own account. No signature can name it, as a slash ends the access key there.
var noRoot = middlewares.RootUserConfig{Access: "/", Secret: rand.Text()}

// accounts gives the front end the secret of an access key. It calls the embedded interface's
// other methods only for calls that are not routed to it.
type accounts struct {
	auth.IAMService
	client *fs.Client
	user   *string // Gets the user that the access key claims.
}

// GetUserAccount makes everybody the front end's admin, so that the cluster alone decides what they may do.
func (a accounts) GetUserAccount(accessKey string) (account auth.Account, err error) {
	account = auth.Account{Access: accessKey, Role: auth.RoleAdmin}
	if *a.user, account.Secret, err = a.client.AccessKeyUser(accessKey); errors.Is(err, keys.ErrBadAccessKey) {
		return account, reworded(s3err.ErrInvalidAccessKeyID, "%v", err)
	} else if err != nil { // It must not pass for a missing or forbidden object.
		return account, fmt.Errorf("checking an access key: %v", err)
	}
	return account, nil
}

// ResolveAccounts is asked about a new bucket's grantees, of which there are never any.
func (accounts) ResolveAccounts(accessKeys []string) (unknown []string, err error) {
	return accessKeys, nil
}

// admit checks all of a request that needs no file, and takes on its user's rights.
func (r *request) admit(c fiber.Ctx, call call) error {
	// The front end checks the signature of the query as fasthttp parses it, and the call follows net/http's
	// reading. They differ only over these, which would let unsigned parameters in.
	if _, err := url.ParseQuery(r.in.URL.RawQuery); err != nil || strings.Contains(r.in.RequestURI, "#") {
		return invalid(`a request's target must have "#", ";" and "%%" percent-encoded`)
	} else if err := r.limit(c, call); err != nil {
		return err
	}
	err := r.authenticate(c, call.body == data)
	if err == nil {
		err = r.takeSlot()
	}
	if err = cmp.Or(r.turnedAway, err); err != nil {
		return err
	}
	if r.user, err = gateway.FindUser(r.signer); err != nil {
		return reworded(s3err.ErrAccessDenied, "the gateway's machine has no user %q; add one, or get credentials for another", r.signer)
	} else if call.serve == nil {
		return unsupported("that call")
	} else if err := r.refuseFeatures(); err != nil {
		return err
	}
	// The root is found anew, so that it follows a rename or a restore.
	root, err := r.handler.Client.As(0, 0).Sub(r.ctx, r.handler.Root)
	if err != nil {
		return fmt.Errorf("%w: the exported directory: %v", fs.ErrUnavailable, err)
	}
	if r.root = r.user.View(root); call.body == checkedDocument {
		return middlewares.VerifyChecksums(false, true, true)(c)
	}
	return nil
}

// takeSlot takes one of the signer's, unless the request has tried already. It comes before any of the body is
// read, so that one user's stalled requests cannot shut out the others.
func (r *request) takeSlot() error {
	if !r.hasSlot && r.turnedAway == nil {
		if err := r.handler.admitted.Take(r.signer); err != nil {
			r.turnedAway = slowDown(err)
		}
		r.hasSlot = r.turnedAway == nil
	}
	return r.turnedAway
}

// limit refuses a request that is too large, and gives the front end the body of any other.
func (r *request) limit(c fiber.Ctx, call call) error {
	size := len(r.in.RequestURI)
	for name, values := range r.in.Header {
		for _, value := range values {
			size += len(name) + len(value)
		}
	}
	switch {
	case size > maxHeaderBytes:
		return s3err.GetRequestHeaderSectionTooLargeErr(maxHeaderBytes)
	case call.body != data && r.in.ContentLength > maxDocumentBytes:
		return s3err.GetMaxMessageLengthExceeded(maxDocumentBytes)
	case call.body != data:
		r.attachBody(c, maxDocumentBytes)
		return nil
	}
	length, err := strconv.ParseInt(cmp.Or(r.header.Get("X-Amz-Decoded-Content-Length"), r.header.Get("Content-Length")), 10, 64)
	if err != nil || length < 0 {
		return s3err.GetAPIError(s3err.ErrMissingContentLength)
	} else if length > maxPutBytes {
		return s3err.GetEntityTooLargeErr(length, maxPutBytes)
	}
	r.attachBody(c, length+length/32+maxHeaderBytes) // With room for the framing of chunks, and a trailer.
	return nil
}

// authenticate checks the signature, and sets r.signer.
func (r *request) authenticate(c fiber.Ctx, streamed bool) (err error) {
	known := accounts{client: r.handler.Client, user: &r.signer}
	switch {
	case gateway.Exposed(r.in):
		err = reworded(s3err.ErrAccessDenied, "plain HTTP shows data to the network; use https://")
	case !presigned(r.query) && r.header.Get("Authorization") == "":
		err = reworded(s3err.ErrAccessDenied, "this gateway serves only signed requests; get credentials with gfsctl keys token s3")
	case strings.HasPrefix(r.header.Get("Authorization"), "AWS "): // That is version 2.
		err = s3err.GetAPIError(s3err.ErrUnsupportedAuthorizationMechanism)
	case !presigned(r.query): // Clients that do not know the region yet ask for it in Amazon's first.
		err = middlewares.VerifyV4Signature(noRoot, known, r.handler.Region, streamed, true, r.key == "")(c)
	case utils.IsStreamingPayload(r.header.Get("X-Amz-Content-Sha256")):
		err = unsupported("chunked bodies for presigned URLs")
	default:
		err = r.checkPresigned(c, known, streamed)
	}
	return err
}
