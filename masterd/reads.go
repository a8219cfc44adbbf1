package masterd

import (
	"context"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// lockWait is how long a call that waits for a lock is held before it is
// answered, and asked again.
const lockWait = time.Second

// read answers a call from this master's state.
func (t *talk) read(call *wire.Call) (*wire.Reply, error) {
	reply, err := t.readLocked(call)
	if get := call.GetGetExclusive(); get != nil && err == nil {
		reply.Exclusive = t.store.freeze().Exclusive(get.Ino) // It may take long.
	} else if get := call.GetGetCoding(); get.GetMeasure() && err == nil {
		t.store.freeze().MeasureCoding(get.Ino, reply.Coding) // So may this.
	}
	return reply, err
}

// readLocked takes the state's lock.
func (t *talk) readLocked(call *wire.Call) (reply *wire.Reply, err error) {
	reply = &wire.Reply{}
	if call.GetStatFs() != nil {
		reply.Space = t.space()
	}
	t.store.mu.RLock()
	defer t.store.mu.RUnlock()
	caller := t.caller(t.store.state, call.Cred)
	if t.lead == nil && caller.Root() != t.root {
		return nil, wire.Kind_NOT_LEADER // The client attaches again, to what has the path now.
	}
	switch c := call.Call.(type) {
	case *wire.Call_Lookup:
		reply, err = caller.Lookup(c.Lookup)
	case *wire.Call_List:
		reply, err = caller.List(c.List)
	case *wire.Call_GetLayout:
		reply, err = caller.Layout(c.GetLayout)
	case *wire.Call_GetXattrs:
		reply, err = caller.Xattrs(c.GetXattrs.Ino)
	case *wire.Call_GetXattrOfEach:
		reply.Xattrs, err = caller.XattrOfEach(c.GetXattrOfEach)
	case *wire.Call_TestLock:
		reply.Conflict = caller.Conflict(c.TestLock.Ino, c.TestLock.Lock)
	case *wire.Call_ListTrash:
		reply.Trash, reply.Next = caller.Trash(c.ListTrash.From, c.ListTrash.Parent)
	case *wire.Call_ListSnapshots:
		reply.Snapshots, reply.Next = caller.Snapshots(c.ListSnapshots.From)
	case *wire.Call_GetPath:
		reply.Path, err = caller.Path(c.GetPath.Ino)
	case *wire.Call_StatFs:
		caller.Space(c.StatFs.Ino, reply.Space)
	case *wire.Call_GetUsage:
		reply.Usage = make([]*wire.Usage, 1)
		reply.Usage[0], err = caller.Usage(c.GetUsage.Ino)
	case *wire.Call_ListQuotas:
		reply.Usage, reply.Next = caller.Quotas(c.ListQuotas.From)
	case *wire.Call_ListSchedules:
		reply.Schedules, err = caller.Schedules()
	case *wire.Call_FindSnapshots:
		reply, err = caller.FindSnapshots(c.FindSnapshots.Ino)
	case *wire.Call_ListChanges:
		reply, err = caller.ListChanges(c.ListChanges)
	case *wire.Call_ListRanges:
		reply, err = caller.ListRanges(c.ListRanges)
	case *wire.Call_FindTwin:
		reply, err = caller.FindTwin(c.FindTwin)
	case *wire.Call_GetExclusive:
		err = caller.MayMeasure(c.GetExclusive.Ino)
	case *wire.Call_GetCoding:
		reply.Coding, err = caller.Coding(c.GetCoding)
	default:
		err = wire.Errorf(wire.Kind_UNSUPPORTED, "this master does not know that call; upgrade every daemon, and run gfsctl upgrade finish")
	}
	if err != nil {
		return nil, err
	}
	if err := t.completeLayouts(call, reply); err != nil {
		return nil, err
	}
	if t.lead != nil {
		t.lead.caches.track(t.session, reply)
	}
	return reply, nil
}

// completeLayouts adds what it takes to read the extents in a reply. The state is locked.
func (t *talk) completeLayouts(call *wire.Call, reply *wire.Reply) error {
	var room uint32
	if call.TakesInline {
		room = replyInline
	}
	for _, e := range reply.Entries {
		if e.Layout == nil {
			continue
		}
		if room -= fillInline(t.store.state, e.Layout, min(room, layoutInline)); e.Layout.Start < e.Layout.End {
			t.locate(e.Layout)
			t.grantReads(e.Layout)
		} else if e.Layout = nil; call.GetGetLayout() != nil {
			return errInline
		}
	}
	return nil
}

// locate adds where a layout's chunks are. The state is locked.
func (t *talk) locate(layout *wire.Layout) {
	handles := make([]uint64, len(layout.Extents))
	for i, e := range layout.Extents {
		handles[i] = e.Handle
	}
	slices.Sort(handles)
	for _, handle := range slices.Compact(handles) {
		if !wire.IsInline(handle) {
			chunk, _ := t.store.state.Chunk(handle)
			layout.Locations = append(layout.Locations, t.replicas.Location(chunk, t.host))
		}
	}
}

func (m *master) space() *wire.Space {
	total, free := m.replicas.Space()
	root := query(m.store, (*namespace.State).RootCopies)
	copies := uint64(max(min(root, m.replicas.Live()), 1))
	return &wire.Space{Total: total / copies, Free: free / copies}
}

// awaitLock frees a lock whose owner is gone, or may no longer reach the file. If
// asked, it waits a while for any other.
func (t *talk) awaitLock(ctx context.Context, call *wire.TestLock) error {
	conflict := func(s *namespace.State) *wire.Lock {
		return t.caller(s, nil).Conflict(call.Ino, call.Lock)
	}
	held := query(t.store, conflict)
	outOfScope := func(s *namespace.State) bool { return s.OutOfScope(call.Ino, held) }
	switch {
	case held != nil && (t.lead.caches.gone(held.Session) || query(t.store, outOfScope)):
		return t.lead.expire(held.Session)
	case held != nil && call.Wait:
		return t.lead.await(ctx, lockWait, func(s *namespace.State) bool { return conflict(s) == nil })
	}
	return nil
}
