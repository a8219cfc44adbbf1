package webhdfs

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	iofs "io/fs"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// create writes the upload to a file without a name, which vanishes if anything
// fails, and names it only when all of it is on disk.
func (r *request) create() error {
	overwrite := r.flag("overwrite", false)
	if slices.Contains(r.words("createflag", "CREATE", "OVERWRITE", "SYNC_BLOCK"), "OVERWRITE") {
		overwrite = true
	}
	mode, copies, makeParents := r.permission(0o644), r.copies(), r.flag("createparent", true)
	if r.invalid != nil {
		return r.invalid
	}
	dir, key, creations := path.Dir(r.path), r.creationKey(), &r.handler.creations
	var upload *creation
	if r.flag("data", false) {
		upload = creations.begin(key)
		defer creations.end(key, upload)
	}
	if err := r.mayCreate(overwrite, makeParents); err != nil {
		return err
	}
	if second, err := r.redirected(); err != nil {
		return err
	} else if !second {
		creations.announce(key) // The reply is sent only when the handler returns.
		return nil
	}
	if makeParents {
		if err := r.client.MkdirAll(r.ctx, dir, 0o755); err != nil {
			return err
		}
	}
	replaces, err := r.inodeAtPath()
	if err != nil {
		return err
	}
	file, err := r.client.CreateUnnamed(r.ctx, dir, mode)
	if err != nil {
		return err
	}
	var ino uint64
	info, err := file.Stat()
	if err == nil {
		ino = info.(fs.Info).Ino()
	}
	if err == nil && copies != 0 {
		err = file.SetCopies(copies)
	}
	if upload.open(file, ino, replaces); err != nil {
		return err
	}
	if _, err := io.CopyBuffer(file, r.upload(r.handler.idle), make([]byte, bufferSize)); err != nil {
		return fmt.Errorf("the upload failed, and %s is unchanged: %w", r.path, err)
	}
	if err := r.publish(file, overwrite); err != nil {
		return err
	}
	r.out.Header().Set("Location", fmt.Sprint(&url.URL{Scheme: r.scheme("webhdfs", "swebhdfs"), Host: r.in.Host, Path: r.path}))
	r.out.WriteHeader(http.StatusCreated)
	return nil
}

// copies returns 0 if the request names no number.
func (r *request) copies() int { return int(r.number("replication", 0, 1, wire.MaxCopies)) }

// mayCreate refuses before the data is sent, since a client that is in the
// middle of sending may never read why.
func (r *request) mayCreate(overwrite, makeParents bool) error {
	info, err := r.client.Lstat(r.ctx, r.path)
	switch {
	case errors.Is(err, iofs.ErrNotExist) && makeParents:
		return nil
	case errors.Is(err, iofs.ErrNotExist):
		_, err = r.client.Stat(r.ctx, path.Dir(r.path))
		return err
	case err != nil:
		return err
	case info.IsDir():
		return alreadyExists.errorf("%s already exists as a directory", r.path)
	case !overwrite:
		return alreadyExists.errorf("%s already exists: add overwrite=true to replace it", r.path)
	case info.Mode().IsRegular():
		return gateway.MayOpen(r.ctx, r.client, r.path, os.O_WRONLY) // As in HDFS, replacing a file takes the right to write it.
	}
	return nil
}

func (r *request) publish(file *fs.File, overwrite bool) error {
	switch {
	case r.client.Level() < wire.PublishLevel:
		return r.publishInSteps(file, overwrite)
	case overwrite:
		return file.Publish(r.path, fs.PublishOptions{})
	}
	return file.Publish(r.path, fs.PublishOptions{Replaces: &fs.Version{}})
}

// publishInSteps serves a cluster whose upgrade is not finished.
func (r *request) publishInSteps(file *fs.File, overwrite bool) error {
	if err := file.Link(r.path); !overwrite || !errors.Is(err, iofs.ErrExist) {
		return err
	}
	staged := path.Join(path.Dir(r.path), ".upload-"+rand.Text())
	if err := file.Link(staged); err != nil {
		return err
	}
	// A client that hangs up now must not leave the staged name behind.
	ctx := context.WithoutCancel(r.ctx)
	err := r.client.Rename(ctx, staged, r.path)
	if err != nil {
		_ = r.client.Remove(ctx, staged) // The rename's error is the one to report.
	}
	return err
}
