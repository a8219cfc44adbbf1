package posix

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const team = 62000

var ann, bob, eve = user{61001, team}, user{61002, team}, user{uid: 61003}

func (u user) puts(path string, flags int) error {
	return u.does(func() error { return put(path, flags, "data") })
}

func (u user) reads(path string) error {
	return u.does(func() error { return second(os.ReadFile(path)) })
}

func (p pair) hasMode(name string, want int) {
	p.Helper()
	for _, root := range p.both() {
		if got := p.stat(root+name).Mode & 0o7777; int(got) != want {
			p.Fatalf("%s has mode %#o, want %#o", root+name, got, want)
		}
	}
}

func TestATeamsDirectory(t *testing.T) {
	cluster.NeedRoot(t)
	twoMounts(t, func(p pair) {
		p.must(unix.Chmod(p.a, 0o3775), os.Chown(p.a, 0, team))
		p.must(ann.does(func() error {
			unix.Umask(0o002)
			return errors.Join(put(p.a+"/f", os.O_CREATE, ""), os.Mkdir(p.a+"/d", 0o777), os.Symlink("f", p.a+"/l"))
		}))
		for _, name := range []string{"/f", "/d", "/l"} {
			p.is("the group of "+name, p.stat(p.b+name).Gid, team)
			p.is("the owner of "+name, p.stat(p.b+name).Uid, ann.uid)
		}
		p.hasMode("/d", 0o2775)
		p.must(bob.puts(p.b+"/f", os.O_APPEND), bob.puts(p.b+"/own", os.O_CREATE))
		for what, call := range map[string]func() error{
			"removing":  func() error { return unix.Unlink(p.b + "/f") },
			"renaming":  func() error { return unix.Rename(p.b+"/f", p.b+"/g") },
			"replacing": func() error { return unix.Rename(p.b+"/own", p.b+"/f") },
			"chmod of":  func() error { return unix.Chmod(p.b+"/f", 0o666) },
			"chown of":  func() error { return unix.Chown(p.b+"/f", int(bob.uid), -1) },
		} {
			p.gives(what+" a colleague's file", bob.does(call), unix.EPERM)
		}
		p.gives("an outsider's write", eve.puts(p.b+"/f", 0), unix.EACCES)
		p.gives("an outsider's file", eve.puts(p.b+"/new", os.O_CREATE), unix.EACCES)
		p.must(ann.does(func() error { return unix.Chmod(p.b+"/f", 0o2750) }))
		p.hasMode("/f", 0o2750)

		p.must(unix.Chmod(p.a, 0o3777))
		p.must(eve.does(func() error { return unix.Mknod(p.b+"/planted", unix.S_IFREG|0o2755, 0) }))
		p.hasMode("/planted", 0o755)
	})
}

func TestADescriptorKeepsItsRights(t *testing.T) {
	cluster.NeedRoot(t)
	twoMounts(t, func(p pair) {
		p.must(unix.Chmod(p.a, 0o777))
		p.must(ann.does(func() error {
			f, err := os.OpenFile(p.a+"/f", os.O_RDWR|os.O_CREATE, 0o444)
			if err != nil {
				return err
			}
			return errors.Join(second(f.WriteString("read")), unix.Chmod(p.b+"/f", 0), second(f.WriteString("-only!")), f.Truncate(9),
				f.Sync(), second(f.ReadAt(make([]byte, 9), 0)), f.Close())
		}))
		p.holds("f", "read-only")
		p.gives("a new descriptor", ann.reads(p.a+"/f"), unix.EACCES)
	})
}

func TestChangesDropPrivileges(t *testing.T) {
	cluster.NeedRoot(t)
	twoMounts(t, func(p pair) {
		p.write(p.a+"/source", "source")
		source := p.open(p.a+"/source", os.O_RDONLY)
		for name, change := range map[string]func(fd int) error{
			"/write":    func(fd int) error { return second(unix.Write(fd, []byte("x"))) },
			"/truncate": func(fd int) error { return unix.Ftruncate(fd, 1) },
			"/punch": func(fd int) error {
				return unix.Fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, 0, 1)
			},
			"/clone":  func(to int) error { return second(unix.CopyFileRange(fd(source), new(int64), to, nil, 6, 0)) },
			"/append": func(int) error { return put(p.a+"/append", os.O_APPEND, "x") },
			"/empty":  func(int) error { return put(p.a+"/empty", os.O_TRUNC, "") },
		} {
			p.write(p.b+name, "program")
			p.must(unix.Chmod(p.b+name, 0o6777))
			f := p.open(p.a+name, os.O_WRONLY)
			p.must(change(fd(f)), f.Sync())
			p.hasMode(name, 0o6777) // Root keeps them.
			p.must(eve.does(func() error { return change(fd(f)) }), f.Close())
			p.hasMode(name, 0o777)
		}
		for _, uid := range []int{int(ann.uid), -1} {
			p.must(unix.Chmod(p.a+"/write", 0o6755), unix.Chown(p.a+"/write", uid, -1))
			p.hasMode("/write", 0o755)
		}
		const capability = "security.capability"
		p.must(unix.Setxattr(p.b+"/write", capability, []byte("\x00\x00\x00\x02\x01"+zeros(15)), 0), put(p.a+"/write", 0, "x"))
		p.gives("capabilities after a write", second(xattr(p.b+"/write", capability)), unix.ENODATA)
	})
}

