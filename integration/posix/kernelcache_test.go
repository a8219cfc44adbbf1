package posix

import (
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sys/unix"
)

// The kernel judges its own copy of a listing by the directory's mtime, which a program can put back.
func TestAListingShowsEachChangeThoughTheTimeIsPutBack(t *testing.T) {
	twoMounts(t, func(p pair) {
		p.must(os.Mkdir(p.a+"/d", 0o755))
		held, times := p.open(p.b+"/d", os.O_RDONLY), []unix.Timespec{{Sec: 1}, {Sec: 1}}
		want := []string{}
		for round := range 30 {
			if round == 20 {
				p.must(held.Close())
			}
			root, name := p.both()[round%3%2], fmt.Sprintf("%02d", round)
			p.must(put(root+"/d/"+name, os.O_CREATE, ""), unix.UtimesNano(root+"/d", times))
			want = append(want, name)
			for range 2 {
				if round < 20 {
					p.must(second(held.Seek(0, io.SeekStart)))
					names, err := held.Readdirnames(0)
					p.must(err)
					p.is("the names after a rewind", slices.Sorted(slices.Values(names)), want)
				}
				if round >= 10 {
					p.is("the names", p.list(p.b+"/d"), want)
				}
			}
		}
	})
}

func TestReadersAndMappingsSeeWhatADescriptorThatOnlyWritesHasWritten(t *testing.T) {
	twoMounts(t, func(p pair) {
		writer := p.open(p.a+"/f", os.O_WRONLY|os.O_CREATE)
		p.pwrite(writer, 0, "000")
		reader := p.open(p.a+"/f", os.O_RDWR)
		mapped, err := unix.Mmap(fd(reader), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		p.must(err)
		for round := range 100 {
			text := fmt.Sprintf("%02d", round)
			mapped[2] = text[1]
			p.pwrite(writer, 0, text)
			p.is("the mapping", string(mapped[:3]), text+text[1:])
			p.is("a read", p.pread(reader, 0, 10), text+text[1:])
		}
		p.must(unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped), writer.Close())
		p.holds("f", "999")
	})
}

func TestAMappingThatStoresAllTheTimeUndoesNoWriteToItsPage(t *testing.T) {
	twoMounts(t, func(p pair) {
		writer := p.open(p.a+"/f", os.O_WRONLY|os.O_CREATE)
		p.pwrite(writer, 0, noise(1, 4096))
		mapped, err := unix.Mmap(fd(p.open(p.a+"/f", os.O_RDWR)), 0, 4096, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		p.must(err)
		var done atomic.Bool
		var storing sync.WaitGroup
		storing.Go(func() {
			for !done.Load() {
				mapped[4000]++
			}
		})
		want := noise(2, 1000)
		for i := 0; i < len(want) && err == nil; i++ {
			_, err = writer.WriteAt([]byte{want[i]}, int64(i))
		}
		done.Store(true)
		storing.Wait()
		p.must(err, unix.Msync(mapped, unix.MS_SYNC), unix.Munmap(mapped), writer.Close())
		if problem := difference([]byte(p.read(p.b + "/f")[:len(want)]), []byte(want)); problem != "" {
			p.Errorf("the file %s", problem)
		}
	})
}
