package s3test

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestOverloadAnswersSlowDown(t *testing.T) {
	cluster.NeedRoot(t)
	s := newSite(t)
	var finish func() string
	for range 128 {
		s.stalledPut("f?tagging", "x", fmt.Sprintf("X-Amz-Content-Sha256: %x", sha256.Sum256([]byte("x")))) // It is read for its signature.
		_, finish = s.stalledPut("f", "x")
	}
	cluster.Contains(t, s.call("GET /data", ""), "503 ", "SlowDown")
	cluster.Contains(t, s.as("nobody").call("GET /data", ""), "200 ")
	equal(t, "the reply", finish(), "200 ")
	cluster.Eventually(t, "a slot to be free", func() bool { return s.call("GET /data/f", "") == "200 x" })
}

func TestRequestsPastTheLimitsAreRefusedUnread(t *testing.T) {
	s := newSite(t)
	for request, want := range map[string]string{"PUT /data/f": "EntityTooLarge", "POST /data?delete": "MaxMessageLengthExceeded"} {
		r := s.signed(request, iotest.ErrReader(errors.New("the body was asked for")), 6<<30)
		r.Header.Set("Expect", "100-continue")
		reply := must((&http.Transport{ExpectContinueTimeout: cluster.Patience}).RoundTrip(r))
		cluster.Contains(t, string(must(io.ReadAll(reply.Body))), want)
	}
	cluster.Contains(t, s.call("PUT /data/f", "", "Cache-Control: "+strings.Repeat("x", 16<<10)), "RequestHeaderSectionTooLarge")
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestALargeObjectIsStreamed(t *testing.T) {
	t.Parallel()
	const size = 512 << 20
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	s := startSite(t, c, "/", "")
	equal(t, "the reply", send(s.signed("PUT /data/f", io.LimitReader(zeros{}, size), size)), "200 ")
	out := must(s.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new(bucket), Key: new("f")}))
	equal(t, "the bytes read", must(io.Copy(io.Discard, out.Body)), size)
	peak := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(must(os.ReadFile(fmt.Sprintf("/proc/%d/status", s.daemon.Pid()))))
	if kiB := must(strconv.Atoi(string(peak[1]))); kiB<<10 > size*3/4 {
		t.Errorf("the gateway took %d MiB", kiB>>10)
	}
}
