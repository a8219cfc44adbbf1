package workload

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"slices"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	historyTop, historyAside  = "history", "history-aside"
	historyDirs, historyNames = 3, 4
	historyKept               = 6
)

// historian changes a small tree, and compares the directory snapshots of its top with full copies.
// Its directories move in and out of the top, and its files have links in any of them.
type historian struct {
	*Load
	random *rand.Rand
	homes  map[string]string             // Where each directory is.
	files  map[string]map[string]*[]byte // By directory and name.
	copies map[string]map[string]tree    // By snapshot and directory.
	taken  int
}

func (l *Load) addHistorian() {
	h := &historian{Load: l, random: l.NewRandom(), homes: map[string]string{}, files: map[string]map[string]*[]byte{}, copies: map[string]map[string]tree{}}
	l.addWorker("directory snapshots", l.Steady, h.step)
}

func (h *historian) step() error {
	if dir := fmt.Sprint("d", len(h.homes)); len(h.homes) < historyDirs {
		h.homes[dir], h.files[dir] = historyTop, map[string]*[]byte{}
		return h.Admin.Mkdir(background, path.Join(historyTop, dir), 0o755)
	}
	dir, name, file := h.anyName()
	otherDir, otherName, other := h.anyName()
	data := h.files[dir][name]
	switch roll := h.random.IntN(20); {
	case roll < 3:
		return h.snapshot()
	case roll < 6:
		return h.check()
	case roll < 7:
		from := h.homes[dir]
		h.homes[dir] = map[string]string{historyTop: historyAside, historyAside: historyTop}[from]
		return h.Admin.Rename(background, path.Join(from, dir), path.Join(h.homes[dir], dir))
	case roll < 13 || data == nil || data == h.files[otherDir][otherName]:
		return h.write(dir, name, file)
	case roll < 15:
		h.files[otherDir][otherName] = data
		delete(h.files[dir], name)
		return h.Admin.Rename(background, file, other)
	case roll < 17 && h.files[otherDir][otherName] == nil:
		h.files[otherDir][otherName] = data
		return h.Admin.Link(background, file, other)
	}
	delete(h.files[dir], name)
	if err := h.Admin.Remove(background, file); err != nil {
		return err
	}
	_, err := h.Admin.EmptyTrashAt(background, h.homes[dir])
	return err
}

func (h *historian) anyName() (dir, name, whole string) {
	dir, name = fmt.Sprint("d", h.random.IntN(historyDirs)), fmt.Sprint(h.random.IntN(historyNames))
	return dir, name, path.Join(h.homes[dir], dir, name)
}

// write overwrites or extends a file, and now and then cuts it.
func (h *historian) write(dir, name, file string) error {
	if h.files[dir][name] == nil {
		h.files[dir][name] = new([]byte)
	}
	old, patch := h.files[dir][name], cluster.Bytes(h.random.Uint64(), h.randomSize(h.random, 100_000))
	at := h.random.IntN(min(len(*old), 100_000) + 1)
	next := slices.Concat((*old)[:at], patch, (*old)[min(at+len(patch), len(*old)):])
	f, err := h.Admin.OpenFile(background, file, os.O_WRONLY|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(patch, int64(at)); err == nil && h.random.IntN(4) == 0 {
		next = next[:h.random.IntN(len(next)+1)]
		err = f.Truncate(int64(len(next)))
	}
	*old = next
	return cmp.Or(err, f.Close())
}

// snapshot takes one, or deletes any.
func (h *historian) snapshot() error {
	if len(h.copies) > h.random.IntN(2*historyKept) {
		name := Pick(h.random, slices.Sorted(maps.Keys(h.copies))...)
		delete(h.copies, name)
		return h.Admin.DeleteSnapshot(background, name)
	}
	h.taken++
	name, full := fmt.Sprint(historyTop, "/.snapshot/", h.taken), map[string]tree{}
	for dir, home := range h.homes {
		if home == historyTop {
			full[dir] = tree{}
			for name, data := range h.files[dir] {
				full[dir][name] = *data
			}
		}
	}
	h.copies[name] = full
	return h.Admin.Snapshot(background, historyTop, name, true)
}

func (h *historian) check() error {
	if len(h.copies) == 0 {
		return nil
	}
	name := Pick(h.random, slices.Sorted(maps.Keys(h.copies))...)
	dirs, err := h.Steady.List(name)
	if slices.Sort(dirs); err != nil || !slices.Equal(dirs, slices.Sorted(maps.Keys(h.copies[name]))) {
		return cmp.Or(err, fmt.Errorf("%s has the directories %v", name, dirs))
	}
	for dir, want := range h.copies[name] {
		if got, err := h.Steady.readTree(path.Join(name, dir)); err != nil || got.digest() != want.digest() {
			return cmp.Or(err, fmt.Errorf("%s differs from its full copy in %s", name, dir))
		}
	}
	h.Count("directory snapshots checked", 1)
	return nil
}
