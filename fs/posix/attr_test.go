package posix

import (
	"strings"
	"syscall"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

const (
	file = syscall.S_IFREG
	dir  = syscall.S_IFDIR
)

var (
	owner    = &wire.Cred{Uid: 1, Gid: 10}
	member   = &wire.Cred{Uid: 2, Gid: 20, Groups: []uint32{10}}
	stranger = &wire.Cred{Uid: 3, Gid: 30}
)

func TestAllowedUsesOneClassOfTheMode(t *testing.T) {
	for _, c := range []struct {
		cred       *wire.Cred
		mode, want uint32
		allowed    bool
	}{
		{owner, 0o600, Read | Write, true},
		{owner, 0o400, Read | Write, false},
		{owner, 0o077, Read, false},
		{member, 0o050, Read | Search, true},
		{member, 0o707, Read, false},
		{stranger, 0o002, Write, true},
		{stranger, 0o770, Search, false},
		{&wire.Cred{}, 0, Read, true},
		{nil, 0, Read, true},
		{&wire.Cred{Uid: 3, Checked: true}, 0, Write, true},
	} {
		if got := Allowed(c.cred, &wire.Attr{Mode: file | c.mode, Uid: 1, Gid: 10}, nil, c.want); got != c.allowed {
			t.Errorf("%v wants %o of mode %o: got %v", c.cred, c.want, c.mode, got)
		}
	}
}

func TestNewAttr(t *testing.T) {
	for _, c := range []struct {
		name                 string
		cred                 *wire.Cred
		dirMode, mode        uint32
		wantMode, gid, nlink uint32
	}{
		{"the umask applies", member, 0o777, file | 0o4666, file | 0o4644, 20, 1},
		{"a directory inherits setgid", stranger, 0o2777, dir | 0o777, dir | 0o2755, 10, 2},
		{"a member's file keeps setgid", member, 0o2777, file | 0o2755, file | 0o2755, 10, 1},
		{"a stranger's file loses setgid", stranger, 0o2777, file | 0o2755, file | 0o755, 10, 1},
	} {
		got := NewAttr(&wire.Attr{Ino: 5, Mode: dir | c.dirMode, Gid: 10, Copies: 2}, &wire.Create{Ino: 6, Mode: c.mode, Umask: 0o7022}, c.cred, 9)
		want := &wire.Attr{Ino: 6, Mode: c.wantMode, Uid: c.cred.Uid, Gid: c.gid, Nlink: c.nlink, Atime: 9, Mtime: 9, Ctime: 9, Copies: 2, Parent: 5}
		if !proto.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.name, got, want)
		}
	}
	if link := NewAttr(&wire.Attr{}, &wire.Create{Mode: syscall.S_IFLNK, Target: []byte("abc")}, owner, 0); !IsSymlink(link) || link.Size != 3 {
		t.Errorf("a symbolic link is %v", link)
	}
}

func TestSetAttrChangesOnlyWhatIsAsked(t *testing.T) {
	a := &wire.Attr{Mode: file | 0o4755, Uid: 1, Gid: 2, Atime: 3, Mtime: 4, Size: 5}
	SetAttr(a, &wire.SetAttr{DropSetid: true, Gid: new(uint32(0)), Mtime: new(int64(-1)), Size: new(uint64(0))}, 9)
	if want := (&wire.Attr{Mode: file | 0o755, Uid: 1, Atime: 3, Mtime: -1, Ctime: 9, Size: 5}); !proto.Equal(a, want) {
		t.Errorf("got %v, want %v", a, want)
	}
	SetAttr(a, &wire.SetAttr{Mode: new(uint32(dir | 0o1600)), Uid: new(uint32(7)), Atime: new(int64(8))}, 10)
	if want := (&wire.Attr{Mode: file | 0o1600, Uid: 7, Atime: 8, Mtime: -1, Ctime: 10, Size: 5}); !proto.Equal(a, want) {
		t.Errorf("got %v, want %v", a, want)
	}
}

func TestDropSetID(t *testing.T) {
	for mode, want := range map[uint32]uint32{file | 0o6755: file | 0o755, file | 0o6644: file | 0o2644, dir | 0o6755: dir | 0o6755} {
		a := &wire.Attr{Mode: mode}
		if DropSetID(a); a.Mode != want {
			t.Errorf("%o becomes %o, want %o", mode, a.Mode, want)
		}
	}
}

func TestCheckName(t *testing.T) {
	longest := strings.Repeat("x", wire.MaxName)
	for want, names := range map[wire.Kind][]string{
		wire.Kind_OK:            {"a", "...", " ", "\xff\r\n", longest},
		wire.Kind_INVALID:       {"", ".", "..", "a/b", "a\x00"},
		wire.Kind_NAME_TOO_LONG: {longest + "x"},
	} {
		for _, name := range names {
			if err := CheckName([]byte(name)); wire.KindOf(err) != want {
				t.Errorf("%q gives %v", name, err)
			}
		}
	}
}
