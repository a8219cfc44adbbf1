package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var plant = flag.Bool("sim.plant", false, "run the simulator once with each planted bug")

// plantedSeeds is how many seeds the simulator gets to find a planted bug.
const plantedSeeds = 200

// A planted bug is an edit of one source file. The compiler gets it as an overlay, so
// the file stays as it is.
type planted struct {
	name, file, old, with string
	// faults, if set, narrows the faults to those that can bring the bug out.
	faults string
	// sign must match what the simulator reports.
	sign string
}

// wrongResult matches a workload's complaint, and no hang or failure to heal.
const wrongResult = `(names|records|files|sequences|the counter|the archive|cold files)[^:\n]*: `

var plantedBugs = []planted{{
	name: "a heartbeat changes the term beside Raft's main loop", file: "raftlog/inbox.go",
	old: "SetHeartbeatHandler(func(raft.RPC)) {}",
	with: `SetHeartbeatHandler(handle func(raft.RPC)) {
		t.NetworkTransport.SetHeartbeatHandler(func(rpc raft.RPC) { t.log.lease.promise(); handle(rpc) })
	}`,
	faults: "delay votes", sign: "has two leaders",
}, {
	name: "a write is committed before its data is synced", file: "chunkd/internal/store/writer.go",
	old: "err := w.file.Sync()", with: "var err error; go w.file.Sync()",
	faults: "power", sign: wrongResult + "|has bad replicas",
}, {
	name: "a new replica's name is not synced", file: "chunkd/internal/store/writer.go",
	old: "if err == nil && !w.named {", with: "if false {",
	faults: "power", sign: wrongResult + "|to heal",
}, {
	name: "an entry is acknowledged before the log is synced", file: "raftlog/tail.go",
	old: "if err := t.tail.Sync(); err != nil {\n\t\treturn err\n\t}", with: "go t.tail.Sync()",
	faults: "power", sign: wrongResult + "|has a bad record|differs from the leader",
}, {
	name: "a retry acts twice", file: "masterd/internal/namespace/apply.go",
	old: "outcome != nil || !done {", with: "!done {",
	sign: wrongResult,
}, {
	name: "a change returns before its invalidations", file: "masterd/commands.go",
	old: "t.lead.caches.unsettled(t.session, cmd.Sequence) != nil", with: "false",
	sign: wrongResult,
}, {
	name: "a damaged replica is deleted, though it is the last", file: "chunkd/internal/store/read.go",
	old: "s.Condemned.Add(1)", with: "go s.Delete(r.handle)",
	sign: "the last copy stays|one good copy of each block is enough",
}, {
	name: "a reader takes a block that fails its checksum", file: "fs/wire/chunkio/readconn.go",
	old: "if err != nil || verified == int(want.Length) {", with: "if err == nil {\nreturn len(dst), nil, nil\n} else if true {",
	sign: wrongResult + "|replicas differ|the last copy stays|one good copy of each block is enough",
}, {
	name: "a client uses its cache after its lease", file: "fs/vfs/internal/session/conn.go",
	old: "c.LeaseEnd.Left(c.config.Clock()) > 0", with: "true",
	sign: "a cache ends with its lease|" + wrongResult,
}, {
	name: "a command's result depends on the order of a map", file: "masterd/internal/namespace/apply.go",
	old: "var refused []uint64", with: "var refused []uint64; for k := range map[int64]bool{0: true, 1: true} { cmd.Ops[0].Time += k; break }",
	sign: "differs from the leader|masters to agree",
}, {
	name: "a lock is given to two owners", file: "masterd/internal/namespace/locks.go",
	old: "if t.Conflict(op.Ino, op.Lock) != nil {", with: "if false {",
	sign: wrongResult,
}, {
	name: "a chunk that has lost one copy is not repaired", file: "masterd/internal/replicas/locations.go",
	old: "len(h.good)+len(h.waiting) < c.Copies:", with: "len(h.good)+len(h.waiting) < c.Copies-1:",
	sign: "to heal|to be drained|to be mended|to be copied",
}, {
	name: "a deleted snapshot drops what an older one needs", file: "masterd/internal/namespace/handover.go",
	old: "needed := t.mayHave(heir, ino)", with: "needed := false",
	sign: "its full copy|has the directories|history/.snapshot|nil pointer", // A master that lists the name finds no inode.
}, {
	name: "the compactor never hears of deletions", file: "masterd/compact.go",
	old: "range a.Shrunk {", with: "range a.Shrunk[:0] {",
	faults: "chunkserver", sign: "room after a deletion|the compactor",
}, {
	name: "replicas are deleted though their shards were not built", file: "masterd/internal/replicas/encode.go",
	old: "t.awaitReport(ctx, of.Shard(i), s)\n\t\t\t}\n\t\t\treturn err", with: "t.awaitReport(ctx, of.Shard(i), s)\n}\nreturn nil",
	faults: "chunkserver", sign: wrongResult + "|too few replicas|no good replica",
}, {
	name: "a rebuilt shard is not checked", file: "chunkd/encode.go",
	old: "made != stripe.Digests[index] {", with: "false {",
	sign: "a wrong shard is not spread",
}, {
	name: "inline bytes are let go before the chunkservers have them", file: "masterd/mover.go",
	old: "return w.Wait(ctx, uint32(len(data)))", with: "return nil",
	sign: wrongResult + "|to heal|too few replicas|no good replica",
}, {
	name: "an old client takes inline bytes for a hole", file: "masterd/inline.go",
	old: "layout.End, layout.Extents = e.Offset, slices", with: "layout.Extents = slices",
	sign: wrongResult, // A plain listing is cut for every client as for an old one.
}}

// TestPlanted checks that each edit still fits its file and, with -sim.plant, that the
// simulator finds it.
func TestPlanted(t *testing.T) {
	for _, bug := range plantedBugs {
		t.Run(bug.name, func(t *testing.T) {
			overlay := bug.overlay(t)
			if !*plant {
				return
			}
			out, _ := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay, "-vet=off", "-timeout", "0", "-run", "^TestSim$", "-args",
				"-sim.failfast", "-sim.faults="+bug.faults, "-sim.histories="+t.TempDir(),
				fmt.Sprint("-sim.seed=", *firstSeed), fmt.Sprint("-sim.seeds=", plantedSeeds)).CombinedOutput()
			caught := regexp.MustCompile(`(?:BROKEN|panic): .*(` + bug.sign + `).*`).Find(out)
			if caught == nil {
				t.Fatalf("it was not caught:\n%.5000s", out)
			}
			t.Logf("%s: %.200s", regexp.MustCompile(`\d+ seeds, \d+ faults`).Find(out), caught)
		})
	}
}

// overlay returns a file for the compiler's flag of that name.
func (bug planted) overlay(t *testing.T) string {
	must := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	file, err := filepath.Abs(filepath.Join("..", "..", bug.file))
	must(err)
	source, err := os.ReadFile(file)
	must(err)
	if n := strings.Count(string(source), bug.old); n != 1 {
		t.Fatalf("%s has %q %d times; plant the bug anew", bug.file, bug.old, n)
	}
	edited, overlay := filepath.Join(t.TempDir(), "edited.go"), filepath.Join(t.TempDir(), "overlay.json")
	must(os.WriteFile(edited, []byte(strings.Replace(string(source), bug.old, bug.with, 1)), 0o600))
	text, err := json.Marshal(map[string]any{"Replace": map[string]string{file: edited}})
	must(err)
	must(os.WriteFile(overlay, text, 0o600))
	return overlay
}
