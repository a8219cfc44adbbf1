package s3test

import (
	"bufio"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// presignedPut returns a URL with some parameters of its own, all of which are signed.
func (s *site) presignedPut(key, query string) string {
	r := must(http.NewRequest(http.MethodPut, fmt.Sprintf("http://%s/data/%s?X-Amz-Expires=600&%s", s.daemon.Address, key, query), nil))
	secrets := aws.Credentials{AccessKeyID: s.secrets.AccessKey, SecretAccessKey: s.secrets.SecretKey}
	signed, _, err := v4.NewSigner().PresignHTTP(s.t.Context(), secrets, r, "UNSIGNED-PAYLOAD", "s3", "us-east-1", time.Now())
	return must(signed, err)
}

func TestAPresignedURLTakesNoUnsignedParameter(t *testing.T) {
	s := newSite(t)
	s.put("other", "other text")
	target := must(url.Parse(s.presignedPut("mine", "x-id=PutObject"))).RequestURI()
	for tail, want := range map[string]int{"": 200, "&x-amz-copy-source=data/other": 403, "#&x-amz-copy-source=data/other": 400, "&a;b=c": 400, "&a=%zz": 400} {
		conn := must(net.Dial("tcp", s.daemon.Address)) // Go's client would leave out what follows a hash sign.
		must(fmt.Fprintf(conn, "PUT %s%s HTTP/1.1\r\nHost: %s\r\nContent-Length: 0\r\n\r\n", target, tail, s.daemon.Address))
		reply := must(http.ReadResponse(bufio.NewReader(conn), nil))
		equal(t, "the status for "+tail, reply.StatusCode, want)
		_, _ = conn.Close(), reply.Body.Close()
	}
	s.holds("mine", "")
}

func TestAPresignedURLsChecksumHoldsUnlessItIsThatOfNothing(t *testing.T) {
	s := newSite(t)
	put := func(signed, sent string) string {
		sum := sha256.Sum256([]byte(signed))
		target := s.presignedPut("f", "x-amz-checksum-sha256="+url.QueryEscape(base64.StdEncoding.EncodeToString(sum[:])))
		return send(must(http.NewRequest(http.MethodPut, target, strings.NewReader(sent))))[:3]
	}
	equal(t, "the status of any bytes", put("", "any"), "200")
	equal(t, "the status of the right bytes", put("right", "right"), "200")
	equal(t, "the status of other bytes", put("right", "wrong"), "400")
	s.holds("f", "right")
}
