//go:build workloads

package posix

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// workload returns default mounts for a test that runs alone.
func workload(t *testing.T, program, pkg string) pair {
	cluster.NeedProgram(t, program, pkg)
	s := cluster.Shared(t)
	return pair{t, s.A, s.B}
}

// report logs the lines of a program's output that match, of which there must be some.
func (p pair) report(output, pattern string) {
	p.Helper()
	lines := regexp.MustCompile("(?m)^.*("+pattern+").*$").FindAllString(output, -1)
	if lines == nil {
		p.Fatalf("no %q in:\n%s", pattern, output)
	}
	p.Log("\n" + strings.Join(lines, "\n"))
}

func (p pair) project() string {
	root, err := filepath.Abs("../..")
	p.must(err)
	return root
}

func TestWorkloadFio(t *testing.T) {
	p := workload(t, "fio", "fio")
	for _, job := range []string{
		"--name=stream --rw=write --bs=1m --size=256m",
		"--name=random --rw=randwrite --bsrange=512-64k --size=32m --numjobs=2 --fsync=64",
		"--name=direct --rw=randwrite --bs=4k --size=32m --ioengine=libaio --iodepth=16 --direct=1",
		"--name=mapped --rw=randwrite --bs=4k --size=32m --ioengine=mmap",
	} {
		fio := "fio --verify=crc32c --verify_fatal=1 --verify_state_save=0 --end_fsync=1 --group_reporting " + job
		p.report(p.sh(p.a, fio), "err=|WRITE:|READ:")
		p.report(p.sh(p.b, fio+" --verify_only"), "READ:")
	}
}

func TestWorkloadFioThroughRemounts(t *testing.T) {
	cluster.NeedProgram(t, "fio", "fio")
	s := cluster.Shared(t)
	m := s.Mount()
	p := pair{t, m.Join(s.Home), s.B}
	const fio = `fio --verify=crc32c --verify_fatal=1 --verify_state_save=0 --end_fsync=1 --size=16m "$@" \
		--name=stream --rw=write --bs=1m --size=96m --name=random --rw=randwrite --bsrange=512-64k --fsync=64 \
		--name=direct --rw=randwrite --bs=4k --ioengine=libaio --iodepth=16 --direct=1 --name=mapped --rw=randwrite --bs=4k --ioengine=mmap`
	stop, done := filepath.Join(t.TempDir(), "stop"), make(chan cluster.Result)
	go func() { done <- cluster.Run(t, p.command(p.a, "until test -e "+stop+"; do "+fio+"; done")) }()
	cluster.Eventually(t, "fio to start", func() bool { return len(p.list(p.a)) == 4 })
	for range 20 {
		s.Ctl("remount", m.Path)
		time.Sleep(500 * time.Millisecond) // Writes pile up meanwhile.
	}
	p.write(stop, "")
	r := <-done
	p.is("fio's status, with "+r.Stderr, r.Code, 0)
	p.is("takeovers", m.Takeovers(), 20)
	p.report(m.Log(), "took over")
	p.report(p.sh(p.b, "set -- --verify_only; "+fio), "err=|READ:")
}

func TestWorkloadDbench(t *testing.T) {
	p := workload(t, "dbench", "dbench")
	p.together(2, func(p pair, side int) {
		output := p.sh(p.both()[side], fmt.Sprintf(`mkdir %d; dbench -x -t 20 -D "$PWD/%[1]d" 2 2>&1`, side))
		p.is("complaints", regexp.MustCompile(`(?m)^(\[\d+\]|\(\d+\)|ERROR).*`).FindString(output), "")
		p.report(output, "Throughput")
	})
}

// These are the stressors of the class "filesystem" that use the directory.
const stressors = `access chdir chmod chown copy-file dentry dir dirdeep dirmany fallocate fcntl filename flock fpunch fsize fstat
	getdent hdd inotify iomix lease link locka lockf lockofd mknod open rename symlink sync-file touch utime xattr`

func TestWorkloadStressNG(t *testing.T) {
	for name := range strings.FieldsSeq(stressors) {
		t.Run(name, func(t *testing.T) {
			p := workload(t, "stress-ng", "stress-ng")
			p.report(p.sh(p.a, "stress-ng --"+name+` 2 --verify --timeout 5 --metrics-brief --temp-path "$A" --fstat-dir "$A" \
				--chdir-dirs 200 --hdd-bytes 64m --iomix-bytes 64m --copy-file-bytes 128m --sync-file-bytes 64m 2>&1`), `\] `+name+" ")
		})
	}
}

