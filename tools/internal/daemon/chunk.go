package daemon

import (
	"github.com/spf13/cobra"

	"github.com/gfs/gfs/chunkd"
	"github.com/gfs/gfs/tools/internal/cli"
)

// Chunk returns the command chunkd.
func Chunk() *cobra.Command {
	var c chunkd.Config
	cmd := &cobra.Command{
		Use:   "chunkd --dir DIR --listen HOST:PORT --masters A,B,C",
		Short: "Run a chunkserver",
		Long: `Run a chunkserver. It stays in the foreground, and logs to standard error.
The same command line restarts it. It may start before the masters.

A directory whose disk is no longer mounted is left out. To use it anyway, create the
file use-this-filesystem in it.`,
		Example: `  chunkd --dir /srv/gfs/chunks --listen 127.0.0.1:7311 --masters 127.0.0.1:7301
  chunkd --dir /disk1/gfs --dir /disk2/gfs --capacity 2TB --rack r1 --listen 127.0.0.1:7312 --masters 127.0.0.1:7301`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			Ballast(32 << 20)
			return chunkd.Run(cmd.Context(), c)
		},
	}
	f := cmd.Flags()
	f.StringArrayVar(&c.Dirs, "dir", nil, "keep chunks in `DIR`, which is made if it is missing; give one for each disk")
	f.StringVar(&c.Listen, "listen", "", "serve on `HOST:PORT`")
	f.Var((*cli.Addresses)(&c.Masters), "masters", "every master")
	securityFlags(f, &c.Keys, &c.Insecure)
	f.BoolVar(&c.PlainData, "plain-data", false, "send and take chunk data without encryption")
	f.StringVar(&c.Rack, "rack", "", "the rack's `NAME`; a chunk's replicas are spread over racks")
	f.Var((*cli.Size)(&c.Capacity), "capacity", "the most to store (default: all that the disks have)")
	require(cmd, "dir", "listen", "masters")
	cli.OwnShortNames(cmd)
	return cli.Logging(cmd)
}
