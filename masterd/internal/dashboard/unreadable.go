package dashboard

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// nameSearch bounds the directory entries that are read to name the files.
	nameSearch = 10_000_000
	// searchPatience is how long a page waits for a search.
	searchPatience = 500 * time.Millisecond
	// searchRest is how many times as long as a search took its result is used for,
	// so that open pages take a tenth of a core at most.
	searchRest = 9
)

// unreadable is the files that have data in chunks with no good replica.
type unreadable struct {
	Searched      bool
	Files         []unreadableFile // A page of those that are not removed.
	Live, Removed uint64
	Leader        link // Set if this master cannot tell which they are.
}

type unreadableFile struct {
	Ino  uint64
	Path string // Empty if it was not found.
}

// findUnreadable names the files if this master misses as many chunks as the leader.
// A follower may have lost touch with chunkservers that the leader hears.
func (d *Dashboard) findUnreadable(r *http.Request, f *frame) *unreadable {
	missing, count := d.Replicas.Missing()
	if s := f.LastVerdict; s.Leader != d.Address && (count != s.Chunks.Missing || !f.Loaded || !f.HasLeader) {
		return &unreadable{Leader: d.linkTo(r, s.Leader)}
	}
	return d.search.result(r.Context(), func() *unreadable {
		view := d.Freeze()
		files := view.FilesIn(missing, pageRows)
		found := &unreadable{Searched: true, Live: files.Live, Removed: files.Removed}
		paths := view.PathsOf(files.Inos, nameSearch)
		for _, ino := range files.Inos {
			found.Files = append(found.Files, unreadableFile{ino, string(paths[ino])})
		}
		slices.SortStableFunc(found.Files, func(a, b unreadableFile) int { return cmp.Compare(a.Path, b.Path) })
		return found
	})
}

// search shares among all pages a walk that reads every extent. The zero value is ready.
type search struct {
	mu      sync.Mutex    // Guards the rest.
	running chan struct{} // Closed when the walk in progress ends; nil if there is none.
	closed  bool
	found   *unreadable
	due     time.Time // When to walk again.
}

// result starts a walk if one is due. If that is slow, it returns the result of the
// one before, unless no page has asked for so long that it may be of another outage.
func (s *search) result(ctx context.Context, walk func() *unreadable) *unreadable {
	s.mu.Lock()
	if s.running == nil && !s.closed && !time.Now().Before(s.due) {
		if time.Since(s.due) > time.Minute {
			s.found = nil
		}
		s.running = make(chan struct{})
		go s.run(walk)
	}
	running := s.running
	s.mu.Unlock()
	if running != nil {
		select {
		case <-running:
		case <-time.After(searchPatience):
		case <-ctx.Done():
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return cmp.Or(s.found, &unreadable{})
}

func (s *search) run(walk func() *unreadable) {
	began := time.Now()
	found := walk()
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.running)
	s.running, s.found, s.due = nil, found, time.Now().Add(searchRest*time.Since(began))
}

// Close waits for the walk in progress, and lets no other start.
func (d *Dashboard) Close() {
	d.search.mu.Lock()
	running := d.search.running
	d.search.closed = true
	d.search.mu.Unlock()
	if running != nil {
		<-running
	}
}
