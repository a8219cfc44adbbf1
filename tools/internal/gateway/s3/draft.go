package s3

import (
	"cmp"
	"context"
	"errors"
	iofs "io/fs"
	"net/http"
	"os"
	"syscall"

	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// A draft is a file without a name, which vanishes unless it is published.
type draft struct{ *fs.File }

func (d draft) close() { _ = d.Close() } // Publishing has synced all that matters.

// newDraft makes one for the request's key. It refuses what it can before any data is sent. Missing
// directories are made only at the end, so that nobody sees them empty, or prunes them, meanwhile.
func (r *request) newDraft() (draft, error) {
	var file *fs.File
	err := retry(func() error {
		p, err := r.locateNew()
		if err != nil {
			return err
		} else if _, err := r.checkWrite(p); err != nil {
			return err
		}
		mode, err := p.modeOfFile(r.ctx, r.user.GID)
		if err == nil {
			file, err = p.last().CreateUnnamed(r.ctx, ".", mode)
		}
		return err
	})
	return draft{file}, err
}

// modeOfFile returns the permissions of a new file at a place. As with cp, to replace a file takes
// the right to write it, and opens it to nobody new.
func (p *place) modeOfFile(ctx context.Context, usersGroup int) (iofs.FileMode, error) {
	mode, err := p.last().newMode(ctx)
	if mode &= 0o666; err != nil || len(p.missing) > 0 {
		return mode, err
	}
	switch old, err := p.last().Lstat(ctx, p.name); {
	case absent(err):
		return mode, nil
	case err != nil:
		return 0, err
	case old.IsDir():
		return 0, fs.ErrIsDir
	case !old.Mode().IsRegular():
		return 0, s3err.APIError{Code: "ExistingObjectIsNotAFile", Description: "a symbolic link or a special file has that name", HTTPStatusCode: http.StatusConflict}
	default:
		kept, err := p.keptMode(ctx, old, usersGroup)
		return mode&kept | 0o600, cmp.Or(gateway.MayOpen(ctx, p.last().Client, p.name, os.O_WRONLY|syscall.O_NOFOLLOW), err)
	}
}

// keptMode returns the permissions of a file that mean the same for its successor. If that gets another
// group, or no ACL in place of one, the group and the others get only what both had.
func (p *place) keptMode(ctx context.Context, old fs.Info, usersGroup int) (iofs.FileMode, error) {
	_, group := p.last().info.Owner()
	if p.last().info.Mode()&iofs.ModeSetgid == 0 {
		group = usersGroup
	}
	above, err := p.last().xattrs(ctx)
	var own map[string][]byte
	if err == nil && old.HasXattrs() && above[posix.DefaultACL] == nil {
		if own, err = p.last().Xattrs(ctx, p.name); absent(err) { // It has just been deleted.
			err = nil
		}
	}
	if _, oldGroup := old.Owner(); oldGroup == group && own[posix.AccessACL] == nil {
		return old.Mode(), err
	}
	both := old.Mode() >> 3 & old.Mode() & 0o7
	return both<<3 | both, err
}

// seal syncs the draft, and returns it with the attributes that keep a record of it.
func (d draft) seal(rec record) (fs.Info, map[string][]byte, error) {
	if err := d.Sync(); err != nil {
		return fs.Info{}, nil, err
	}
	info, err := statFile(d.File)
	if err != nil {
		return info, nil, err
	}
	return info, rec.xattrs(info.Version()), nil
}

// publish makes a draft the object of the request's key, if the request's conditions hold at that
// instant. discard may be nil.
func (r *request) publish(d draft, rec record, discard *upload) (fs.Info, error) {
	info, xattrs, err := d.seal(rec)
	if err != nil {
		return info, err
	}
	return info, retry(func() error {
		p, err := r.locateNew()
		if err != nil {
			return err
		}
		options := fs.PublishOptions{Xattrs: xattrs}
		if options.Replaces, err = r.checkWrite(p); err != nil {
			return err
		}
		if discard != nil {
			if options.Discard, err = discard.current(r.ctx); err != nil {
				return err
			}
		}
		existing := len(p.trail)
		if err = p.makeDirs(r.ctx); err == nil {
			err = d.PublishIn(p.last().Client, p.name, options)
		}
		if err != nil && !errors.Is(err, iofs.ErrExist) { // Else whoever was first is using them.
			r.prune(p.trail[existing-1:])
		}
		return err
	})
}

// share makes a range of the draft the same bytes as a range of an object, and copies none.
func (d draft) share(offset int64, source *object, span gateway.Range) error {
	if span.Length == 0 {
		return nil
	}
	_, err := d.CloneFrom(offset, source.file, span.Offset, span.Length)
	return cmp.Or(err, source.unchanged())
}
