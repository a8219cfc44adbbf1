// Package daemon has the command lines of the master and the chunkserver. They
// are programs of their own, and also hidden commands of gfsctl.
package daemon

import (
	"fmt"
	"math"
	"runtime/debug"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gfs/gfs/masterd"
	"github.com/gfs/gfs/tools/internal/cli"
)

// Master returns the command masterd.
func Master() *cobra.Command {
	c := masterd.Defaults()
	cmd := &cobra.Command{
		Use:   "masterd --dir DIR --listen HOST:PORT [--peers A,B,C | --join A,B,C]",
		Short: "Run a master",
		Long: `Run a master. It stays in the foreground, and logs to standard error.
The same command line restarts it. A new cluster forms once all its masters are up.`,
		Example: `  masterd --dir /srv/gfs/master --listen 127.0.0.1:7301
  masterd --dir m1 --listen 127.0.0.1:7301 --peers 127.0.0.1:7301,127.0.0.1:7302,127.0.0.1:7303`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// The heap is mostly the namespace, which lives on: leave little slack above it.
			debug.SetGCPercent(25)
			if c.Memory == 0 {
				available, err := memlimit.ApplyFallback(memlimit.FromCgroup, memlimit.FromSystem)()
				if err != nil {
					return fmt.Errorf("cannot tell how much memory there is (%w); give --memory", err)
				}
				c.Memory = available / 5 * 4
			}
			const ballast = 256 << 20
			Ballast(ballast)
			// Go does not count the program itself, nor the log's file, which is mapped.
			debug.SetMemoryLimit(int64(min(c.Memory, math.MaxInt64)/8*7) + ballast)
			return masterd.Run(cmd.Context(), c)
		},
	}
	f := cmd.Flags()
	f.StringVar(&c.Dir, "dir", "", "keep the log and checkpoints in `DIR`, which is made if it is missing")
	f.StringVar(&c.Listen, "listen", "", "serve on `HOST:PORT`")
	f.Var((*cli.Addresses)(&c.Peers), "peers", "found a cluster with these masters, this one included (default: alone)")
	f.Var((*cli.Addresses)(&c.Join), "join", "found no cluster, but enter that of these masters: see gfsctl master add")
	cmd.MarkFlagsMutuallyExclusive("peers", "join")
	securityFlags(f, &c.Keys, &c.Insecure)
	f.DurationVar(&c.DeadAfter, "dead-after", c.DeadAfter, "how long a chunkserver may be silent before its chunks are copied elsewhere")
	f.DurationVar(&c.TrashTime, "trash-time", c.TrashTime, "how long deleted files are kept")
	f.IntVar(&c.TrashLimit, "trash-limit", c.TrashLimit, "how many deleted files are kept")
	f.DurationVar(&c.SessionTimeout, "session-timeout", c.SessionTimeout, "how long a silent client keeps its unsent writes")
	f.DurationVar(&c.TokenLifetime, "token-lifetime", c.TokenLifetime, "how long a chunk token lasts at most")
	f.Var((*cli.Size)(&c.Memory), "memory", "the most memory to take; near it, files cannot be made or written (default: 80% of the machine's or the cgroup's)")
	f.Var((*cli.Size)(&c.InlineLimit), "inline-limit", "the most bytes of small writes that the masters hold, on their way to chunkservers; 0 keeps all data off the masters")
	f.IntVar(&c.MinCopies, "min-copies", c.MinCopies, "the fewest chunkservers that new data may be written to")
	f.Var((*cli.Size)(&c.RepairRate), "repair-rate", "the most that each chunkserver copies in a second (default: no limit)")
	f.DurationVar(&c.ScrubEvery, "scrub-every", c.ScrubEvery, "how often each replica is checked against its checksums")
	f.DurationVar(&c.AuditEvery, "audit-every", c.AuditEvery, "how often the masters compare hashes of their state")
	require(cmd, "dir", "listen")
	cli.OwnShortNames(cmd)
	return cli.Logging(cmd)
}

func securityFlags(f *pflag.FlagSet, keys *string, insecure *bool) {
	f.StringVar(keys, "keys", "", "the `DIR` with this daemon's certificate, from gfsctl keys")
	f.BoolVar(insecure, "insecure", false, "listen off loopback without keys, which trusts the whole network")
}

func require(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
}
