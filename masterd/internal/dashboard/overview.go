package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"sync"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

const (
	// surveyed is how many chunks that lack copies are looked at for one page.
	surveyed = 4096
	// shownClients is the most on the page of clients, and busiest on the overview.
	shownClients, busiest = 1000, 5
)

type overview struct {
	health.ClusterStatus
	Verdict    verdict
	Counted    bool        // The counts are from a master that has the namespace.
	Stored     uint64      // As gfsctl du counts it.
	Unreadable *unreadable // Nil unless chunks are missing.
	Masters    []master
	Racks      []*rack
	Used, Room uint64 // Of the chunkservers in reach. Room is what is used or free.
	Whole      uint64 // Chunks with every copy.
	Present    uint64 // Chunks with any.
	Shortfalls []shortfall
	Sampled    bool // Shortfalls does not count them all.
	Charts     []chart
	Space      space
	Busiest    clients
}

type master struct {
	link
	State  string
	Lag    uint64 // Commands behind the newest.
	Memory string
}

// space is what holds the stored bytes, which only the leader counts.
type space struct {
	Classes []share
	Leader  link // Set if another master leads.
}

type share struct {
	health.Class
	Used, Room uint64 // For its bar: its own bytes, and those of all classes.
}

type rack struct {
	Name       string
	Used, Room uint64
	Servers    []server
}

type server struct {
	health.ChunkserverStatus
	Room    uint64
	Traffic *wire.ActivityReply_Server
}

type shortfall struct {
	replicas.Shortfall
	Chunks uint64
}

func (d *Dashboard) overview(r *http.Request, f *frame) page {
	var activity *wire.ActivityReply
	var asking sync.WaitGroup // Both wait for a leader that is frozen.
	asking.Go(func() { activity = d.Activity(r.Context(), &wire.ActivityRequest{History: true}) })
	o := overview{ClusterStatus: d.Status(r.Context())}
	asking.Wait()
	f.LastVerdict = o.ClusterStatus
	o.Verdict, o.Counted = f.Verdict(), o.Leader != "" || f.Loaded
	if f.Loaded {
		o.Stored = d.Freeze().StoredBytes()
	}
	if hasUnreadable(o.ClusterStatus) {
		o.Unreadable = d.findUnreadable(r, f)
	}
	o.Charts, o.Busiest = charts(activity.Samples), listClients(activity, busiest)
	o.listMasters(func(address string) link { return d.linkTo(r, address) })
	if census := d.Census(); census != nil {
		for _, class := range health.Classes(census) {
			o.Space.Classes = append(o.Space.Classes, share{class, class.Bytes, census.Used})
		}
	} else if o.Leader != "" && o.Leader != d.Address {
		o.Space.Leader = d.linkTo(r, o.Leader)
	}
	o.listRacks(activity.Servers)
	o.countCopies(d.Replicas.Shortfalls(surveyed))
	return page{http.StatusOK, "overview", o}
}

func (o *overview) listMasters(linkTo func(address string) link) {
	var newest uint64
	for _, m := range o.ClusterStatus.Masters {
		newest = max(newest, m.Applied)
	}
	for _, m := range o.ClusterStatus.Masters {
		o.Masters = append(o.Masters, master{linkTo(m.Address), m.State, newest - m.Applied, health.MemoryText(m)})
	}
}

func (o *overview) listRacks(traffic []*wire.ActivityReply_Server) {
	racks, busy := map[string]*rack{}, map[string]*wire.ActivityReply_Server{}
	for _, t := range traffic {
		busy[t.Address] = t
	}
	for _, c := range o.Chunkservers {
		if racks[c.Rack] == nil {
			racks[c.Rack] = &rack{Name: c.Rack}
		}
		// A disk may hold other things too, so its capacity is not all within reach.
		r, room := racks[c.Rack], c.Used+c.Free
		r.Servers = append(r.Servers, server{c, room, busy[c.Address]})
		if c.State == "up" || c.State == "draining" {
			r.Used, r.Room, o.Used, o.Room = r.Used+c.Used, r.Room+room, o.Used+c.Used, o.Room+room
		}
	}
	o.Racks = slices.SortedFunc(maps.Values(racks), func(a, b *rack) int { return cmp.Compare(a.Name, b.Name) })
}

func (o *overview) countCopies(counts map[replicas.Shortfall]int) {
	c := o.Chunks
	o.Present = c.Total - min(c.Missing, c.Total)
	o.Whole = o.Present - min(c.UnderReplicated, o.Present)
	o.Sampled = max(c.Missing, c.UnderReplicated) > surveyed
	for lack, n := range counts {
		o.Shortfalls = append(o.Shortfalls, shortfall{lack, uint64(n)})
	}
	slices.SortFunc(o.Shortfalls, func(a, b shortfall) int {
		return cmp.Or(a.Actual-max(a.Data, 1)-b.Actual+max(b.Data, 1), b.Wanted-a.Wanted, a.Data-b.Data)
	})
}

type clients struct {
	Rows              []*wire.ActivityReply_Client
	Locks             []*wire.ActivityReply_HeldLock
	Hosts             map[uint64]string
	Total, TotalLocks uint64
	Leading           bool
}

func listClients(activity *wire.ActivityReply, limit int) clients {
	all := activity.Clients
	c := clients{Rows: all[:min(len(all), limit)], Locks: activity.Locks, Hosts: map[uint64]string{}, Total: uint64(len(all)), Leading: activity.Leading}
	for _, client := range all {
		c.Hosts[client.Session] = client.Host
		c.TotalLocks += client.Locks
	}
	return c
}

func (d *Dashboard) clients(r *http.Request) page {
	return page{http.StatusOK, "clients", listClients(d.Activity(r.Context(), &wire.ActivityRequest{Locks: true}), shownClients)}
}
