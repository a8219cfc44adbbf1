package namespace

import (
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// chunkOverhead is about what a replica takes on disk besides its data.
const chunkOverhead = 2 * wire.BlockSize

// Use says how well a chunk is used. Bytes are counted with their copies, or their parity.
type Use struct {
	Handle         uint64
	Stored, Needed uint64
	Live           uint32 // Without copies.
	// Copies is what it has, and Wanted the most that one of its files wants. For a coded chunk both count its shards.
	Copies, Wanted uint8
	Sealed         bool
	Code           wire.Code
	Recodings      []Recoding // Only Examine finds these.
}

// Recoding is the bytes of a chunk that want one other form.
type Recoding struct {
	From, To Form
	Bytes    uint32
	Whole    bool  // They are all that is live in the chunk, so the change frees it.
	Due      int64 // Files that fall due at about the same time wait for each other, to share a stripe.
}

// Dead returns what a rewrite of the chunk would free.
func (u Use) Dead() uint64 { return u.Stored - min(u.Needed, u.Stored) }

// Estimate takes O(1), and may find too few dead bytes, since shared ones count each
// time. It returns false unless the chunk is sealed and in use.
func (v *View) Estimate(handle uint64) (Use, bool) {
	c, _ := v.chunks.get(handle)
	return v.use(handle, c, uint32(min(c.refs, uint64(c.length)))), c.sealed && c.refs > 0
}

func (v *View) use(handle uint64, c chunk, live uint32) Use {
	u := Use{Handle: handle, Live: live, Copies: c.copies, Wanted: c.copies, Sealed: c.sealed}
	u.Stored, u.Needed = (uint64(c.length)+chunkOverhead)*uint64(c.copies), uint64(live)*uint64(c.copies)
	if s := v.stripe(handle); s != nil {
		// A whole chunk that has shrunk to nearly nothing needs all its overhead.
		overhead := uint64(s.Shards()) * chunkOverhead
		u.Stored, u.Needed = s.Stored()+overhead, s.Stored()*uint64(live)/uint64(s.Length)+overhead*uint64(live)/wire.ChunkSize
		u.Code, u.Copies, u.Wanted = s.Code(), uint8(s.Shards()), uint8(s.Shards())
	}
	return u
}

// Examine is exact, and costs by the chunk's extents. It returns false if no file uses the chunk.
func (v *View) Examine(handle uint64) (Use, bool) {
	var live uint32
	var needed uint64
	var wanted uint8
	spans := v.spans(handle)
	for _, s := range spans {
		live, needed, wanted = live+s.length, needed+uint64(s.length)*uint64(s.copies), max(wanted, s.copies)
	}
	c, _ := v.chunks.get(handle)
	u := v.use(handle, c, live)
	if u.Code.Data == 0 {
		u.Needed, u.Wanted = needed, wanted
	}
	if c.sealed {
		if u.Recodings = recodings(v.formOf(handle), spans); len(u.Recodings) == 1 {
			u.Recodings[0].Whole = u.Recodings[0].Bytes == live
		}
	}
	return u, live > 0
}

func recodings(from Form, spans []span) (all []Recoding) {
	var overdue []int64 // The earliest of each.
	for _, s := range spans {
		to := s.form()
		if to.Code == from.Code {
			continue
		} else if from.Code.Data > 0 { // It has been left alone once.
			s.due, s.overdue = 0, 0
		}
		i := slices.IndexFunc(all, func(r Recoding) bool { return r.To == to })
		if i < 0 {
			i, all, overdue = len(all), append(all, Recoding{From: from, To: to}), append(overdue, s.overdue)
		}
		all[i].Bytes, all[i].Due, overdue[i] = all[i].Bytes+s.length, max(all[i].Due, s.due), min(overdue[i], s.overdue)
	}
	for i := range all {
		all[i].Due = min(all[i].Due, overdue[i])
	}
	return all
}
