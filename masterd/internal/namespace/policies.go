package namespace

import (
	"iter"
	"math"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// A coding policy belongs to an inode, and holds for all below it that has none of its own. So a
// file follows the policy of wherever it is now. Directory snapshots follow the live tree's.

type policy struct {
	code  wire.Code
	after int64
}

func (p policy) wire() *wire.Coding {
	return &wire.Coding{Data: uint32(p.code.Data), Parity: uint32(p.code.Parity), Compress: p.code.Compress, After: p.after}
}

func codePolicy(c *codec, p *policy) {
	numbers(c, &p.code.Data, &p.code.Parity)
	codeBool(c, &p.code.Compress)
	numbers(c, &p.after)
}

// setCoding takes a read-only copy too, since nothing that a program sees changes.
func (t *tx) setCoding(op *wire.SetCoding) error {
	n, err := t.get(op.Ino)
	switch {
	case err != nil:
		return err
	case !isLive(n.Ino):
		return wire.Errorf(wire.Kind_READ_ONLY, "a directory's snapshots follow the policy of the directory")
	case !posix.IsDir(n.Attr) && !posix.IsRegular(n.Attr):
		return wire.Errorf(wire.Kind_INVALID, "only files and directories have a coding policy")
	case !posix.Owns(t.Cred, n.Attr):
		return wire.Kind_NOT_PERMITTED
	}
	if err := op.Coding.Check(); err != nil {
		return err
	}
	next := policy{op.Coding.Code(), op.Coding.GetAfter()}
	if old, had := t.policies.get(n.Ino); old != next || had != (op.Coding != nil) {
		t.policies.setIf(op.Coding != nil, n.Ino, next)
		if t.applied.Rewanted = append(t.applied.Rewanted, n.Ino); t.seriesIn(n.Ino) > 0 || len(t.coverOf(n.Ino, nil)) > 0 {
			t.applied.Rewanted = append(t.applied.Rewanted, firstLayer)
		}
	}
	return nil
}

// policyAt returns the policy that holds for a live inode by way of its first name. It is not
// known if a directory above has been purged.
func (v *View) policyAt(ino uint64) (p policy, known bool) {
	for above := range v.ancestry(ino) {
		if p, ok := v.policies.get(above); ok || above == wire.RootIno {
			return p, true
		}
	}
	return policy{}, false
}

// nearestLive returns the live inode that an inode of a snapshot or a layer stands for or, if
// that is gone, the nearest directory above it that is not.
func (v *View) nearestLive(id uint64) (ino uint64, same bool) {
	if isLive(id) {
		return id, true
	} else if wire.IsSnapshotDir(id) {
		return id - wire.OwnSnapshots, false
	}
	p, ok := v.decode(id)
	for ino, guard := p.ino, (cycleGuard{}); ok && !guard.repeats(ino); {
		if _, live := v.inodes.get(ino); live {
			return ino, ino == p.ino
		}
		var row savedInode
		row, ok = v.savedAt(p.at(), ino)
		ino = row.inode.parent
	}
	return 0, false
}

// notePlace is told when an inode is about to gain or lose a name in a directory.
func (t *tx) notePlace(n *node, dir uint64) {
	if t.policies.count == 0 || !posix.IsDir(n.Attr) && n.Stored == 0 {
		return
	}
	here, _ := t.policyAt(dir)
	if there, _ := t.policyAt(n.Parent); here != there || !posix.IsDir(n.Attr) && n.Nlink > 1 {
		t.applied.Rewanted = append(t.applied.Rewanted, n.Ino)
	}
}

// copyPolicy gives the copy that a snapshot makes the policy of its source. The top takes
// an inherited code along, or a snapshot of coded data would have it stored as replicas.
func (t *tx) copyPolicy(from, to, parent uint64) {
	view := t.job.view
	if view.policies.count == 0 {
		return
	}
	source, same := view.nearestLive(from)
	p, own := view.policies.get(source)
	if own = own && same; !own && t.job.top == 0 {
		p, _ = view.policyAt(source)
		inherited, _ := t.policyAt(parent)
		own = p.code.Data > 0 && p != inherited
	}
	t.policies.setIf(own, to, p)
}

// want is how the files that share some bytes would have them stored.
type want struct {
	code         wire.Code // The best of their codes.
	copies       uint8     // The most copies that any wants,
	uncoded      uint8     // and that any wants which has no code.
	due, overdue int64     // When they have all been left alone for long enough, and for half as long again.
}

func (a want) and(b want) want {
	rank := func(c wire.Code) int { // The most failures survived, and then the least space.
		if c.Compress {
			return int(c.Parity)<<16 + int(c.Data)<<8 + 1
		}
		return int(c.Parity)<<16 + int(c.Data)<<8
	}
	if rank(b.code) > rank(a.code) {
		a.code = b.code
	}
	return want{a.code, max(a.copies, b.copies), max(a.uncoded, b.uncoded), max(a.due, b.due), max(a.overdue, b.overdue)}
}

// form returns the one that survives more failures. Of two that are equal, that is the code.
func (w want) form() Form {
	if w.code.Data > 0 && w.code.Parity+1 >= w.uncoded {
		return Form{Code: w.code}
	}
	return Form{Copies: w.copies}
}

// wants works out what files want, and remembers the policies of their directories.
type wants struct {
	view *View
	dirs map[uint64]*policy // Nil for one that is not known.
	// links is how many more of files' further directories may be looked at. Without them a file may seem to want less than it does.
	links int
}

func (v *View) wants() *wants { return &wants{view: v, links: math.MaxInt} }

func (w *wants) in(dir uint64) *policy {
	found, seen := w.dirs[dir]
	if !seen {
		if p, known := w.view.policyAt(dir); known {
			found = &p
		}
		if w.dirs == nil {
			w.dirs = map[uint64]*policy{}
		}
		w.dirs[dir] = found
	}
	return found
}

// of returns what a file or a layer wants of bytes that have some code now. What has lost its place
// in the tree keeps that code, so that deleting never takes more space.
func (w *wants) of(ino uint64, file *inode, now wire.Code) (all want) {
	under := func(p *policy) want {
		if p == nil {
			p = &policy{code: now}
		}
		if p.code.Data == 0 {
			return want{copies: file.copies, uncoded: file.copies}
		} else if p.after == 0 {
			return want{code: p.code, copies: file.copies}
		}
		changed := max(min(file.mtime, file.ctime), 0) // A program can set the first to any time.
		due := changed + min(p.after, math.MaxInt64-changed)
		return want{p.code, file.copies, 0, due, due + min(p.after/2, math.MaxInt64-due)}
	}
	if w.view.policies.count == 0 && now.Data == 0 {
		return under(nil)
	}
	live, same := w.view.nearestLive(ino)
	if !same {
		if p := w.in(live); p != nil && p.code.Data > 0 {
			return under(p)
		}
		return under(nil)
	} else if p, ok := w.view.policies.get(live); ok {
		return under(&p)
	}
	in, _ := w.view.inodes.get(live)
	for dir := range w.view.homes(live, in.parent) {
		if dir != in.parent {
			if w.links--; w.links < 0 {
				break
			}
		}
		all = all.and(under(w.in(dir)))
	}
	return all
}

// filesBelow yields a file, or each file below a directory once for each name.
func (v *View) filesBelow(top uint64) iter.Seq2[uint64, inode] {
	return func(yield func(uint64, inode) bool) {
		var dirs []uint64
		visit := func(ino uint64) bool {
			in, _ := v.inode(ino)
			if in.isDir() {
				dirs = append(dirs, ino)
			}
			return in.isDir() || yield(ino, in)
		}
		for more := visit(top); more && len(dirs) > 0; {
			dir := dirs[len(dirs)-1]
			dirs = dirs[:len(dirs)-1]
			for e := range v.children(dir, "") {
				if more = visit(e.ino); !more {
					break
				}
			}
		}
	}
}

// ChunksOf yields the chunks that hold the data of an element of Applied.Rewanted. They may repeat, and none is inline.
func (v *View) ChunksOf(top uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if top == firstLayer {
			for e := range v.extents.from(extent{ino: firstLayer}) {
				if !wire.IsInline(e.handle) && !yield(e.handle) {
					return
				}
			}
			return
		}
		for ino := range v.filesBelow(top) {
			for e := range v.extentsIn(ino, 0, wire.MaxFileSize) {
				if !wire.IsInline(e.handle) && !yield(e.handle) {
					return
				}
			}
		}
	}
}

