//go:build upgrade

package upgrade

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// worker is a run of testdata/load.
type worker struct {
	name   string
	cmd    *exec.Cmd
	input  io.Closer
	errors strings.Builder
	rounds atomic.Int64
	ended  chan struct{}
}

// load has a worker on a mount and one on the library, of each release.
type load struct {
	mixed
	mounts  map[release]*cluster.Mount
	workers []*worker
}

func (c mixed) startLoad() *load {
	l := &load{mixed: c, mounts: map[release]*cluster.Mount{}}
	for name, r := range map[string]release{"released": released, "current": current} {
		l.mounts[r] = c.mount(r)
		l.add(r, name+"-mount", l.mounts[r].Path)
		l.add(r, name+"-library")
	}
	l.awaitProgress()
	return l
}

func (l *load) add(r release, args ...string) {
	w := &worker{name: args[0], cmd: l.Command(r.program("load"), args...), ended: make(chan struct{})}
	input, err := w.cmd.StdinPipe()
	must(l.t, err)
	output, err := w.cmd.StdoutPipe()
	must(l.t, err)
	w.input, w.cmd.Stderr = input, &w.errors
	must(l.t, w.cmd.Start())
	go func() {
		defer close(w.ended)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			w.rounds.Add(1)
		}
		_ = w.cmd.Wait()
	}()
	l.workers = append(l.workers, w)
}

func (l *load) awaitProgress() {
	l.t.Helper()
	for _, w := range l.workers {
		from := w.rounds.Load()
		eventually(l.t, w.name+" to go on", func() bool {
			select {
			case <-w.ended:
				l.t.Fatalf("%s failed: %s", w.name, &w.errors)
			default:
			}
			return w.rounds.Load() > from+1
		})
	}
}

// finish stops the workers, and has both mounts check that every record is there
// once, whole and in its writer's order.
func (l *load) finish() {
	l.t.Helper()
	l.awaitProgress()
	for _, w := range l.workers {
		must(l.t, w.input.Close())
		if <-w.ended; !w.cmd.ProcessState.Success() {
			l.t.Fatalf("%s failed: %s", w.name, &w.errors)
		}
	}
	for _, m := range []*cluster.Mount{l.mounts[released], l.mount(released), l.mount(current)} {
		records, err := os.ReadFile(m.Join("records"))
		must(l.t, err)
		next := map[string]int64{}
		for line := range strings.Lines(string(records)) {
			name, _, _ := strings.Cut(line, " ")
			if want := fmt.Sprintln(name, next[name]); line != want {
				l.t.Fatalf("a record is %q, want %q", line, want)
			}
			next[name]++
		}
		for _, w := range l.workers {
			if next[w.name] != w.rounds.Load() {
				l.t.Fatalf("%s wrote %d records, and %d are there", w.name, w.rounds.Load(), next[w.name])
			}
		}
	}
	l.agree()
	l.Ctl("fsck", "--deep")
}
