package integration

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const mapReduceExamples = "../tools/gfsmr/examples/"

// gcide returns the text of dict-gcide, and how often each of its words occurs.
func gcide(t testing.TB) ([]byte, map[string]int) {
	packed, err := os.ReadFile("/usr/share/dictd/gcide.dict.dz")
	if err != nil {
		cluster.Unable(t, "install dict-gcide: %v", err)
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(packed))
	cluster.Must(t, err)
	text, err := io.ReadAll(unpacked)
	cluster.Must(t, err)
	counts, total := map[string]int{}, 0
	for word := range strings.FieldsFuncSeq(string(text), func(c rune) bool { return c|0x20 < 'a' || c|0x20 > 'z' }) {
		counts[word]++
		total++
	}
	if total != 5_417_136 || len(counts) != 281_465 {
		t.Fatalf("the dictionary has %d words, %d distinct", total, len(counts))
	}
	return text, counts
}

// jobOutput returns the parts of a finished job, joined.
func jobOutput(t testing.TB, dir string) string {
	t.Helper()
	fileHolds(t, dir+"/_SUCCESS", nil)
	parts, err := filepath.Glob(dir + "/part-*")
	cluster.Must(t, err)
	var all []byte
	for _, part := range parts {
		text, err := os.ReadFile(part)
		cluster.Must(t, err)
		all = append(all, text...)
	}
	return string(all)
}

func holdsCounts(t *testing.T, dir string, want map[string]int) {
	t.Helper()
	seen := map[string]bool{}
	for line := range strings.Lines(jobOutput(t, dir)) {
		word, _, _ := strings.Cut(line, "\t")
		if seen[word] || line != fmt.Sprintf("%s\t%d\n", word, want[word]) {
			t.Fatalf("%s has %q, want one line with %d", dir, line, want[word])
		}
		seen[word] = true
	}
	if len(seen) != len(want) {
		t.Fatalf("%s has %d words, want %d", dir, len(seen), len(want))
	}
}

// countWordsThroughFailures counts the dictionary's words twice: the second time a
// chunkserver and the leader are killed once the first map task is done.
func countWordsThroughFailures(t *testing.T, c *cluster.Cluster, m *cluster.Mount, flags ...string) {
	text, want := gcide(t)
	client := c.Client()
	count := func(name string, meanwhile func(ended <-chan error)) {
		// Each job has an input of its own, which no mount has cached.
		cluster.Must(t, client.WriteFile(t.Context(), name+".txt", text, 0o644))
		cmd := c.Command(mapReduceExamples+"wordcount", append([]string{"--input", m.Join(name + ".txt"), "--output", m.Join(name),
			"--split-size", "4MiB", "--reducers", "3", "--attempts", "1"}, flags...)...)
		var said bytes.Buffer
		cmd.Stdout, cmd.Stderr = &said, &said
		cluster.Must(t, cmd.Start())
		ended := make(chan error, 1)
		go func() { ended <- cmd.Wait() }()
		meanwhile(ended)
		if err := <-ended; err != nil {
			t.Fatalf("%v\n%s", err, &said)
		}
		holdsCounts(t, m.Join(name), want)
	}
	count("calm", func(<-chan error) {})
	count("rough", func(ended <-chan error) {
		done := func() int {
			tasks, _ := filepath.Glob(m.Join(".rough.gfsmr/*/done/map-*"))
			return len(tasks)
		}
		for done() == 0 && len(ended) == 0 { // Spark may take longer to start than Eventually waits.
			time.Sleep(20 * time.Millisecond)
		}
		leader := c.Leader()
		c.Chunkservers[0].Kill()
		finished := done()
		leader.Kill()
		if t.Logf("killed after %d map tasks", finished); finished == 0 {
			t.Error("the job ended before the failures")
		}
	})
}

func TestMapReduceCountsWordsThroughFailures(t *testing.T) {
	c := cluster.Start(t, cluster.Options{})
	countWordsThroughFailures(t, c, c.Mount(), "--workers", "2")
}