// Coding returns an inode's policy.
func (c Caller) Coding(call *wire.GetCoding) (*wire.CodingInfo, error) {
	n, err := c.get(call.Ino)
	if err == nil && call.Measure && posix.IsDir(n.Attr) {
		err = n.permit(c.Cred, posix.Read|posix.Search)
	}
	if err != nil {
		return nil, err
	}
	live, _ := c.nearestLive(call.Ino)
	p, _ := c.policyAt(live)
	_, own := c.policies.get(call.Ino)
	return &wire.CodingInfo{Policy: p.wire(), Own: own}, nil
}

// MeasureCoding fills in how the data below an inode is stored. Once any chunk is coded, it reads all of that.
func (v *View) MeasureCoding(top uint64, info *wire.CodingInfo) {
	info.Raw = v.weight(top).wire().Raw
	if v.stripes.count == 0 {
		return
	}
	var coded, raw float64
	for ino, file := range v.filesBelow(top) {
		for e := range v.extentsIn(ino, 0, file.size) {
			if s := v.stripe(e.handle); s != nil {
				coded, raw = coded+float64(e.length), raw+float64(e.length)*float64(s.Stored())/float64(s.Length)
			} else {
				raw += float64(e.length) * float64(file.copies)
			}
		}
	}
	const most = 1 << 62
	info.Coded, info.Raw = uint64(min(coded, most)), uint64(min(math.Round(raw), most))
}
