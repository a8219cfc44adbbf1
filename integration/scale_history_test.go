package integration

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func timed(work func()) time.Duration {
	began := time.Now()
	work()
	return time.Since(began)
}

// BenchmarkScaleDirectorySnapshots is for -benchtime 1x, on a tree of a million files.
func BenchmarkScaleDirectorySnapshots(b *testing.B) {
	c := startWithThousands(b, 1000)
	client, ctx, leader := c.Client(), b.Context(), c.Leader()
	take := func(name any) {
		cluster.Must(b, client.Snapshot(ctx, "tree", fmt.Sprint("tree/.snapshot/", name), true))
	}
	time.Sleep(30 * time.Second) // The compactor packs the chunk that all the files share.
	var takes, diffs, commands []time.Duration
	before := leader.Metric("gfs_master_state_bytes")
	for i := range 1000 {
		takes = append(takes, timed(func() { take(i) }))
	}
	reportWaits(b, "take", takes)
	b.ReportMetric((leader.Metric("gfs_master_state_bytes")-before)/(1<<20), "MiB/1000")
	for round := range 9 {
		changeHundred(b, client, round)
		take(1000 + round)
		from, to := fmt.Sprint("tree/.snapshot/", 999+round), fmt.Sprint("tree/.snapshot/", 1000+round)
		diffs = append(diffs, timed(func() {
			if changes, err := client.Diff(ctx, from, to); err != nil || len(changes) != 201 {
				b.Fatal(len(changes), err)
			}
		}))
		commands = append(commands, timed(func() { c.Ctl("snapshot", "diff", "gfs:/"+from, "gfs:/"+to) }))
	}
	reportWaits(b, "diff", diffs)
	reportWaits(b, "gfsctl-diff", commands)
}

// changeHundred overwrites one file in each of a hundred directories.
func changeHundred(b *testing.B, client *fs.Client, round int) {
	for i := range 100 {
		cluster.Must(b, client.WriteFile(b.Context(), fmt.Sprint("tree/", 10*i, "/file", round), []byte("changed"), 0o644))
	}
}

// BenchmarkScaleMirror times runs for a hundred changes to a million files, after the first run.
func BenchmarkScaleMirror(b *testing.B) {
	c := startWithThousands(b, 1000)
	client, dst := c.Client(), b.TempDir()
	mirror := func() { c.Ctl("mirror", "gfs:/tree", dst) }
	first := timed(mirror)
	var runs []time.Duration
	for b.Loop() {
		changeHundred(b, client, len(runs))
		runs = append(runs, timed(mirror))
	}
	if text, err := os.ReadFile(dst + "/990/file0"); string(text) != "changed" {
		b.Fatalf("the mirror has %q: %v", text, err)
	}
	reportWaits(b, "run", runs)
	b.ReportMetric(first.Seconds(), "first-run-s")
}

// BenchmarkScaleWorkUnderSnapshots makes, overwrites, renames and removes small files, in turn in two
// halves of a tree of a million. One half has 24 snapshots, and gets a new one before each round.
func BenchmarkScaleWorkUnderSnapshots(b *testing.B) {
	c := startWithThousands(b, 500)
	client, ctx := c.Client(), b.Context()
	cluster.Must(b, client.Snapshot(ctx, "tree", "plain", false))
	time.Sleep(30 * time.Second) // The compactor packs the chunk that all the files share.
	work := func(top string, round, i int) time.Duration {
		name := fmt.Sprint(top, "/", i, "/file", round)
		return timed(func() {
			cluster.Must(b, client.WriteFile(ctx, name, []byte("again"), 0o644))
			cluster.Must(b, client.WriteFile(ctx, name+".new", []byte("new"), 0o644))
			cluster.Must(b, client.Rename(ctx, name+".new", name))
			cluster.Must(b, client.Remove(ctx, name))
		})
	}
	var ratios []float64
	for round := 0; round < 24 || b.Loop(); round++ {
		cluster.Must(b, client.Snapshot(ctx, "tree", fmt.Sprint("tree/.snapshot/", round), true))
		files := 10
		if round >= 24 {
			files = 200
			cluster.Must(b, client.DeleteSnapshot(ctx, fmt.Sprint("tree/.snapshot/", round-24)))
		}
		var with, without time.Duration
		for i := range files {
			with, without = with+work("tree", round, i), without+work("plain", round, i)
		}
		ratios = append(ratios, with.Seconds()/without.Seconds())
	}
	ratios = slices.Sorted(slices.Values(ratios[24:]))
	b.ReportMetric(ratios[len(ratios)/2], "with/without")
}
