// Package abi lays out the arguments of the ioctls, as ioctl/gfs.h does for C.
// Nothing here may ever change.
package abi

import (
	"bytes"
	"encoding/binary"
	"syscall"
)

// The sizes of the arguments, and their parts.
const (
	SnapshotSize   = snapshotHeader + 256
	snapshotHeader = 16
	AppendSize     = appendHeader + AppendPiece
	appendHeader   = 24
	AppendPiece    = 16352 // FUSE passes on less than 16 KiB.
	TextSize       = 4096
)

// The requests, in the encoding of x86, Arm and RISC-V.
const (
	CreateSnapshot = 1<<30 | SnapshotSize<<16 | 'G'<<8 | 0x81
	DeleteSnapshot = 1<<30 | SnapshotSize<<16 | 'G'<<8 | 0x82
	RecordAppend   = 3<<30 | AppendSize<<16 | 'G'<<8 | 0x83
	// RunCommand carries a request and its reply in pieces, each laid out as an Append.
	RunCommand = 3<<30 | AppendSize<<16 | 'G'<<8 | 0x84
	// Remount carries a text each way: a program's path, and why it has not taken over, or nothing if it has.
	Remount = 3<<30 | TextSize<<16 | 'G'<<8 | 0x85
)

// The flags of a Snapshot, and of an Append.
const (
	ReadOnly     = 1
	OwnDirectory = 2

	More    = 1
	Discard = 2
)

var order = binary.NativeEndian

// Snapshot is struct gfs_snapshot.
type Snapshot struct {
	Directory uint64
	Flags     uint32
	Name      string // At most 255 bytes.
}

// Encode returns the bytes of the structure.
func (s Snapshot) Encode() []byte {
	b := make([]byte, SnapshotSize)
	order.PutUint64(b, s.Directory)
	order.PutUint32(b[8:], s.Flags)
	copy(b[snapshotHeader:], s.Name)
	return b
}

// DecodeSnapshot returns a nonzero errno for a malformed structure.
func DecodeSnapshot(b []byte) (Snapshot, syscall.Errno) {
	if len(b) != SnapshotSize || order.Uint32(b[8:])&^(ReadOnly|OwnDirectory) != 0 || order.Uint32(b[12:]) != 0 {
		return Snapshot{}, syscall.EINVAL
	}
	name, _, ended := bytes.Cut(b[snapshotHeader:], []byte{0})
	if !ended {
		return Snapshot{}, syscall.ENAMETOOLONG
	}
	return Snapshot{order.Uint64(b), order.Uint32(b[8:]), string(name)}, 0
}

// Append is struct gfs_append.
type Append struct {
	ID, Offset uint64
	Flags      uint32
	Data       []byte // At most AppendPiece bytes.
}

// Encode fills b, which has AppendSize bytes.
func (a Append) Encode(b []byte) {
	order.PutUint64(b, a.ID)
	order.PutUint64(b[8:], a.Offset)
	order.PutUint32(b[16:], uint32(len(a.Data)))
	order.PutUint32(b[20:], a.Flags)
	clear(b[appendHeader+copy(b[appendHeader:], a.Data):])
}

// DecodeAppend returns a nonzero errno for a malformed structure. Data is part of b.
func DecodeAppend(b []byte) (Append, syscall.Errno) {
	if len(b) != AppendSize {
		return Append{}, syscall.EINVAL
	}
	length, flags := order.Uint32(b[16:]), order.Uint32(b[20:])
	if length > AppendPiece || flags > Discard {
		return Append{}, syscall.EINVAL
	}
	return Append{order.Uint64(b), order.Uint64(b[8:]), flags, b[appendHeader:][:length]}, 0
}

// EncodeText returns as much of a text as fits before a zero.
func EncodeText(text string) []byte {
	b := make([]byte, TextSize)
	copy(b[:TextSize-1], text)
	return b
}

// DecodeText returns a nonzero errno for a text that has no end.
func DecodeText(b []byte) (string, syscall.Errno) {
	text, _, ended := bytes.Cut(b, []byte{0})
	if !ended || len(b) != TextSize {
		return "", syscall.EINVAL
	}
	return string(text), 0
}
