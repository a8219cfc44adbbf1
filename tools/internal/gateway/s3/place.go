package s3

import (
	"context"
	"errors"
	iofs "io/fs"
	"strings"

	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

const maxKey = 1024

// A dir is a directory, with a client whose paths start there. Those paths are single names, or ".".
type dir struct {
	*fs.Client
	info fs.Info
}

// enter follows no symbolic link, and that is what keeps every key within its bucket.
func enter(ctx context.Context, from *fs.Client, name string) (dir, error) {
	client, info, err := from.Lsub(ctx, name)
	return dir{client, info}, err
}

// absent reports whether an error says that there is no such file or directory to be had.
func absent(err error) bool {
	return errors.Is(err, iofs.ErrNotExist) || errors.Is(err, fs.ErrNotDir) || errors.Is(err, fs.ErrLoop)
}

func (r *request) openBucket(name string) (dir, error) {
	if !utils.IsValidBucketName(name) {
		return dir{}, s3err.GetBucketErr(s3err.ErrInvalidBucketName, name)
	}
	bucket, err := enter(r.ctx, r.root, name)
	if absent(err) {
		return bucket, s3err.GetBucketErr(s3err.ErrNoSuchBucket, name)
	}
	return bucket, err
}

// xattrs returns the directory's own. It takes the word of info that there are none, which spares most requests two calls.
func (d dir) xattrs(ctx context.Context) (map[string][]byte, error) {
	if !d.info.HasXattrs() {
		return nil, nil
	}
	return d.Xattrs(ctx, ".")
}

// newMode returns the permissions of a new directory in d. They are what a umask of 022 leaves,
// unless d is set up for a group, or has a default ACL to take the umask's place.
func (d dir) newMode(ctx context.Context) (iofs.FileMode, error) {
	xattrs, err := d.xattrs(ctx)
	if xattrs[posix.DefaultACL] != nil {
		return 0o777, nil
	} else if shared := iofs.ModeSetgid | 0o020; d.info.Mode()&shared == shared {
		return 0o775, err
	}
	return 0o755, err
}

// splitKey returns the directories on a key's path, and the name of its file. The key of a directory
// ends in a slash, and has no such name.
func splitKey(key string) (dirs []string, name string, err error) {
	names := strings.Split(key, "/")
	dirs, name = names[:len(names)-1], names[len(names)-1]
	if name == "" {
		names = dirs
	}
	for _, part := range names {
		if err := posix.CheckName([]byte(part)); errors.Is(err, fs.ErrNameTooLong) {
			return nil, "", reworded(s3err.ErrKeyTooLong, "a key is a path, and each name in it has at most %d bytes", wire.MaxName)
		} else if err != nil {
			return nil, "", invalid(`a key is a path, so it has no "//", "." or ".." and no zero byte, and does not start with a slash`)
		}
	}
	if key == "" || strings.HasPrefix(key, uploadPrefix) {
		return nil, "", invalid("a key cannot be empty, or start with %s", uploadPrefix)
	}
	return dirs, name, nil
}

// A place is where a key leads, as far as its directories exist.
type place struct {
	trail   []dir    // The bucket, and the directories below it that exist.
	missing []string // The names of those that do not.
	blocked bool     // Something else has the first of those names.
	name    string   // Empty for the key of a directory.
}

func (p *place) last() dir { return p.trail[len(p.trail)-1] }

func (r *request) locate(bucketName, key string) (*place, error) {
	bucket, err := r.openBucket(bucketName)
	if err != nil {
		return nil, err
	}
	p := &place{trail: []dir{bucket}}
	if p.missing, p.name, err = splitKey(key); err != nil {
		return nil, err
	}
	for len(p.missing) > 0 {
		next, err := enter(r.ctx, p.last().Client, p.missing[0])
		if absent(err) {
			p.blocked = errors.Is(err, fs.ErrNotDir)
			break
		} else if err != nil {
			return nil, err
		}
		p.trail, p.missing = append(p.trail, next), p.missing[1:]
	}
	return p, nil
}

// locateNew is locate for the request's own key, which is to be written.
func (r *request) locateNew() (*place, error) {
	p, err := r.locate(r.bucket, r.key)
	switch {
	case err != nil:
		return nil, err
	case len(r.key) > maxKey:
		return nil, s3err.GetKeyTooLongErr(int64(len(r.key)), maxKey)
	case p.blocked:
		return nil, s3err.GetAPIError(s3err.ErrObjectParentIsFile)
	}
	return p, nil
}

// makeDirs makes the missing directories. It fails with fs.ErrExist if somebody else makes one first.
func (p *place) makeDirs(ctx context.Context) error {
	for ; len(p.missing) > 0; p.missing = p.missing[1:] {
		mode, err := p.last().newMode(ctx)
		if err == nil {
			err = p.last().Mkdir(ctx, p.missing[0], mode)
		}
		if err != nil {
			return err
		}
		made, err := enter(ctx, p.last().Client, p.missing[0])
		if err != nil {
			return err
		}
		p.trail = append(p.trail, made)
	}
	return nil
}
