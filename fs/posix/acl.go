package posix

import (
	"encoding/binary"
	"slices"

	"github.com/gfs/gfs/fs/wire"
)

// The extended attributes that hold access lists.
const (
	AccessACL  = "system.posix_acl_access"
	DefaultACL = "system.posix_acl_default"
)

// ACL is a POSIX access list in Linux's encoding: a version of 4 bytes, then
// entries of a tag (2), permissions (2) and an id (4), all little-endian. Its
// methods need one that has passed Check.
type ACL []byte

const (
	aclVersion = 2
	aclHeader  = 4
	aclEntry   = 8

	tagOwner      = 0x01
	tagUser       = 0x02
	tagOwnerGroup = 0x04
	tagGroup      = 0x08
	tagMask       = 0x10
	tagOther      = 0x20
)

// Check refuses a list that is malformed, out of order or incomplete.
func (l ACL) Check() error {
	malformed := wire.Errorf(wire.Kind_INVALID, "malformed access list")
	if len(l) < aclHeader || (len(l)-aclHeader)%aclEntry != 0 || binary.LittleEndian.Uint32(l) != aclVersion {
		return malformed
	}
	var seen, last byte
	for e := range slices.Chunk(l[aclHeader:], aclEntry) {
		tag := e[0]
		repeated := tag == last && tag != tagUser && tag != tagGroup
		if tag == 0 || tag > tagOther || tag&(tag-1) != 0 || tag < last || repeated || e[1] != 0 || e[2] > 7 || e[3] != 0 {
			return malformed
		}
		seen, last = seen|tag, tag
	}
	const required = tagOwner | tagOwnerGroup | tagOther
	if seen&required != required || seen&(tagUser|tagGroup) != 0 && seen&tagMask == 0 {
		return malformed
	}
	return nil
}

// modeBits returns the three permission bytes that a mode mirrors.
func (l ACL) modeBits() (owner, group, other *byte) {
	for e := range slices.Chunk(l[aclHeader:], aclEntry) {
		switch e[0] {
		case tagOwner:
			owner = &e[2]
		case tagOwnerGroup, tagMask: // The mask comes later, and wins.
			group = &e[2]
		case tagOther:
			other = &e[2]
		}
	}
	return owner, group, other
}

// Mode returns the nine permission bits that go with the list.
func (l ACL) Mode() uint32 {
	owner, group, other := l.modeBits()
	return uint32(*owner)<<6 | uint32(*group)<<3 | uint32(*other)
}

// WithMode returns the list as chmod leaves it.
func (l ACL) WithMode(mode uint32) ACL {
	l = slices.Clone(l)
	owner, group, other := l.modeBits()
	*owner, *group, *other = byte(mode>>6&7), byte(mode>>3&7), byte(mode&7)
	return l
}

// Minimal reports whether a mode alone says all that the list does.
func (l ACL) Minimal() bool { return len(l) == aclHeader+3*aclEntry }

// allows decides for a caller who is not the owner.
func (l ACL) allows(c *wire.Cred, ownerGroup, want uint32) bool {
	mode := l.Mode()
	member := false
	for e := range slices.Chunk(l[aclHeader:], aclEntry) {
		id, granted := binary.LittleEndian.Uint32(e[4:]), uint32(e[2])&(mode>>3)&want == want
		switch {
		case e[0] == tagUser && id == c.Uid:
			return granted
		case e[0] == tagOwnerGroup && InGroup(c, ownerGroup), e[0] == tagGroup && InGroup(c, id):
			if granted {
				return true
			}
			member = true
		}
	}
	return !member && mode&want == want
}
