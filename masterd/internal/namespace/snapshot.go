package namespace

import (
	"cmp"
	"slices"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// copyBudget bounds the inodes and extents that one command copies. Masters
// that replay one log must agree on it.
var copyBudget = 8192

var (
	errInsideSource = wire.Errorf(wire.Kind_INVALID, "cannot put a snapshot inside the tree that it copies")
	errSnapshotDir  = wire.Errorf(wire.Kind_INVALID, "a %s holds only snapshots of its own directory, and cannot be copied whole", wire.SnapshotDir)
)

// snapshot describes the top of a snapshot, for listings.
type snapshot struct {
	name, source string // name is as it was made; only directories track renames.
	time         int64
	uid          uint32
}

// snapshotJob copies a tree from a view frozen at the snapshot's own entry in
// the log. So the snapshot is one instant, though its copy takes many commands,
// and nothing else has to stop meanwhile. A checkpoint would have to hold the
// view too, so none is taken until the job ends.
type snapshotJob struct {
	jobView
	op       *wire.Snapshot
	cred     *wire.Cred
	schedule string // Its name, if one asked for this.
	now      int64
	view     *View
	links    map[uint64]uint64 // The copies of files that have several names.
	tasks    table[copyTask]   // By the copy's inode, so that new keys come in order.
	quotas   *quotaCopy
}

// jobView is the part of a snapshotJob that readers get.
type jobView struct {
	session, sequence, top uint64
	made                   [][2]uint64 // The inode numbers that each command used: first and end.
}

// copyTask is what is left to copy of a directory's entries or a file's extents.
type copyTask struct {
	from, to uint64
	replaces uint64 // The directory whose place the copy takes in a restore, or zero.
	after    string
	offset   uint64
	copies   uint8
	isDir    bool
}

// halfCopied reports whether ino is part of the snapshot that is being copied.
func (s *State) halfCopied(ino uint64) bool {
	return s.job != nil && ino >= s.job.top && slices.ContainsFunc(s.job.made, func(r [2]uint64) bool { return r[0] <= ino && ino < r[1] })
}

func (job *snapshotJob) nextTask() (task copyTask) {
	for _, task = range job.tasks.from(0) {
		break
	}
	job.tasks.delete(task.to)
	return task
}

// Copying reports whether a snapshot waits for ContinueSnapshot.
func (s *State) Copying() bool { return s.job != nil }

func (t *tx) destination(op *wire.Snapshot, isDir bool) (*slot, error) {
	if !op.Restore {
		return t.freeSlot(op.Parent, op.Name)
	}
	s, err := t.slot(op.Parent, op.Name)
	switch {
	case err != nil:
		return nil, err
	case s.child == nil:
		return s, t.mayChange(s.dir)
	case s.child.ReadOnly:
		return nil, errReadOnly
	case t.seriesIn(s.child.Ino) > 1 || t.seriesIn(s.child.Ino) == 1 && (!t.hasSnapshots(s.child.Ino) || !isDir):
		return nil, errHasSnapshots // Its own pass to a directory that replaces it.
	}
	if err := t.mayEmpty(s); err != nil {
		return nil, err
	}
	return s, t.mayDiscardTree(s.child)
}

// affordCopy checks that a copy of such a weight fits in a slot.
func (t *tx) affordCopy(s *slot, weight totals) error {
	d := t.demand().add(s.dir.Ino, weight)
	if s.child != nil {
		old := t.weight(s.child.Ino)
		d.add(s.dir.Ino, old.times(-1)).on(s.child.Ino, weight.plus(old.times(-1))) // The copy takes over its quota.
	}
	return d.check()
}

func (t *tx) snapshot(op *wire.Snapshot, schedule string) error {
	if t.memoryFull {
		return ErrMemoryFull
	} else if !op.Restore && t.ownSnapshots(op.Source, op.Parent) {
		return t.takeSnapshot(op, schedule)
	}
	if err := t.Reach(op.Source); err != nil { // Past any delegation: every client has flushed.
		return err
	}
	if wire.IsSnapshotDir(op.Source) || wire.IsSnapshotDir(op.Parent) && t.level >= wire.SnapshotLevel {
		return errSnapshotDir
	}
	source, _ := t.node(op.Source)
	want := uint32(posix.Read)
	if posix.IsDir(source.Attr) {
		want |= posix.Search
	}
	if err := source.permit(t.Cred, want); err != nil {
		return err
	}
	if t.within(op.Parent, op.Source) {
		return errInsideSource
	}
	s, err := t.destination(op, posix.IsDir(source.Attr))
	if err != nil {
		return err
	}
	if err := t.affordCopy(s, t.weight(op.Source)); err != nil {
		return err
	}
	if t.job != nil {
		return wire.Errorf(wire.Kind_UNAVAILABLE, "another snapshot is being made")
	}
	t.job = &snapshotJob{
		jobView: jobView{session: t.Session, sequence: t.applied.Sequence},
		op:      op, cred: t.Cred, schedule: schedule, now: t.now, view: t.Freeze(), links: map[uint64]uint64{},
	}
	t.State.job = &t.job.jobView
	if t.level >= 2 {
		t.job.quotas = &quotaCopy{}
	}
	return t.continueSnapshot()
}

// copySome spends one command's budget, and reports whether the copy is whole.
func (t *tx) copySome() bool {
	job, first, budget := t.job, t.nextIno, copyBudget
	if job.top == 0 {
		job.top = t.copyInode(job.op.Source, job.op.Parent, job.replaced(job.op.Parent, string(job.op.Name)), &budget)
	}
	for ; job.tasks.count > 0 && budget > 0; budget-- {
		if task := job.nextTask(); task.isDir {
			t.copyEntries(task, &budget)
		} else {
			t.copyExtents(task, &budget)
		}
	}
	job.made = append(job.made, [2]uint64{first, t.nextIno})
	return job.tasks.count == 0
}

func (t *tx) continueSnapshot() error {
	job := t.job
	if job == nil {
		return nil
	}
	if !t.copySome() {
		t.applied.Unfinished = true
		return nil
	}
	// From here on this is the client's own command again.
	t.actor = actor{t.CallerOf(job.session, job.cred), job.now}
	top, _ := t.node(job.top)
	s, err := t.destination(job.op, posix.IsDir(top.Attr))
	if err == nil {
		err = cmp.Or(t.affordCopy(s, t.weight(job.top)), t.affordSuccessors(job))
	}
	if t.fenced() {
		err = wire.Kind_EXPIRED
	} else if wire.KindOf(err) == wire.Kind_LEASED {
		return err
	}
	t.job, t.State.job = nil, nil
	t.applied.Session, t.applied.Sequence = job.session, job.sequence
	if err != nil {
		top.dropLink()
		t.store(top)
		t.recordRun(job.schedule, err)
		return err
	}
	if s.child != nil {
		t.passTopQuota(job, s.child, top)
		t.moveToTrash(s)
		t.passSeries(s.child, top)
	}
	// An owner who restores a tree wants it as it was, and could chmod it anyway.
	if !job.op.Restore || !posix.Owns(t.Cred, top.Attr) {
		t.keepHidden(job, top)
	}
	if !job.op.Restore {
		t.snapshots.set(top.Ino, snapshot{s.name, t.global(job.op.SourcePath), t.logged, t.Cred.GetUid()})
	}
	for _, k := range t.coverOf(s.dir.Ino, nil) { // Its parent has made it look as if it were there all along.
		t.setMark(mark{top.Ino, k, true})
	}
	t.add(s.dir, s.name, top)
	if t.policies.count+t.stripes.count > 0 {
		t.applied.Rewanted = append(t.applied.Rewanted, top.Ino)
	}
	t.retain(job.schedule, s.dir, top.Ino)
	t.result.Attr = top.Attr
	return nil
}

// copyInode returns the copy of an inode, which gets one more name in parent.
func (t *tx) copyInode(from, parent, replaces uint64, budget *int) uint64 {
	job := t.job
	*budget--
	t.work++
	if to, ok := job.links[from]; ok {
		in, _ := t.inodes.get(to)
		in.nlink++
		t.inodes.set(to, in)
		t.addLink(to, parent)
		return to
	}
	to := t.newIno()
	t.copyPolicy(from, to, parent)
	in, x, _ := job.view.resolve(from)
	in.parent, in.trashed, in.generation = parent, 0, 0
	if in.flags &= flagExtra; job.op.ReadOnly && !job.op.Restore {
		in.flags |= flagReadOnly
	}
	if in.flags&flagExtra != 0 {
		t.extras.set(to, x)
	}
	if in.isDir() {
		in.nlink = 2 + x.subdirs
		t.inodes.set(to, in)
		t.totals.set(to, job.view.below(from))
		task := copyTask{from: from, to: to, replaces: replaces, isDir: true}
		t.copyQuota(task)
		job.tasks.set(to, task)
		return to
	}
	if in.nlink > 1 {
		job.links[from] = to
	}
	in.nlink = 1
	t.inodes.set(to, in)
	if in.stored > 0 {
		t.copyExtents(copyTask{from: from, to: to, copies: in.copies}, budget)
	}
	return to
}

func (t *tx) copyEntries(task copyTask, budget *int) {
	for e := range t.job.view.children(task.from, task.after) {
		if *budget <= 0 {
			t.job.tasks.set(task.to, task)
			return
		}
		t.entries.set(entry{task.to, e.name, t.copyInode(e.ino, task.to, t.job.replaced(task.replaces, e.name), budget)})
		task.after = e.name
	}
}

func (t *tx) copyExtents(task copyTask, budget *int) {
	first := true // Always copied, so that a task makes progress.
	for e := range t.job.view.extentsIn(task.from, task.offset, wire.MaxFileSize) {
		if *budget--; *budget < 0 && !first {
			task.offset = e.offset
			t.job.tasks.set(task.to, task)
			return
		}
		first, e.ino = false, task.to
		t.addExtent(e)
		t.refer(e.handle, int64(e.length), uint32(task.copies))
	}
}

// Snapshots returns a page of the snapshots whose places the caller may see, and
// where the next page starts, or zero.
func (c Caller) Snapshots(first uint64) (found []*wire.SnapshotInfo, next uint64) {
	page := &listing{view: &c.View}
	for ino, snap := range c.snapshots.from(first) {
		if !page.admit(ino) {
			return found, ino
		}
		n, _ := c.node(ino)
		if !c.within(n.Parent, wire.RootIno) || c.climb(n.Parent, c.Cred) != nil {
			continue
		}
		if name, ok := c.nameOf(n, snap.name); ok {
			found = appendListed(page, found, &wire.SnapshotInfo{
				Path: c.listedPath(n.Parent, name), Source: c.local([]byte(snap.source)), Time: snap.time, ReadOnly: n.ReadOnly,
			})
		}
	}
	for top, s := range c.dirSnapshotsFrom(first) {
		of, _ := c.series.get(s.series)
		if !page.admit(of.dir) {
			return found, top
		} else if c.climb(of.dir, c.Cred) == nil {
			found = appendListed(page, found, &wire.SnapshotInfo{Path: c.listedPath(top, ""), Source: c.listedPath(of.dir, ""), Time: s.time, ReadOnly: true})
		}
	}
	return found, 0
}

// nameOf finds n's name in its parent, trying first the one it is likely to have.
func (v *View) nameOf(n *node, likely string) (string, bool) {
	if n.Nlink == 0 || posix.IsDir(n.Attr) {
		return n.name, n.Nlink > 0
	}
	if v.child(n.Parent, likely) == n.Ino {
		return likely, true
	}
	for e := range v.children(n.Parent, "") {
		if e.ino == n.Ino {
			return e.name, true
		}
	}
	return "", false
}
