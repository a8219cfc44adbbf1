package gateway

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/gfs/gfs/fs"
)

// MayOpen returns why a client cannot open a file with these flags, or nil.
func MayOpen(ctx context.Context, c *fs.Client, name string, flag int) error {
	file, err := c.OpenFile(ctx, name, flag, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// MayWriteIn returns why a client cannot add names to a directory, or nil.
func MayWriteIn(ctx context.Context, c *fs.Client, dir string) error {
	file, err := c.CreateUnnamed(ctx, dir, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// A Range is the part of a file that a reply has.
type Range struct {
	Offset, Length int64
	Partial        bool // The request asked for it, so the reply has status 206.
}

// ErrRange means that a file has none of the bytes that were asked for.
var ErrRange = errors.New("the range starts past the end")

// ParseRange reads a Range header. As HTTP allows, one that is malformed or has several ranges gives the whole file.
func ParseRange(header string, size int64) (Range, error) {
	whole := Range{Length: size}
	spec, isBytes := strings.CutPrefix(header, "bytes=")
	from, to, isRange := strings.Cut(spec, "-")
	first, firstOK := position(from)
	last, lastOK := position(to)
	switch {
	case !isBytes || !isRange:
		return whole, nil
	case from == "" && lastOK && (size > 0 || last == 0):
		first, last = max(size-last, 0), size
	case firstOK && to == "":
		last = size
	case !firstOK || !lastOK || last < first:
		return whole, nil
	}
	if first >= size {
		return Range{}, ErrRange
	}
	return Range{first, min(last, size-1) - first + 1, true}, nil
}

// position takes a number that is too large for the largest there is.
func position(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 64)
	return int64(min(n, math.MaxInt64)), err == nil || errors.Is(err, strconv.ErrRange) && strings.Trim(text, "0123456789") == ""
}

// ContentRange returns the header of that name, for a file of the given size.
func (r Range) ContentRange(size int64) string {
	return fmt.Sprintf("bytes %d-%d/%d", r.Offset, r.Offset+r.Length-1, size)
}
