package posix

import (
	"encoding/binary"
	"math"
	"slices"
)

// ACLOfMode returns the minimal list that says what a mode's nine bits do.
func ACLOfMode(mode uint32) ACL {
	l := binary.LittleEndian.AppendUint32(nil, aclVersion)
	for _, tag := range []byte{tagOwner, tagOwnerGroup, tagOther} {
		l = binary.LittleEndian.AppendUint32(append(l, tag, 0, 0, 0), math.MaxUint32)
	}
	return ACL(l).WithMode(mode)
}

// common returns the permissions that all entries with one of the tags have.
func (l ACL) common(tags byte) byte {
	granted := byte(Read | Write | Search)
	for e := range slices.Chunk(l[aclHeader:], aclEntry) {
		if e[0]&tags != 0 {
			granted &= e[2]
		}
	}
	return granted
}

// SafeMode returns a mode that gives the owner what the list does, and all others
// only what the list gives to every one of them. A file with that mode is open to
// nobody whom the list shuts out, whatever its group and its own list.
func (l ACL) SafeMode() uint32 {
	return l.Mode()&0o700 | uint32(l.common(^byte(tagOwner)))*0o011
}

// ForAnotherGroup returns the list for a copy that belongs to another group than
// its original. Neither those who join the owning group by that, nor those who
// leave it, gain any access.
func (l ACL) ForAnotherGroup() ACL {
	narrowed := slices.Clone(l)
	for e := range slices.Chunk(narrowed[aclHeader:], aclEntry) {
		switch e[0] {
		case tagOwnerGroup:
			e[2] = l.common(tagOwnerGroup | tagGroup | tagOther)
		case tagOther:
			e[2] = l.common(tagOwnerGroup | tagMask | tagOther)
		}
	}
	return narrowed
}
