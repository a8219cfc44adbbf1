package namespace

import (
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/wire"
)

var recordLevel = flag.Int("record", 0, "record logs of this `level`, which is being released")

// TestRecord makes the recording that TestReplay needs of each released level. That
// of level 1 comes from commit b3c6732, with record*_test.go and replay_test.go copied in:
//
//	go test ./masterd/internal/namespace -run TestRecord -record 1
func TestRecord(t *testing.T) {
	if *recordLevel == 0 {
		t.Skip("it runs only with -record")
	}
	made, outcomes := recording{Level: *recordLevel, Fields: storedFields(*recordLevel), Logs: map[string][]step{}}, map[string]bool{}
	scripts := map[string]func(*recorder){"large trees": (*recorder).largeTrees, "limits": (*recorder).limits, "corners": (*recorder).corners}
	for i := range 10 {
		scripts[fmt.Sprint("random ", i)] = func(r *recorder) { r.wander(uint64(i), 1500) }
	}
	for name, script := range scripts {
		r := &recorder{Machine: New(), t: t, clock: 1_800_000_000e9, sequences: map[uint64]uint64{}, outcomes: outcomes}
		if made.Level > 1 { // A RaiseLevel, spelled so that the first release can compile this.
			r.send(0, numbered(100, []byte{8, byte(made.Level)}))
		}
		script(r)
		made.Logs[name] = r.log
	}
	for _, field := range operations() {
		if !outcomes[string(field.Name())+" OK"] {
			t.Errorf("no %s succeeded", field.Name())
		}
	}
	t.Log(slices.Sorted(maps.Keys(outcomes)))
	file, err := os.OpenFile(fmt.Sprintf("testdata/level%d.json.gz", made.Level), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		t.Fatal(err)
	}
	packed, _ := gzip.NewWriterLevel(file, gzip.BestCompression)
	if err := errors.Join(json.NewEncoder(packed).Encode(made), packed.Close(), file.Close()); err != nil {
		t.Fatal(err)
	}
}

// operations returns the fields of Op that the level has, but for RaiseLevel.
func operations() (fields []protoreflect.FieldDescriptor) {
	all := new(wire.Op).ProtoReflect().Descriptor().Oneofs().Get(0).Fields()
	for i := range all.Len() {
		if number := int(all.Get(i).Number()); number < 100**recordLevel && number != 100 {
			fields = append(fields, all.Get(i))
		}
	}
	return fields
}

// numbered returns an operation that this program need not know.
func numbered(number int, body []byte) *wire.Op {
	op := &wire.Op{}
	op.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, protowire.Number(number), protowire.BytesType), body))
	return op
}

// recorder applies commands, and notes their effects.
type recorder struct {
	*Machine
	t         *testing.T
	random    *rand.Rand
	clock     int64
	sequences map[uint64]uint64
	log       []step
	outcomes  map[string]bool // Each operation, with each kind of result that it has had.
	large     bool            // Checkpoints are too slow for every step.
}

func (r *recorder) apply(cmd *wire.Command) {
	command, err := proto.Marshal(cmd)
	if err != nil {
		r.t.Fatal(err)
	}
	e := applyStep(r.t, r.Machine, command, !r.large || len(r.log)%40 == 0)
	r.log = append(r.log, step{command, e})
	m := cmd.Ops[0].ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); field != nil && len(cmd.Ops) == 1 {
		kind, _, _ := strings.Cut(strings.TrimPrefix(e.Failures+"OK", "0 "), " ")
		r.outcomes[string(field.Name())+" "+kind] = true
	}
}

func (r *recorder) send(session uint64, ops ...*wire.Op) {
	r.clock += 1e8
	r.sequences[session]++
	sequence := r.sequences[session]
	r.apply(&wire.Command{Session: session, Sequence: sequence, Acknowledged: sequence - min(sequence, 3), Time: r.clock, Ops: ops})
}

// repeat sends many operations, in commands of the largest size.
func (r *recorder) repeat(session uint64, count int, each func(i int) proto.Message) {
	for first := 0; first < count; first += wire.MaxOps {
		var ops []*wire.Op
		for i := first; i < min(count, first+wire.MaxOps); i++ {
			ops = append(ops, op(each(i)))
		}
		r.send(session, ops...)
	}
}

func (r *recorder) create(parent uint64, name string, mode uint32) uint64 {
	r.send(1, op(&wire.Create{Parent: parent, Name: []byte(name), Mode: mode}))
	return r.nextIno - 1
}

