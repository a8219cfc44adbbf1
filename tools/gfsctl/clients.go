package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
)

type lockReport struct {
	Client uint64   `json:"client,string"`
	Path   cli.Name `json:"path"` // Empty if the file has none, or it was not found.
	Inode  uint64   `json:"inode"`
	Lock   string   `json:"lock"`
	PID    uint32   `json:"pid"`
}

func clientsCommand() *cobra.Command {
	cmd := reporting(&cobra.Command{
		Use:   "clients",
		Short: "List the clients and their locks, or evict one",
		Long: `List the mounts, gateways and programs that are connected, the busiest first, and
up to 1,000 of their locks. Rates are over two seconds. It takes an admin's keys.`,
		Example: `  gfsctl clients
  gfsctl clients --json | jq -r '.clients[] | select(.locks > 0) | .id'`,
		Args: cobra.NoArgs,
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, _ []string) error {
			activity, err := admin.activity(cmd.Context(), &wire.ActivityRequest{Locks: true})
			if err != nil {
				return err
			}
			clients, locks := reportClients(activity), []lockReport{}
			for _, held := range activity.Locks {
				locks = append(locks, lockReport{held.Lock.Session, cli.Name(held.Path), held.Ino, held.Lock.Describe(), held.Lock.Pid})
			}
			return report(cmd, map[string]any{"clients": clients, "locks": locks}, func(w io.Writer) {
				printClients(w, clients)
				printLocks(w, locks, clients)
			})
		}),
	})
	cmd.AddCommand(evictCommand())
	return cmd
}

func printLocks(w io.Writer, locks []lockReport, clients []clientReport) {
	if len(locks) == 0 {
		return
	}
	fmt.Fprintln(w, "\nCLIENT\tPID\tLOCK\tFILE")
	for _, l := range locks {
		fmt.Fprintf(w, "%d\t%d\t%s\t%s\n", l.Client, l.PID, l.Lock, cmp.Or(l.Path, cli.Name(fmt.Sprint("inode ", l.Inode))))
	}
	unlisted := -len(locks)
	for _, c := range clients {
		unlisted += int(c.Locks)
	}
	if unlisted > 0 {
		fmt.Fprintf(w, "and %d more\n", unlisted)
	}
}

func evictCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "evict ID",
		Short: "End a client's session, and free its locks",
		Long: `End a client's session. Its locks are freed, and what it has not yet committed is
lost, which its programs see as errors. It takes up to ten seconds, until the client's
cache has run out.

A client that still runs comes back with a new id. To keep it out, revoke its keys.`,
		Example: `  gfsctl clients evict 4815162342108151623`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			session, err := strconv.ParseUint(args[0], 10, 64)
			if err != nil {
				return cli.Usagef("%q is not a client's id; gfsctl clients lists them", args[0])
			}
			admin, err := openAdmin(cmd)
			if err != nil {
				return err
			}
			if err = admin.evict(cmd.Context(), session); err == nil {
				fmt.Fprintf(cmd.OutOrStdout(), "evicted client %d\n", session)
			}
			return err
		},
	}
}

// evict looks for the client first. Later, its absence cannot tell a mistyped id from
// the work of a leader that fell before it could answer.
func (a *adminClient) evict(ctx context.Context, session uint64) error {
	activity, err := a.activity(ctx, &wire.ActivityRequest{})
	if err != nil {
		return err
	} else if !slices.ContainsFunc(activity.Clients, func(c *wire.ActivityReply_Client) bool { return c.Session == session }) {
		return fmt.Errorf("no client has the id %d; gfsctl clients lists them", session)
	}
	return a.observe(ctx, wire.SessionLease+answerPatience, func(ctx context.Context, leader wire.ObserveClient) error {
		reply, err := leader.Evict(ctx, &wire.EvictRequest{Session: session})
		if err = cmp.Or(err, reply.GetFailure().Err()); errors.Is(err, wire.Kind_NOT_EXIST) {
			return nil
		}
		return err
	})
}
