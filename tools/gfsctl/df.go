package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/wire"
)

func dfCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "df",
		Short: "Say what holds the bytes on the chunkservers",
		Long: `Say what holds the bytes on the chunkservers that are up, counting every copy and shard. Each byte
is in the first class that fits, so the five add up to what is used.

It needs an admin's keys. The leader reads every extent for it, unless nothing has
changed since it last did. That holds up no client.`,
		Example: `  gfsctl df
  gfsctl df --json | jq .reclaimable`,
		Args: cobra.NoArgs,
		RunE: withAdmin(df),
	})
}

func df(cmd *cobra.Command, admin *adminClient, _ []string) error {
	reply, err := admin.call(cmd.Context(), wire.AdminClient.Census)
	if status.Code(err) == codes.Unimplemented {
		return errors.New("the leader runs a release that cannot say what holds the stored bytes; upgrade the masters, or see gfsctl status and gfsctl du")
	} else if err != nil {
		return err
	}
	cluster, err := admin.awaitLeader(cmd.Context())
	if err != nil {
		return err
	}
	classes, sizes := health.Classes(reply.Census), map[string]uint64{"used": reply.Census.GetUsed()}
	for _, class := range classes {
		sizes[class.Name] = class.Bytes
	}
	return report(cmd, sizes, func(w io.Writer) {
		fmt.Fprintln(w, "CLASS\tSIZE\tHELD BY")
		for _, class := range classes {
			fmt.Fprintf(w, "%s\t%s\t%s\n", class.Name, sizeText(class.Bytes), class.HeldBy)
		}
		var free uint64
		for _, c := range cluster.Chunkservers {
			if c.State == "up" {
				free += c.Free
			}
		}
		fmt.Fprintf(w, "\nused: %s, free: %s, compaction backlog: %s\n", sizeText(sizes["used"]), sizeText(free), sizeText(cluster.CompactionBacklog))
		printCoding(w, cluster.Coding)
		printMasters(w, cluster.Masters)
	})
}
