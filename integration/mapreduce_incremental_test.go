package integration

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// A jobSite runs jobs in a directory of a mount, on its files in/a to in/d.
// Their mappers have that directory through another mount as $OTHER.
type jobSite struct {
	cluster.Share
	t     *testing.T
	local string // $LOCAL, which is not on gfs
	jobs  int
}

func newJobSite(t *testing.T) *jobSite {
	s := &jobSite{Share: cluster.Shared(t), t: t, local: t.TempDir()}
	s.shell(`mkdir in; for f in a b c d; do seq -f "$f %g" 20 >in/$f; done`)
	return s
}

// shell runs a script through the mount that the jobs do not use.
func (s *jobSite) shell(script string) string {
	s.t.Helper()
	return shellIn(s.t, s.Cluster, s.B, script)
}

// command returns a job whose mapper notes its file in $LOCAL/mapped, and then runs script.
func (s *jobSite) command(output, script string, flags ...string) *exec.Cmd {
	if !slices.Contains(flags, "--input") {
		flags = append([]string{"--input", "in"}, flags...)
	}
	cmd := s.Command("gfsmr", append([]string{"--output", output, "--attempts", "1",
		"--mapper", `f=${mapreduce_map_input_file##*/}; echo $f >>"$LOCAL/mapped"; ` + script}, flags...)...)
	cmd.Dir, cmd.Env = s.A, append(cmd.Environ(), "LOCAL="+s.local, "OTHER="+s.B, "SPARK_HOME="+s.local)
	return cmd
}

// A jobResult is what a job that succeeded made and said.
type jobResult struct {
	parts            map[string]string
	counters, stderr string
	mapped           string // the names of the files, sorted
}

func (s *jobSite) finish(output string, cmd *exec.Cmd) jobResult {
	s.t.Helper()
	cluster.Must(s.t, os.WriteFile(s.local+"/mapped", nil, 0o666))
	r := cluster.Run(s.t, cmd)
	if r.Code != 0 {
		s.t.Fatalf("the job exited with %d:\n%s", r.Code, r.Stderr)
	}
	result := jobResult{parts: map[string]string{}, counters: r.Stdout, stderr: r.Stderr}
	entries, err := os.ReadDir(filepath.Join(s.B, output))
	cluster.Must(s.t, err)
	for _, entry := range entries {
		text, err := os.ReadFile(filepath.Join(s.B, output, entry.Name()))
		cluster.Must(s.t, err)
		result.parts[entry.Name()] = string(text)
	}
	mapped, err := os.ReadFile(s.local + "/mapped")
	cluster.Must(s.t, err)
	result.mapped = strings.Join(slices.Compact(slices.Sorted(strings.FieldsSeq(string(mapped)))), " ")
	return result
}

func (s *jobSite) run(script string, flags ...string) jobResult {
	s.t.Helper()
	s.jobs++
	output := fmt.Sprint("out", s.jobs)
	return s.finish(output, s.command(output, script, flags...))
}

var reusedCounters = regexp.MustCompile(`map\.reused_.*\n`)

// refresh runs a job incrementally. It must map just the given files, and agree with a full run.
func (s *jobSite) refresh(mapped, script string, flags ...string) jobResult {
	s.t.Helper()
	got := s.run(script, append([]string{"--incremental", "kept"}, flags...)...)
	if got.mapped != mapped {
		s.t.Errorf("with %q it mapped %q, want %q\n%s", flags, got.mapped, mapped, got.stderr)
	}
	full := s.run(script, flags...)
	if !maps.Equal(got.parts, full.parts) || reusedCounters.ReplaceAllString(got.counters, "") != full.counters {
		s.t.Fatalf("with %q it gave %q and\n%sbut a full run gives %q and\n%s", flags, got.parts, got.counters, full.parts, full.counters)
	}
	return got
}

// keeps checks how many map tasks have their output in the directory "kept".
func (s *jobSite) keeps(tasks int) {
	s.t.Helper()
	if files, _ := filepath.Glob(s.B + "/kept/[0-9a-f]*"); len(files) != tasks {
		s.t.Errorf("the output of %d tasks is kept, want %d", len(files), tasks)
	}
}

// killAtC is a mapper that kills its job, once, on the file c.
const killAtC = `if [ $f = c ] && mkdir "$LOCAL/killed" 2>/dev/null; then kill -9 $PPID; exit 1; fi; cat`

func (s *jobSite) killed(output, script string, flags ...string) {
	s.t.Helper()
	cluster.Must(s.t, os.RemoveAll(s.local+"/killed"))
	if r := cluster.Run(s.t, s.command(output, script, flags...)); r.Code != -1 {
		s.t.Fatalf("the job exited with %d, and was not killed:\n%s", r.Code, r.Stderr)
	}
}

