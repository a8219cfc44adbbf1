package fuse

import (
	"context"
	"encoding/gob"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/vfs"
)

// handoverFormat rises with a change that an older program could not safely ignore. A program reads every earlier format.
const handoverFormat = 1

// handover is what one program tells the next, which may be of another release. gob matches the fields
// by name, here and in all that they lead to, so none may be renamed or given another meaning.
type handover struct {
	Trial   bool // A trial has only this and Masters.
	Masters []string

	Paused  time.Time
	Request uint64   // This request asked for the remount, and is yet to be answered.
	Waits   [][]byte // So are these, which wait for locks.

	Device        int // It is a descriptor.
	Terms         terms
	Number        uint64
	Root          root
	BeganReadOnly bool

	Client            *vfs.Handover
	Kernel            handedKernel
	Files             map[uint64]uint64 // These are the client's ids, by handle.
	Dirs              map[uint64]handedDir
	LastFile, LastDir uint64
	Positions         [2][]handedPosition
	Records           map[uint64]map[uint64][]byte
	LastRecord        uint64
	Exchanges         map[uint64]handedExchange
}

type handedDir struct {
	Start uint64
	Page  []gofuse.DirEntry
	More  bool
}

type handedPosition struct {
	Dir, Position uint64
	Name          string
}

type handedExchange struct {
	UID      uint32
	Data     []byte
	Answered bool
}

func writeHandover(h *handover) (*os.File, error) {
	fd, err := unix.MemfdCreate("gfs-handover", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	file := os.NewFile(uintptr(fd), "handover")
	encoder := gob.NewEncoder(file)
	if err = encoder.Encode(handoverFormat); err == nil {
		err = encoder.Encode(h)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func readHandover(file *os.File) (h *handover, err error) {
	decoder, format := gob.NewDecoder(io.NewSectionReader(file, 0, math.MaxInt64)), 0
	if err := decoder.Decode(&format); err != nil {
		return nil, fmt.Errorf("cannot read the handover: %w", err)
	} else if format > handoverFormat {
		return nil, fmt.Errorf("it is older than the mount's program, and does not know handovers of format %d; to go back to it, unmount and mount again", format)
	}
	err = decoder.Decode(&h)
	return h, err
}

// save describes a driver that is paused.
func (d *driver) save() *handover {
	h := &handover{
		Terms: d.device.terms, Number: d.number.Load(), Root: d.kernel.root, BeganReadOnly: d.beganReadOnly, Kernel: d.kernel.save(),
		Files: map[uint64]uint64{}, LastFile: d.files.last, Dirs: map[uint64]handedDir{}, LastDir: d.dirs.last,
		Records: d.stage.records, LastRecord: d.stage.last, Exchanges: map[uint64]handedExchange{},
	}
	for fh, f := range d.files.open {
		h.Files[fh] = f.ID()
	}
	for fh, dir := range d.dirs.open {
		h.Dirs[fh] = handedDir{dir.start, dir.page, dir.more}
	}
	for i, names := range []map[dirPosition]string{d.positions.older, d.positions.recent} {
		for at, name := range names {
			h.Positions[i] = append(h.Positions[i], handedPosition{at.dir, at.position, name})
		}
	}
	for fh, e := range d.commands.exchanges {
		h.Exchanges[fh] = handedExchange{e.uid, e.data, e.answered}
	}
	return h
}

// restore is the reverse of save, and gives the driver its client.
func (d *driver) restore(ctx context.Context, h *handover, config vfs.Config) error {
	d.kernel.restore(h.Kernel)
	client, files, err := vfs.Resume(ctx, config, h.Client, func(c *vfs.Client) vfs.Observer {
		d.kernel.client = c
		return d.kernel
	})
	if err != nil {
		return err
	}
	d.client, d.beganReadOnly = client, h.BeganReadOnly
	d.number.Store(h.Number)
	client.FollowRemounts(d.readOnly)
	d.files.last, d.files.open = h.LastFile, map[uint64]*vfs.File{}
	for fh, id := range h.Files {
		d.files.open[fh] = files[id]
	}
	d.dirs.last, d.dirs.open = h.LastDir, map[uint64]*dirHandle{}
	for fh, dir := range h.Dirs {
		d.dirs.open[fh] = &dirHandle{start: dir.Start, page: dir.Page, more: dir.More}
	}
	for _, p := range slices.Concat(h.Positions[:]...) {
		d.positions.keep(dirPosition{p.Dir, p.Position}, p.Name)
	}
	d.stage.last, d.stage.records = h.LastRecord, h.Records
	for _, records := range h.Records {
		for _, record := range records {
			d.stage.bytes += cost(record)
		}
	}
	for fh, e := range h.Exchanges {
		d.commands.exchanges[fh] = &exchange{uid: e.UID, data: e.Data, answered: e.Answered}
	}
	return nil
}
