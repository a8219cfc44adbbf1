package s3

import (
	"cmp"
	"context"
	"errors"
	iofs "io/fs"
	"os"
	"syscall"

	"github.com/gfs/gfs/fs"
)

// An object is a regular file, or a directory that is empty or was put as an object.
type object struct {
	file *fs.File // Nil for a directory.
	info fs.Info
	record
}

func (o *object) close() {
	if o.file != nil {
		_ = o.file.Close() // Nothing was written.
	}
}

// stat describes the object at a place, or fails with errNoSuchKey.
func (p *place) stat(ctx context.Context) (fs.Info, error) {
	if len(p.missing) > 0 {
		return fs.Info{}, errNoSuchKey
	} else if p.name == "" {
		return p.last().info, p.last().beObject(ctx)
	}
	info, err := p.last().Lstat(ctx, p.name)
	if absent(err) || err == nil && !info.Mode().IsRegular() {
		return info, errNoSuchKey
	}
	return info, err
}

// beObject fails with errNoSuchKey for a directory that is only a prefix.
func (d dir) beObject(ctx context.Context) error {
	xattrs, err := d.xattrs(ctx)
	if err != nil || xattrs[sumXattr] != nil {
		return err
	}
	for _, err := range d.List(ctx, ".", "") { // Not IsEmpty, since a walk goes on to use this page from the cache.
		return cmp.Or(err, error(errNoSuchKey))
	}
	return nil
}

// identify is stat, and also gives the ETag that a listing would. That needs no right to read the object.
func (p *place) identify(ctx context.Context) (fs.Info, string, error) {
	info, err := p.stat(ctx)
	if err != nil {
		return info, "", err
	}
	sums, err := sumsOf(ctx, p.last().Client, []fs.Info{info})
	if err != nil {
		return info, "", err
	}
	return info, sums[0].etagOf(info), nil
}

func sumsOf(ctx context.Context, client *fs.Client, files []fs.Info) ([]sum, error) {
	texts, err := client.XattrOfEach(ctx, files, sumXattr)
	sums := make([]sum, len(texts))
	for i, text := range texts {
		sums[i] = parseSum(text, files[i])
	}
	return sums, err
}

// open returns an object to read, which the caller closes.
func (r *request) open(bucket, key string) (*object, error) {
	p, err := r.locate(bucket, key)
	if err != nil {
		return nil, err
	} else if len(p.missing) == 0 && p.name != "" {
		return openFile(r.ctx, p.last(), p.name)
	}
	info, err := p.stat(r.ctx)
	if err != nil {
		return nil, err
	}
	xattrs, err := p.last().xattrs(r.ctx)
	return &object{info: info, record: parseRecord(xattrs, info)}, err
}

func openFile(ctx context.Context, in dir, name string) (*object, error) {
	file, err := in.OpenFile(ctx, name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if absent(err) || errors.Is(err, fs.ErrIsDir) || errors.Is(err, iofs.ErrInvalid) {
		return nil, errNoSuchKey
	} else if err != nil {
		return nil, err
	}
	o := &object{file: file}
	var xattrs map[string][]byte
	if o.info, err = statFile(file); err == nil {
		xattrs, err = file.Xattrs()
	}
	if err != nil {
		o.close()
		return nil, err
	}
	o.record = parseRecord(xattrs, o.info)
	return o, nil
}

func statFile(file *fs.File) (fs.Info, error) {
	info, err := file.Stat()
	if err != nil {
		return fs.Info{}, err
	}
	return info.(fs.Info), nil
}

// unchanged fails unless the file still has the bytes that it had when it was opened.
func (o *object) unchanged() error {
	now, err := statFile(o.file)
	if err == nil && !now.Version().Extends(o.info.Version()) {
		return errChanged
	}
	return err
}
