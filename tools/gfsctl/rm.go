package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
)

func rmCommand() *cobra.Command {
	var recursive bool
	cmd := &cobra.Command{
		Use:   "rm PATH...",
		Short: "Move files or trees to the trash",
		Long: `Move files or trees to the trash. A tree of any size goes in one step, if you own
its top. gfsctl trash restore undoes it.`,
		Example: `  gfsctl rm /gfs/core
  gfsctl rm -r gfs:/build`,
		Args: cobra.MinimumNArgs(1),
		RunE: onPaths(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			ctx := cmd.Context()
			return eachPath(cmd, targets, func(t target) error {
				if name := t.lastName(); name == "." || name == ".." || t.mount != nil && t.path == t.mount.Root {
					return fmt.Errorf("will not remove %s; give a path that ends in the name of what is to go", t.arg)
				}
				info, err := client.Lstat(ctx, t.path)
				switch {
				case err != nil:
					return err
				case !info.IsDir():
					return client.Remove(ctx, t.path)
				case !recursive:
					return fmt.Errorf("%s is a directory; give -r to remove it with all that it holds", t.arg)
				}
				return client.RemoveAll(ctx, t.path)
			})
		}, changesName),
	}
	cmd.Flags().BoolVarP(&recursive, "recursive", "r", false, "remove directories, with all that they hold")
	return cmd
}
