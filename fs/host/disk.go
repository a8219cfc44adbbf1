package host

import "io"

// Disk is a machine's files. Nothing survives a loss of power until it is synced:
// a file's bytes by File.Sync, its name by SyncDir. What it makes is private to
// the process's user.
type Disk interface {
	// OpenFile takes the flags of os.OpenFile.
	OpenFile(path string, flags int) (File, error)
	ReadFile(path string) ([]byte, error)
	MkdirAll(path string) error
	Remove(path string) error
	Rename(from, to string) error
	SyncDir(path string) error
	// List returns the sizes of a directory's regular files, by name.
	List(dir string) (map[string]int64, error)
	// Stat describes the filesystem that holds path.
	Stat(path string) (Filesystem, error)
	// Lock keeps other processes from locking a directory until the lock is closed.
	// It fails with EWOULDBLOCK if one has.
	Lock(dir string) (io.Closer, error)
	// Transact runs write, in which a library that does its own I/O changes path
	// atomically and durably, and makes it about so many bytes longer.
	Transact(path string, growth int, write func() error) error
}

// Filesystem is the space that a directory draws on. Those with one ID share it.
type Filesystem struct{ ID, Size, Free uint64 }

// File is an open file of a Disk. It is safe for concurrent use.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	// Size fails with fs.ErrNotExist once the file has lost its name.
	Size() (int64, error)
	Truncate(size int64) error
	// Allocate sets space aside for a range, and leaves the size as it is.
	Allocate(offset, n int64) error
	Sync() error
	// StartSync starts to write a range out, and does not wait.
	StartSync(offset, n int64) error
	// Evict drops a range from the page cache, as far as it can.
	Evict(offset, n int64)
	// SendTo writes a leading part of a range to w if it can do so without
	// copying, and returns how much.
	SendTo(w io.Writer, offset int64, n int) int
}
