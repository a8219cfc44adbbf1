package fs

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Version tells a regular file's contents from any other file's, and from its own at other
// times. Times and attributes have no part in it. The zero Version stands for no file.
type Version struct{ ino, generation, size uint64 }

// Version leaves out overwrites that this client has yet to sync.
func (i Info) Version() Version { return Version{i.attr.Ino, i.attr.Generation, i.attr.Size} }

// String returns three hexadecimal numbers with hyphens between.
func (v Version) String() string { return fmt.Sprintf("%x-%x-%x", v.ino, v.generation, v.size) }

// Extends reports whether v is an earlier version with at most some bytes added to its end.
func (v Version) Extends(earlier Version) bool {
	return v.ino == earlier.ino && v.generation == earlier.generation && v.size >= earlier.size
}

func (v Version) wire() *wire.FileVersion {
	return &wire.FileVersion{Ino: v.ino, Generation: v.generation, Size: v.size}
}

// PublishOptions say what else File.Publish does in its one step.
type PublishOptions struct {
	// Replaces, unless it is nil, is what the name must mean. If the name means something
	// else, Publish fails with fs.ErrExist, and if it means nothing, with fs.ErrNotExist.
	Replaces *Version
	// Xattrs are given to the file: at most 64, whose names start with "user.".
	Xattrs map[string][]byte
	// Discard, unless it is nil, is a directory of the user's that is deleted with all that is in it, and
	// skips the trash. It is for the pieces that the file was cloned from: quotas never count both.
	Discard *Info
}

// Publish syncs a file from CreateUnnamed, and gives it a name. A file that has the name goes
// to the trash. If it fails, nothing has changed, and it may be tried again. It needs level 2.
func (f *File) Publish(name string, options PublishOptions) error {
	return f.PublishIn(f.client, name, options)
}

// PublishIn is Publish for a name in another view of the same connection, such as one from Sub.
func (f *File) PublishIn(view *Client, name string, options PublishOptions) error {
	op := &wire.Publish{}
	for _, key := range slices.Sorted(maps.Keys(options.Xattrs)) {
		if len(options.Xattrs[key]) > wire.MaxXattrValue {
			return pathError("publish", name, wire.Kind_TOO_BIG)
		}
		op.Xattrs = append(op.Xattrs, &wire.Xattr{Name: []byte(key), Value: slices.Clone(options.Xattrs[key])})
	}
	if options.Replaces != nil {
		op.Replaces = options.Replaces.wire()
	}
	if options.Discard != nil {
		op.Directory = options.Discard.Ino()
	}
	if view.vfs != f.client.vfs {
		return pathError("publish", name, wire.Errorf(wire.Kind_INVALID, "the name is not on the file's connection"))
	}
	p, err := view.fileEntry(f.ctx, name)
	if err != nil {
		return pathError("publish", name, err)
	}
	op.Parent, op.Name = p.dir, []byte(p.name)
	return pathError("publish", name, f.whileOpen(func() error { return f.file.Publish(f.ctx, op) }))
}

// fileEntry is entry for a name that only a file may have.
func (c *Client) fileEntry(ctx context.Context, name string) (place, error) {
	if wantsDir(name) {
		return place{}, wire.Kind_IS_DIR
	}
	return c.entry(ctx, name)
}

// RemoveUnchanged is Remove for what was seen at a name. It fails with fs.ErrExist if the name means something
// else by then, a file has another Version, or a directory has changed in any way. It needs level 2.
func (c *Client) RemoveUnchanged(ctx context.Context, name string, seen Info) error {
	p, err := c.entry(ctx, name)
	if err == nil {
		err = c.vfs.RemoveUnchanged(ctx, c.cred, &wire.RemoveUnchanged{Parent: p.dir, Name: []byte(p.name), Version: seen.Version().wire(), Ctime: seen.attr.Ctime})
	}
	return pathError("remove", name, err)
}

// Concat adds regular files to the end of f and moves them to the trash, in one step that copies no
// data. It fails with ErrTooBig for more than 1,024 of them, or 16,384 extents. It needs level 2.
func (f *File) Concat(names ...string) error {
	var sources []*wire.Concat_Source
	var inos []uint64
	for _, name := range names {
		p, err := f.client.fileEntry(f.ctx, name)
		if err == nil && p.attr == nil {
			err = wire.Kind_NOT_EXIST
		}
		if err != nil {
			return pathError("concat", name, err)
		}
		sources, inos = append(sources, &wire.Concat_Source{Parent: p.dir, Name: []byte(p.name)}), append(inos, p.attr.Ino)
	}
	return f.do("concat", func() error { return f.file.Concat(f.ctx, sources, inos) })
}
