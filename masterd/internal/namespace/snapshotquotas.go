package namespace

import (
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// Quotas are the operator's policy and no part of a tree's contents, so a restore
// does not roll them back. From level 2:
//
//   - A restored directory that replaces one at the same path takes over that one's
//     quota, or its lack of one, and must fit in it.
//   - One that replaces none gets the quota that it had in the source. For that a
//     snapshot saves the quotas of the directories that it copies.

// saved returns q in the form that a snapshot keeps. Its limits are below zero, so
// it limits nothing.
func (q quota) saved() quota {
	q = q.restored()
	return quota{-q.bytes, -q.files}
}

// restored returns q in force, whether or not it was saved.
func (q quota) restored() quota { return quota{max(q.bytes, -q.bytes), max(q.files, -q.files)} }

// quotaOn returns the quota that is in force on a directory.
func (v *View) quotaOn(dir uint64) (quota, bool) {
	if q, _ := v.quotas.get(dir); q.bytes > 0 || q.files > 0 {
		return q, true
	}
	return quota{}, false
}

func (m *Machine) storeQuota(dir uint64, q quota) { m.quotas.setIf(q != quota{}, dir, q) }

// quotaCopy is the part of a snapshotJob that sees to quotas. A job that began at
// level 1 has none, and ends as it began though the level rises.
type quotaCopy struct {
	// successors has the copy that replaces each directory, by the old one's inode.
	successors table[uint64]
	// changed has the quotas that were set or cleared since the job began.
	changed table[quota]
	// exceeded has those of the old directories whose quotas their successors do not fit.
	exceeded table[struct{}]
}

// replaced returns the directory that had a name in dir when a restore began, or zero.
func (job *snapshotJob) replaced(dir uint64, name string) uint64 {
	if job.quotas == nil || !job.op.Restore || dir == 0 {
		return 0
	}
	e, _ := job.view.entries.get(entry{parent: dir, name: name})
	if in, _ := job.view.inodes.get(e.ino); !in.isDir() {
		return 0
	}
	return e.ino
}

// copyQuota gives the copy of a directory its quota.
func (t *tx) copyQuota(task copyTask) {
	job := t.job
	source := job.view.quota(task.from)
	switch {
	case job.quotas == nil:
	case !job.op.Restore:
		t.storeQuota(task.to, source.saved())
	case task.replaces == 0 || task.from == job.op.Source: // For the top, see passTopQuota.
		t.storeQuota(task.to, source.restored())
	default:
		job.quotas.successors.set(task.replaces, task.to)
		t.passQuota(task.replaces)
	}
}

// quotaChanged keeps a restore that is being copied from undoing a change to a quota.
func (t *tx) quotaChanged(dir uint64, q quota) {
	if t.job != nil && t.job.quotas != nil {
		t.job.quotas.changed.set(dir, q)
		t.passQuota(dir)
	}
}

// passQuota hands a directory's quota to the copy that is about to replace it, if
// there is one yet.
func (t *tx) passQuota(old uint64) {
	job := t.job
	successor, ok := job.quotas.successors.get(old)
	if !ok {
		return
	}
	q, changed := job.quotas.changed.get(old)
	if !changed {
		q, _ = job.view.quotaOn(old)
	}
	t.storeQuota(successor, q)
	was, is := t.charge(job.view.below(old)), t.charge(t.below(successor))
	exceeded := q.bytes > 0 && is.bytes > max(q.bytes, was.bytes) || q.files > 0 && is.files > max(q.files, was.files)
	job.quotas.exceeded.setIf(exceeded, old, struct{}{})
}

// affordSuccessors checks that a whole copy fits in the quotas below its top.
func (t *tx) affordSuccessors(job *snapshotJob) error {
	if job.quotas == nil || job.quotas.exceeded.count == 0 {
		return nil
	}
	dir, where := job.quotas.exceeded.keys(0, 1)[0], []byte("a directory in it")
	if t.climb(dir, t.Cred) == nil {
		where = shorten(t.listedPath(dir, ""), wire.MaxTarget)
	}
	return wire.Errorf(wire.Kind_QUOTA, "the restored tree would exceed the quota of %s; raise it with gfsctl quota set, or restore to another path", where)
}

// passTopQuota gives the top of a copy the quota of what it replaces in the end.
func (t *tx) passTopQuota(job *snapshotJob, old, top *node) {
	if q, ok := t.quotaOn(old.Ino); posix.IsDir(top.Attr) && (ok || job.quotas != nil && posix.IsDir(old.Attr)) {
		t.storeQuota(top.Ino, q)
	}
}
