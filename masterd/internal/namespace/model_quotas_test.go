package namespace

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

func (c *call) setQuota(op *wire.Quota) {
	dir := c.get(op.Ino)
	c.refuse(!c.owns(c.root()), wire.Kind_NOT_PERMITTED)
	if c.refuse(!dir.isDir(), wire.Kind_NOT_DIR); c.ok() {
		dir.quota, dir.savedQuota = op.Bytes, 0
	}
}

// copyQuotas walks a source, its copy, and what has the copy's path, which may be nil.
func (job *copying) copyQuotas(source, twin, old *file) {
	if job.level < 2 || !source.isDir() {
		return
	}
	if q := cmp.Or(source.quota, source.savedQuota); job.op.Restore {
		twin.quota = q
	} else {
		twin.savedQuota = q
	}
	if old == nil || !old.isDir() {
		old = &file{}
	} else if twin != job.top {
		job.replaces[twin] = old
	}
	for name, kid := range source.kids {
		job.copyQuotas(kid, twin.kids[name], old.kids[name])
	}
}

// passQuotas runs as the copy takes the place of old, which may be nil.
func (job *copying) passQuotas(old *file) {
	if old != nil && old.isDir() && job.top.isDir() {
		job.top.quota = old.quota
	}
	for twin, replaced := range job.replaces {
		twin.quota = replaced.quota
	}
}

// plantQuotas starts a trial with two trees that share some paths, and have quotas.
func (r *trial) plantQuotas() {
	mkdir := func(parent uint64, name string) uint64 {
		return r.send(nil, by(root, &wire.Create{Parent: parent, Name: []byte(name), Mode: directory | 0o777})).Outcome.Results[0].Attr.Ino
	}
	for i, top := range names[:2] {
		dir := mkdir(wire.RootIno, top)
		for _, name := range names[i : i+2] {
			r.send(nil, by(root, &wire.Quota{Ino: mkdir(dir, name), Bytes: (1 + r.upTo(3)) << 40}))
		}
	}
}

// tallyQuotas counts the quotas below the top of a copy.
func (r *trial) tallyQuotas(dir *file) {
	for _, f := range dir.kids {
		if r.tallyQuotas(f); f.quota != 0 && r.copying.replaces[f] != nil {
			r.tally["quota-kept"]++
		} else if f.quota != 0 {
			r.tally["quota-brought-back"]++
		}
	}
}

// aimAtSimilarTree has a restore replace a directory that shares the name of a
// subdirectory with its source, which chance alone seldom does.
func (r *trial) aimAtSimilarTree(s *wire.Snapshot) {
	var pairs [][2]*file
	for _, from := range r.inos()[1:] {
		for _, to := range r.inos()[1:] {
			source, old := r.files[from], r.files[to]
			if slices.ContainsFunc(names, func(name string) bool {
				return source.kids[name] != nil && source.kids[name].isDir() && old.kids[name] != nil && old.kids[name].isDir()
			}) {
				pairs = append(pairs, [2]*file{source, old})
			}
		}
	}
	if len(pairs) > 0 {
		pair := pick(r, pairs)
		s.Source, s.Parent, s.Name = pair[0].ino, pair[1].parent.ino, []byte(pair[1].name)
	}
}

// compareQuotas checks the listing of quotas.
func (r *trial) compareQuotas() {
	got, want := map[string]uint64{}, map[string]uint64{}
	listed, _ := Caller{State: r.state.State}.Quotas(0)
	for _, u := range listed {
		got[string(u.Path)] = u.Quota.GetBytes()
	}
	for _, f := range r.files {
		if f.quota != 0 && r.root().contains(f) {
			want["/"+strings.Join(r.pathTo(f), "/")] = f.quota
		}
	}
	r.require(len(listed) == len(want) && maps.Equal(got, want), "the quotas are %v, want %v", listed, want)
}
