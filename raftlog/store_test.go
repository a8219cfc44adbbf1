package raftlog

import (
	"bytes"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/gfs/gfs/fs/host"
)

func TestDeleteRangeCutsEitherEnd(t *testing.T) {
	t.Parallel()
	s, err := openStore(t.Context(), host.Local.Disk, t.TempDir(), nil, func(err error) { t.Error(err) }, func(uint64) bool { return false })
	must(t, err)
	defer s.close()
	var entries []*raft.Log
	for index := range uint64(5 * deleteBatch) {
		entries = append(entries, &raft.Log{Index: index + 1, Term: 1, Data: encodeEntry(firstLevel, 1, nil)})
	}
	must(t, s.StoreLogs(entries))
	must(t, s.DeleteRange(1, 2*deleteBatch+7))
	must(t, s.DeleteRange(3*deleteBatch, 5*deleteBatch))
	for _, entry := range entries {
		kept := entry.Index > 2*deleteBatch+7 && entry.Index < 3*deleteBatch
		if err := s.GetLog(entry.Index, new(raft.Log)); (err == nil) != kept {
			t.Fatalf("entry %d: %v", entry.Index, err)
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(uint64(3), []byte("one,,three"), 5)
	f.Add(uint64(1), encodeEntry(firstLevel, 1, [][]byte{[]byte("x")}), 0)
	f.Fuzz(func(t *testing.T, term uint64, data []byte, flip int) {
		if term, commands, err := decodeEntry(data); err == nil && !bytes.Equal(encodeEntry(uint32(data[entryLevel]), term, commands), data) {
			t.Error("accepted what encodeEntry does not write")
		}
		commands := bytes.Split(data, []byte(","))
		entry := encodeEntry(firstLevel, term, commands)
		gotTerm, got, err := decodeEntry(entry)
		if err != nil || gotTerm != term || !slices.EqualFunc(got, commands, bytes.Equal) {
			t.Errorf("decoded %d, %q, %v", gotTerm, got, err)
		}
		entry[uint(flip)%uint(len(entry))] ^= 1
		if _, _, err := decodeEntry(entry); err == nil {
			t.Error("accepted a flipped bit")
		}
	})
}
