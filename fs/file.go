package fs

import (
	"cmp"
	"context"
	"io"
	"io/fs"
	"os"
	"path"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
)

// File is an open regular file. It stays usable when its name is removed.
//
// Writes return before they are stored. If one is lost, every later Write, Sync
// and Close of the File fails.
type File struct {
	ctx    context.Context
	client *Client
	name   string
	flag   int
	file   *vfs.File

	open    context.Context // Ends when Close begins, and the calls that wait with it.
	endOpen context.CancelFunc
	calls   atomic.Int32  // Close waits for the calls under way, so that none takes a lock after it.
	idle    chan struct{} // Tells Close that calls has fallen to zero.
	closed  atomic.Bool

	mu     host.Mutex // Guards offset, and is held across the read or write that moves it.
	offset int64
}

var (
	errNotReadable = wire.Errorf(wire.Kind_BAD_HANDLE, "the file is not open for reading")
	errNegative    = wire.Errorf(wire.Kind_INVALID, "negative offset or size")
)

func (c *Client) newFile(ctx context.Context, name string, flag int, file *vfs.File) *File {
	f := &File{ctx: ctx, client: c, name: name, flag: flag, file: file, idle: make(chan struct{}, 1)}
	f.open, f.endOpen = context.WithCancel(context.Background())
	return f
}

// untilClosed returns a context for a wait that Close must cut short.
func (f *File) untilClosed(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(f.open, func() { cancel(fs.ErrClosed) })
	return ctx, func() { stop(); cancel(nil) }
}

// do runs a call of an open file, whose offsets and sizes must not be negative.
func (f *File) do(verb string, call func() error, numbers ...int64) error {
	for _, n := range numbers {
		if n < 0 {
			return pathError(verb, f.name, errNegative)
		}
	}
	return pathError(verb, f.name, f.whileOpen(call))
}

func (f *File) whileOpen(call func() error) error {
	f.calls.Add(1)
	defer f.endCall()
	if f.closed.Load() {
		return fs.ErrClosed
	} else if err := f.client.usable(f.ctx); err != nil {
		return err
	}
	return call()
}

func (f *File) endCall() {
	if f.calls.Add(-1) == 0 && f.closed.Load() {
		select {
		case f.idle <- struct{}{}:
		default:
		}
	}
}

func (f *File) mayRead() error {
	if f.flag&syscall.O_ACCMODE == os.O_WRONLY {
		return errNotReadable
	}
	return nil
}

// Name returns the name that the file was opened by.
func (f *File) Name() string { return f.name }

// Stat returns an Info.
func (f *File) Stat() (info fs.FileInfo, err error) {
	err = f.do("stat", func() error {
		e, err := f.client.vfs.Stat(f.ctx, f.file.Ino())
		if err == nil {
			info = Info{path.Base(f.name), e.Attr}
		}
		return err
	})
	return info, err
}

// ReadAt implements io.ReaderAt.
func (f *File) ReadAt(p []byte, offset int64) (n int, err error) {
	err = f.do("read", func() (err error) {
		if err = f.mayRead(); err == nil {
			n, err = f.file.ReadAt(f.ctx, p, uint64(offset))
		}
		return err
	}, offset)
	if err == nil && n < len(p) {
		err = io.EOF
	}
	return n, err
}

// Read implements io.Reader.
func (f *File) Read(p []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.ReadAt(p, f.offset)
	if f.offset += int64(n); n > 0 {
		return n, nil
	}
	return 0, err
}

// WriteTo implements io.WriterTo, with reads of the best size.
func (f *File) WriteTo(w io.Writer) (int64, error) {
	buffer := chunkio.GetBuffer(wire.FrameSize)
	defer chunkio.PutBuffer(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{f}, buffer)
}

// WriteAt implements io.WriterAt.
func (f *File) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(p, offset, func() error {
		if f.flag&os.O_APPEND != 0 {
			return wire.Errorf(wire.Kind_INVALID, "a file opened with O_APPEND takes no offset")
		}
		return f.file.WriteAt(f.ctx, p, uint64(offset))
	})
}