func TestAccessLists(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "setfacl", "acl")
	twoMounts(t, func(p pair) {
		p.sh(p.a, "touch f; chmod 600 f")
		p.gives("reading with no entry", eve.reads(p.b+"/f"), unix.EACCES)
		p.sh(p.a, "setfacl -m u:61003:r,g:62000:rw f")
		p.hasMode("/f", 0o660)
		p.must(eve.reads(p.b+"/f"), bob.puts(p.b+"/f", 0))
		p.gives("writing with an entry to read", eve.puts(p.b+"/f", 0), unix.EACCES)
		p.sh(p.a, "chmod 640 f")
		p.gives("writing past the mask", bob.puts(p.b+"/f", 0), unix.EACCES)
		p.must(eve.reads(p.b + "/f"))
		p.sh(p.a, "setfacl -x u:61003 f")
		p.gives("reading once the entry is gone", eve.reads(p.b+"/f"), unix.EACCES)

		p.sh(p.a, "mkdir d; setfacl -dm u:61003:rwx,o::- d; umask 077; mkdir d/sub; touch $B/d/sub/f; setfacl -k d; touch d/plain")
		p.is("what is inherited", p.sh(p.b, "getfacl -cnE d/sub/f"), "user::rw-\nuser:61003:rwx\ngroup::r-x\nmask::rw-\nother::---\n\n")
		p.must(eve.puts(p.a+"/d/sub/f", 0), eve.puts(p.b+"/d/sub/new", os.O_CREATE))
		p.hasMode("/d/sub", 0o770)
		p.hasMode("/d/plain", 0o600)
	})
}

func TestTrustedAttributesAreRoots(t *testing.T) {
	cluster.NeedRoot(t)
	twoMounts(t, func(p pair) {
		p.write(p.a+"/f", "")
		p.must(unix.Setxattr(p.a+"/f", "trusted.x", []byte("x"), 0), unix.Setxattr(p.a+"/f", "user.x", []byte("x"), 0))
		p.is("root's view", p.xattr(p.b+"/f", "trusted.x"), "x")
		var names []string
		p.must(eve.does(func() (err error) {
			names, err = xattrNames(p.b + "/f")
			return err
		}))
		p.is("a user's view", names, []string{"user.x"})
		p.gives("a reader's change", eve.does(func() error { return unix.Removexattr(p.b+"/f", "user.x") }), unix.EACCES)
	})
}

// The kernel keeps an ACL for longer than the attributes, and so these changes come
// when it has no attributes to be told of.
func TestANarrowedAccessListHoldsUnderEveryName(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "setfacl", "acl")
	twoMounts(t, func(p pair) {
		names := []string{"/renamed", "/linked", "/listed", "/denied"}
		p.sh(p.b, "mkdir new; touch renamed linked listed denied; chmod 600 renamed linked listed; setfacl -m u:61003:r,u:1:r renamed linked listed")
		for _, name := range names {
			p.must(eve.reads(p.a + name))
		}
		time.Sleep(1100 * time.Millisecond) // The attributes expire.
		p.sh(p.b, "setfacl -x u:61003 renamed linked listed; setfacl -m u:61003:- denied; mv renamed listed denied new; ln linked new")
		time.Sleep(2100 * time.Millisecond) // The mount lets the kernel keep attributes again.
		for _, name := range names {
			if name == "/listed" {
				p.list(p.a + "/new")
			}
			p.gives("reading "+name, eve.reads(p.a+"/new"+name), unix.EACCES)
		}
	})
}

func TestAnOpenDirectoryShowsItsPresentAccessLists(t *testing.T) {
	const defaultACL = "system.posix_acl_default"
	cluster.NeedProgram(t, "setfacl", "acl")
	twoMounts(t, func(p pair) {
		dir, value := p.open(p.a, os.O_RDONLY), make([]byte, 99)
		for user := range 3 {
			p.sh(p.b, fmt.Sprintf("setfacl -dm u:%d:r .", user))
			n, err := unix.Fgetxattr(fd(dir), defaultACL, value)
			p.must(err)
			p.is("the list", string(value[:n]), p.xattr(p.b, defaultACL))
		}
	})
}
