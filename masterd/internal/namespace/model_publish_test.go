package namespace

import (
	"slices"
	"syscall"

	"github.com/gfs/gfs/fs/wire"
)

// The model keeps no generations and no times of change. A trial sends a file's own, or this one, which no file reaches.
const otherGeneration = 1 << 40

func (c *call) expect(f *file, want *wire.FileVersion) {
	if want != nil && f == nil {
		c.refuse(want.Ino != 0, wire.Kind_NOT_EXIST)
	} else if want != nil {
		c.refuse(want.Ino != f.ino || want.Generation == otherGeneration || want.Size != uint64(len(f.data)+len(f.target)), wire.Kind_EXIST)
	}
}

func (c *call) takeFile(dir, f *file) {
	if !c.refuse(f == nil, wire.Kind_NOT_EXIST) {
		c.takeName(dir, f)
		c.refuse(f.readOnly, wire.Kind_READ_ONLY)
		c.refuse(f.isDir(), wire.Kind_IS_DIR)
	}
}

func (c *call) publishFile(op *wire.Publish) {
	f := c.mutable(op.Ino)
	c.refuse(!f.linkable, wire.Kind_INVALID)
	c.refuse(!c.owns(f), wire.Kind_NOT_PERMITTED)
	if len(op.Xattrs) > 0 {
		c.need(f, 2)
	}
	dir, old := c.find(op.Parent, op.Name)
	c.changeDir(dir)
	if c.expect(old, op.Replaces); old != nil {
		c.takeFile(dir, old)
	}
	var spent *file
	if op.Directory != 0 {
		if spent = c.mutable(op.Directory); c.refuse(!spent.isDir(), wire.Kind_NOT_DIR) || c.refuse(!c.named(spent), wire.Kind_NOT_EXIST) {
			return
		}
		c.refuse(spent.sheltersSnapshots(), wire.Kind_NOT_EMPTY)
		if c.refuse(slices.Contains(c.above(dir), spent), wire.Kind_INVALID); spent == c.root() {
			c.refuse(true, wire.Kind_INVALID)
			return
		}
		c.find(spent.parent.ino, []byte(spent.name))
		c.takeTree(spent.parent, spent)
	}
	if !c.ok() {
		return
	}
	if old != nil {
		c.toTrash(dir, op.Name)
	}
	for _, x := range op.Xattrs {
		f.xattrs[string(x.Name)] = string(x.Value)
	}
	f.linkable = false
	if c.enter(dir, op.Name, f); spent != nil {
		c.leave(spent.parent, []byte(spent.name))
	}
}

func (c *call) removeUnchanged(op *wire.RemoveUnchanged) {
	dir, f := c.find(op.Parent, op.Name)
	if c.refuse(f == nil, wire.Kind_NOT_EXIST) {
		return
	}
	c.takeName(dir, f)
	c.refuse(f.readOnly, wire.Kind_READ_ONLY)
	c.refuse(f.isDir() && op.Ctime == otherGeneration, wire.Kind_EXIST)
	c.refuse(len(f.kids) > 0 || f.sheltersSnapshots(), wire.Kind_NOT_EMPTY)
	if c.expect(f, op.Version); c.ok() {
		c.toTrash(dir, op.Name)
	}
}

func (c *call) concat(op *wire.Concat) {
	target := c.contents(c.mutable(op.Ino), 2)
	seen := []*file{target}
	for _, source := range op.Sources {
		dir, f := c.find(source.Parent, source.Name)
		if c.takeFile(dir, f); f != nil {
			c.refuse(slices.Contains(seen, c.contents(f, 4)), wire.Kind_INVALID)
			seen = append(seen, f)
		}
	}
	if !c.ok() {
		return
	}
	target.mtime = c.now
	for i, source := range op.Sources {
		target.data = append(target.data, seen[1+i].data...)
		c.toTrash(c.files[source.Parent], source.Name)
	}
}

// fileName mostly returns the name of a regular file.
func (r *trial) fileName() (dir uint64, name []byte) {
	for range 6 {
		if dir, name = r.usedName(); r.fileAt(dir, name).mode&syscall.S_IFMT == syscall.S_IFREG {
			break
		}
	}
	return dir, name
}

func (r *trial) fileAt(dir uint64, name []byte) *file {
	if d := r.files[dir]; d != nil && d.kids[string(name)] != nil {
		return d.kids[string(name)]
	}
	return &file{}
}

// anyCondition mostly returns one that holds.
func (r *trial) anyCondition(dir uint64, name []byte) *wire.FileVersion {
	ino := r.fileAt(dir, name).ino
	in, _ := r.state.inodes.get(ino)
	right := &wire.FileVersion{Ino: ino, Generation: in.generation, Size: in.size}
	return pick(r, []*wire.FileVersion{
		nil, nil, right, right, right, right, {}, {Ino: r.anyFile(), Generation: in.generation, Size: in.size},
		{Ino: ino, Generation: otherGeneration, Size: in.size}, {Ino: ino, Generation: in.generation, Size: in.size + 1},
	})
}

func (r *trial) stepPublishing(c *client) {
	user := pick(r, users)
	dir, name := r.fileName()
	switch r.upTo(3) {
	case 0:
		dir, name = r.usedName()
		in, _ := r.state.inodes.get(r.fileAt(dir, name).ino)
		r.send(c, by(user, &wire.RemoveUnchanged{Parent: dir, Name: name, Version: r.anyCondition(dir, name), Ctime: pick(r, []int64{in.ctime, in.ctime, otherGeneration})}))
	case 1:
		m := &wire.Concat{Ino: r.anyFile()}
		for range 1 + r.upTo(1) {
			m.Sources = append(m.Sources, &wire.Concat_Source{Parent: dir, Name: name})
			dir, name = r.fileName()
		}
		r.send(c, by(user, m))
	default:
		r.publishAny(c, user)
	}
}

func (r *trial) publishAny(c *client, user *wire.Cred) {
	m := &wire.Publish{Ino: r.anyFile()}
	if !r.chance(8) {
		made := r.send(c, by(user, &wire.Create{Parent: r.anyDir(), Mode: regular | pick(r, modes)}))
		if kindOf(made) != wire.Kind_OK {
			return
		}
		m.Ino = made.Outcome.Results[0].Attr.Ino
		r.send(c, by(user, &wire.Clone{Source: r.anyFile(), Ino: m.Ino, Length: 30}))
	}
	if m.Parent, m.Name = r.anyName(); r.chance(2) {
		m.Parent, m.Name = r.fileName()
	}
	if m.Replaces = r.anyCondition(m.Parent, m.Name); r.chance(2) {
		m.Xattrs = []*wire.Xattr{{Name: []byte("user.a"), Value: m.Name}}
	}
	if r.chance(3) {
		m.Directory = r.anyIno(syscall.S_IFDIR)
	}
	replaced := r.fileAt(m.Parent, m.Name).ino != 0
	if kindOf(r.send(c, by(user, m))) != wire.Kind_OK {
		return
	}
	if replaced {
		r.tally["published-over"]++
	}
	if m.Directory != 0 {
		r.tally["published-with-directory"]++
	}
}