// fragments gives a file so many extents that cannot be joined.
func (r *recorder) fragments(ino uint64, count, first int) {
	write := &wire.Write{Ino: ino}
	for i := first; i < first+count; i++ {
		write.Extents = append(write.Extents, &wire.Extent{Offset: uint64(2 * i), Handle: 1, Length: 1})
	}
	r.send(1, op(write))
}

// corners has what chance seldom brings about.
func (r *recorder) corners() {
	r.send(0, op(&wire.StartSession{Session: 1}))
	r.send(1, op(allocation))
	home, private := r.create(wire.RootIno, "home", directory|0o755), r.create(wire.RootIno, "private", directory|0o700)
	inner := r.create(home, "inner", directory|0o755)
	file := r.create(inner, "file", regular|0o644)
	write := func(offset uint32) *wire.Op {
		return op(&wire.Write{Ino: file, Extents: []*wire.Extent{{Offset: uint64(offset), Handle: 1, ChunkOffset: offset, Length: 10}}})
	}
	r.send(1, write(0), write(20), write(10))
	for _, l := range []*wire.Lock{{Type: wire.Lock_SHARED, Last: 9}, {Type: wire.Lock_SHARED, Start: 10, Last: 19}, {Start: 5, Last: 6}} {
		r.send(1, op(&wire.SetLock{Ino: file, Lock: l}))
	}
	r.send(1, op(&wire.Quota{Ino: home, Files: 99}), op(&wire.Quota{Ino: inner, Bytes: 30, Files: 1}))
	r.send(1, write(30), write(0))
	r.send(1, op(&wire.Link{Ino: file, Parent: private, Name: []byte("link")}))
	r.send(1, op(&wire.Snapshot{Source: file, Parent: wire.RootIno, Name: []byte("copy"), SourcePath: []byte("/private/link")}))
	r.send(1, op(&wire.Snapshot{Source: home, Parent: wire.RootIno, Name: []byte("before"), ReadOnly: true}))
	rename := func(from string, dir uint64, to string) *wire.Op {
		return op(&wire.Rename{Parent: wire.RootIno, Name: []byte(from), NewParent: dir, NewName: []byte(to)})
	}
	r.send(1, rename("copy", inner, "copy"), rename("before", private, "moved"), rename("private", wire.RootIno, "before"))
	r.send(1, op(&wire.Snapshot{Source: r.Find("/before"), Parent: wire.RootIno, Name: []byte("home"), Restore: true}))
	r.create(r.Find("/home/inner"), "more", regular)
	for _, name := range []string{"one", "two"} { // Their sizes add up to more than a total holds.
		for i := range 9 {
			r.send(1, op(&wire.SetAttr{Ino: r.create(private, fmt.Sprint(name, i), regular), Size: new(uint64(wire.MaxFileSize))}))
		}
	}
	r.send(1, op(&wire.SetAttr{Ino: file, Size: new(uint64(wire.MaxFileSize + 1))}))
}

