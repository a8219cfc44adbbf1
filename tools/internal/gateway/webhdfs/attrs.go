package webhdfs

import (
	"errors"
	iofs "io/fs"
	"math"
	"os"
	"regexp"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

func (r *request) setPermission() error {
	mode := r.permission(0o755)
	return r.change(func(file changeable) error { return file.Chmod(mode) })
}

func (r *request) setOwner() error {
	uid, gid := r.id("owner"), r.id("group")
	if uid == -1 && gid == -1 {
		r.refuse("SETOWNER needs the parameter owner or group")
	}
	return r.change(func(file changeable) error { return file.Chown(uid, gid) })
}

func (r *request) setTimes() error {
	instant := func(name string) (unchanged time.Time) {
		if ms := r.number(name, -1, -1, math.MaxInt64/int64(time.Millisecond)); ms != -1 {
			return time.UnixMilli(ms)
		}
		return unchanged
	}
	atime, mtime := instant("accesstime"), instant("modificationtime")
	return r.change(func(file changeable) error { return file.Chtimes(atime, mtime) })
}

// setReplication answers false for a directory, as HDFS does.
func (r *request) setReplication() error {
	r.require("replication")
	copies := r.copies()
	err := r.change(func(file changeable) error {
		if info, err := file.Stat(); err != nil {
			return err
		} else if info.IsDir() {
			return fs.ErrIsDir
		}
		return file.SetCopies(copies)
	})
	return r.sendOutcome(err, iofs.ErrNotExist, fs.ErrIsDir)
}

var actions = regexp.MustCompile(`^[r-][w-][x-]$`)

// checkAccess tries each action, so that the answer is the cluster's own, with
// its ACLs and read-only snapshots.
func (r *request) checkAccess() error {
	action := r.text("fsaction")
	if !actions.MatchString(action) {
		return illegalArgument.errorf("the parameter fsaction must be such as rw- or r-x, not %q", action)
	}
	info, err := r.client.Stat(r.ctx, r.path)
	if err != nil {
		return err
	}
	var read, write, execute error
	if info.IsDir() {
		for _, read = range r.client.List(r.ctx, r.path, "") {
			break
		}
		if action[1] == 'w' {
			write = gateway.MayWriteIn(r.ctx, r.client, r.path)
		}
		_, execute = r.client.Stat(r.ctx, r.path+"/..")
	} else {
		read, write = gateway.MayOpen(r.ctx, r.client, r.path, os.O_RDONLY), gateway.MayOpen(r.ctx, r.client, r.path, os.O_WRONLY)
		if info.Mode()&0o111 == 0 {
			execute = accessControl.errorf("%s is not executable", r.path)
		}
	}
	for i, refusal := range []error{read, write, execute} {
		if action[i] != '-' {
			err = errors.Join(err, refusal)
		}
	}
	return err
}
