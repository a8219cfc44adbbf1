package namespace

import "github.com/gfs/gfs/fs/wire"

// relocate moves only what still maps to the bytes that were copied, so it is
// safe whatever has happened to the files since the plan. No cache is told: an
// old layout stays true until its chunk is gone, and is then fetched again.
func (t *tx) relocate(op *wire.Relocate) error {
	for _, m := range op.Moves {
		if err := t.mayCommit(op.Handle, m.To, m.From.GetLength()); err != nil {
			return err
		}
	}
	target, wants := t.formOf(op.Handle), t.wants()
	wants.links = extentBudget // The compactor hears of each new link, and mends what gets past this.
	for _, m := range op.Moves {
		from := extent{m.Ino, m.From.Offset, m.From.Handle, m.From.ChunkOffset, m.From.Length}
		file := t.fileOf(m.Ino)
		if t.level >= BoundedLevel && t.weakens(wants, from, &file, target) {
			continue
		}
		var found []extent
		for e := range t.extentsIn(m.Ino, from.offset, from.end()) {
			if len(found) > 0 && !t.spend() {
				break
			}
			found = append(found, e)
		}
		for _, e := range found {
			if e = e.clip(from.offset, from.end()); e != from.clip(e.offset, e.end()) {
				continue
			}
			t.noteMove(e.handle)
			t.unmap(m.Ino, e.offset, e.end())
			e.handle, e.chunkOffset = op.Handle, m.To+uint32(e.offset-from.offset)
			t.commit(e)
			t.fill(e, uint32(file.copies))
		}
	}
	return nil
}

// weakens reports whether a new chunk was built to survive fewer failures than the file has come to want since.
func (t *tx) weakens(wants *wants, from extent, file *inode, target Form) bool {
	if target.Code.Data == 0 {
		return file.copies > target.Copies
	}
	source := t.formOf(from.handle)
	if source.Code.Data == 0 {
		source.Copies = max(source.Copies, file.copies)
	}
	return target.Survives() < source.Survives() && target.Survives() < wants.of(from.ino, file, source.Code).form().Survives()
}

// Rewriting reports whether the master itself holds a chunk open.
func (s *State) Rewriting() bool {
	for _, grant := range s.open.all() {
		if grant.session == 0 {
			return true
		}
	}
	return false
}