// sparkStandIn runs each task as Spark's executors do: in a process of its own, from another directory.
const sparkStandIn = `#!/usr/bin/env python3
import json, subprocess, sys
request = json.load(open(sys.argv[-1]))
for tasks in request["Phases"]:
    for task in tasks:
        subprocess.run(request["Command"], input=task["Name"].encode(), cwd="/", check=True)
`

func TestMapReduceIncrementalAgreesWithAFullRun(t *testing.T) {
	const mapper = `echo reporter:counter:test,maps,1 >&2; echo "$mapreduce_map_input_file" $mapreduce_map_input_start; tr ' ' '\n'`
	for name, flags := range map[string]string{
		"hash":               "--reducers 3 --reducer uniq",
		"combiner":           "--combiner uniq --split-size 40",
		"no reducers":        "--reducers 0 --split-size 40",
		"range":              "--reducers 3 --partition range --split-size 40",
		"directory snapshot": "--snapshot",
		"Spark's tasks":      "--engine spark --reducers 2 --partition range",
	} {
		t.Run(name, func(t *testing.T) {
			s, flags := newJobSite(t), strings.Fields(flags)
			cluster.Must(t, os.Mkdir(s.local+"/bin", 0o755))
			cluster.Must(t, os.WriteFile(s.local+"/bin/spark-submit", []byte(sparkStandIn), 0o755))
			s.shell(`echo gone >in/e; echo moved >in/f; echo zipped | gzip >in/g`)
			s.refresh("a b c d e f g", mapper, flags...)
			// The file a keeps its size and times, and d changes only its times.
			s.shell(`touch -r in/a times; printf X | dd of=in/a conv=notrunc status=none; touch -r times in/a
				echo more >>in/b; touch in/d; rm in/e; mv in/f in/h; echo first >in/0`)
			s.refresh("0 a b h", mapper, flags...)
			last := s.refresh("", mapper, flags...)
			var tasks int
			_, after, _ := strings.Cut(last.counters, "map.tasks")
			_, err := fmt.Sscan(after, &tasks)
			cluster.Must(t, err)
			cluster.Contains(t, last.counters, fmt.Sprintf("map.reused_tasks\t%d\n", tasks), "map.reused_bytes\t"+s.shell("cat in/* | wc -c"))
			s.keeps(tasks)
		})
	}
}

func TestMapReduceIncrementalMapsAgainWhenASettingChanges(t *testing.T) {
	s := newJobSite(t)
	s.refresh("a b c d", "cat")
	s.refresh("", "cat", "--reducer", "wc", "--workers", "1", "--snapshot")
	var flags []string
	for _, setting := range []string{"--env=A=1", "--combiner=uniq", "--reducers=2", "--partition=range", "--tab-after-key", "--split-size=60", "--format=text"} {
		flags = append(flags, setting)
		s.refresh("a b c d", "cat", flags...)
	}
	s.refresh("a b c d", "cat")
	s.refresh("a b c d", "tac")
	s.keeps(4)
}

func TestMapReduceIncrementalKeepsNothingOfAFileThatChangesMeanwhile(t *testing.T) {
	s := newJobSite(t)
	// The mapper of a changes b and swaps c, before they are read. That of c puts the first c back.
	const mapper = `[ -e "$LOCAL/calm" ] || case $f in
		a) cd "$OTHER"; printf X | dd of=in/b conv=notrunc status=none; mv in/c first; tr c Z <first >in/c;;
		c) mv "$OTHER/first" "$OTHER/in/c";;
	esac; cat`
	cluster.Contains(t, s.run(mapper, "--incremental", "kept", "--workers", "1").parts["part-00000"], "X 1\n", "Z 1\n")
	s.keeps(2)
	s.shell("touch " + s.local + "/calm")
	s.refresh("b c", mapper)
}

