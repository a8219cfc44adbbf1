package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// BenchmarkMapReduceIncremental counts the dictionary's words, in 500 files of which 5 change.
// The mappers themselves report how much they are given.
func BenchmarkMapReduceIncremental(b *testing.B) {
	const files, changed = 500, 5
	text, _ := gcide(b)
	s := cluster.Shared(b)
	write := func(n int, extra string) {
		piece := string(text[n*len(text)/files:(n+1)*len(text)/files]) + extra
		cluster.Must(b, os.WriteFile(fmt.Sprint(s.B, "/in/", n), []byte(piece), 0o644))
	}
	cluster.Must(b, os.Mkdir(s.B+"/in", 0o755))
	for n := range files {
		write(n, "")
	}
	log, jobs := b.TempDir()+"/mapped", 0
	took := map[string]time.Duration{}
	count := func(name string, flags ...string) (output string, mapped float64) {
		jobs++
		dir := fmt.Sprint(s.A, "/out", jobs)
		cluster.Must(b, os.WriteFile(log, nil, 0o644))
		start := time.Now()
		cluster.Succeed(b, s.Command("gfsmr", append([]string{"--input", s.A + "/in", "--output", dir, "--env", "LC_ALL=C", "--env", "LOG=" + log,
			"--mapper", `echo $mapreduce_map_input_length >>"$LOG"; tr -cs A-Za-z '\n'`, "--reducer", "uniq -c"}, flags...)...))
		took[name] = time.Since(start)
		lengths, err := os.ReadFile(log)
		cluster.Must(b, err)
		for line := range strings.Lines(string(lengths)) {
			var length float64
			_, err := fmt.Sscan(line, &length)
			cluster.Must(b, err)
			mapped += length
		}
		return jobOutput(b, dir), mapped
	}
	count("first", "--incremental", s.A+"/kept")
	for b.Loop() {
		for n := range changed {
			write(n*files/changed, strings.Repeat(" changed", jobs))
		}
		got, some := count("incremental", "--incremental", s.A+"/kept")
		want, all := count("full")
		b.ReportMetric(100*some/all, "%-mapped")
		if got != want || some > all/20 {
			b.Fatalf("it mapped %.0f bytes of %.0f; its output is a full run's: %t", some, all, got == want)
		}
	}
	for name, d := range took {
		b.ReportMetric(d.Seconds(), name+"-s")
	}
	b.ReportMetric(0, "ns/op")
}
