// Command gfsctl starts, mounts, inspects and looks after a gfs cluster.
//
// Each command has a file, with a function that makes it. rootCommand lists them all.
package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/daemon"
	"github.com/gfs/gfs/tools/internal/discover"
)

func main() { cli.Main(rootCommand()) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gfsctl",
		Short: "Start, mount, inspect and look after a gfs cluster",
		Long: `Start, mount, inspect and look after a gfs cluster.

A PATH is a path under a mount, or gfs:/path inside the cluster. The cluster is the
one named by --masters, or else by GFS_MASTERS, or else the one that a PATH is
mounted from, or else the one that gfsctl up started, or else the one in
/etc/gfs/cluster.env. Its keys are found in the same way, from --keys and GFS_KEYS on.

Every flag can come from the environment. A command's help lists its variables.

Exit status: 0 done, 1 failed or found damage, 2 wrong usage.`,
		Example: `  gfsctl up
  gfsctl cp ~/photos /gfs/photos
  gfsctl snapshot create /gfs/photos /gfs/photos-monday --read-only
  gfsctl status`,
		// The children of up and mount are told all that they need.
		PersistentPreRun: func(*cobra.Command, []string) { cli.ForgetEnvironment() },
	}
	discover.Flags(root.PersistentFlags())
	root.AddCommand(upCommand(), downCommand(), mountCommand(), remountCommand(), gatewayCommand(), benchCommand(), versionCommand())
	// These work on files.
	root.AddCommand(lsCommand(), infoCommand(), duCommand(), cpCommand(), rmCommand(), appendCommand(), mirrorCommand())
	root.AddCommand(snapshotCommand(), trashCommand(), quotaCommand(), replicationCommand(), codingCommand())
	// These show how the cluster is.
	root.AddCommand(statusCommand(), dfCommand(), topCommand(), clientsCommand(), doctorCommand(), fsckCommand(), okToStopCommand())
	// These change the cluster.
	root.AddCommand(masterCommand(), drainCommand(), forgetCommand(), keysCommand(), upgradeCommand())
	root.AddCommand(backupCommand(), restoreCommand(), deleteUnknownCommand())
	// These are hidden. The package's mount helpers run them.
	root.AddCommand(mountSettledCommand(), subtreeMountedCommand())
	// The daemons are hidden commands too, so that up needs no other program.
	for _, cmd := range []*cobra.Command{daemon.Master(), daemon.Chunk()} {
		cmd.Hidden = true
		root.AddCommand(cmd)
	}
	shareSettings(root)
	return root
}

// shareSettings says which commands log, and which variables reach which.
func shareSettings(cmd *cobra.Command) {
	switch cmd.CommandPath() {
	case "gfsctl mount":
		cli.OwnShortNames(cli.Logging(cmd))
	case "gfsctl gateway":
		cli.Logging(cmd)
	case "gfsctl up", "gfsctl down", "gfsctl version", "gfsctl keys init", "gfsctl masterd":
		cli.IgnoreInherited(cmd) // They are not about the cluster that GFS_MASTERS names.
	}
	cli.ShareShortName(cmd, "json")
	for _, sub := range cmd.Commands() {
		shareSettings(sub)
	}
}

// group makes a command that only holds others.
func group(parent *cobra.Command, subcommands ...*cobra.Command) *cobra.Command {
	parent.AddCommand(subcommands...)
	parent.Args = cobra.NoArgs
	parent.RunE = func(*cobra.Command, []string) error { return cli.Usagef("give a command") }
	for _, sub := range subcommands {
		parent.Example = strings.TrimPrefix(parent.Example+"\n"+sub.Example, "\n")
	}
	return parent
}