func (f *File) write(p []byte, offset int64, call func() error) (int, error) {
	err := f.do("write", call, offset)
	if err == nil && f.flag&os.O_SYNC != 0 {
		err = f.Sync()
	}
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

// Write implements io.Writer.
func (f *File) Write(p []byte) (int, error) {
	if f.flag&os.O_APPEND != 0 {
		return f.write(p, 0, func() (err error) {
			if len(p) > 0 {
				_, err = f.file.Append(f.ctx, p)
			}
			return err
		})
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

// Seek implements io.Seeker.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch whence {
	case io.SeekStart:
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		info, err := f.Stat()
		if err != nil {
			return 0, err
		}
		offset += info.Size()
	default:
		return 0, pathError("seek", f.name, wire.Kind_INVALID)
	}
	err := f.do("seek", func() error { f.offset = offset; return nil }, offset)
	return f.offset, err
}

// Truncate sets the file's size.
func (f *File) Truncate(size int64) error {
	return f.do("truncate", func() error { return f.file.Resize(f.ctx, uint64(size), false) }, size)
}

func (f *File) setAttr(verb string, op *wire.SetAttr) error {
	return f.do(verb, func() error {
		op.Ino = f.file.Ino()
		_, err := f.client.vfs.SetAttr(f.ctx, f.client.cred, op)
		return err
	})
}

// Chtimes is Client.Chtimes for the open file.
func (f *File) Chtimes(atime, mtime time.Time) error {
	return f.setAttr("chtimes", &wire.SetAttr{Atime: instant(atime), Mtime: instant(mtime)})
}

// SetCopies is Client.SetCopies for the open file.
func (f *File) SetCopies(copies int) error {
	return f.setAttr("set copies of", &wire.SetAttr{Copies: copiesOf(copies)})
}

// CloneFrom makes a range of f share the data of a range of source, of the same
// connection, and copies nothing. It returns less than length at the end of source.
func (f *File) CloneFrom(offset int64, source *File, sourceOffset, length int64) (done int64, err error) {
	err = f.do("clone", func() error {
		if source.client.vfs != f.client.vfs || source.closed.Load() {
			return wire.Errorf(wire.Kind_INVALID, "the source is not open on this connection")
		} else if err := source.mayRead(); err != nil {
			return err
		}
		for done < length {
			n, err := f.file.Clone(f.ctx, uint64(offset+done), source.file, uint64(sourceOffset+done), uint64(length-done))
			if done += int64(n); n == 0 || err != nil {
				return err
			}
		}
		return nil
	}, offset, sourceOffset, length)
	return done, err
}

// Link syncs the file, and gives it a name that must not exist.
func (f *File) Link(name string) error {
	if err := f.Sync(); err != nil {
		return err
	}
	return pathError("link", name, f.client.link(f.ctx, f.file.Ino(), name))
}

// Sync returns when what was written is on disk on every replica, or if it is small in the masters' log, and every
// client sees it.
func (f *File) Sync() error { return f.do("sync", func() error { return f.file.Sync(f.ctx) }) }

// Close syncs the file, unless Config.Writeback lets it off, and gives up its
// locks. It does so even if the File's context has ended. It ends the waits of Lock
// and WaitForMore.
func (f *File) Close() error {
	if f.closed.Swap(true) {
		return pathError("close", f.name, fs.ErrClosed)
	}
	f.endOpen()
	for f.calls.Load() > 0 {
		<-f.idle
	}
	defer f.file.Release()
	if f.client.closed.Load() {
		return pathError("close", f.name, fs.ErrClosed)
	}
	ctx := context.WithoutCancel(f.ctx)
	return pathError("close", f.name, cmp.Or(f.file.Flush(ctx), f.file.UnlockOwn(ctx)))
}
