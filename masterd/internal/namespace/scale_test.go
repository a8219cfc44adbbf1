package namespace

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

var scaleFiles = flag.Int("files", 200_000, "files in BenchmarkScale; the full size is 10000000")

func fileName(i int) []byte { return fmt.Appendf(nil, "part-%07d.gz", i) }

// populate makes /tree, with directories of files that each have their own chunk.
func (f *fixture) populate(files, perDir int) (lastDir uint64) {
	top := f.make("/tree", directory|0o755, 0, 0)
	for i := range files {
		if i%perDir == 0 {
			lastDir = f.must(root, &wire.Create{Parent: top, Name: fileName(i), Mode: directory | 0o755}).Attr.Ino
		}
		f.addFile(lastDir, fileName(i))
	}
	return lastDir
}

func (f *fixture) addFile(dir uint64, name []byte) {
	write := &wire.Write{Ino: f.nextIno, Extents: []*wire.Extent{{Handle: f.nextHandle, Length: 1 << 20}}}
	a := f.send(
		&wire.Op{Op: &wire.Op_Create{Create: &wire.Create{Parent: dir, Name: name, Mode: regular | 0o644}}},
		&wire.Op{Op: &wire.Op_Allocate{Allocate: allocation}},
		&wire.Op{Op: &wire.Op_Write{Write: write}},
		&wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: f.nextHandle}}})
	if failure := a.Outcome.Results[2].Failure; failure != nil {
		f.t.Fatal(failure)
	}
}

// resident returns the process's resident bytes, and how many of them are live.
func resident(b *testing.B) (all, live float64) {
	statm, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		b.Skip("cannot read the resident size:", err)
	}
	if _, err := fmt.Sscan(string(statm), new(int), &all); err != nil {
		b.Fatal(err)
	}
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return all * float64(os.Getpagesize()), float64(stats.HeapAlloc)
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// checkpointUnderLoad writes a checkpoint while commands change files all over
// the state, each of which has pages to copy.
func (f *fixture) checkpointUnderLoad(b *testing.B, file *os.File) {
	start := time.Now()
	w, _ := f.Checkpoint()
	b.ReportMetric(milliseconds(time.Since(start)), "checkpoint-start-ms")
	done := make(chan error, 1)
	go func() {
		_, err := w.WriteTo(file)
		done <- err
	}()
	var longest time.Duration
	for ; len(done) == 0; time.Sleep(50 * time.Microsecond) {
		before := time.Now()
		f.must(root, &wire.SetAttr{Ino: 1 + rand.Uint64N(f.nextIno-1), Mtime: new(int64(1))})
		longest = max(longest, time.Since(before))
	}
	if err := <-done; err != nil {
		b.Fatal(err)
	}
	b.ReportMetric(time.Since(start).Seconds(), "checkpoint-s")
	b.ReportMetric(milliseconds(longest), "longest-command-ms")
}

// BenchmarkScale is for -benchtime 1x. The resident size while filling includes
// the collector's headroom, which GOGC sets.
func BenchmarkScale(b *testing.B) {
	for b.Loop() {
		file, err := os.Create(filepath.Join(b.TempDir(), "checkpoint"))
		if err != nil {
			b.Fatal(err)
		}
		debug.FreeOSMemory()
		baseAll, baseLive := resident(b)
		report := func(when string) {
			all, live := resident(b)
			b.ReportMetric((all-baseAll)/float64(*scaleFiles), when+"-resident-B/file")
			b.ReportMetric((live-baseLive)/float64(*scaleFiles), when+"-live-B/file")
		}
		f := newFixture(b)
		f.populate(*scaleFiles, 1000)
		report("filled")
		f.checkpointUnderLoad(b, file)
		f.Machine = nil
		debug.FreeOSMemory()
		if _, err := file.Seek(0, 0); err != nil {
			b.Fatal(err)
		}
		start := time.Now()
		if f.Machine, err = Restore(file); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(time.Since(start).Seconds(), "restore-s")
		report("restored")
		if err := file.Close(); err != nil || f.chunks.count != *scaleFiles {
			b.Fatal(f.chunks.count, err)
		}
	}
}

func BenchmarkDirectory(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("names=", size), func(b *testing.B) {
			f := newFixture(b)
			dir, reader := f.populate(size, size), Caller{State: f.State}
			b.Run("Lookup", func(b *testing.B) {
				for b.Loop() {
					if reply, _ := reader.Lookup(&wire.Lookup{Ino: dir, Name: fileName(rand.IntN(size))}); len(reply.Entries) != 1 {
						b.Fatal(reply)
					}
				}
			})
			b.Run("CreateToPurge", func(b *testing.B) {
				for b.Loop() {
					name := append(fileName(rand.IntN(size)), '~')
					ino := f.must(root, &wire.Create{Parent: dir, Name: name, Mode: regular}).Attr.Ino
					f.must(root, &wire.Remove{Parent: dir, Name: name})
					f.must(root, &wire.Discard{Ids: []uint64{f.nextTrash - 1}})
					f.own(&wire.Purge{Inos: []uint64{ino}})
				}
			})
		})
	}
}

func BenchmarkFile(b *testing.B) {
	for _, size := range []uint64{1 << 30, 10 << 30} {
		b.Run(fmt.Sprint("GiB=", size>>30), func(b *testing.B) {
			f := newFixture(b)
			ino, reader := f.make("/f", regular, 0, 0), Caller{State: f.State}
			for offset := uint64(0); offset < size; offset += wire.ChunkSize {
				f.fill(ino, offset, wire.ChunkSize)
			}
			b.Run("Lookup", func(b *testing.B) {
				for b.Loop() {
					if _, err := reader.Lookup(&wire.Lookup{Ino: ino}); err != nil {
						b.Fatal(err)
					}
				}
			})
			b.Run("SnapshotToPurge", func(b *testing.B) {
				for b.Loop() {
					top := f.must(root, f.snapshotOf("/f", "/copy")).Attr.Ino
					f.must(root, f.removal("/copy", wire.Remove_SNAPSHOT))
					f.must(root, &wire.Discard{Ids: []uint64{f.nextTrash - 1}})
					f.own(&wire.Purge{Inos: []uint64{top}})
				}
			})
			b.Run("Overwrite", func(b *testing.B) {
				handle := f.must(root, allocation).Value
				for b.Loop() { // At 1024 places, so that both files gain as many extents.
					e := &wire.Extent{Offset: rand.Uint64N(1024) * (size / 1024), Handle: handle, Length: wire.BlockSize}
					f.must(root, &wire.Write{Ino: ino, Extents: []*wire.Extent{e}})
				}
			})
		})
	}
}

// BenchmarkSnapshot is for -benchtime 3x. A cluster adds one commit of the log
// for each command.
func BenchmarkSnapshot(b *testing.B) {
	for _, size := range []int{100_000, 1_000_000} {
		b.Run(fmt.Sprint("files=", size), func(b *testing.B) {
			f := newFixture(b)
			f.populate(size, 1000)
			var longest time.Duration
			before := f.applied
			for b.Loop() {
				start := time.Now()
				f.send(op(f.snapshotOf("/tree", fmt.Sprint("/copy", f.applied))))
				for longest = max(longest, time.Since(start)); f.Copying(); longest = max(longest, time.Since(start)) {
					start = time.Now()
					f.own(&wire.ContinueSnapshot{})
				}
			}
			if f.extents.count != size*(b.N+1) {
				b.Fatal("the copies are not whole")
			}
			b.ReportMetric(milliseconds(longest), "longest-command-ms")
			b.ReportMetric(float64(f.applied-before)/float64(b.N), "commands")
		})
	}
}
