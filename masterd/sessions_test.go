package masterd

import (
	"errors"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
)

var exclusive = &wire.Lock{Type: wire.Lock_EXCLUSIVE}

func TestASessionEndsOnlyAfterTheTimeoutInSilence(t *testing.T) {
	withMaster(t, func(f *fixture) {
		live, silent := f.connect(), f.connect()
		silent.silence()
		time.Sleep(f.config.SessionTimeout - time.Second)
		_, err := silent.reattach()
		f.must(err)
		time.Sleep(2 * time.Second)
		if _, err := silent.reattach(); !errors.Is(err, wire.Kind_EXPIRED) {
			f.Errorf("attaching after the timeout gives %v", err)
		}
		live.make(wire.RootIno, "d", directory)
	})
}

func TestASessionExistsOnlyForThePrincipalThatStartedIt(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		if _, err := f.attach(keys.Principal{Name: "other"}, &wire.Attach{Session: c.session}); !errors.Is(err, wire.Kind_EXPIRED) {
			f.Errorf("another principal's attach gives %v", err)
		}
		c.do(&wire.Renew{})
	})
}

func TestACommandThatIsSentAgainAfterARestartActsOnce(t *testing.T) {
	withMaster(t, func(f *fixture) {
		c := f.connect()
		first := c.make(wire.RootIno, "d", directory)
		f.stop()
		f.start()
		c, err := c.reattach()
		f.must(err)
		c.sequence--
		if again := c.make(wire.RootIno, "d", directory); again != first {
			f.Errorf("it made inode %d, and then %d", first, again)
		}
	})
}

func TestALockOutlastsItsOwnersSilenceByOneLease(t *testing.T) {
	withMaster(t, func(f *fixture) {
		owner, other := f.connect(), f.connect()
		lock := &wire.SetLock{Ino: owner.make(wire.RootIno, "f", regular), Lock: exclusive}
		owner.do(lock)
		time.Sleep(2 * f.config.SessionTimeout)
		owner.silence()
		time.Sleep(wire.SessionLease - 2*time.Second)
		other.wantFailure(lock, wire.Kind_LOCKED)
		time.Sleep(3 * time.Second)
		other.do(lock)
	})
}

func TestALookWaitsUntilADelegationIsGivenUp(t *testing.T) {
	withMaster(t, func(f *fixture) {
		delegate, other := f.connect(), f.connect()
		dir := delegate.make(wire.RootIno, "d", directory)
		delegate.do(&wire.Lease{Ino: dir})
		look := other.send(&wire.List{Ino: dir})
		if event := delegate.nextEvent(); len(event.Recall) != 1 || event.Recall[0] != dir || answeredWithin(moment, look) {
			f.Fatalf("the delegate hears %v, or the look does not wait", event)
		}
		delegate.do(&wire.Lease{Ino: dir, Release: true})
		if !answeredWithin(moment, look) {
			f.Error("the look still waits")
		}
		delegate.wantFailure(&wire.Lease{Ino: dir}, wire.Kind_LOCKED) // The other has it cached.
	})
}

func TestASilentClientLosesADelegationAfterOneLease(t *testing.T) {
	withMaster(t, func(f *fixture) {
		delegate, other := f.connect(), f.connect()
		dir := delegate.make(wire.RootIno, "d", directory)
		delegate.do(&wire.Lease{Ino: dir})
		delegate.silence()
		f.wantWait(wire.SessionLease, other.send(&wire.List{Ino: dir}))
	})
}
