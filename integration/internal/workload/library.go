package workload

import (
	"context"

	"github.com/gfs/gfs/fs"
)

// background is never cancelled: the end of the run must not fail a call.
var background = context.Background()

// Library returns the Files of a library client. It asks for the client, and the
// context of its calls, each time, since one that was killed has a successor.
func Library(current func() (context.Context, *fs.Client)) Files { return library(current) }

type library func() (context.Context, *fs.Client)

type libraryFile struct {
	*fs.File
	ctx context.Context
}

func (f libraryFile) Lock() error   { return f.File.Lock(f.ctx, fs.Lock{}) }
func (f libraryFile) Unlock() error { return f.File.Unlock(fs.Lock{}) }

// Close does not wait for a client that has been killed.
func (f libraryFile) Close() error {
	closed := make(chan error, 1)
	go func() { closed <- f.File.Close() }()
	select {
	case err := <-closed:
		return err
	case <-f.ctx.Done():
		return f.ctx.Err()
	}
}

func (l library) Open(name string, flag int) (File, error) {
	ctx, c := l()
	f, err := c.OpenFile(ctx, name, flag, 0o644)
	return libraryFile{f, ctx}, err
}

func (l library) List(dir string) (names []string, err error) {
	ctx, c := l()
	infos, err := c.ReadDir(ctx, dir)
	for _, info := range infos {
		names = append(names, info.Name())
	}
	return names, err
}

func (l library) Mkdir(name string) error {
	ctx, c := l()
	return c.Mkdir(ctx, name, 0o755)
}

func (l library) Symlink(target, name string) error {
	ctx, c := l()
	return c.Symlink(ctx, target, name)
}

func (l library) Readlink(name string) (string, error) {
	ctx, c := l()
	return c.Readlink(ctx, name)
}

func (l library) Remove(name string) error {
	ctx, c := l()
	return c.Remove(ctx, name)
}

func (l library) Snapshot(from, to string) error {
	ctx, c := l()
	return c.Snapshot(ctx, from, to, false)
}

func (l library) SyncNames(string) error {
	ctx, c := l()
	return c.Sync(ctx)
}

func (l library) RenameNoReplace(from, to string) error {
	ctx, c := l()
	return c.RenameNoReplace(ctx, from, to)
}

func (l library) rename(from, to string) error {
	ctx, c := l()
	return c.Rename(ctx, from, to)
}
