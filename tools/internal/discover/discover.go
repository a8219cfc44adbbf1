// Package discover finds the cluster that a program is meant for, and its keys: from the
// flags, or else the one that gfsctl up started, or else the installed one.
package discover

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/local"
)

// ErrNoCluster means that nothing names a cluster.
var ErrNoCluster = errors.New("no cluster is known; give --masters, set GFS_MASTERS, or run gfsctl up")

// Flags adds --masters, --keys and --plain-data.
func Flags(flags *pflag.FlagSet) {
	flags.Var(new(cli.Addresses), "masters", "the masters' addresses, each as HOST:PORT")
	flags.String("keys", "", "the `DIR` with an admin's or a client's certificate, from gfsctl keys")
	flags.Bool("plain-data", false, "send chunk data without encryption, which the chunkservers must allow")
}

// Given returns what those flags say.
func Given(flags *pflag.FlagSet) (config fs.Config) {
	config.Masters = *flags.Lookup("masters").Value.(*cli.Addresses)
	config.Keys, _ = flags.GetString("keys")
	config.PlainData, _ = flags.GetBool("plain-data")
	return config
}

// Cluster is Given, and then Complete.
func Cluster(flags *pflag.FlagSet) (fs.Config, error) { return Complete(Given(flags)) }

// Complete fills in the masters and the keys that config lacks. The keys' path becomes absolute.
func Complete(config fs.Config) (fs.Config, error) {
	err := fillIn(&config, installedFile)
	if err == nil && config.Keys != "" {
		config.Keys, err = filepath.Abs(config.Keys)
	}
	return config, err
}

// fillIn takes what config lacks from the cluster that up started, or else from the
// installed one. Keys go only to the cluster that they are for.
func fillIn(config *fs.Config, installedFile string) error {
	switch c, err := local.Latest(); {
	case config.Masters == nil && err == nil:
		config.Masters, config.Keys = c.Masters(), cmp.Or(config.Keys, c.Config().Keys)
	case config.Masters == nil && !errors.Is(err, os.ErrNotExist):
		return err
	case config.Keys == "" && err == nil && Overlap(config.Masters, c.Masters()) && c.Running():
		config.Keys = c.Config().Keys
	}
	installed, err := installedCluster(installedFile)
	if config.Masters == nil {
		if config.Masters = installed.Masters; config.Masters == nil {
			return cmp.Or(err, ErrNoCluster)
		}
	}
	if Overlap(config.Masters, installed.Masters) {
		config.Keys = cmp.Or(config.Keys, installed.Keys)
	}
	return nil
}

// Overlap reports whether two lists of masters have an address in common.
func Overlap(a, b []string) bool {
	return slices.ContainsFunc(a, func(address string) bool { return slices.Contains(b, address) })
}
