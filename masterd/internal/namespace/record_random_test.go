package namespace

import (
	"encoding/binary"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

func anyOf[T any](r *recorder, among ...T) (chosen T) {
	if len(among) > 0 {
		chosen = among[r.random.IntN(len(among))]
	}
	return chosen
}

// mostly returns one of the usual values, and now and then a rare one.
func mostly[T any](r *recorder, usual []T, rare ...T) T {
	if r.random.IntN(12) == 0 {
		return anyOf(r, rare...)
	}
	return anyOf(r, usual...)
}

// wander sends operations of every kind, with fields that are mostly sensible.
func (r *recorder) wander(seed uint64, steps int) {
	r.random = rand.New(rand.NewPCG(seed, 0))
	principals := []*wire.Holder{nil, nil, nil, {Name: "s", Subtree: []byte("/a")}, {Name: "u", User: alice}, {Name: "r", ReadOnly: true}}
	common := slices.Concat(operations(), slices.Repeat(operations()[:10], 2), slices.Repeat(operations()[:1], 3))
	for range steps {
		session, field := uint64(1+r.random.IntN(len(principals))), anyOf(r, common...)
		if r.sessions[session] == nil && r.random.IntN(4) > 0 {
			r.send(0, op(&wire.StartSession{Session: session, Host: "h", Holder: principals[session-1]}))
			continue
		} else if field.Number() >= 40 && field.Number() < 100 {
			session = mostly(r, []uint64{0}, session)
		}
		switch roll := r.random.IntN(60); {
		case roll == 0 && len(r.log) > 30:
			var again wire.Command
			_ = proto.Unmarshal(anyOf(r, r.log[len(r.log)-30:]...).Command, &again)
			r.apply(&again)
		case roll == 1: // The first release's leader logs what it does not know.
			r.send(max(session, 1), numbered(100**recordLevel+r.random.IntN(20), nil))
			r.send(0, numbered(100**recordLevel+1+r.random.IntN(20), nil))
		case roll < 8:
			r.send(session, r.anyOp(session, field), r.anyOp(session, anyOf(r, common...)), r.anyOp(session, field))
		default:
			r.send(session, r.anyOp(session, field))
		}
	}
}

func (r *recorder) anyOp(session uint64, field protoreflect.FieldDescriptor) *wire.Op {
	o := &wire.Op{Time: r.clock + 1, Cred: anyOf(r, root, root, root, nil, alice, alice, bob, carol, &wire.Cred{Uid: 3, Gid: 3, Checked: true})}
	r.fill(session, o.ProtoReflect().Mutable(field).Message())
	var names []entry
	for e := range r.entries.all() {
		names = append(names, e)
	}
	// Some fields must agree with each other.
	switch e, x := anyOf(r, names...), anyOf(r, slices.Collect(r.extents.all())...); {
	case r.random.IntN(6) == 0:
	case o.GetRemove() != nil:
		o.GetRemove().Parent, o.GetRemove().Name = e.parent, []byte(e.name)
	case o.GetRename() != nil:
		o.GetRename().Parent, o.GetRename().Name = e.parent, []byte(e.name)
	case o.GetCreate() != nil && o.GetCreate().Mode&syscall.S_IFMT != syscall.S_IFLNK:
		o.GetCreate().Target = nil
	case o.GetRelocate() != nil:
		o.GetRelocate().Moves = []*wire.Relocate_Move{{Ino: x.ino, From: x.wire(), To: uint32(r.random.IntN(99))}}
	case o.GetSetChunkCopies() != nil:
		c, _ := r.chunks.get(x.handle)
		o.GetSetChunkCopies().Handle, o.GetSetChunkCopies().Refs = x.handle, c.refs
	case o.GetPurge() != nil:
		o.GetPurge().Inos = r.Orphans(0, 3)
	case o.GetCollect() != nil:
		o.GetCollect().Handles = r.Unreferenced(3)
	}
	return o
}

func (r *recorder) fill(session uint64, m protoreflect.Message) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		switch f := fields.Get(i); {
		case f.Name() == "holder" || f.HasOptionalKeyword() && r.random.IntN(4) > 0:
		case f.IsList():
			for list, n := m.Mutable(f).List(), mostly(r, []int{1, 2, 3}, 0); n > 0; n-- {
				if f.Message() != nil {
					r.fill(session, list.AppendMutable().Message())
				} else {
					list.Append(r.anyValue(session, f))
				}
			}
		case f.Message() != nil:
			r.fill(session, m.Mutable(f).Message())
		default:
			m.Set(f, r.anyValue(session, f))
		}
	}
}

func (r *recorder) anyValue(session uint64, f protoreflect.FieldDescriptor) protoreflect.Value {
	switch f.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(r.random.IntN(5) == 0)
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(protoreflect.EnumNumber(r.random.IntN(f.Enum().Values().Len())))
	case protoreflect.StringKind:
		return protoreflect.ValueOf(mostly(r, []string{"x", "y"}, "-"))
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte(r.anyBytes(f)))
	case protoreflect.Uint32Kind:
		return protoreflect.ValueOf(uint32(r.anyNumber(session, f)))
	case protoreflect.Int64Kind:
		return protoreflect.ValueOf(int64(r.anyNumber(session, f)))
	default:
		return protoreflect.ValueOf(r.anyNumber(session, f))
	}
}

