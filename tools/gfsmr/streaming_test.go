package main

import (
	"strings"
	"testing"
)

// These hold gfsmr to what Hadoop Streaming does with a command's streams.

func TestCommandsMayEndLinesWithCRLF(t *testing.T) {
	inNewDir(t, map[string]string{"in": "x\n"})
	const both = `printf 'a\r\na\n'`
	produces(t, "a\n", "--input", "in", "--mapper", both, "--reducer", "uniq")
	produces(t, "a\n", "--input", "in", "--mapper", "cat", "--combiner", both, "--reducer", "uniq")
	produces(t, "a\na\n", "--input", "in", "--mapper", "cat", "--reducer", both)
	produces(t, "a\na\n", "--input", "in", "--mapper", both, "--reducers", "0")
}

func TestTabAfterAKeyWithNoValue(t *testing.T) {
	inNewDir(t, map[string]string{"in": "a\nb\t1\na\t\n"})
	job := []string{"--input", "in", "--mapper", "cat", "--reducer", `uniq | tr '\t' =`}
	produces(t, "a\na=\nb=1\n", job...)
	produces(t, "a=\t\nb=1\t\n", append(job, "--tab-after-key")...)
}

func TestCountersAsHadoopReadsThem(t *testing.T) {
	inNewDir(t, map[string]string{"in": strings.ReplaceAll(`@g,plus,+3
@g,minus,-2
@g,large,9223372036854775807
@g,too large,9223372036854775808
@ g,spaced out,4 
@g,comma,5,
@,no group,6
50%CR@g,progress,7
@g,fraction,1.5
`, "@", "reporter:counter:")})
	counters := produces(t, "", "--input", "in", "--mapper", `sed 's/CR/\r/' >&2`)
	contains(t, counters, "g.plus\t3\n", "g.minus\t-2\n", "g.large\t9223372036854775807\n", "\ng.spaced out\t4\n", "g.comma\t5\n", ".no group\t6\n", "g.progress\t7\n")
	if strings.Contains(counters, "too large") || strings.Contains(counters, "fraction") {
		t.Errorf("amounts that are no whole number of 64 bits were counted:\n%s", counters)
	}
}

func TestVariablesOfBothHadoops(t *testing.T) {
	inNewDir(t, map[string]string{"in": "x\ny\n"})
	const say = `echo $mapreduce_task_ismap $mapred_task_is_map $mapreduce_job_maps $mapred_task_partition ${map_input_start-none} ${mapreduce_task_attempt_id%-*}`
	produces(t, "true true 2 0 0 map-00000\ntrue true 2 1 2 map-00001\nfalse false 2 0 none reduce-00000\n",
		"--input", "in", "--split-size", "2", "--mapper", say, "--reducer", "cat; "+say)
}
