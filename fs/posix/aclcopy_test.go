package posix

import (
	"math/rand/v2"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestACopyLetsInNobodyNew(t *testing.T) {
	const owner, namedUser, oldGroup, namedGroup = 1, 2, 1, 2
	random := rand.New(rand.NewPCG(1, 1))
	randomList := func() ACL {
		if random.IntN(3) == 0 {
			return ACLOfMode(random.Uint32N(0o1000))
		}
		l := ACL{aclVersion, 0, 0, 0}
		for _, tag := range []byte{tagOwner, tagUser, tagOwnerGroup, tagGroup, tagMask, tagOther} {
			l = append(l, tag, 0, byte(random.IntN(8)), 0, namedUser, 0, 0, 0) // It is namedGroup too.
		}
		return l
	}
	for range 20_000 {
		original, newGroup, want := randomList(), namedGroup+random.Uint32N(2), 1+random.Uint32N(7)
		user := &wire.Cred{Uid: namedUser + random.Uint32N(2), Gid: random.Uint32N(4), Groups: []uint32{random.Uint32N(4), random.Uint32N(4)}}
		allows := func(l ACL, group uint32) bool {
			return Allowed(user, &wire.Attr{Uid: owner, Gid: group, Mode: l.Mode()}, l, want)
		}
		for _, copied := range []ACL{original.ForAnotherGroup(), randomList().WithMode(original.SafeMode())} {
			if copied.Check() != nil || allows(copied, newGroup) && !allows(original, oldGroup) {
				t.Fatalf("%v gets %o from %x in group %d, and not from %x", user, want, copied, newGroup, original)
			}
		}
	}
	for mode, want := range map[uint32]uint32{0o755: 0o755, 0o664: 0o644, 0o640: 0o600, 0o604: 0o600} {
		if l := ACLOfMode(mode); l.ForAnotherGroup().Mode() != want || l.SafeMode() != want {
			t.Errorf("%o becomes %o and %o, want %o", mode, l.ForAnotherGroup().Mode(), l.SafeMode(), want)
		}
	}
}
