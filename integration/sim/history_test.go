package sim

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/gfs/gfs/integration/internal/workload"
)

var leaderChanged = regexp.MustCompile(`msg="the leader changed" leader=([^\s"]+) term=(\d+)`)

// history is the faults of one seed and the logs of all its processes, in order.
type history struct {
	seed uint64

	mu      sync.Mutex // Guards the fields below.
	lines   []string
	broken  []string          // The promises that were.
	leaders map[string]string // Addresses, by term.
	stop    func()            // Ends the run, once that has begun.
}

func (h *history) add(line string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lines = append(h.lines, time.Now().UTC().Format("04:05.000 ")+line)
	if strings.HasPrefix(line, "BROKEN") {
		h.broken = append(h.broken, h.lines[len(h.lines)-1])
		if h.stop != nil {
			h.stop()
		}
	}
}

func (h *history) fail(what string) { h.add("BROKEN: " + what) }

func (h *history) failed() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.broken) > 0
}

// save writes the history to a file, and returns what broke first and the file's name.
func (h *history) save() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	name := filepath.Join(*histories, fmt.Sprintf("gfs-sim-%d.log", h.seed))
	if err := os.WriteFile(name, []byte(strings.Join(h.lines, "\n")+"\n"), 0o600); err != nil {
		name = err.Error()
	}
	return fmt.Sprintf("%.2000s\nthe history: %s", strings.Join(h.broken[:min(len(h.broken), 3)], "\n"), name)
}

// terms counts those that have had a leader.
func (h *history) terms() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.leaders)
}

// led checks that a term has one leader.
func (h *history) led(term, leader string) {
	h.mu.Lock()
	if h.leaders == nil {
		h.leaders = map[string]string{}
	}
	other := h.leaders[term]
	h.leaders[term] = leader
	h.mu.Unlock()
	if other != "" && other != leader {
		h.fail(fmt.Sprintf("term %s has two leaders, %s and %s", term, other, leader))
	}
}

// processLog takes the log of one process, until that is killed.
type processLog struct {
	node *node
	ctx  context.Context
}

func (n *node) logger(ctx context.Context) *slog.Logger {
	return slog.New(slog.NewTextHandler(processLog{n, ctx}, nil))
}

func (p processLog) Write(text []byte) (int, error) {
	if p.ctx.Err() != nil {
		return len(text), nil
	}
	h := p.node.cluster.history
	_, line, _ := strings.Cut(strings.TrimSpace(string(text)), " level=")
	h.add("    " + p.node.Name + " " + line)
	if workload.Alarming.MatchString(line) {
		h.fail(p.node.Name + " logged: " + line)
	}
	if found := leaderChanged.FindStringSubmatch(line); found != nil {
		if p.node.leadersHeard.Add(1); found[1] == p.node.address {
			h.led(found[2], found[1])
		}
	}
	return len(text), nil
}
