package namespace

import (
	"cmp"
	"iter"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// Chunks are never changed in place, so overwrites and deletions leave dead bytes in
// them, and many small writes leave a file scattered. Both are mended by copying what is
// live to a new chunk, in the order of the files. Bytes that files share stay shared.
const (
	// RegionSize is how much of a file is gathered at a time.
	RegionSize = 16 << 20
	// A window of a file is scattered if it takes over maxRequests to read, and splintered
	// if it has minSplinters extents, each of which costs the masters memory.
	windowSize   = 1 << 20
	maxRequests  = 8
	minSplinters = 64
	// fragmentSize is what a request must bring to be worth making.
	fragmentSize = 256 << 10
	// maxSources keeps the order to build a chunk well below the largest message.
	maxSources = 1 << 15
)

// Region is the bytes of a file from Index times RegionSize on.
type Region struct{ Ino, Index uint64 }

// Fragments yields the regions that have a fragment in a chunk. They may repeat.
func (v *View) Fragments(handle uint64) iter.Seq[Region] {
	return func(yield func(Region) bool) {
		for e, file := range v.extentsOf(handle) {
			if e.length < fragmentSize && uint64(e.length) < file.stored && file.flags&flagReadOnly == 0 && !yield(Region{e.ino, e.offset / RegionSize}) {
				return
			}
		}
	}
}

// Generation returns a number that rises when a file is overwritten.
func (v *View) Generation(ino uint64) uint64 {
	file, _ := v.inodes.get(ino)
	return file.generation
}

// Plan collects ranges of chunks that are to be copied.
type Plan struct {
	// Bytes take the form that their files want if that is due at Now, and if Fits allows
	// so many bytes to make that change. The others keep their chunk's code, as all do if Fits is nil.
	Now  int64
	Fits func(from, to Form, bytes uint64) bool
	// Uncode, if it is not nil, reports whether bytes that would keep a code are to become replicas instead.
	Uncode func(wire.Code) bool

	view    *View
	sharing Sharing
	spansOf map[uint64][]span
	taken   map[[2]uint64]bool // The shared spans that are in it, by handle and offset.
	spans   []placed
	bytes   uint64
	walked  map[uint64]bool // The chunks whose spans may have extents of several files.
}

// Sharing remembers from plan to plan the refs at which chunks had no shared bytes.
type Sharing map[uint64]uint64

// NewPlan returns an empty plan. Only Gather needs sharing.
func (v *View) NewPlan(sharing Sharing) *Plan {
	return &Plan{view: v, sharing: sharing, spansOf: map[uint64][]span{}, taken: map[[2]uint64]bool{}, walked: map[uint64]bool{}}
}

// Bytes returns how much is to be copied, without copies.
func (p *Plan) Bytes() uint64 { return p.bytes }

// Full reports whether another region might not fit in one chunk.
func (p *Plan) Full() bool {
	return p.bytes+RegionSize > wire.ChunkSize || len(p.spans) >= maxSources/2
}

// formFor returns the form in which a span is to be rewritten.
func (p *Plan) formFor(s span) Form {
	from, to := p.view.formOf(s.handle), s.form()
	switch {
	case to.Code != from.Code && p.Fits != nil && (from.Code.Data > 0 || s.due <= p.Now) && p.Fits(from, to, p.bytes+uint64(s.length)):
		return to
	case from.Code.Data > 0 && (p.Uncode == nil || !p.Uncode(from.Code)):
		return from
	}
	return Form{Copies: s.copies}
}

func (p *Plan) add(s span) {
	key := [2]uint64{s.handle, uint64(s.chunkOffset)}
	if !p.taken[key] {
		p.spans, p.bytes = append(p.spans, placed{span: s, in: p.formFor(s)}), p.bytes+uint64(s.length)
	}
	if s.shared {
		p.taken[key] = true
	}
}

// Empty adds all that is live in a chunk.
func (p *Plan) Empty(handle uint64) {
	p.walked[handle] = true
	for _, s := range p.view.spans(handle) {
		p.add(s)
	}
}

// Recode adds the bytes of a chunk that are due to take one form, until the plan has the most that it may. It reports whether there were any.
func (p *Plan) Recode(handle uint64, to Form, most uint64) bool {
	p.walked[handle] = true
	before := p.bytes
	for _, s := range p.view.spans(handle) {
		if s.length = uint32(min(uint64(s.length), most-p.bytes)); s.length > 0 && s.form() == to && p.formFor(s) == to {
			p.add(s)
		}
	}
	return p.bytes > before
}

// Gather adds what makes a region slow to read or costly to keep.
func (p *Plan) Gather(r Region) {
	file, _ := p.view.inodes.get(r.Ino)
	want := p.view.wants().of(r.Ino, &file, wire.Code{})
	for start := r.Index * RegionSize; start < min((r.Index+1)*RegionSize, file.size); start += windowSize {
		var window []extent
		for e := range p.view.extentsIn(r.Ino, start, start+windowSize) {
			if c, _ := p.view.chunks.get(e.handle); c.sealed && e.offset >= start {
				window = append(window, e)
			}
		}
		p.gatherWindow(window, want)
	}
}

func (p *Plan) gatherWindow(window []extent, want want) {
	requestOf, sizes := requests(window)
	if len(sizes) <= maxRequests && len(window) < minSplinters {
		return
	}
	spans := make([]span, len(window))
	for i, e := range window {
		spans[i] = p.spanOf(e, want)
	}
	// Extents that lie between shared ones cannot be joined without storing those twice.
	joined := len(window) >= minSplinters && !slices.ContainsFunc(spans, func(s span) bool { return s.shared })
	for i, s := range spans {
		small := window[i].length < fragmentSize
		scattered := len(sizes) > maxRequests && sizes[requestOf[i]] < fragmentSize && s.length <= 4*window[i].length
		if joined && small || scattered {
			p.add(s)
		}
	}
}

// requests groups extents as a reader does. It returns the group of each, and their sizes.
func requests(window []extent) (requestOf []int, sizes []uint32) {
	latest := map[uint64]int{} // In window, by handle.
	for i, e := range window {
		request := len(sizes)
		if j, ok := latest[e.handle]; ok && e.chunkOffset-(window[j].chunkOffset+window[j].length) <= wire.MaxReadGap {
			request = requestOf[j]
		} else {
			sizes = append(sizes, 0)
		}
		latest[e.handle], requestOf = i, append(requestOf, request)
		sizes[request] += e.length
	}
	return requestOf, sizes
}

func (p *Plan) spanOf(e extent, want want) span {
	c, _ := p.view.chunks.get(e.handle)
	spans, known := p.spansOf[e.handle]
	if !known && p.sharing[e.handle] != c.refs {
		if spans = p.view.spans(e.handle); slices.ContainsFunc(spans, func(s span) bool { return s.shared }) {
			p.spansOf[e.handle] = spans
		} else {
			p.sharing[e.handle] = c.refs
		}
	}
	if i, found := findSpan(spans, e.chunkOffset); found {
		return spans[i]
	}
	return span{e, want, false}
}

// Rewrite is a new chunk to be built from Sources, laid end to end.
type Rewrite struct {
	Form
	Length  uint32
	Sources []*wire.Extent

	plan   *Plan
	placed map[uint64][]placed // By the chunk that they come from, in its order.
}

// placed is a span with the form of its new chunk and, once that is laid out, its offset there.
type placed struct {
	span
	in Form
	to uint32
}

// Rewrites lays out the plan in new chunks.
func (p *Plan) Rewrites() (rewrites []*Rewrite) {
	slices.SortFunc(p.spans, func(a, b placed) int {
		return cmp.Or(a.in.compare(b.in), compareExtents(a.extent, b.extent))
	})
	var r *Rewrite
	for _, s := range p.spans {
		if r == nil || r.Form != s.in || r.Length+s.length > wire.ChunkSize || len(r.Sources) == maxSources {
			r = &Rewrite{Form: s.in, plan: p, placed: map[uint64][]placed{}}
			rewrites = append(rewrites, r)
		}
		if n := len(r.Sources) - 1; n >= 0 && r.Sources[n].Handle == s.handle && r.Sources[n].ChunkOffset+r.Sources[n].Length == s.chunkOffset {
			r.Sources[n].Length += s.length
		} else {
			r.Sources = append(r.Sources, s.wire())
		}
		s.to = r.Length
		r.placed[s.handle] = append(r.placed[s.handle], s)
		r.Length += s.length
	}
	return rewrites
}

// Moves yields the moves that put files on the new chunk. The view should be recent,
// since an extent that is not in it stays behind, and is later copied by itself.
func (r *Rewrite) Moves(now *View) iter.Seq[*wire.Relocate_Move] {
	return func(yield func(*wire.Relocate_Move) bool) {
		for handle, all := range r.placed {
			for e, to := range r.movesFrom(now, handle, all) {
				if !yield(&wire.Relocate_Move{Ino: e.ino, From: e.wire(), To: to}) {
					return
				}
			}
		}
	}
}

func (r *Rewrite) movesFrom(now *View, handle uint64, all []placed) iter.Seq2[extent, uint32] {
	return func(yield func(extent, uint32) bool) {
		// A few fragments that nobody shares are not worth a walk of their whole chunk.
		if !r.plan.walked[handle] && r.plan.spansOf[handle] == nil {
			for _, p := range all {
				if !yield(p.extent, p.to) {
					return
				}
			}
			return
		}
		slices.SortFunc(all, func(a, b placed) int { return cmp.Compare(a.chunkOffset, b.chunkOffset) })
		for e := range now.extentsOf(handle) {
			i, _ := slices.BinarySearchFunc(all, e.chunkOffset+1, func(p placed, end uint32) int { return cmp.Compare(p.chunkEnd(), end) })
			for ; i < len(all) && all[i].chunkOffset < e.chunkOffset+e.length; i++ {
				skip := max(all[i].chunkOffset, e.chunkOffset) - e.chunkOffset
				part := e.clip(e.offset+uint64(skip), e.offset+uint64(all[i].chunkEnd()-e.chunkOffset))
				if !yield(part, all[i].to+part.chunkOffset-all[i].chunkOffset) {
					return
				}
			}
		}
	}
}
