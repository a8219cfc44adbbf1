package input

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/gfs/gfs/fs/record"
)

// A Format says how a file's bytes become lines.
type Format string

// The formats that users can ask for.
const (
	Auto          Format = "auto"           // by each file's first bytes
	Text          Format = "text"           // lines
	Records       Format = "records"        // framed records, each payload a line
	RecordsBase64 Format = "records-base64" // framed records, each a line of base64
)

// The formats that only Auto chooses. They are read from their start.
const (
	gzipText    Format = "gzip"
	deflateText Format = "deflate" // zlib streams, as Hadoop's default codec writes
	bzip2Text   Format = "bzip2"
	utf16Text   Format = "utf-16"
)

var (
	bzip2Magic = regexp.MustCompile(`^BZh[1-9](1AY&SY|\x17rE8P)`)
	tarMagic   = regexp.MustCompile(`^ustar(  )?\x00`)
)

// headSize is how much of a file tells its format.
const headSize = 4096

// unreadable lists formats that would otherwise pass for lines of noise.
var unreadable = map[string]string{
	"\x28\xb5\x2f\xfd":       "zstd",
	"\xfd7zXZ\x00":           "xz",
	"\x04\x22\x4d\x18":       "lz4",
	"\x89LZO\x00":            "lzo",
	"\xff\x06\x00\x00sNaPpY": "snappy",
	"\x82SNAPPY\x00":         "snappy",
	"\x1f\x9d":               "compress (.Z)",
	"PK\x03\x04":             "zip",
	"7z\xbc\xaf\x27\x1c":     "7z",
	"SEQ\x06":                "SequenceFile",
	"RCF\x01":                "RCFile",
	"Obj\x01":                "Avro",
	"PAR1\x15":               "Parquet",
	"\xff\xfe\x00\x00":       "UTF-32",
	"\x00\x00\xfe\xff":       "UTF-32",
}

// unreadableSuffixes are of codecs whose files have no mark, which Hadoop too knows by name.
var unreadableSuffixes = []string{".snappy", ".lz4", ".lzo_deflate", ".lzma", ".br"}

func (f Format) splittable() bool {
	return f == Text || f == Records || f == RecordsBase64
}

func detect(listed File) (Format, error) {
	file, err := os.Open(listed.Path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	in := bufio.NewReaderSize(file, headSize)
	head, err := in.Peek(headSize)
	if err != nil && err != io.EOF {
		return "", err
	}
	format, err := formatOf(head, filepath.Ext(listed.Name))
	switch {
	case err != nil:
		return "", fmt.Errorf("%w: convert it to text or gzip, or pass its bytes on with --format text", err)
	case format == Text && bytes.Count(head, []byte("\r")) > 1 && !bytes.Contains(head, []byte("\n")):
		return "", errors.New(`its lines seem to end in CR alone: convert it with tr '\r' '\n', or take CR as data with --format text`)
	case !format.compressed():
		return format, nil
	}
	head, _ = io.ReadAll(io.LimitReader(format.decompress(in), headSize)) // The map task reports damage.
	inner, err := formatOf(head, "")
	if err == nil && inner != Text && inner != utf16Text {
		err = fmt.Errorf("%s is not supported there", inner)
	}
	if err != nil {
		return "", fmt.Errorf("inside its %s: %w: decompress the file first", format, err)
	}
	return format, nil
}

// formatOf goes by the first bytes, and where those say nothing, by the name's suffix.
func formatOf(head []byte, suffix string) (Format, error) {
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	refuse := func(name string) (Format, error) { return "", fmt.Errorf("%s is not supported", name) }
	if !bytes.ContainsFunc(head, isBinary) {
		suffix = "" // Such as that of access.example.com.br.
	}
	for magic, name := range unreadable {
		if starts(magic) {
			return refuse(name)
		}
	}
	const tarMagicAt = 257
	switch {
	case len(head) == 0:
	case record.IsFramed(head):
		return Records, nil
	case starts("\x1f\x8b"):
		return gzipText, nil
	case bzip2Magic.Match(head):
		return bzip2Text, nil
	case starts("\xff\xfe"), starts("\xfe\xff"):
		return utf16Text, nil
	case suffix == ".deflate", starts("\x78\x9c"), inflates(head):
		return deflateText, nil
	case slices.Contains(unreadableSuffixes, suffix):
		return refuse(suffix[1:])
	case starts("ORC") && slices.Contains(head, 0):
		return refuse("ORC")
	case tarMagic.Match(head[min(len(head), tarMagicAt):]):
		return refuse("tar")
	}
	return Text, nil
}

// isBinary reports whether r is a control character that logs and terminals have no use for.
func isBinary(r rune) bool { return r < '\a' || r > '\r' && r < ' ' && r != '\x1b' }

// inflates tells a zlib stream from text that starts as one may, such as "x^2".
func inflates(head []byte) bool {
	stream, err := zlib.NewReader(bytes.NewReader(head))
	if err != nil {
		return false
	}
	_, err = io.Copy(io.Discard, stream)
	return err == nil || err == io.ErrUnexpectedEOF && len(head) == headSize
}
