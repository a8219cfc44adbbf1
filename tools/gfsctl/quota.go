package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

func quotaCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "quota",
		Short: "Set, clear or list limits on directories",
		Long: `A quota limits the bytes and the files below a directory. A change that would go over
it fails with EDQUOT, and df shows what is left. Freeing space always works.`,
	}, setQuotaCommand(), &cobra.Command{
		Use:     "clear DIR...",
		Short:   "Remove the limits of directories",
		Example: "  gfsctl quota clear /gfs/home/ada",
		Args:    cobra.MinimumNArgs(1),
		RunE: asOperator(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
			return eachPath(cmd, targets, func(t target) error { return client.SetQuota(cmd.Context(), t.path, fs.Quota{}) })
		}, writes),
	}, reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the quotas, and how much of each is used",
		Example: "  gfsctl quota list",
		Args:    cobra.NoArgs,
		RunE:    asOperator(listQuotas),
	}))
}

func setQuotaCommand() *cobra.Command {
	var bytes cli.Size
	var files int64
	set := func(cmd *cobra.Command, client *fs.Client, t target) error {
		u, err := client.Usage(cmd.Context(), t.path)
		if err != nil {
			return err
		}
		if cmd.Flags().Changed("bytes") {
			u.Quota.Bytes = int64(bytes)
		}
		if cmd.Flags().Changed("files") {
			u.Quota.Files = files
		}
		if err = client.SetQuota(cmd.Context(), t.path, u.Quota); err == nil && over(u) {
			fmt.Fprintf(cmd.ErrOrStderr(), "%s is over this quota already, and can only shrink\n", t.name())
		}
		return err
	}
	cmd := &cobra.Command{
		Use:   "set DIR...",
		Short: "Limit the bytes or the files below a directory",
		Long:  "Limit the bytes or the files below each directory. A limit that you leave out stays as it is.",
		Example: `  gfsctl quota set /gfs/home/* --bytes 100GiB --files 1000000
  gfsctl quota set /gfs/home/ada --files 0`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("bytes") && !cmd.Flags().Changed("files") {
				return cli.Usagef("give --bytes, --files or both")
			} else if files < 0 {
				return cli.Usagef("--files cannot be below zero")
			}
			return asOperator(func(cmd *cobra.Command, client *fs.Client, targets []target) error {
				return eachPath(cmd, targets, func(t target) error { return set(cmd, client, t) })
			}, writes)(cmd, args)
		},
	}
	cmd.Flags().Var(&bytes, "bytes", "the most data, without holes and before replication; 0 is no limit")
	cmd.Flags().Int64Var(&files, "files", 0, "the most files and directories; 0 is no limit")
	return cmd
}

func over(u fs.Usage) bool {
	return u.Quota.Bytes > 0 && u.Stored > u.Quota.Bytes || u.Quota.Files > 0 && u.Files+u.Directories > u.Quota.Files
}

func listQuotas(cmd *cobra.Command, client *fs.Client, _ []target) error {
	found, err := client.Quotas(cmd.Context())
	if err != nil {
		return err
	}
	type quota struct {
		Path     cli.Name `json:"path"`
		Bytes    int64    `json:"bytes"`
		MaxBytes int64    `json:"max_bytes"`
		Files    int64    `json:"files"`
		MaxFiles int64    `json:"max_files"`
	}
	all := []quota{}
	for _, q := range found {
		all = append(all, quota{cli.Name(scheme + q.Path), q.Stored, q.Quota.Bytes, q.Files + q.Directories, q.Quota.Files})
	}
	limit := func(n int64, text string) string {
		if n == 0 {
			return "-"
		}
		return text
	}
	return reportTable(cmd, all, "BYTES\tOF\tFILES\tOF\tPATH", func(q quota) string {
		return fmt.Sprintf("%s\t%s\t%d\t%s\t%s",
			sumText(q.Bytes), limit(q.MaxBytes, sizeText(q.MaxBytes)), q.Files, limit(q.MaxFiles, strconv.FormatInt(q.MaxFiles, 10)), q.Path)
	})
}