func TestMapReduceIncrementalSurvivesKills(t *testing.T) {
	s := newJobSite(t)
	flags := []string{"--incremental", "kept", "--workers", "1", "--reducers", "0"}
	resumes := func(output, mapped string) {
		t.Helper()
		if got := s.finish(output, s.command(output, killAtC, flags...)).mapped; got != mapped {
			t.Errorf("it mapped %q after the kill, want %q", got, mapped)
		}
		if got := jobOutput(t, s.B+"/"+output); got != s.shell("cat in/*") {
			t.Errorf("%s has %q", output, got)
		}
		s.keeps(4)
	}
	s.killed("first", killAtC, flags...)
	resumes("first", "c d")

	s.shell("echo 1 >>in/b; echo 1 >>in/c")
	s.killed("second", killAtC, flags...)
	resumes("second", "c")

	// Another job takes the directory, and removes what the killed one counted on.
	s.shell("echo 2 >>in/c")
	s.killed("third", killAtC, flags...)
	s.run("wc", flags...)
	resumes("third", "a b c d")

	// A kill while the directory is written leaves files that its index does not list.
	s.shell(`echo torn >kept/index.new; echo torn >kept/$(echo | sha256sum | cut -c -64)`)
	resumes("fourth", "")

	// Nor does harm to the files, or to earlier output, reach the next job.
	s.shell(`echo spoilt >fourth/part-00000; truncate -s 3 $(grep -l '^b 1$' kept/[0-9a-f]*); rm $(grep -l '^d 1$' kept/[0-9a-f]*)`)
	resumes("fifth", "b d")
	s.shell("echo noise >kept/index")
	resumes("sixth", "a b c d")
}

func TestMapReduceIncrementalKeepsNothingOfAFailedJob(t *testing.T) {
	s := newJobSite(t)
	const mapper = `! grep bad && echo good`
	s.refresh("a b c d", mapper)
	s.shell("echo fine >>in/a; echo bad >in/e")
	if r := cluster.Run(t, s.command("failed", mapper, "--incremental", "kept", "--workers", "1")); r.Code != 1 {
		t.Fatalf("the job exited with %d", r.Code)
	}
	s.shell("rm in/e")
	s.refresh("a", mapper)
}

func TestMapReduceIncrementalRefusesDirectories(t *testing.T) {
	s := newJobSite(t)
	s.refresh("a b c d", "cat")
	s.shell("mkdir other; echo mine >other/index; cp -r kept mixed; echo mine >mixed/notes; ln -s in alias")
	before := s.shell("find . | sort; cat other/index")
	for dir, why := range map[string]string{
		"other": `holds "index"`, "mixed": `holds "notes"`, "other/index": "not a directory",
		"in/kept": "overlaps the input", "alias/kept": "overlaps the input", "out/kept": "overlaps the output",
	} {
		saysInOneLine(t, cluster.Run(t, s.command("out", "cat", "--incremental", dir)), 1, why)
	}
	if after := s.shell("find . | sort; cat other/index"); after != before {
		t.Errorf("the refused jobs changed\n%s\nto\n%s", before, after)
	}

	// The mapper is a second job on the same directory, through another mount.
	second := s.run(`cd "$OTHER"; ! gfsmr --input in --output second --mapper cat --incremental kept 2>&1`, "--input", "in/a", "--incremental", "kept")
	cluster.Contains(t, second.parts["part-00000"], "another gfsmr is using it")

	s.run("cat", "--incremental", "in/.kept")
	if mapped := s.run("cat", "--incremental", "in/.kept").mapped; mapped != "" {
		t.Errorf("with a hidden directory in the input, it mapped %q", mapped)
	}
}

func TestMapReduceIncrementalAlwaysMapsFilesOffGfs(t *testing.T) {
	s := newJobSite(t)
	cluster.Must(t, os.WriteFile(s.local+"/z", []byte("local\n"), 0o666))
	inputs := []string{"--input", "in", s.local + "/z"}
	s.refresh("a b c d z", "cat", inputs...)
	cluster.Contains(t, s.refresh("z", "cat", inputs...).stderr, "mapped in full", s.local+"/z")
	s.keeps(4)
}

func TestMapReduceSearchExampleKeepsItsIndexFresh(t *testing.T) {
	s := newJobSite(t)
	build := func(dir string) (results, said string) {
		r := cluster.Run(t, s.Command(mapReduceExamples+"search/build", s.A+"/site", s.A+"/"+dir))
		if r.Code != 0 {
			t.Fatal(r.Stderr)
		}
		return s.shell("cd " + dir + "; head -n 99 */part-*"), r.Stderr
	}
	s.shell(`mkdir -p site/_sub; cd site; : >empty.html; echo apple >notes.txt; echo pear >_sub/b.html; echo fig >gone.html
		echo '<a href="new.html">apple</a> <a href="gone.html"> <a href="empty.html">' >a.html`)
	build("search")
	s.shell(`cd site; echo plum >_sub/b.html; echo apple >new.html; rm gone.html`)
	fresh, said := build("search")
	cluster.Contains(t, said, "maps=1/3")
	cluster.Contains(t, fresh, "a.html\tempty.html new.html\n", "apple\ta.html new.html\nplum\t_sub/b.html\n", "\nempty.html\t\n")
	if anew, _ := build("anew"); fresh != anew {
		t.Errorf("the refreshed results are\n%s\nand new ones\n%s", fresh, anew)
	}
}
