package raftlog

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// damage changes every copy of text in a file.
func damage(t *testing.T, path, text string) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	if !bytes.Contains(data, []byte(text)) {
		t.Fatalf("%s lacks %q", path, text)
	}
	must(t, os.WriteFile(path, bytes.ReplaceAll(data, []byte(text), []byte("#"+text[1:])), 0o600))
}

func (m *master) newestCheckpoint(file string) string {
	kept, err := m.checkpoints.List()
	must(m.cluster.t, err)
	return filepath.Join(m.checkpoints.dir, kept[0].ID, file)
}

func TestDamagedCheckpointIsReplacedByTheOlderAndTheLog(t *testing.T) {
	t.Parallel()
	for file, text := range map[string]string{"state.bin": "item3.", "meta.json": "Index"} {
		c := startCluster(t, 1)
		m := c.masters[0]
		items := c.fill(nil, 3)
		path := m.newestCheckpoint(file)
		m.stop()
		damage(t, path, text)
		m.start()
		c.expect(items...)
		if !strings.Contains(m.output.String(), "a checkpoint is damaged") {
			t.Errorf("damage to %s went unreported", file)
		}
	}
}

func TestDamageThatLosesCommandsIsAClearError(t *testing.T) {
	t.Parallel()
	for name, harm := range map[string]func(t *testing.T, dir string){
		"both checkpoints": func(t *testing.T, dir string) {
			paths, _ := filepath.Glob(filepath.Join(dir, "snapshots/*/state.bin"))
			for _, path := range paths {
				damage(t, path, "item3.")
			}
		},
		"no checkpoints": func(t *testing.T, dir string) { must(t, os.RemoveAll(filepath.Join(dir, "snapshots"))) },
		"no log":         func(t *testing.T, dir string) { must(t, os.Remove(filepath.Join(dir, "log.db"))) },
		"a command":      func(t *testing.T, dir string) { damage(t, filepath.Join(dir, "log.db"), "item50.") },
		"a short log":    func(t *testing.T, dir string) { must(t, os.Truncate(filepath.Join(dir, "log.db"), 3*4096)) },
		"the log's pages": func(t *testing.T, dir string) {
			data, err := os.ReadFile(filepath.Join(dir, "log.db"))
			must(t, err)
			clear(data[2*os.Getpagesize():])
			must(t, os.WriteFile(filepath.Join(dir, "log.db"), data, 0o600))
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := startCluster(t, 1)
			c.fill(nil, 2)
			c.stop()
			harm(t, c.masters[0].dir)
			wantError(t, c.masters[0].open("m0", nil), refill)
		})
	}
}

func TestCrashAfterReceivingACheckpointDropsTheOldLog(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 1)
	m := c.masters[0]
	items := c.fill(nil, 0)
	m.stop()
	old := t.TempDir()
	must(t, os.CopyFS(old, os.DirFS(m.dir)))
	m.start()
	items = c.fill(items, 0)
	m.checkpoint()
	at := m.store.end()
	m.stop()
	for _, name := range []string{"log.db", tailName} {
		must(t, os.Rename(filepath.Join(old, name), filepath.Join(m.dir, name)))
	}
	m.start()
	c.add("last", 0)
	c.expect(append(items, "last")...)
	if first, err := m.store.FirstIndex(); err != nil || first != at.Index+1 {
		t.Errorf("after a checkpoint at %d, the log begins at %d (%v)", at.Index, first, err)
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	t.Parallel()
	m := startCluster(t, 1).masters[0]
	must(t, m.saveMembership(membership{Format: firstLevel + 1}))
	m.stop()
	wantError(t, m.open("m0", nil), "upgrade gfs")
}

// again returns a command that runs only this test, in a new process.
func again(t *testing.T, variable string) *exec.Cmd {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable)
	return child
}

func TestKilledClusterKeepsWhatItAcknowledged(t *testing.T) {
	t.Parallel()
	const variable = "RAFTLOG_TEST_VICTIM"
	c := newCluster(t, 3)
	if dirs := filepath.SplitList(os.Getenv(variable)); len(dirs) > 0 {
		for i, m := range c.masters {
			m.dir = dirs[i]
		}
		c.start()
		for i := 0; ; i++ {
			item := fmt.Sprint("item ", os.Getpid(), " ", i)
			c.add(item, 0)
			fmt.Println(item) // This ends the process if the test is gone.
			c.masters[i%3].checkpoints.suspect.Store(true)
		}
	}

	var dirs, acknowledged []string
	for _, m := range c.masters {
		dirs = append(dirs, m.dir)
	}
	for range 2 {
		victim := again(t, variable+"="+strings.Join(dirs, string(filepath.ListSeparator)))
		victim.Env = append(victim.Env, "TMPDIR="+t.TempDir())
		out, err := victim.StdoutPipe()
		must(t, err)
		must(t, victim.Start())
		count := 0
		for lines := bufio.NewScanner(out); lines.Scan(); {
			acknowledged = append(acknowledged, lines.Text())
			if count++; count == 150 {
				must(t, victim.Process.Kill())
			}
		}
		if err := victim.Wait(); count < 150 {
			t.Fatalf("the victim ended early (%v): %q", err, acknowledged)
		}
	}
	c.start()
	leader, _ := c.leader()
	items := leader.machine.all()
	c.expect(items...)
	// Each run may have committed one more than it printed.
	kept := slices.DeleteFunc(slices.Clone(items), func(item string) bool { return !slices.Contains(acknowledged, item) })
	if !slices.Equal(kept, acknowledged) || len(items) > len(acknowledged)+2 {
		t.Errorf("%d commands were acknowledged; the log has %d, with %d of those", len(acknowledged), len(items), len(kept))
	}
}
