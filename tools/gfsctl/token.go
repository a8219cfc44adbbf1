package main

import (
	"cmp"
	"fmt"
	"io"
	"os/user"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/cli"
)

func keysTokenCommand() *cobra.Command {
	var name string
	var valid time.Duration
	cmd := &cobra.Command{
		Use:   "token gateway|s3|dashboard",
		Short: "Print a token for a gateway or the dashboard",
		Long: `Print a token. The WebHDFS gateway and s3d act as the user that it names. The dashboard
shows every file's name to whoever has one. For s3 it prints an access key and a secret
key, as the shell commands that give them to S3 clients.`,
		Example: `  gfsctl keys token gateway --user alice --valid 8h
  eval "$(gfsctl keys token s3 --user alice)"
  gfsctl keys token dashboard`,
		ValidArgs: []string{string(keys.Gateway), string(keys.S3), string(keys.Dashboard)},
		Args:      cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		RunE: func(cmd *cobra.Command, args []string) error {
			use := keys.Use(args[0])
			if use != keys.Dashboard && name == "" {
				return cli.Usagef("give --user")
			}
			authority, err := openAuthority(cmd, valid)
			if err != nil {
				return err
			}
			if _, err := user.Lookup(name); use != keys.Dashboard && err != nil {
				cmd.PrintErrf("warning: this machine has no user %q; the token works only at a gateway whose machine has one\n", name)
			}
			if use == keys.S3 {
				return printCredentials(cmd, authority, name, time.Now().Add(valid))
			}
			token, _, err := authority.Token(use, cmp.Or(name, "admin"), time.Now().Add(valid))
			if err == nil { // It is never JSON, since scripts with GFS_JSON set expect the bare token.
				_, err = fmt.Fprintln(cmd.OutOrStdout(), token)
			}
			return err
		},
	}
	cmd.Flags().StringVar(&name, "user", "", "the user's `NAME`")
	cmd.Flags().DurationVar(&valid, "valid", 24*time.Hour, "how long it lasts")
	cmd.Flags().Bool("json", false, "report the credentials for s3 as JSON")
	return cmd
}

func printCredentials(cmd *cobra.Command, authority *keys.Authority, name string, expires time.Time) error {
	credentials, h, err := authority.Credentials(name, expires)
	if err != nil {
		return err
	}
	return report(cmd, struct {
		keys.Credentials
		Serial  uint64    `json:"serial,string"`
		Expires time.Time `json:"expires"`
	}{credentials, h.Serial, h.Expires}, func(w io.Writer) {
		fmt.Fprintf(w, "export AWS_ACCESS_KEY_ID=%s\nexport AWS_SECRET_ACCESS_KEY=%s\n", credentials.AccessKey, credentials.SecretKey)
	})
}
