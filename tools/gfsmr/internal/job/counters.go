package job

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// Counters are sums by name. Only the winning attempt at each task counts.
type Counters map[string]int64

func (c Counters) add(other Counters) {
	for name, n := range other {
		c[name] += n
	}
}

// counters returns those of a full run, and for an incremental job how much of that was reused.
func (w *Work) counters() (Counters, error) {
	total := Counters{}
	if w.plan.Spec.Incremental != "" {
		total["map.reused_tasks"], total["map.reused_bytes"] = int64(len(w.plan.Reused)), 0
		for _, reused := range w.plan.Reused {
			total["map.reused_bytes"] += reused.Counters["map.input_bytes"]
		}
	}
	for _, task := range slices.Concat(w.maps(), w.reduces()) {
		counters, err := w.taskCounters(task)
		if err != nil {
			return nil, err
		}
		total.add(counters)
	}
	return total, nil
}

func (w *Work) taskCounters(task Task) (counters Counters, err error) {
	if reused, ok := w.plan.Reused[task.Name]; ok {
		return reused.Counters, nil
	}
	err = readGob(w.path("done", task.Name, countersName), &counters)
	return counters, err
}

const (
	maxCounters = 1000 // of one command
	tailSize    = 4 << 10
)

// counterLine takes what Hadoop does, but for control characters in a name. A lone
// CR ends a line there, as when a counter follows a progress bar.
var counterLine = regexp.MustCompile(`(?:^|\r)reporter:counter:\s*([^,\p{Cc}]*),([^,\p{Cc}]*), *([+-]?\d+),*\s*$`)

// parseCounter returns a line's counter and the amount to add, if it has them.
func parseCounter(line []byte) (name string, amount int64, ok bool) {
	if !bytes.Contains(line, []byte("reporter:counter:")) { // This is much the faster test.
		return "", 0, false
	}
	m := counterLine.FindSubmatch(line)
	if m == nil {
		return "", 0, false
	}
	amount, err := strconv.ParseInt(string(m[3]), 10, 64)
	return string(m[1]) + "." + string(m[2]), amount, err == nil
}

// A report is what a command says on its standard error.
type report struct {
	counters Counters
	tail     []byte // the end of all else
}

func (r *report) read(stderr io.Reader) error {
	for in := bufio.NewReader(stderr); ; {
		line, err := in.ReadSlice('\n')
		if name, amount, ok := parseCounter(line); ok {
			r.counters[name] += amount
		} else if !bytes.HasPrefix(line, []byte("reporter:status:")) {
			r.tail = append(r.tail, line...)
			r.tail = r.tail[max(0, len(r.tail)-tailSize):]
		}
		switch {
		case len(r.counters) > maxCounters:
			return fmt.Errorf("more than %d counters: write such figures as output", maxCounters)
		case err == io.EOF:
			return nil
		case err != nil && err != bufio.ErrBufferFull:
			return err
		}
	}
}

// text returns the tail indented, and with nothing that a terminal would obey.
func (r *report) text() string {
	text := strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\n' && c != '\t' {
			return unicode.ReplacementChar
		}
		return c
	}, string(bytes.TrimRight(r.tail, "\r\n")))
	return "  " + strings.ReplaceAll(text, "\n", "\n  ")
}
