package input

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gfs/gfs/fs/record"
	"github.com/gfs/gfs/tools/gfsmr/internal/lines"
)

const blockSize = 256 << 10

// Copy writes the split's lines to w, each ended by one newline. It reads
// them from opened, which is the file at s.Path.
func (s Split) Copy(w io.Writer, opened *os.File) (err error) {
	file := io.NewSectionReader(unshrunk{opened}, 0, s.Size)
	var text io.Reader
	switch s.Format {
	case Records, RecordsBase64:
		return s.copyRecords(w, file)
	case gzipText, deflateText, bzip2Text:
		text = s.Format.decompress(bufio.NewReaderSize(file, blockSize))
	case utf16Text:
		text = file
	default:
		text, err = s.wholeLines(file)
	}
	if err == nil {
		if !s.Format.splittable() {
			text = transform.NewReader(text, unicode.BOMOverride(transform.Nop))
		}
		_, err = lines.NewReader(text).WriteTo(w)
	}
	if err != nil {
		return fmt.Errorf("reading it as %s: %w", s.Format, err)
	}
	return nil
}

// unshrunk reads a file within its listed size, where the end of the file
// means that data has gone.
type unshrunk struct{ file *os.File }

func (u unshrunk) ReadAt(p []byte, offset int64) (int, error) {
	n, err := u.file.ReadAt(p, offset)
	if err == io.EOF {
		err = errors.New("the file shrank during the job: use --snapshot for input that changes")
	}
	return n, err
}

// wholeLines returns the lines that start in the split.
func (s Split) wholeLines(file *io.SectionReader) (io.Reader, error) {
	start, err := nextLine(file, s.Start, s.End)
	if err != nil || start == s.End {
		return bytes.NewReader(nil), err
	}
	end, err := nextLine(file, s.End, s.Size)
	if err != nil {
		return nil, err
	}
	text := bufio.NewReader(io.NewSectionReader(file, start, end-start))
	if start == 0 {
		const mark = "\ufeff"
		head, err := text.Peek(len(mark))
		if err != nil && err != io.EOF {
			return nil, err
		}
		if string(head) == mark {
			_, _ = text.Discard(len(mark)) // cannot fail after Peek
		}
	}
	return text, nil
}

// nextLine returns the first offset in [from, limit) where a line starts, or
// else limit. Its reads start small, as they may come from another machine.
func nextLine(file io.ReaderAt, from, limit int64) (int64, error) {
	if from == 0 {
		return 0, nil
	}
	for size := int64(4096); from < limit; size = min(2*size, blockSize) {
		block := make([]byte, min(size, limit-from))
		if _, err := file.ReadAt(block, from-1); err != nil {
			return 0, err
		}
		if i := bytes.IndexByte(block, '\n'); i >= 0 {
			return from + int64(i), nil
		}
		from += int64(len(block))
	}
	return limit, nil
}

func (s Split) copyRecords(w io.Writer, file io.ReaderAt) error {
	out := bufio.NewWriterSize(w, blockSize)
	for records := record.NewReader(file, s.Start, s.End); ; {
		payload, offset, err := records.Next()
		if err == io.EOF {
			return out.Flush()
		}
		if err != nil {
			return err
		}
		line := out.AvailableBuffer()
		if s.Format == RecordsBase64 {
			line = base64.StdEncoding.AppendEncode(line, payload)
		} else if bytes.IndexByte(payload, '\n') < 0 {
			line = append(line, payload...)
		} else {
			return fmt.Errorf("the record at offset %d holds a newline, so it is not one line: use --format %s", offset, RecordsBase64)
		}
		if _, err := out.Write(append(line, '\n')); err != nil {
			return err
		}
	}
}
