package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/gfs/gfs/fuse/ioctl"
	"github.com/gfs/gfs/tools/gfsmr/internal/input"
	"github.com/gfs/gfs/tools/gfsmr/internal/job"
	"github.com/gfs/gfs/tools/gfsmr/internal/shuffle"
	"github.com/gfs/gfs/tools/gfsmr/internal/spark"
	"github.com/gfs/gfs/tools/internal/cli"
)

const minTaskMemory = 1 << 20

type options struct {
	spec              job.Spec
	spark             spark.Options
	inputs            []string
	output, tempDir   string
	engine, partition string
	memory, splitSize cli.Size
	workers, attempts int
}

func (o *options) define(flags *pflag.FlagSet) {
	o.memory, o.splitSize = 1<<30, 64<<20
	flags.SortFlags = false
	flags.StringArrayVar(&o.inputs, "input", nil, "files, directories or globs (`PATH...`)")
	flags.StringVar(&o.output, "output", "", "a `DIR` that does not exist yet")
	flags.StringVar(&o.spec.Mapper, "mapper", "", "`CMD` that reads a split of the file $mapreduce_map_input_file")
	flags.StringVar(&o.spec.Combiner, "combiner", "", "`CMD` that shrinks one mapper's sorted output")
	flags.StringVar(&o.spec.Reducer, "reducer", "", "`CMD` that reads a sorted partition (default: copy it)")
	flags.IntVar(&o.spec.Reducers, "reducers", 1, "the number of partitions; 0 keeps the mappers' output unsorted")
	flags.StringVar(&o.partition, "partition", "hash", "hash, or range to have the parts in order")
	flags.BoolVar(&o.spec.TabAfterKey, "tab-after-key", false, "add a tab to each line of output that has none, as Hadoop Streaming does")
	flags.StringArrayVar(&o.spec.Env, "env", nil, "set `NAME=VALUE` for the commands (repeatable)")
	flags.StringVar((*string)(&o.spec.Format), "format", string(input.Auto), "of the input: auto, text, records or records-base64")
	flags.Var(&o.splitSize, "split-size", "the most input for one map task")
	flags.BoolVar(&o.spec.Snapshot, "snapshot", false, "read a frozen view of the input (gfs only)")
	flags.StringVar(&o.spec.Incremental, "incremental", "", "keep map output in `DIR`, and map only the files on gfs that have changed since")
	flags.IntVar(&o.attempts, "attempts", 4, "how often a task may fail before the job does")
	flags.IntVar(&o.workers, "workers", runtime.GOMAXPROCS(0), "tasks at once on a machine, which share --memory")
	flags.Lookup("workers").DefValue = "one for each CPU" // A man page must not have the number of the machine that made it.
	flags.Var(&o.memory, "memory", "for sorting, on a machine")
	flags.StringVar(&o.tempDir, "temp-dir", "", "`DIR` for what does not fit in memory (default: $TMPDIR or /tmp)")
	flags.StringVar(&o.engine, "engine", "local", "local or spark")
	flags.StringVar(&o.spark.Master, "spark-master", "", "Spark's master `URL` (default: Spark's own)")
	flags.StringArrayVar(&o.spark.Conf, "spark-conf", nil, "set Spark's `NAME=VALUE` (repeatable)")
}

func (o *options) check() error {
	formats := []input.Format{input.Auto, input.Text, input.Records, input.RecordsBase64}
	switch {
	case len(o.inputs) == 0 || o.output == "" || strings.TrimSpace(o.spec.Mapper) == "":
		return errors.New("--input, --output and --mapper are required")
	case o.spec.Reducers < 0 || o.spec.Reducers > shuffle.MaxPartitions:
		return fmt.Errorf("--reducers must be from 0 to %d", shuffle.MaxPartitions)
	case o.partition != "hash" && o.partition != "range":
		return fmt.Errorf("--partition must be hash or range, not %q", o.partition)
	case o.spec.Reducers == 0 && (o.spec.Reducer != "" || o.spec.Combiner != "" || o.partition != "hash"):
		return errors.New("--reducers 0 sorts nothing, so it takes no --reducer, --combiner or --partition")
	case !slices.Contains(formats, o.spec.Format):
		return fmt.Errorf("--format must be one of %s, not %q", formats, o.spec.Format)
	case o.engine != "local" && o.engine != "spark":
		return fmt.Errorf("--engine must be local or spark, not %q", o.engine)
	case o.engine != "spark" && (o.spark.Master != "" || o.spark.Conf != nil):
		return errors.New("--spark-master and --spark-conf need --engine spark")
	case o.workers < 1 || o.attempts < 1:
		return errors.New("--workers and --attempts must be at least 1")
	case o.splitSize == 0:
		return errors.New("--split-size must be above zero")
	case int64(o.memory)/int64(o.workers) < minTaskMemory:
		return fmt.Errorf("--memory must be at least 1MiB for each of %d --workers", o.workers)
	}
	for _, setting := range slices.Concat(o.spec.Env, o.spark.Conf) {
		if strings.Index(setting, "=") < 1 {
			return fmt.Errorf("--env and --spark-conf take NAME=VALUE, not %q", setting)
		}
	}
	return nil
}

func (o *options) job() (j job.Job, err error) {
	j = job.Job{Spec: o.spec, Snapshots: job.Snapshots{Create: ioctl.Snapshot, Delete: ioctl.DeleteSnapshot}}
	j.SplitSize, j.ByRange = int64(o.splitSize), o.partition == "range"
	if j.Dir, err = os.Getwd(); err != nil {
		return j, err
	}
	if j.Output, err = filepath.Abs(o.output); err != nil {
		return j, err
	}
	if j.Incremental != "" {
		if j.Incremental, err = filepath.Abs(j.Incremental); err != nil {
			return j, err
		}
	}
	if j.Inputs, err = input.Expand(o.inputs); err != nil {
		return j, err
	}
	limits := shuffle.Limits{Memory: int64(o.memory) / int64(o.workers), TempDir: o.tempDir}
	if o.engine == "local" {
		j.Engine = job.Local(o.workers, o.attempts, limits)
		return j, nil
	}
	o.spark.Attempts, o.spark.TaskArgs = o.attempts, taskArgs(limits)
	j.Engine, err = spark.Engine(o.spark)
	return j, err
}
