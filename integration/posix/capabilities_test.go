package posix

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	dacOverride = 1 << unix.CAP_DAC_OVERRIDE
	fowner      = 1 << unix.CAP_FOWNER
	fsetid      = 1 << unix.CAP_FSETID
	sysAdmin    = 1 << unix.CAP_SYS_ADMIN
)

func TestWhoKeepsSetgidWhenSettingAnAccessList(t *testing.T) {
	const accessACL = "system.posix_acl_access"
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "setfacl", "acl")
	twoMounts(t, func(p pair) {
		p.sh(p.a, "touch f; chmod 750 f; setfacl -m u:1:r f")
		acl := []byte(p.xattr(p.a+"/f", accessACL))
		for name, c := range map[string]struct {
			user         user
			capabilities uint32
			mode         int
		}{
			"/outsider": {eve, fowner, 0o750},
			"/capable":  {eve, fowner | fsetid, 0o2750},
			"/member":   {bob, fowner, 0o2750},
		} {
			p.write(p.a+name, "")
			p.must(os.Chown(p.a+name, int(ann.uid), team), unix.Chmod(p.a+name, 0o2750))
			p.must(c.user.doesWith(c.capabilities, func() error { return unix.Setxattr(p.b+name, accessACL, acl, 0) }))
			p.hasMode(name, c.mode)
		}
	})
}

func TestAnAdministratorWhoIsNotRootListsTrustedAttributes(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "getfattr", "attr")
	twoMounts(t, func(p pair) {
		p.write(p.a+"/f", "")
		p.must(unix.Setxattr(p.a+"/f", "trusted.x", []byte("x"), 0))
		var names []string
		p.must(eve.doesWith(sysAdmin, func() (err error) {
			names, err = xattrNames(p.b + "/f")
			return err
		}))
		p.is("the names", names, []string{"trusted.x"})
		p.is("the names in a user namespace", p.sh(p.b, "setpriv --reuid 61003 --regid 61003 --clear-groups unshare -r getfattr -m - f"), "")
	})
}

func TestARecordKeepsSetuidOnlyForACapableWriter(t *testing.T) {
	cluster.NeedRoot(t)
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	f := p.open(p.a+"/f", os.O_WRONLY|os.O_CREATE)
	for capabilities, mode := range map[uint32]int{0: 0o755, fsetid: 0o6755} {
		p.must(unix.Chmod(p.a+"/f", 0o6755))
		p.must(eve.doesWith(capabilities, func() error { return second(ioctl.RecordAppend(f, []byte("x"))) }))
		p.hasMode("/f", mode)
	}
}

// The mount that loses such a race opens the winner's file without the kernel's check.
func TestRacingToMakeAPrivateFile(t *testing.T) {
	cluster.NeedRoot(t)
	twoMounts(t, func(p pair) {
		p.must(unix.Chmod(p.a, 0o777))
		for round := range 40 {
			capabilities := uint32(round % 2 * dacOverride)
			results := make(chan error)
			for i, u := range []user{ann, eve} {
				go func() {
					results <- u.doesWith(capabilities, func() error {
						fd, err := unix.Open(fmt.Sprint(p.both()[i], "/", round), unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
						if err != nil {
							return err
						}
						return unix.Close(fd)
					})
				}()
			}
			if err := errors.Join(<-results, <-results); capabilities == 0 {
				p.gives("the loser's open", err, unix.EACCES)
			} else {
				p.must(err)
			}
		}
	})
}
