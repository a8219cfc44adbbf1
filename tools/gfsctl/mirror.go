package main

import (
	"fmt"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/discover"
	"github.com/gfs/gfs/tools/internal/mirror"
	"github.com/gfs/gfs/tools/internal/mounts"
)

type mirrorFlags struct {
	every, check time.Duration
	rate         cli.Size
	keep         int
	detach       bool
}

func mirrorCommand() *cobra.Command {
	var f mirrorFlags
	cmd := reporting(&cobra.Command{
		Use:   "mirror SRC DST",
		Short: "Keep an exact copy of a directory on any mounted filesystem",
		Long: `Keep DST, a directory on any mounted filesystem, equal to the directory SRC as it is at
one instant. A run copies only what has changed since the last, and goes on from wherever
one was killed. DST must be empty or missing the first time, and nothing else may change it.

SRC keeps one snapshot for each mirror. A DST on gfs gets one after each whole run.
--check and --detach take only DST, and need no cluster.`,
		Example: `  gfsctl mirror /gfs/home /mnt/other-site/home --every 10m --rate 50MiB
  gfsctl mirror --check 1h /mnt/other-site/home
  gfsctl mirror --detach /mnt/other-site/home`,
		Args: func(cmd *cobra.Command, args []string) error {
			if f.every < 0 || f.check < 0 || f.keep < 0 {
				return cli.Usagef("--every, --check and --keep cannot be below zero")
			} else if f.detach || f.check > 0 {
				return cobra.ExactArgs(1)(cmd, args)
			}
			return cobra.ExactArgs(2)(cmd, args)
		},
		RunE: f.run,
	})
	cmd.Flags().DurationVar(&f.every, "every", 0, "run again and again, at this interval, whether or not a run fails")
	cmd.Flags().Var(&f.rate, "rate", "the most to copy in a second (default: no limit)")
	cmd.Flags().IntVar(&f.keep, "keep", 1, "how many snapshots a DST on gfs keeps, one from each run")
	cmd.Flags().DurationVar(&f.check, "check", 0, "copy nothing, but fail if the last whole run is older than this")
	cmd.Flags().BoolVar(&f.detach, "detach", false, "make DST an ordinary directory, which no run will change")
	cmd.MarkFlagsMutuallyExclusive("every", "check", "detach")
	return cmd
}

func (f *mirrorFlags) run(cmd *cobra.Command, args []string) error {
	dst, err := locate(args[len(args)-1], reads)
	switch {
	case err != nil:
		return err
	case dst.inCluster && dst.mount == nil:
		return cli.Usagef("%s: DST is a path on this machine, so mount that cluster", dst.arg)
	case f.detach:
		return mirror.Detach(dst.arg)
	case f.check > 0:
		return checkMirror(cmd, dst.arg, f.check)
	}
	once := onPaths(func(cmd *cobra.Command, client *fs.Client, t []target) error { return f.copy(cmd, client, t[0], dst) }, writes)
	for {
		next := time.Now().Add(f.every)
		err := once(cmd, args[:1])
		if f.every == 0 {
			return err
		} else if err != nil && err != cli.ErrReported && cmd.Context().Err() == nil {
			cmd.PrintErrln("gfsctl:", cli.Line(err))
		}
		if !host.Sleep(cmd.Context(), time.Until(next)) {
			return nil
		}
	}
}

func (f *mirrorFlags) copy(cmd *cobra.Command, client *fs.Client, src, dst target) error {
	if config, err := findCluster(cmd, src); err == nil && dst.mount != nil {
		masters, _ := dst.mount.Cluster()
		if discover.Overlap(config.Masters, slices.Concat(masters, dst.mount.Masters)) && (mounts.Within(dst.path, src.path) || mounts.Within(src.path, dst.path)) {
			return fmt.Errorf("one of %s and %s lies in the other; give a DST outside SRC", src.arg, dst.arg)
		}
	}
	var lost atomic.Bool
	copied, err := mirror.Run(cmd.Context(), mirror.Options{
		Client: client, Source: src.path, Destination: dst.arg, Rate: int64(f.rate), Keep: f.keep,
		Progress: func(total int64) (func(int64), func()) { return showProgress(cmd, total) },
		Lost: func(err error) {
			lost.Store(true)
			cmd.PrintErrln("gfsctl:", cli.Line(err))
		},
	})
	if err != nil {
		return err
	}
	return reportVerdict(cmd, !lost.Load(), copied, func(w io.Writer) { fmt.Fprintf(w, "copied: %d files, %s\n", copied.Files, sizeText(copied.Bytes)) })
}

func checkMirror(cmd *cobra.Command, dst string, oldest time.Duration) error {
	s, err := mirror.StatusOf(dst)
	if err != nil {
		return err
	}
	return reportVerdict(cmd, time.Since(s.Time) <= oldest, s, func(w io.Writer) {
		if s.Time.IsZero() {
			fmt.Fprintln(w, "no run has finished")
		} else if fmt.Fprintf(w, "last whole run: as of %s, %v ago\n", timeText(s.Time), time.Since(s.Time).Round(time.Second)); !s.Whole {
			fmt.Fprintln(w, "a later run has changed some of it, and has not finished")
		}
	})
}
