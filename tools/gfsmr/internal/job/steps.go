package job

import (
	"bytes"
	"context"
	"encoding/gob"
	"io"
	"os"

	"github.com/gfs/gfs/tools/gfsmr/internal/shuffle"
)

func (a *attempt) runMap(ctx context.Context, out io.Writer) error {
	split := a.plan.Splits[a.number]
	opened, err := os.Open(split.Path)
	if err != nil {
		return err
	}
	defer opened.Close()
	a.counters["map.tasks"] = 1
	a.counters["map.input_bytes"] = split.End - split.Start
	lines := a.counted("map.input_lines", func(w io.Writer) error { return split.Copy(w, opened) })
	if err := a.mapAndCombine(ctx, command{"mapper", a.plan.Spec.Mapper, lines}, out); err != nil {
		return err
	}
	return a.markIfChanged(split.File, opened)
}

func (a *attempt) mapAndCombine(ctx context.Context, mapper command, out io.Writer) error {
	spec := a.plan.Spec
	if spec.Reducers == 0 {
		return a.copyOutput(ctx, mapper, out, "map.output_lines")
	}

	partitions := spec.Reducers
	if spec.ByRange {
		partitions = 1
	}
	last, counter, limits := mapper, "map.output_lines", a.limits
	if spec.Combiner != "" {
		// The combiner runs once, on all of the mapper's output, so that its
		// result does not depend on the memory limit.
		limits.Memory /= 2
		mapped, err := a.sortOutput(ctx, mapper, 1, limits, counter)
		if err != nil {
			return err
		}
		defer a.release(mapped)
		last = command{"combiner", spec.Combiner, func(w io.Writer) error { return mapped.WriteLines(ctx, w) }}
		counter = "combine.output_lines"
	}
	sorter, err := a.sortOutput(ctx, last, partitions, limits, counter)
	if err != nil {
		return err
	}
	defer a.release(sorter)
	return sorter.Save(ctx, out)
}

func (a *attempt) runBalance(_ context.Context, out io.Writer) error {
	ranges, err := shuffle.Balance(a.mapOutputs(), a.plan.Spec.Reducers)
	if err != nil {
		return err
	}
	return gob.NewEncoder(out).Encode(ranges)
}

func (a *attempt) runReduce(ctx context.Context, out io.Writer) error {
	share := shuffle.HashRange(a.number)
	for _, balance := range a.balances() {
		var ranges []shuffle.Range
		if err := readGob(a.data(balance), &ranges); err != nil {
			return err
		}
		share = ranges[a.number]
	}
	a.counters["reduce.tasks"] = 1
	merge := a.counted("reduce.input_lines", func(w io.Writer) error {
		spilled, err := shuffle.Merge(ctx, w, a.mapOutputs(), share, a.limits)
		a.counters["spilled_bytes"] += spilled
		return err
	})
	if a.plan.Spec.Reducer == "" {
		return a.counted("reduce.output_lines", merge)(out)
	}
	return a.copyOutput(ctx, command{"reducer", a.plan.Spec.Reducer, merge}, out, "reduce.output_lines")
}

func (a *attempt) mapOutputs() []string {
	var paths []string
	for _, task := range a.maps() {
		paths = append(paths, a.data(task))
	}
	return paths
}

func (a *attempt) sortOutput(ctx context.Context, c command, partitions int, limits shuffle.Limits, counter string) (*shuffle.Sorter, error) {
	sorter, err := shuffle.NewSorter(partitions, limits)
	if err != nil {
		return nil, err
	}
	if err := a.execute(ctx, c, sorter.ReadLines); err != nil {
		sorter.Close()
		return nil, err
	}
	a.counters[counter] = sorter.Lines()
	return sorter, nil
}

func (a *attempt) release(sorter *shuffle.Sorter) {
	a.counters["spilled_bytes"] += sorter.Spilled()
	sorter.Close()
}

func (a *attempt) copyOutput(ctx context.Context, c command, out io.Writer, counter string) error {
	lines := &lineCounter{out: out}
	err := a.execute(ctx, c, func(r io.Reader) error {
		_, err := io.Copy(lines, r)
		return err
	})
	a.counters[counter] = lines.count
	return err
}

// counted returns write, changed to count its lines.
func (a *attempt) counted(counter string, write func(io.Writer) error) func(io.Writer) error {
	return func(w io.Writer) error {
		lines := &lineCounter{out: w}
		err := write(lines)
		a.counters[counter] = lines.count
		return err
	}
}

type lineCounter struct {
	out   io.Writer
	count int64
}

func (c *lineCounter) Write(p []byte) (int, error) {
	c.count += int64(bytes.Count(p, []byte("\n")))
	return c.out.Write(p)
}
