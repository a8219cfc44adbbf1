package posix

import (
	"bytes"
	"encoding/binary"
	"errors"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

type rule struct {
	tag, granted uint16
	id           uint32
}

func list(rules ...rule) ACL {
	l := ACL{aclVersion, 0, 0, 0}
	for _, r := range rules {
		l = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(l, r.tag), r.granted), r.id)
	}
	return l
}

var ownerRule, groupRule, maskRule, otherRule = rule{tagOwner, 7, 0}, rule{tagOwnerGroup, 4, 0}, rule{tagMask, 6, 0}, rule{tagOther, 1, 0}

func TestCheckRefusesMalformedLists(t *testing.T) {
	minimal := list(ownerRule, groupRule, otherRule)
	if err := minimal.Check(); err != nil || !minimal.Minimal() || minimal.Mode() != 0o741 {
		t.Errorf("a minimal list gives %v and mode %o", err, minimal.Mode())
	}
	for name, l := range map[string]ACL{
		"empty":           nil,
		"no entries":      list(),
		"cut short":       minimal[:len(minimal)-1],
		"another version": append(ACL{1}, minimal[1:]...),
		"no other":        list(ownerRule, groupRule),
		"out of order":    list(groupRule, ownerRule, otherRule),
		"two owners":      list(ownerRule, ownerRule, groupRule, otherRule),
		"no mask":         list(ownerRule, rule{tagUser, 7, 5}, groupRule, otherRule),
		"unknown tag":     list(ownerRule, rule{3, 7, 5}, groupRule, maskRule, otherRule),
		"wide tag":        list(ownerRule, groupRule, rule{0x100 | tagOther, 0, 0}),
		"unknown access":  list(ownerRule, groupRule, rule{tagOther, 8, 0}),
	} {
		if err := l.Check(); !errors.Is(err, wire.Kind_INVALID) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestWithModeChangesTheMaskOfACopy(t *testing.T) {
	l := list(ownerRule, rule{tagUser, 7, 5}, groupRule, maskRule, otherRule)
	want := list(rule{tagOwner, 5, 0}, rule{tagUser, 7, 5}, groupRule, rule{tagMask, 3, 0}, rule{tagOther, 0, 0})
	if got := l.WithMode(file | 0o4530); !bytes.Equal(got, want) || got.Minimal() || l.Mode() != 0o761 {
		t.Errorf("got %x, want %x; the original has mode %o", got, want, l.Mode())
	}
}

func TestListDecidesAccess(t *testing.T) {
	l := list(ownerRule, rule{tagUser, 7, 5}, rule{tagUser, 0, 6}, groupRule, rule{tagGroup, 2, 40}, maskRule, otherRule)
	if err := l.Check(); err != nil {
		t.Fatal(err)
	}
	inBoth := &wire.Cred{Uid: 7, Gid: 10, Groups: []uint32{40}}
	for _, c := range []struct {
		name    string
		cred    *wire.Cred
		want    uint32
		allowed bool
	}{
		{"the owner is not masked", owner, Search, true},
		{"a named user", &wire.Cred{Uid: 5}, Read | Write, true},
		{"a named user is masked", &wire.Cred{Uid: 5}, Search, false},
		{"a named user's groups do not count", &wire.Cred{Uid: 6, Gid: 10}, Read, false},
		{"the owning group", member, Read, true},
		{"the owning group is not the mask", member, Write, false},
		{"a member is not other", member, Search, false},
		{"any one group will do", inBoth, Write, true},
		{"groups do not add up", inBoth, Read | Write, false},
		{"other is not masked", stranger, Search, true},
		{"other", stranger, Read, false},
	} {
		if got := Allowed(c.cred, &wire.Attr{Mode: file | l.Mode(), Uid: 1, Gid: 10}, l, c.want); got != c.allowed {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
