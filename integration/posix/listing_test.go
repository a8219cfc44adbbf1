package posix

import (
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// fill makes the files stay0, stay1 and so on.
func (p pair) fill(dir string, count int) {
	for n := range count {
		p.must(put(fmt.Sprint(dir, "/stay", n), os.O_CREATE, ""))
	}
}

// drain removes names as it reads them, as rm -r does.
func (p pair) drain(dir *os.File) {
	for names, err := dir.Readdirnames(500); err != io.EOF; names, err = dir.Readdirnames(500) {
		p.must(err)
		for _, name := range names {
			p.must(unix.Unlinkat(fd(dir), name, 0))
		}
	}
}

// listWhileChanging reads a directory that fill has made, and between reads adds
// and removes names all over it, through each mount.
func (p pair) listWhileChanging(count, batch int) {
	dir, seen, stayed := p.open(p.b, os.O_RDONLY), map[string]bool{}, 0
	moving := func(round int) string { return fmt.Sprintf("/stay%d~%d", round*7919%count, round) }
	for round := 0; ; round++ {
		names, err := dir.Readdirnames(batch)
		if err == io.EOF {
			break
		}
		p.must(err)
		for _, name := range names {
			if seen[name] {
				p.Fatalf("%s is listed twice", name)
			}
			if seen[name] = true; !strings.Contains(name, "~") {
				stayed++
			}
		}
		root := p.both()[round%2]
		if p.must(put(root+moving(round), os.O_CREATE, "")); round%3 == 2 {
			p.must(os.Remove(root + moving(round-2)))
		}
	}
	p.is("names that were there throughout", stayed, count)
}

func TestListingAChangingDirectory(t *testing.T) {
	const count = 2500 // Several pages.
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.Mount("--writeback").Join(s.Home), s.B}
	p.fill(p.a, count)
	p.listWhileChanging(count, 100)

	dir := p.open(p.a, os.O_RDONLY)
	p.drain(dir)
	p.write(p.b+"/last", "")
	p.must(second(dir.Seek(0, io.SeekStart)))
	names, err := dir.Readdirnames(0)
	p.must(err)
	p.is("the names after a rewind", names, []string{"last"})
}

// batch reads some names from a position on a new descriptor, as an NFS server does.
func (p pair) batch(dir string, position int64) (names []string, next int64) {
	f, buffer := p.open(dir, os.O_RDONLY), make([]byte, 4096)
	p.must(second(unix.Seek(fd(f), position, io.SeekStart)))
	n, err := unix.Getdents(fd(f), buffer)
	p.must(err)
	_, _, names = unix.ParseDirent(buffer[:n], -1, nil)
	next, err = unix.Seek(fd(f), 0, io.SeekCurrent)
	p.must(err, f.Close())
	return names, next
}

func TestResumingAListingOnANewDescriptor(t *testing.T) {
	t.Parallel()
	for _, count := range []int{600, 2500} { // One page, and several.
		s := cluster.Shared(t)
		p := pair{t, s.Mount("--writeback").Join(s.Home), s.B}
		p.fill(p.a, count)

		// A mount that has never given out a position finds it too.
		var listed []string
		turn := 0
		for names, position := p.batch(p.a, 0); len(names) > 0; names, position = p.batch(p.both()[turn%2], position) {
			listed = append(listed, names...)
			if turn++; count < 1000 && position > math.MaxInt32 {
				p.Fatalf("a 32-bit program cannot hold the position %d", position)
			}
		}
		p.is("the names", listed, p.list(p.a))

		// Every other name goes, so to start again would show as well as to skip.
		listed = nil
		left := count
		for names, position := p.batch(p.a, 0); len(names) > 0; names, position = p.batch(p.a, position) {
			listed = append(listed, names...)
			for i := len(names) - 1; i >= 0; i -= 2 {
				p.must(os.Remove(p.a + "/" + names[i]))
				left--
			}
		}
		p.is("how many names were listed", len(listed), count)
		p.is("how many are left", len(p.list(p.b)), left)
	}
}

func TestAListingStartsAgainFromAPositionThatIsLost(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	p.fill(p.a, 3)
	_, end := p.batch(p.a, 0)
	p.must(os.Remove(p.a + "/stay2"))
	p.write(p.a+"/stay3", "")
	names, _ := p.batch(p.a, end)
	p.is("what follows a removed name", names, []string{"stay3"})
	names, _ = p.batch(p.b, end)
	p.is("the same where it is not remembered", names, []string{"stay0", "stay1", "stay3"})
}

func TestNamesWithOneNarrowPositionAreListedOnce(t *testing.T) {
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	want := []string{"13324", "16532"} // Found by trying numbers.
	for _, name := range want {
		p.write(p.a+"/"+name, "")
	}
	p.is("the names", p.list(p.b), want)
	_, end := p.batch(p.a, 0)
	if end <= math.MaxInt32 {
		p.Fatalf("the second name has the narrow position %d", end)
	}
}
