package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/inode"
)

const (
	// bufferSize is the most that one read or write moves.
	bufferSize = 1 << 20
	// A file of syncedSize or more is synced before it gets its time, so that a later try can tell that it is whole.
	syncedSize = 1 << 20
)

var (
	buffers    = sync.Pool{New: func() any { return new([bufferSize]byte) }}
	errRefused = errors.New("only root can make a device")
	nodeTypes  = map[os.FileMode]uint32{
		os.ModeNamedPipe: unix.S_IFIFO, os.ModeSocket: unix.S_IFSOCK, os.ModeDevice: unix.S_IFBLK, os.ModeDevice | os.ModeCharDevice: unix.S_IFCHR,
	}
)

// sizeOf returns about how many bytes a change has to copy.
func sizeOf(c fs.Change) (bytes int64) {
	if c.OldPath == "" {
		return c.New.Stored()
	}
	for _, r := range c.Ranges {
		bytes += max(min(r.End, c.New.Size())-r.Start, 0)
	}
	return min(bytes, c.New.Stored())
}

// copyContents sees to all of a file but its attributes and its other names.
func (r *run) copyContents(ctx context.Context, c fs.Change) error {
	there, err := r.top.lstat(c.NewPath)
	sameType := there != nil && there.Mode().Type() == c.New.Type()
	like := func(info fs.Info) bool {
		return sameType && there.Size() == info.Size() && there.ModTime().Equal(info.ModTime())
	}
	switch {
	case err != nil:
		return err
	case !c.New.Mode().IsRegular() && sameType && c.OldPath != "":
		return nil // A link's target and a device's number never change.
	case !c.New.Mode().IsRegular():
		return r.makeSpecial(ctx, c)
	case c.OldPath == "" && r.resumed && c.New.Size() >= syncedSize && like(c.New):
		r.progress(sizeOf(c))
		return nil
	case c.OldPath != "" && (like(c.Old) || r.resumed && sameType && there.Size() >= min(c.Old.Size(), c.New.Size())) && ownedAs(there, c):
		return r.patch(ctx, c, there)
	}
	var file *os.File // It is new, or something else has changed it.
	err = r.replace(c.NewPath, func(at string) (err error) {
		file, err = os.OpenFile(at, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		return err
	})
	if err != nil {
		return err
	}
	return r.write(ctx, c, file, []fs.Range{{End: c.New.Size()}}, 0)
}

// ownedAs reports whether a file has an owner that a run may have given it. Root must not write to
// another user's, which somebody may have linked there.
func ownedAs(there os.FileInfo, c fs.Change) bool {
	before, _ := c.Old.Owner()
	after, _ := c.New.Owner()
	uid := int(there.Sys().(*syscall.Stat_t).Uid)
	return os.Geteuid() != 0 || uid == before || uid == after
}

func (r *run) makeSpecial(ctx context.Context, c fs.Change) error {
	r.files.Add(1)
	if c.New.Type() == os.ModeSymlink {
		target, err := r.snapshot.Readlink(ctx, c.NewPath)
		if err != nil {
			return err
		}
		return r.replace(c.NewPath, func(at string) error { return os.Symlink(target, at) })
	}
	err := r.replace(c.NewPath, func(at string) error { return unix.Mknod(at, nodeTypes[c.New.Type()]|0o600, int(c.New.Device())) })
	if errors.Is(err, unix.EPERM) && c.New.Type()&os.ModeDevice != 0 {
		return fmt.Errorf("%s: %w", c.NewPath, errRefused)
	}
	return err
}

// patch writes the changed ranges into the file that was there.
func (r *run) patch(ctx context.Context, c fs.Change, there os.FileInfo) error {
	if c.Ranges == nil {
		return nil
	} else if err := r.top.openUp(c.NewPath); err != nil {
		return err
	}
	found, err := r.top.open(c.NewPath)
	if err != nil {
		return err
	}
	defer found.Close()
	if info, err := found.Stat(); err != nil || !os.SameFile(info, there) {
		return cmp.Or(err, fmt.Errorf("something else has replaced %s", found.As))
	}
	file, err := os.OpenFile(procPath(found), os.O_WRONLY, 0)
	if err != nil {
		return &os.PathError{Op: "open", Path: found.As, Err: inode.Cause(err)}
	}
	return r.write(ctx, c, file, c.Ranges, there.Size())
}

// write copies ranges into a file of some size, and closes it. The file gets its new size last, so
// one that is cut short is not taken for whole.
func (r *run) write(ctx context.Context, c fs.Change, file *os.File, ranges []fs.Range, size int64) error {
	r.files.Add(1)
	err := r.writeRanges(ctx, c, file, ranges, size)
	if err == nil {
		err = file.Truncate(c.New.Size())
	}
	if err == nil && c.New.Size() >= syncedSize {
		err = file.Sync()
	}
	if err = cmp.Or(err, file.Close()); err != nil {
		return &os.PathError{Op: "copy", Path: c.NewPath, Err: inode.Cause(err)}
	}
	return nil
}

func (r *run) writeRanges(ctx context.Context, c fs.Change, file *os.File, ranges []fs.Range, size int64) error {
	source, err := r.snapshot.Open(ctx, c.NewPath)
	if err != nil {
		return err
	}
	defer source.Close()
	data, err := r.dataOf(ctx, c)
	for _, changed := range ranges {
		for at, end := changed.Start, min(changed.End, c.New.Size()); at < end && err == nil; {
			for len(data) > 0 && data[0].End <= at {
				data = data[1:]
			}
			next := end
			if len(data) > 0 && data[0].Start <= at {
				next = min(end, data[0].End)
				err = r.copyRange(ctx, file, source, at, next)
			} else {
				if len(data) > 0 {
					next = min(end, data[0].Start)
				}
				err = punch(file, at, min(next, size))
			}
			at = next
		}
	}
	return err
}

// dataOf returns the ranges of a file that are not holes.
func (r *run) dataOf(ctx context.Context, c fs.Change) (data []fs.Range, _ error) {
	if c.New.Stored() == c.New.Size() {
		return []fs.Range{{End: c.New.Size()}}, nil
	}
	for e, err := range r.snapshot.Extents(ctx, c.NewPath, 0) {
		if err != nil {
			return nil, err
		} else if n := len(data) - 1; n >= 0 && data[n].End == e.Offset {
			data[n].End += e.Length
		} else {
			data = append(data, fs.Range{Start: e.Offset, End: e.Offset + e.Length})
		}
	}
	return data, nil
}

func (r *run) copyRange(ctx context.Context, to *os.File, from *fs.File, start, end int64) error {
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	for at := start; at < end; {
		piece := buffer[:min(end-at, int64(r.limiter.Burst()))]
		if err := r.limiter.WaitN(ctx, len(piece)); err != nil {
			return err
		} else if n, err := from.ReadAt(piece, at); n < len(piece) {
			return err
		} else if _, err := to.WriteAt(piece, at); err != nil {
			return err
		}
		at += int64(len(piece))
		r.bytes.Add(int64(len(piece)))
		r.progress(int64(len(piece)))
	}
	return nil
}

// punch makes a range a hole or, on a filesystem that cannot, zeros.
func punch(file *os.File, start, end int64) error {
	if start >= end {
		return nil
	}
	err := unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, start, end-start)
	if !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	for zeros := make([]byte, min(end-start, bufferSize)); start < end; start += int64(len(zeros)) {
		if _, err := file.WriteAt(zeros[:min(end-start, bufferSize)], start); err != nil {
			return err
		}
	}
	return nil
}