// largeTrees reaches the budgets of snapshots, clones, purges and backups.
func (r *recorder) largeTrees() {
	r.large = true
	r.send(0, op(&wire.StartSession{Session: 1}), op(&wire.StartSession{Session: 2}))
	r.send(1, op(allocation))
	top, snapshots := r.create(wire.RootIno, "top", directory|0o755), r.create(wire.RootIno, "snapshots", directory|0o755)
	file := r.create(top, "file", regular)
	r.fragments(file, wire.MaxExtents+1, 0)
	r.fragments(file, wire.MaxExtents, 0)
	r.fragments(file, 10, wire.MaxExtents)
	r.send(1, op(&wire.Clone{Source: file, Ino: r.create(wire.RootIno, "clone", regular), Length: 1 << 20}))
	r.repeat(1, 9000, func(i int) proto.Message { return &wire.Link{Ino: file, Parent: top, Name: fmt.Append(nil, i)} })
	r.send(0, op(&wire.AddSchedule{Name: "s", Source: top, Directory: snapshots, Every: 1e9, Keep: 1}))
	for i, meanwhile := range []proto.Message{
		&wire.Collect{}, &wire.Lease{Ino: snapshots}, &wire.Create{Parent: snapshots, Name: []byte{'c'}, Mode: regular},
		&wire.Snapshot{Source: file, Parent: snapshots, Name: []byte("second")}, &wire.SetAttr{Ino: r.nextIno + 1},
	} {
		r.send(1, op(&wire.Snapshot{Source: top, Parent: snapshots, Name: []byte{'a' + byte(i)}}))
		r.send(2, op(meanwhile))
		for range 5 {
			r.send(0, op(&wire.ContinueSnapshot{}))
		}
		r.send(2, op(&wire.Lease{Ino: snapshots, Release: true}))
		r.send(0, op(&wire.ContinueSnapshot{}))
	}
	r.send(2, op(&wire.Snapshot{Source: top, Parent: snapshots, Name: []byte("abandoned")}))
	r.send(0, op(&wire.EndSession{Session: 2}), op(&wire.StartSession{Session: 3}))
	for r.Copying() {
		r.send(0, op(&wire.ContinueSnapshot{}))
	}
	r.send(0, op(&wire.RunSchedule{Name: "s"}))
	r.send(0, op(&wire.Collect{}), op(&wire.RemoveSchedule{Name: "s"}))
	for r.Copying() {
		r.send(0, op(&wire.ContinueSnapshot{}))
	}
	r.send(1, op(&wire.Remove{Parent: wire.RootIno, Name: []byte("top"), What: wire.Remove_TREE}))
	r.send(0, op(&wire.Discard{Ids: make([]uint64, wire.MaxExtents+1)}), op(&wire.Discard{Ids: []uint64{r.nextTrash - 1}}))
	for len(r.Orphans(0, 1)) > 0 {
		r.send(0, op(&wire.Purge{Inos: r.Orphans(0, 100)}))
	}
	r.repeat(3, 5000, func(int) proto.Message { return allocation })
	r.send(0, op(&wire.Backups{KeepUntil: math.MaxInt64, KeepBelow: r.nextHandle}), op(&wire.EndSession{Session: 3}))
	r.send(0, op(&wire.Collect{Handles: r.Unreferenced(1 << 20)}))
	r.large = false
	r.send(0, op(&wire.Backups{Release: true}))
	r.send(0, op(&wire.Backups{}))
}

// limits goes one past each limit on what a client or an operator can store.
func (r *recorder) limits() {
	r.large = true
	r.send(0, op(&wire.StartSession{Session: 1}))
	dir, file := r.create(wire.RootIno, "d", directory|0o755), r.create(wire.RootIno, "f", regular)
	for _, size := range []int{wire.MaxXattrValue + 1, wire.MaxXattrValue} {
		r.repeat(1, 5, func(i int) proto.Message {
			return &wire.SetXattr{Ino: file, Name: fmt.Append(nil, "user.", i), Value: make([]byte, size)}
		})
	}
	r.repeat(0, maxSessions+1, func(i int) proto.Message { return &wire.StartSession{Session: uint64(i + 2)} })
	r.repeat(0, maxSessions+1, func(i int) proto.Message { return &wire.EndSession{Session: uint64(i + 4)} })
	r.repeat(0, maxSchedules+1, func(i int) proto.Message {
		return &wire.AddSchedule{Name: fmt.Sprint(i), Source: dir, Directory: wire.RootIno, Every: 1e9, Keep: maxKept}
	})
	r.repeat(1, maxOpenChunks, func(int) proto.Message { return allocation })
	r.send(1, op(allocation))
	r.repeat(1, maxDelegations+1, func(i int) proto.Message {
		return &wire.Create{Parent: dir, Name: fmt.Append(nil, i), Mode: directory, Lease: true}
	})
	r.send(1, op(&wire.Lease{Ino: wire.RootIno}))
	r.repeat(1, wire.MaxLocks+1, func(i int) proto.Message {
		return &wire.SetLock{Ino: file + 1 + uint64(i%maxDelegations), Lock: &wire.Lock{Owner: uint64(i / maxDelegations), Type: wire.Lock_SHARED}}
	})
	r.send(0, op(&wire.EndSession{Session: 1}))
	r.repeat(2, wire.MaxLinks, func(i int) proto.Message { return &wire.Link{Ino: file, Parent: dir, Name: fmt.Append(nil, "f", i)} })
	for sequence := range uint64(maxResults/wire.MaxOps + 2) {
		r.apply(&wire.Command{Session: 3, Sequence: sequence + 1, Ops: slices.Repeat([]*wire.Op{op(&wire.Seal{})}, wire.MaxOps)})
	}
	serials := make([]uint64, wire.MaxRevoked)
	for i := range serials {
		serials[i] = uint64(i)
	}
	r.large = false
	r.send(0, op(&wire.Revocation{Serials: serials}), op(&wire.Revocation{Serials: []uint64{math.MaxUint64}}))
}
