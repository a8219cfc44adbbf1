package lines

import (
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"
)

func TestWhereverReadsEnd(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"a", "\t", "\n", "\r\n", "\r"}
	noTab := regexp.MustCompile(`(?m)^([^\t\n]*)\n`)
	for i := range 500 {
		var text string
		for range random.IntN(10) {
			text += pieces[random.IntN(len(pieces))]
		}
		want, tabs := strings.ReplaceAll(text, "\r\n", "\n"), i%2 == 0
		if want != "" && !strings.HasSuffix(want, "\n") {
			want += "\n"
		}
		if tabs {
			want = noTab.ReplaceAllString(want, "$1\t\n")
		}
		for _, cut := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			r := NewReader(cut(strings.NewReader(text)))
			r.TabAfterKey = tabs
			if got, err := io.ReadAll(cut(r)); string(got) != want || err != nil {
				t.Fatalf("%q gave %q, %v; want %q", text, got, err, want)
			}
		}
	}
}
