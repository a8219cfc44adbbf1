package posix

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func zeros(n int) string { return strings.Repeat("\x00", n) }

func (p pair) mapShared(f *os.File, length int) []byte {
	p.Helper()
	view, err := unix.Mmap(fd(f), 0, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	p.must(err)
	p.Cleanup(func() { _ = unix.Munmap(view) })
	return view
}

func TestAppendsFromBothMounts(t *testing.T) {
	const writers, records = 4, 60
	record := func(w, n int) string { return fmt.Sprintf("%d %d %s\n", w, n, strings.Repeat("r", n*n*7)) }
	twoMounts(t, func(p pair) {
		p.together(writers, func(p pair, w int) {
			f := p.open(p.both()[w%2]+"/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND)
			for n := range records {
				if p.must(second(f.WriteString(record(w, n)))); n%7 == 0 {
					p.must(f.Sync())
				}
			}
			p.must(f.Close())
		})
		text := p.read(p.a + "/log")
		p.holds("log", text)
		var next [writers]int
		for line := range strings.Lines(text) {
			w := int(line[0]-'0') % writers
			p.is("the next record", line, record(w, next[w]))
			next[w]++
		}
		p.is("records", next, [writers]int{records, records, records, records})
	})
}

// An appender's kernel works out a size of its own, which may lie inside another's record.
func TestReadersBesideAppendersSeeWholeRecords(t *testing.T) {
	twoMounts(t, func(p pair) {
		logs := []*os.File{p.open(p.a+"/log", os.O_WRONLY|os.O_CREATE|os.O_APPEND), p.open(p.b+"/log", os.O_WRONLY|os.O_APPEND)}
		var finished atomic.Int32
		p.together(4, func(p pair, i int) {
			if i < len(logs) {
				defer finished.Add(1)
				for n := range 100 {
					p.must(second(logs[i].WriteString(strings.Repeat("r", 20+30*i+n%13) + "\n")))
					time.Sleep(time.Millisecond)
				}
				return
			}
			for reader := p.open(p.both()[i%2]+"/log", os.O_RDONLY); finished.Load() < 2; {
				if text := p.pread(reader, 0, 1<<16); text != "" {
					p.is("the last byte", text[len(text)-1:], "\n")
				}
			}
		})
	})
}

func TestWritersShareAPage(t *testing.T) {
	twoMounts(t, func(p pair) {
		want := noise(2, 6000)
		p.together(2, func(p pair, side int) {
			f := p.open(p.both()[side]+"/f", os.O_RDWR|os.O_CREATE)
			for at := side * 100; at < len(want); at += 200 {
				p.pwrite(f, int64(at), want[at:at+100])
				p.is("a writer's own bytes", p.pread(f, int64(at), 100), want[at:at+100])
			}
			p.must(f.Close())
		})
		p.holds("f", want)
	})
}

func TestLargeOffsets(t *testing.T) {
	twoMounts(t, func(p pair) {
		for _, edge := range []int64{64 << 20, 1 << 31, 1 << 32, 1 << 40} {
			name, data := fmt.Sprint("/", edge), noise(3, 200_000)
			f := p.open(p.a+name, os.O_RDWR|os.O_CREATE)
			p.pwrite(f, edge-100_000, data)
			p.pwrite(f, edge-2, "over")
			p.must(f.Truncate(edge+1), f.Close(), put(p.b+name, os.O_APPEND, "end"), os.Truncate(p.a+name, edge+10))
			p.is(name, p.pread(p.open(p.b+name, os.O_RDONLY), edge-100_001, 300_000), zeros(1)+data[:99_998]+"oveend"+zeros(6))
		}
	})
}

func TestHoles(t *testing.T) {
	const block, far = 4096, 5 << 30
	twoMounts(t, func(p pair) {
		f := p.open(p.a+"/f", os.O_RDWR|os.O_CREATE)
		seeks := func(f *os.File, from int64, whence int, want int) {
			p.Helper()
			at, err := unix.Seek(fd(f), from, whence)
			p.must(err)
			p.is(fmt.Sprint("seeking from ", from), at, want)
		}
		p.pwrite(f, 0, noise(4, 3*block))
		p.pwrite(f, far, noise(5, block))
		seeks(f, 3*block, unix.SEEK_DATA, far) // Before the data is committed.
		p.must(unix.Fallocate(fd(f), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, block, block), f.Truncate(2*far), f.Close())
		f = p.open(p.b+"/f", os.O_RDONLY)
		seeks(f, 0, unix.SEEK_HOLE, block)
		seeks(f, block, unix.SEEK_DATA, 2*block)
		seeks(f, 3*block, unix.SEEK_DATA, far)
		seeks(f, far, unix.SEEK_HOLE, far+block)
		p.gives("data in the last hole", second(unix.Seek(fd(f), far+block, unix.SEEK_DATA)), unix.ENXIO)
		p.gives("a hole at the end", second(unix.Seek(fd(f), 2*far, unix.SEEK_HOLE)), unix.ENXIO)
		p.is("a hole", p.pread(f, 1<<32, block), zeros(block))
		p.is("blocks", p.fstat(f).Blocks, 3*block/512)
	})
}

func TestFallocate(t *testing.T) {
	twoMounts(t, func(p pair) {
		p.write(p.a+"/f", "0123456789")
		f := p.open(p.a+"/f", os.O_RDWR)
		for _, step := range []struct {
			mode           uint32
			offset, length int64
			want           string
		}{
			{0, 0, 4, "0123456789"},
			{unix.FALLOC_FL_KEEP_SIZE, 0, 1000, "0123456789"},
			{0, 8, 4, "0123456789" + zeros(2)},
			{unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_KEEP_SIZE, 1, 2, "0" + zeros(2) + "3456789" + zeros(2)},
			{unix.FALLOC_FL_ZERO_RANGE, 5, 10, "0" + zeros(2) + "34" + zeros(10)},
		} {
			p.must(unix.Fallocate(fd(f), step.mode, step.offset, step.length))
			p.holds("f", step.want)
		}
	})
}

func TestSharedMappings(t *testing.T) {
	const size = 100_001
	twoMounts(t, func(p pair) {
		p.write(p.a+"/f", zeros(size))
		f, other := p.open(p.a+"/f", os.O_RDWR), p.open(p.b+"/f", os.O_RDWR)
		near, far := p.mapShared(f, size), p.mapShared(other, size)
		for i, at := range []int{0, 4094, size - 4} {
			word := fmt.Sprint("map", i)
			p.is("the far mapping before", string(far[at:at+4]), zeros(4))
			copy(near[at:], word)
			p.is("a read beside the mapping", p.pread(f, int64(at), 4), word)
			p.must(unix.Msync(near, unix.MS_SYNC))
			p.is("the far mapping after msync", string(far[at:at+4]), word)
		}
		p.pwrite(other, 2, "ll")
		p.must(other.Sync(), f.Close())
		p.is("a mapping after the other mount's write", string(near[:4]), "mall")
		copy(near[50_000:], "late")
		p.must(unix.Munmap(near))
		cluster.Eventually(p, "a store made after close", func() bool { return p.pread(other, 50_000, 4) == "late" })
	})
}

func TestDirectAndSynchronousWrites(t *testing.T) {
	twoMounts(t, func(p pair) {
		aligned, err := unix.Mmap(-1, 0, 2<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
		p.must(err)
		defer func() { p.must(unix.Munmap(aligned)) }()
		p.write(p.a+"/f", "")
		direct := p.open(p.b+"/f", os.O_RDONLY|unix.O_DIRECT)
		for i, flags := range []int{unix.O_SYNC, unix.O_DSYNC, unix.O_DIRECT | unix.O_SYNC, unix.O_APPEND | unix.O_DSYNC} {
			want := noise(i, len(aligned))
			copy(aligned, want)
			p.must(second(p.open(p.a+"/f", os.O_WRONLY|os.O_TRUNC|flags).Write(aligned)))
			clear(aligned)
			p.must(second(direct.ReadAt(aligned, 0)))
			p.is(fmt.Sprintf("the far side of a write with flags %#o", flags), difference(aligned, []byte(want)), "")
		}
	})
}

func TestAFileThatIsStillOpen(t *testing.T) {
	twoMounts(t, func(p pair) {
		for i, flags := range []int{0, os.O_APPEND} {
			name, sent := fmt.Sprint("/", i), ""
			f := p.open(p.a+name, os.O_WRONLY|os.O_CREATE|flags)
			follower := p.open(p.b+name, os.O_RDONLY)
			for n := range 5 {
				piece := noise(n, 1+n*3000)
				sent += piece
				p.must(second(f.WriteString(piece)))
				p.list(p.a)
				p.is("the size after a listing", p.stat(p.a+name).Size, len(sent))
				p.is("another descriptor", p.read(p.a+name), sent)
			}
			p.must(second(f.WriteString("neither synced nor closed")))
			sent += "neither synced nor closed"
			seen := ""
			cluster.Eventually(p, "the writes to reach the other mount", func() bool {
				more, err := io.ReadAll(follower)
				p.must(err)
				seen += string(more)
				p.is("what a follower reads", seen, sent[:min(len(seen), len(sent))])
				return seen == sent
			})
		}
	})
}

func TestSpaceIsCounted(t *testing.T) {
	const size = 8 << 20
	t.Parallel()
	s := cluster.Shared(t)
	p := pair{t, s.A, s.B}
	p.write(p.a+"/f", noise(6, size))
	p.must(put(p.a+"/f", 0, noise(7, size/2)), os.Link(p.a+"/f", p.a+"/link"))
	for _, root := range p.both() {
		p.is("du", p.sh(root, "du -sB1 ."), fmt.Sprint(size, "\t.\n"))
		var st unix.Statfs_t
		cluster.Eventually(t, "df to count the file", func() bool {
			p.must(unix.Statfs(root, &st))
			return (st.Blocks-st.Bfree)*uint64(st.Frsize) >= size
		})
		if st.Bavail == 0 || st.Bavail > st.Bfree || st.Bfree > st.Blocks || st.Ffree == 0 || st.Ffree >= st.Files || st.Namelen != 255 {
			t.Fatalf("statfs gives %+v", st)
		}
	}
}

// Only a kernel before 6.6 can fail this.
func TestAReaderMapsAFileThatWasJustAppendedTo(t *testing.T) {
	twoMounts(t, func(p pair) {
		p.must(put(p.a+"/log", os.O_CREATE|os.O_APPEND, "record"))
		mapping, err := unix.Mmap(fd(p.open(p.a+"/log", os.O_RDONLY)), 0, len("record"), unix.PROT_READ, unix.MAP_SHARED)
		p.must(err)
		p.is("the mapping", string(mapping), "record")
		p.must(unix.Munmap(mapping))
	})
}
