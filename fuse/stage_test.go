package fuse

import (
	"syscall"
	"testing"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fuse/internal/abi"
)

// addPiece returns the id to go on with, and the record if the piece ends it.
func addPiece(t *testing.T, s *stage, fh uint64, a abi.Append, want syscall.Errno) (uint64, string) {
	t.Helper()
	record, errno := s.add(fh, &a)
	same(t, "the errno", errno, want)
	return a.ID, string(record)
}

func TestRecordsThatShareADescriptorStayApart(t *testing.T) {
	var s stage
	one, _ := addPiece(t, &s, 1, abi.Append{Flags: abi.More, Data: []byte("a")}, 0)
	other, _ := addPiece(t, &s, 1, abi.Append{Flags: abi.More, Data: []byte("x")}, 0)
	addPiece(t, &s, 1, abi.Append{ID: one, Flags: abi.More, Data: []byte("b")}, 0)
	addPiece(t, &s, 2, abi.Append{ID: one}, syscall.EINVAL)
	for id, want := range map[uint64]string{one: "ab.", other: "x."} {
		_, record := addPiece(t, &s, 1, abi.Append{ID: id, Data: []byte(".")}, 0)
		same(t, "the record", record, want)
	}
	same(t, "the bytes staged", s.bytes, 0)
}

func TestNothingIsLeftOfARecordThatIsTooLargeOrDiscarded(t *testing.T) {
	for flags, want := range map[uint32]syscall.Errno{0: syscall.EMSGSIZE, abi.More: syscall.EMSGSIZE, abi.Discard: 0} {
		var s stage
		id, _ := addPiece(t, &s, 1, abi.Append{Flags: abi.More, Data: make([]byte, wire.MaxRecord)}, 0)
		addPiece(t, &s, 1, abi.Append{ID: id, Flags: flags, Data: []byte("x")}, want)
		addPiece(t, &s, 1, abi.Append{ID: id}, syscall.EINVAL)
		same(t, "the bytes staged", s.bytes, 0)
	}
}

func TestUnfinishedRecordsAreBoundedAndGoWithTheirDescriptor(t *testing.T) {
	var s stage
	for range maxStaged / abi.AppendPiece {
		addPiece(t, &s, 1, abi.Append{Flags: abi.More}, 0)
	}
	addPiece(t, &s, 2, abi.Append{Flags: abi.More}, syscall.ENOBUFS)
	addPiece(t, &s, 2, abi.Append{Data: []byte("a whole record")}, 0)
	s.release(1)
	addPiece(t, &s, 2, abi.Append{Flags: abi.More}, 0)
}
