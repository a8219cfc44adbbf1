package workload

import (
	"bytes"
	"io"
	"os"
	"sync/atomic"
)

// Client is the library or a mount.
type Client struct {
	Name string
	Files
	// life is odd while the client is dead or may have lost its session.
	life atomic.Int64
}

// Excuse lets the client's calls fail until back is called.
func (c *Client) Excuse() (back func()) {
	c.life.Add(1)
	return func() { c.life.Add(1) }
}

func (c *Client) down() bool { return c.life.Load()%2 == 1 }

// watch returns a function that reports whether the client has been down since.
// Only that excuses an error. Nothing excuses a wrong answer.
func (c *Client) watch() (excused func() bool) {
	life := c.life.Load()
	return func() bool { return life%2 == 1 || c.life.Load() != life }
}

// Files is the calls that workloads make on names.
type Files interface {
	Open(name string, flag int) (File, error)
	Mkdir(name string) error
	List(dir string) ([]string, error)
	Symlink(target, name string) error
	Readlink(name string) (string, error)
	Remove(name string) error
	RenameNoReplace(from, to string) error
	Snapshot(from, to string) error
	SyncNames(dir string) error
}

// File is an open file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.WriteCloser
	Truncate(int64) error
	Sync() error
	RecordAppend([]byte) (int64, error)
	// Lock waits until the whole file is the caller's alone.
	Lock() error
	Unlock() error
}

func readAll(f io.ReaderAt) ([]byte, error) {
	var data bytes.Buffer
	data.Grow(16 << 10)
	_, err := data.ReadFrom(io.NewSectionReader(f, 0, 1<<30))
	return data.Bytes(), err
}

func (c *Client) read(name string) ([]byte, error) {
	f, err := c.Open(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return readAll(f)
}
