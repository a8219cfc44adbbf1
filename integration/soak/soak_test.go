//go:build soak

package soak

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

var length = flag.Duration("soak.for", 20*time.Minute, "how long TestSoak works")

func TestSoak(t *testing.T) {
	c := start(t)
	mounts, m := []*cluster.Mount{c.Mount(), c.Mount()}, &meter{}
	var users []*user
	for i, mount := range mounts {
		u := &user{dir: fmt.Sprint("user", i), writer: mount, reader: mounts[1-i], client: c.Client(), meter: m}
		u.fill(t)
		users = append(users, u)
	}
	m.take()

	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	for _, u := range users {
		for _, step := range []func() error{u.stepLarge, u.stepSmall, u.stepLog} {
			workers.Go(func() {
				for ctx.Err() == nil {
					if err := step(); err != nil {
						t.Error(err)
						stop()
					}
				}
			})
		}
	}
	columns := watch(ctx, t, c, m, append(slices.Clone(c.Masters), mounts[0].Process, mounts[1].Process))
	stop()
	if workers.Wait(); t.Failed() {
		t.Fatalf("the work failed:\n%s", c.Ctl("df"))
	}
	for _, column := range columns {
		column.judge(t)
	}
	fresh := c.Mount()
	for _, u := range users {
		for _, m := range u.models() {
			must(t, m.checkAll(fresh))
		}
	}
}

// meter counts the users' work.
type meter struct {
	mu      sync.Mutex // Guards the fields below.
	written int
	small   []time.Duration
}

// do runs an operation that writes some blocks, and times it if it is a small one.
func (m *meter) do(blocks int, operation func() error) error {
	began := time.Now()
	err := operation()
	took := time.Since(began)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.written += blocks * blockSize; blocks <= smallBlocks {
		m.small = append(m.small, took)
	}
	return err
}

// take returns the bytes written and the sorted times of the small operations, since it last did.
func (m *meter) take() (written float64, small []time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	written, small = float64(m.written), m.small
	m.written, m.small = 0, nil
	slices.Sort(small)
	return written, small
}

// column is a figure that must stay flat: in the last third of the rows, its median may be
// at most factor times that of the middle third, plus slack. The first third is for warming up.
type column struct {
	name          string
	factor, slack float64
	values        []float64
}

func (c *column) add(value float64) float64 {
	c.values = append(c.values, value)
	return value
}

func (c *column) judge(t *testing.T) {
	median := func(values []float64) float64 {
		values = slices.Sorted(slices.Values(values))
		return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	n := len(c.values)
	third := (n + 1) / 3
	middle, last := median(c.values[n-2*third:n-third]), median(c.values[n-third:])
	if last > middle*c.factor+c.slack {
		t.Errorf("%s rose from %.0f in the middle third to %.0f in the last", c.name, middle, last)
	}
}

// watch prints a row a minute, or nine rows of a shorter run, until the time is up or ctx ends.
func watch(ctx context.Context, t *testing.T, c *cluster.Cluster, m *meter, processes []*cluster.Process) []*column {
	const samples = 12 // The used space swings by whole chunks, so a row has an average.
	period := min(time.Minute, *length/9)
	used, p99 := &column{name: "the used space (MiB)", factor: 1.05}, &column{name: "p99 (ms)", factor: 2, slack: 10}
	var memory []*column
	fmt.Println("Sizes are in MiB, and those of the chunkservers are per copy. Each process has its resident memory.")
	fmt.Printf("%7s %6s %6s", "time", "used", "live")
	for _, p := range processes {
		memory = append(memory, &column{name: "the memory of " + p.Name + " (MiB)", factor: 1.15, slack: 16})
		fmt.Printf(" %7s", p.Name)
	}
	fmt.Printf(" %9s %7s %7s %8s %14s\n", "small ops", "p99 ms", "max ms", "written", "amplification")
	ticks, before := time.Tick(period/samples), writtenPerCopy(c)
	for elapsed := period; elapsed <= *length; elapsed += period {
		var space float64
		for range samples {
			select {
			case <-ticks:
				space += sum(c, "gfs_chunkserver_used_bytes") / copies / samples
			case <-ctx.Done():
				return nil
			}
		}
		written, small := m.take()
		if len(small) == 0 {
			t.Errorf("no small operation ended in %v", period)
			return nil
		}
		after := writtenPerCopy(c)
		var df struct{ Live float64 }
		must(t, json.Unmarshal([]byte(c.Ctl("df", "--json")), &df))
		fmt.Printf("%7v %6.0f %6.0f", elapsed.Round(time.Second), used.add(space/mib), df.Live/copies/mib)
		for i, p := range processes {
			fmt.Printf(" %7.0f", memory[i].add(resident(t, p)/mib))
		}
		fmt.Printf(" %9d %7.0f %7d %8.0f %14.1f\n", len(small), p99.add(small[len(small)*99/100].Seconds()*1000),
			small[len(small)-1].Milliseconds(), written/mib, (after-before)/written)
		before = after
	}
	return append(memory, used, p99)
}

func resident(t *testing.T, p *cluster.Process) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Pid()))
	must(t, err)
	var size, pages int
	_, err = fmt.Sscan(string(text), &size, &pages)
	must(t, err)
	return float64(pages * os.Getpagesize())
}
