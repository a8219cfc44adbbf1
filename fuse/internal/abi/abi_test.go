package abi

import (
	"bytes"
	"testing"
)

func TestRequestNumbersAreFixed(t *testing.T) {
	if got := [...]uint32{CreateSnapshot, DeleteSnapshot, RecordAppend, Remount}; got != [...]uint32{0x41104781, 0x41104782, 0xfff84783, 0xd0004785} {
		t.Errorf("the requests are %#x", got)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(Snapshot{7, ReadOnly, "name"}.Encode())
	piece := make([]byte, AppendSize)
	Append{1, 2, More, []byte("data")}.Encode(piece)
	f.Add(piece)
	f.Fuzz(func(t *testing.T, b []byte) {
		if s, errno := DecodeSnapshot(b); errno == 0 && !bytes.HasPrefix(b, s.Encode()[:snapshotHeader+len(s.Name)+1]) {
			t.Errorf("%+v is not what was sent", s)
		}
		if a, errno := DecodeAppend(b); errno == 0 {
			again := make([]byte, AppendSize)
			if a.Encode(again); !bytes.HasPrefix(b, again[:appendHeader+len(a.Data)]) {
				t.Errorf("%+v is not what was sent", a)
			}
		}
	})
}