func (r *recorder) anyBytes(f protoreflect.FieldDescriptor) string {
	switch f.FullName() {
	case "gfs.SetXattr.name":
		return mostly(r, []string{"user.a", "trusted.a", capabilities, posix.AccessACL, posix.AccessACL, posix.DefaultACL}, "user.", "other.a")
	case "gfs.SetXattr.value":
		acl := []byte{2, 0, 0, 0}
		for _, tag := range anyOf(r, []uint16{1, 4, 32}, []uint16{1, 2, 4, 8, 16, 32}, []uint16{1, 2, 4, 16, 32}, []uint16{2, 1}) {
			acl = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(acl, tag), anyOf[uint16](r, 7, 7, 5, 0))
			acl = binary.LittleEndian.AppendUint32(acl, anyOf[uint32](r, 1, team))
		}
		return mostly(r, []string{string(acl)}, "text")
	case "gfs.Create.target":
		return mostly(r, []string{"a"}, "", "\x00", strings.Repeat("a", wire.MaxTarget+1))
	case "gfs.Snapshot.source_path":
		return anyOf(r, "", "/", "/a", "/a/b")
	}
	return mostly(r, []string{"a", "a", "b", "c", "d", "\xff\n"}, "", "", "..", "a/b", strings.Repeat("a", wire.MaxName+1))
}

func (r *recorder) anyNumber(session uint64, f protoreflect.FieldDescriptor) uint64 {
	var all, dirs, files, open []uint64
	for ino, in := range r.inodes.from(0) {
		if all = append(all, ino); in.isDir() {
			dirs = append(dirs, ino)
		} else {
			files = append(files, ino)
		}
	}
	for _, handle := range slices.Sorted(maps.Keys(r.open)) {
		if r.open[handle].session == session {
			open = append(open, handle)
		}
	}
	small := []uint64{uint64(r.random.IntN(100))}
	switch string(f.ContainingMessage().Name() + "." + f.Name()) {
	case "Create.ino":
		if c := r.sessions[session]; c != nil && len(c.reserves) > 0 {
			return anyOf(r, 0, c.reserves[0][0])
		}
		return mostly(r, []uint64{0}, 0, 99)
	case "Create.mode":
		kind := mostly(r, []uint64{directory, directory, regular, regular, regular, syscall.S_IFLNK}, 0, syscall.S_IFCHR, syscall.S_IFIFO, 1<<20)
		return kind | anyOf[uint64](r, 0o777, 0o777, 0o777, 0o1777, 0o2777, 0o755, 0o6770, 0o700)
	case "Write.ino", "Punch.ino", "Clone.ino", "Clone.source", "Link.ino":
		return mostly(r, files, append(all, 9999)...)
	case "Lease.ino", "Quota.ino", "AddSchedule.source":
		return mostly(r, dirs, append(all, 9999)...)
	case "SetLock.ino":
		return anyOf(r, all[:min(len(all), 3)]...)
	case "Quota.bytes":
		return mostly(r, []uint64{0, 0, 50, 256 << 20, 256<<20 + 99}, math.MaxUint64)
	case "Quota.files":
		return anyOf[uint64](r, 0, 0, 0, 3, 30, 4096, 4120)
	}
	switch f.Name() {
	case "parent", "new_parent", "directory":
		return mostly(r, append(dirs, wire.RootIno), append(all, 9999)...)
	case "ino", "inos", "source":
		return mostly(r, all, 9999)
	case "handle", "handles":
		return mostly(r, open, r.random.Uint64N(r.nextHandle+1))
	case "id", "ids":
		return r.nextTrash - r.random.Uint64N(min(r.nextTrash, 9))
	case "mode":
		return anyOf[uint64](r, 0o777, 0o777, 0o6775, 0o1777, 0o750, 0o444)
	case "umask":
		return anyOf[uint64](r, 0, 0, 0o22)
	case "uid", "gid":
		return anyOf[uint64](r, 0, 1, 2, team)
	case "copies", "keep", "owner":
		return mostly(r, []uint64{1, 2, 3}, 0, wire.MaxCopies+1)
	case "session":
		return anyOf(r, session, r.random.Uint64N(9))
	case "every":
		return mostly(r, []uint64{1e9, 5e9}, 1)
	case "keep_until":
		return anyOf(r, 0, uint64(r.clock)+r.random.Uint64N(30e9))
	case "keep_below":
		return anyOf(r, 0, r.nextHandle)
	case "offset", "size", "chunk_offset", "last":
		return mostly(r, small, 0, 0, wire.ChunkSize, wire.MaxFileSize+1, math.MaxInt64)
	}
	return small[0]
}
