package fuse

import (
	"syscall"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/wire"
)

var lockTypes = map[uint32]wire.Lock_Type{syscall.F_UNLCK: wire.Lock_UNLOCK, syscall.F_RDLCK: wire.Lock_SHARED, syscall.F_WRLCK: wire.Lock_EXCLUSIVE}

func lockOf(in *gofuse.LkIn) *wire.Lock {
	return &wire.Lock{
		Owner: in.Owner, Flock: in.LkFlags&gofuse.LK_FLOCK != 0, Type: lockTypes[in.Lk.Typ], Start: in.Lk.Start, Last: in.Lk.End, Pid: in.Lk.Pid,
	}
}

func (d *driver) GetLk(cancel <-chan struct{}, in *gofuse.LkIn, out *gofuse.LkOut) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	held, err := d.files.get(in.Fh).TestLock(r, lockOf(in))
	out.Lk = gofuse.FileLock{Start: held.GetStart(), End: held.GetLast(), Pid: held.GetPid()}
	for code, kind := range lockTypes {
		if kind == held.GetType() {
			out.Lk.Typ = code
		}
	}
	return status(err)
}

func (d *driver) SetLk(cancel <-chan struct{}, in *gofuse.LkIn) gofuse.Status {
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	return d.locked(in, d.files.get(in.Fh).TryLock(r, lockOf(in)))
}

// SetLkw is the one request that may last for ever. So a pause sets it aside, and it is made again
// afterwards, perhaps by another program. A wait holds nothing at the masters.
func (d *driver) SetLkw(cancel <-chan struct{}, in *gofuse.LkIn) gofuse.Status {
	asSent := *in
	r := d.begin(cancel, &in.InHeader)
	defer r.end()
	for {
		round := d.device.currentRound()
		err := d.files.get(in.Fh).Lock(r, r.untilInterrupted(round.reading), lockOf(in))
		if err == nil || round.reading.Err() == nil || r.isInterrupted() {
			return d.locked(in, err)
		}
		d.device.park(round, in.Unique, encode(asSent))
	}
}

// locked has the next read check its pages. An owner that died may have made
// changes that the kernel is yet to be told of.
func (d *driver) locked(in *gofuse.LkIn, err error) gofuse.Status {
	if err == nil && in.Lk.Typ != syscall.F_UNLCK {
		d.kernel.dropAttr(in.NodeId)
	}
	return status(err)
}