func TestWorkloadGitAndGoBuild(t *testing.T) {
	p := workload(t, "git", "git")
	p.sh(p.project(), `git -c safe.directory='*' clone -q --no-local . "$A/gfs"; git -C "$B/gfs" gc -q --aggressive; git -C "$A/gfs" fsck --full --strict`)
	build := `mkdir -p ../tmp; GOCACHE=$PWD/../cache GOTMPDIR=$PWD/../tmp CGO_ENABLED=0 go build -trimpath -v -o ../bin/ ./tools/... 2>&1`
	p.Log(strings.Count(p.sh(p.a+"/gfs", build), "\n"), "packages built")
	p.is("packages that the other mount builds again", p.sh(p.b+"/gfs", build), "")
	p.report(p.sh(p.b, "bin/gfsctl --help"), "mount")
	p.is("changes", p.sh(p.b+"/gfs", "git status --porcelain"), "")
}

func TestWorkloadRsync(t *testing.T) {
	p := workload(t, "rsync", "rsync")
	source := strings.TrimSpace(p.sh(".", "go env GOROOT")) + "/src"
	p.report(p.sh(source, `rsync -aHAX --stats . "$A/copy"`), "Number of files|Total file size")
	p.is("what a second pass does", p.sh(source, `rsync -aHAXci --delete . "$B/copy"`), "")
}

func TestWorkloadSQLite(t *testing.T) {
	const writers, transactions = 4, 20
	p := workload(t, "sqlite3", "sqlite3")
	for _, journal := range []string{"delete", "truncate", "persist"} {
		sqlite := fmt.Sprintf("sqlite3 -bail -cmd '.timeout 60000' -cmd 'pragma journal_mode=%s' %[1]s.db", journal)
		p.sh(p.a, sqlite+" 'create table counter(n); insert into counter values(0); create table log(n primary key, filler)'")
		p.together(writers, func(p pair, w int) {
			p.sh(p.both()[w%2], fmt.Sprintf(`for i in {1..%d}; do
				%s 'begin immediate; update counter set n = n + 1; insert into log select n, randomblob(3000) from counter; commit'
			done`, transactions, sqlite))
		})
		for _, root := range p.both() {
			p.is("the database", p.sh(root, sqlite+" 'pragma integrity_check; select n from counter; select count(*) from log'"),
				fmt.Sprintf("%s\nok\n%d\n%[2]d\n", journal, writers*transactions))
		}
	}
}

func TestWorkloadRocksDB(t *testing.T) {
	cluster.NeedProgram(t, "db_bench", "rocksdb-tools")
	c := cluster.Start(t, cluster.Options{})
	victim := c.Mount()
	p := pair{t, victim.Path, c.Mount().Path}
	p.report(p.sh(p.a, "db_bench --db=bench --num=200000 --reads=20000 --benchmarks=fillrandom,overwrite,compact,readrandom,readseq 2>&1"), "micros/op")

	// Small tables, so that the kill meets flushes and compactions too.
	progress := t.TempDir() + "/progress"
	writer := p.command(p.a, `exec db_bench --db=db --benchmarks=fillseq --sync=1 --num=100000000 --value_size=1000 \
		--write_buffer_size=200000 --stats_interval=1 >`+progress+" 2>&1")
	p.must(writer.Start())
	synced := func() int {
		text, _ := os.ReadFile(progress)
		counts := regexp.MustCompile(`\(1,(\d+)\) ops`).FindAllSubmatch(text, -1)
		if counts == nil {
			return 0
		}
		n, _ := strconv.Atoi(string(counts[len(counts)-1][1]))
		return n
	}
	cluster.Eventually(t, "synced writes", func() bool { return synced() >= 2000 })
	victim.Kill()
	if writer.Wait() == nil {
		t.Fatal("the writer does not notice that its mount is gone")
	}
	cluster.Eventually(t, "the dead mount's lock to end", func() bool {
		return cluster.Run(p, p.command(p.b, "ldb --db=db put after after")).Code == 0
	})
	keys := strings.Fields(p.sh(p.b, "ldb --db=db --hex scan --no_value"))
	t.Logf("%d writes were synced, and %d are there", synced(), len(keys)-1)
	for n := range synced() {
		p.is("a key", keys[min(n, len(keys)-1)], fmt.Sprintf("0x%016X3030303030303030", n))
	}
	p.report(p.sh(p.b, "ldb --db=db checkconsistency"), "OK")
}
