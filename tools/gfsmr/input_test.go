package main

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/record"
	"github.com/gfs/gfs/tools/gfsmr/internal/mrtest"
)

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

func deflated(text string, level int) string {
	var out bytes.Buffer
	w, _ := zlib.NewWriterLevel(&out, level)
	_, _ = w.Write([]byte(text))
	w.Close()
	return out.String()
}

func framed(payloads ...string) string {
	var data []byte
	for _, payload := range payloads {
		data = record.Append(data, []byte(payload))
	}
	return string(data)
}

func TestInputAsPeopleHaveIt(t *testing.T) {
	long := strings.Repeat("x", 5<<20)
	var numbers string
	for i := range 5000 {
		numbers += fmt.Sprintf("%04d\n", i)
	}
	zeros := strings.Repeat("\x00", 501)
	for name, c := range map[string]struct{ in, want, splitSize string }{
		"CRLF":            {"b\r\na\r\n", "a\nb\n", "2"},
		"byte order mark": {"\ufeffb\na\n", "a\nb\n", "2"},
		"no last newline": {"b\na", "a\nb\n", "2"},
		"empty":           {"", "", "2"},
		"empty lines":     {"\n\n", "\n\n", "1"},
		"not UTF-8":       {"\xe9\x00\xff\n\x01\n", "\x01\n\xe9\x00\xff\n", "2"},
		"UTF-16":          {"\xff\xfe\xe9\x00\r\x00\n\x00a\x00", "a\né\n", "2"},
		"gzip":            {gzipped("\ufeffb\r\n") + gzipped("a"), "a\nb\n", "2"},
		"padded gzip":     {gzipped("b\n") + zeros + gzipped("a\n") + zeros, "a\nb\n", "2"},
		"deflate":         {deflated("b\r\n", zlib.DefaultCompression) + deflated("a", zlib.BestSpeed), "a\nb\n", "2"},
		"long deflate":    {deflated(numbers, 3), numbers, "2KiB"},
		"like deflate":    {"x^2\n", "x^2\n", "2"},
		"like ORC":        {"ORCHID\n", "ORCHID\n", "2"},
		"empty gzip":      {gzipped(""), "", "2"},
		"bzip2":           {"BZh91AY\x26SY\x2e\x19\xac\xaf\x00\x00\x01\xc1\x00\x00\x100\x00\x20\x000\xcc\x0cz\x82qw\x24S\x85\x09\x02\xe1\x9a\xca\xf0", "a\nb\n", "2"},
		"long lines":      {long + "b\n" + long + "a\n", long + "a\n" + long + "b\n", "3MiB"},
		"framed records":  {framed("b\xff", "a"), "a\nb\xff\n", "8"},
	} {
		t.Run(name, func(t *testing.T) {
			inNewDir(t, map[string]string{"in": c.in})
			produces(t, c.want, "--input", "in", "--mapper", "cat", "--split-size", c.splitSize, "--memory", "2MiB", "--workers", "2")
		})
	}
}

func TestDirectoriesAndGlobs(t *testing.T) {
	inNewDir(t, map[string]string{"d/a.log": "a", "d/b.log": "b", "d/sub/c.txt": "c", "d/.h.log": "h", "d/_meta": "m", "d/_SUCCESS": "{}", "d/_temporary/0/t": "t"})
	for inputs, want := range map[string]string{
		"d":                               "a\nb\nc\n",
		"d/*.log":                         "a\nb\n",
		"d/*":                             "a\nb\nc\n",
		"d/_m*":                           "m\n",
		"d/[!a].log":                      "b\n",
		"d/_SUCCESS d/_temporary d/a.log": "a\n",
		"d/_temporary/.":                  "t\n",
		"d/_temporary/0 d/sub/c.txt":      "c\n",
		"d/_temporary/./0/t":              "t\n",
		"d/_temporary/./*":                "t\n",
		"d/*/*":                           "c\n",
		"d/b.log d/_meta d/.h.log":        "b\nh\nm\n",
		"d ./d/a.log --input d/sub":       "a\nb\nc\n",
	} {
		produces(t, want, strings.Fields("--mapper cat --input "+inputs)...)
	}
}

func TestInputThatCannotBeRead(t *testing.T) {
	whole := gzipped(strings.Repeat("line\n", 1000))
	inNewDir(t, map[string]string{
		"cut.gz":               whole[:len(whole)-6],
		"damaged":              strings.Replace(framed("one", "two"), "two", "too", 1),
		"binary":               framed("a\nb"),
		"a.zst":                "\x28\xb5\x2f\xfd\n",
		"junk.gz":              whole + "\x00\x00 and then some text\n",
		"cut.deflate":          deflated("line\n", 3)[:8],
		"a.snappy":             "\x00\x00\x00\x02\x00\x00\x00\x04\x02\x04a\n",
		"sequence":             "SEQ\x06\x19org.apache.hadoop.io.Text",
		"parquet":              "PAR1\x15\x00\x15\n",
		"orc":                  "ORC\x11\x00\x00\n",
		"a.tgz":                gzipped("name" + strings.Repeat("\x00", 253) + "ustar  \x00"),
		"a.br":                 "\x0b\x02\x80line\n\x03",
		"example.com.br":       "caf\xe9\r\n",
		"progress.gz":          gzipped(strings.Repeat("10%\r", 2000) + "\nline\n"),
		"twice.gz":             gzipped(whole),
		"mac":                  "a\rb\r",
		"crashed/_temporary/a": "a\n",
		"loop/a":               "a\n",
		"big":                  strings.Repeat("a\n", 600_000),
	})
	mrtest.Must(t, os.Symlink(".", "loop/again"))
	mrtest.Must(t, unix.Mkfifo("pipe", 0o666))
	for args, want := range map[string]string{
		"absent":             "no such file",
		"*.absent":           "nothing matches",
		"cut.gz":             "as gzip: unexpected EOF",
		"damaged":            "damaged record at offset 17",
		"binary":             "use --format records-base64",
		"a.zst":              "zstd is not supported",
		"junk.gz":            "invalid header",
		"cut.deflate":        "as deflate: unexpected EOF",
		"a.snappy":           "snappy is not supported",
		"sequence":           "SequenceFile is not supported",
		"parquet":            "Parquet is not supported",
		"orc":                "ORC is not supported",
		"a.tgz":              "inside its gzip: tar is not supported: decompress the file first",
		"a.br":               "br is not supported",
		"twice.gz":           "decompress the file first",
		"crashed/_temporary": "unfinished job",
		"loop":               "link to a directory above it",
		"mac":                "end in CR alone",
		"pipe":               "save it to a file",
		"big --split-size 1": "raise --split-size",
	} {
		fails(t, 1, want, strings.Fields("--mapper cat --input "+args)...)
	}
	produces(t, "caf\xe9\n", "--input", "example.com.br", "--mapper", "cat")
	produces(t, "line\n", "--input", "progress.gz", "--mapper", "tail -n 1")
	produces(t, "YQpi\n", "--input", "binary", "--mapper", "cat", "--format", "records-base64")
	produces(t, "\x28\xb5\x2f\xfd\n", "--input", "a.zst", "--mapper", "cat", "--format", "text")
}