func TestMapReduceReadsASnapshotAndLeavesNoData(t *testing.T) {
	s := cluster.Shared(t)
	cluster.Succeed(t, s.Command("sh", "-c", `mkdir "$0/in"; cd "$0/in"; echo 1 >a; echo 2 >b; echo 3 >c`, s.A))
	// The first mapper changes the input before the others read it.
	cluster.Succeed(t, s.Command("gfsmr", "--input", s.A+"/in", "--output", s.A+"/out", "--snapshot", "--workers", "1", "--env", "IN="+s.B+"/in",
		"--mapper", `echo "$mapreduce_map_input_file" $(cat); echo changed >"$IN/b"; rm -f "$IN/c"`))
	if got, want := jobOutput(t, s.B+"/out"), fmt.Sprintf("%[1]s/in/a 1\n%[1]s/in/b 2\n%[1]s/in/c 3\n", s.A); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	holdsNames(t, s.B, "in out")
	emptied := 0
	for item, err := range s.Client().Trash(t.Context()) {
		cluster.Must(t, err)
		if strings.HasPrefix(item.Path, s.Home+"/") && strings.HasSuffix(item.Path, "/data") {
			if emptied++; item.Info.Size() != 0 {
				t.Errorf("the trash keeps %d bytes of %s", item.Info.Size(), item.Path)
			}
		}
	}
	if emptied != 3 {
		t.Errorf("the trash has the output of %d mappers, want 3", emptied)
	}
}

func TestMapReduceSplitsFollowChunks(t *testing.T) {
	s := cluster.Shared(t)
	client := s.Client()
	cluster.Must(t, client.SetCopies(t.Context(), s.Home, 1))
	// A chunk that is partly taken puts the cut at no round offset.
	cluster.Must(t, client.WriteFile(t.Context(), s.Home+"/small", make([]byte, 12345), 0o644))
	const line, lines = "a line of text that no chunk's end will respect\n", 1_500_000
	cluster.Must(t, client.WriteFile(t.Context(), s.Home+"/in", bytes.Repeat([]byte(line), lines), 0o644))
	cuts := map[string]bool{}
	last := uint64(0)
	for e, err := range client.Extents(t.Context(), s.Home+"/in", 0) {
		cluster.Must(t, err)
		cuts[fmt.Sprint(e.Offset)], last = e.Chunk != last, e.Chunk
	}
	cluster.Succeed(t, s.Command("gfsmr", "--input", s.A+"/in", "--output", s.A+"/out", "--reducers", "0",
		"--mapper", `echo $mapreduce_map_input_start $(uniq -c)`))
	total, splits := 0, 0
	for report := range strings.Lines(jobOutput(t, s.A+"/out")) {
		var start string
		var count int
		if _, err := fmt.Sscan(report, &start, &count); err != nil || !cuts[start] || report != fmt.Sprint(start, " ", count, " ", line) {
			t.Errorf("a split reports %q, and chunks start at %v", report, cuts)
		}
		total, splits = total+count, splits+1
	}
	if total != lines || splits < 2 {
		t.Errorf("%d splits had %d lines", splits, total)
	}
}

func TestMapReduceTakesPathsInsideTheCluster(t *testing.T) {
	s := cluster.Shared(t)
	job := "gfsmr --mapper cat --input 'gfs:" + s.Home + "/in/*' "
	printsExactly(t, shellIn(t, s.Cluster, s.Dir, "mkdir "+s.A+"/in; echo b >"+s.A+"/in/1; echo a >"+s.A+"/in/2\n"+
		job+"--output gfs:/.."+s.Home+"/out --incremental gfs:"+s.Home+"/kept --snapshot >/dev/null\n"+
		"unset GFS_MASTERS GFS_KEYS; "+job+"--output "+s.A+"/second >/dev/null\n"+
		"cd "+s.B+"; ls; cat out/part-* second/part-*"), "in", "kept", "out", "second", "a", "b", "a", "b")
	refused := func(flags ...string) cluster.Result {
		return cluster.Run(t, s.Command("gfsmr", append([]string{"--mapper", "cat", "--input", s.A + "/in"}, flags...)...))
	}
	saysInOneLine(t, refused("--output", "gfs:out"), 2, "starts with gfs:/")
	saysInOneLine(t, refused("--output", "gfs:/out", "--masters", "127.0.0.1:7698"), 1, "under no mount of its cluster")
}

func TestMapReduceFindsPathsInsideTheClusterUnderAMountOfOneDirectory(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	shellIn(t, c, t.TempDir(), "mkdir data; echo text >data/in; gfsctl cp data gfs:/data")
	m := c.Mount("--root", "/data")
	printsExactly(t, shellIn(t, c, m.Path, "gfsmr --mapper cat --input gfs:/data/in --output gfs:/data/out >/dev/null; cat out/part-*"), "text")
	saysInOneLine(t, cluster.Run(t, c.Command("gfsmr", "--mapper", "cat", "--input", "gfs:/in", "--output", "gfs:/data/next")), 1, "gfs:/in is under no mount")
}
