package webhdfs

import (
	"errors"
	iofs "io/fs"
	"path"
	"slices"

	"github.com/gfs/gfs/fs"
)

func (r *request) mkdirs() error {
	mode := r.permission(0o755)
	if r.invalid != nil {
		return r.invalid
	}
	// The owner must be able to make the next directory in each one above.
	if err := r.client.MkdirAll(r.ctx, path.Dir(r.path), mode|0o300); err != nil {
		return err
	}
	if info, err := r.client.Stat(r.ctx, r.path); err == nil && !info.IsDir() {
		return alreadyExists.errorf("%s already exists, and is not a directory", r.path)
	}
	if err := r.client.MkdirAll(r.ctx, r.path, mode); err != nil {
		return err
	}
	return r.send("boolean", true)
}

// rename has Hadoop's two forms. With renameoptions it is strict, and fails
// with exceptions. Without, it moves into a directory, and answers false.
func (r *request) rename() error {
	r.require("destination")
	to := r.clean("the destination", r.text("destination"))
	options := r.words("renameoptions", "NONE", "OVERWRITE", "TO_TRASH")
	switch {
	case r.invalid != nil:
		return r.invalid
	case slices.Contains(options, "OVERWRITE"):
		return r.client.Rename(r.ctx, r.path, to)
	case options != nil:
		return r.client.RenameNoReplace(r.ctx, r.path, to)
	}
	if info, err := r.client.Stat(r.ctx, to); err == nil && info.IsDir() {
		to = path.Join(to, path.Base(r.path))
	}
	var err error
	if to == r.path {
		_, err = r.client.Lstat(r.ctx, to)
	} else {
		err = r.client.RenameNoReplace(r.ctx, r.path, to)
	}
	return r.sendOutcome(err, iofs.ErrNotExist, iofs.ErrExist, iofs.ErrInvalid, fs.ErrNotDir)
}

func (r *request) delete() error {
	recursive := r.flag("recursive", false)
	if r.invalid != nil {
		return r.invalid
	}
	if r.path == "/" {
		return r.send("boolean", false)
	}
	_, err := r.client.Lstat(r.ctx, r.path)
	if err == nil && recursive {
		err = r.client.RemoveAll(r.ctx, r.path)
	} else if err == nil {
		err = r.client.Remove(r.ctx, r.path)
	}
	return r.sendOutcome(err, iofs.ErrNotExist, fs.ErrNotDir)
}

// sendOutcome answers true for no error, and false for those that HDFS reports so.
func (r *request) sendOutcome(err error, refusals ...error) error {
	if err != nil && !slices.ContainsFunc(refusals, func(refusal error) bool { return errors.Is(err, refusal) }) {
		return err
	}
	return r.send("boolean", err == nil)
}
