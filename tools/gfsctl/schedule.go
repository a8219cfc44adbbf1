package main

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

func scheduleCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "schedule",
		Short: "Have the masters make snapshots at intervals",
	}, addScheduleCommand(), reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the schedules, and how each last ran",
		Example: "  gfsctl snapshot schedule list",
		Args:    cobra.NoArgs,
		RunE:    asOperator(listSchedules),
	}), &cobra.Command{
		Use:     "remove NAME",
		Short:   "End a schedule, and leave its snapshots",
		Example: "  gfsctl snapshot schedule remove hourly",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return asOperator(func(cmd *cobra.Command, client *fs.Client, _ []target) error {
				return client.RemoveSchedule(cmd.Context(), args[0])
			})(cmd, nil)
		},
	})
}

func addScheduleCommand() *cobra.Command {
	var s fs.Schedule
	cmd := &cobra.Command{
		Use:   "add NAME SRC DIR",
		Short: "Snapshot the directory SRC into DIR at intervals",
		Long: `Make a read-only snapshot of the directory SRC now, and then once in every interval,
as DIR/NAME-TIME. Intervals start on round times in UTC. Beyond the number to keep, the
oldest that this schedule made are deleted. DIR is SRC/.snapshot, where they cost the least,
or else a directory outside SRC.`,
		Example: "  gfsctl snapshot schedule add hourly /gfs/db /gfs/db/.snapshot --every 1h --keep 24",
		Args:    cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			if s.Every <= 0 || s.Keep <= 0 {
				return cli.Usagef("give --every and --keep, both above zero")
			}
			return asOperator(func(cmd *cobra.Command, client *fs.Client, t []target) error {
				s.Name, s.Source, s.Directory = args[0], t[0].path, t[1].path
				return client.AddSchedule(cmd.Context(), s)
			}, reads, writes)(cmd, args[1:])
		},
	}
	cmd.Flags().DurationVar(&s.Every, "every", 0, "the interval, such as 15m, 1h or 1d")
	cmd.Flags().IntVar(&s.Keep, "keep", 0, "how many snapshots to keep, up to 1000")
	return cmd
}

func listSchedules(cmd *cobra.Command, client *fs.Client, _ []target) error {
	found, err := client.Schedules(cmd.Context())
	if err != nil {
		return err
	}
	type schedule struct {
		Name      string    `json:"name"`
		Source    cli.Name  `json:"source"`
		Directory cli.Name  `json:"directory"`
		Every     string    `json:"every"`
		Keep      int       `json:"keep"`
		Kept      int       `json:"kept"`
		LastRun   time.Time `json:"last_run,omitzero"`
		Failure   string    `json:"failure"`
	}
	all := []schedule{}
	for _, s := range found {
		all = append(all, schedule{s.Name, cli.Name(scheme + s.Source), cli.Name(scheme + s.Directory), s.Every.String(), s.Keep, s.Kept, s.LastRun, s.Failure})
	}
	return reportTable(cmd, all, "NAME\tEVERY\tKEPT\tSOURCE\tDIRECTORY\tLAST RUN", func(s schedule) string {
		run := "not yet"
		if !s.LastRun.IsZero() {
			run = timeText(s.LastRun) + ", " + cmp.Or(s.Failure, "ok")
		}
		return fmt.Sprintf("%s\t%s\t%d of %d\t%s\t%s\t%s", s.Name, s.Every, s.Kept, s.Keep, s.Source, s.Directory, run)
	})
}
