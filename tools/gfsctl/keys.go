package main

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/local"
)

func keysCommand() *cobra.Command {
	return group(&cobra.Command{
		Use:   "keys",
		Short: "Make, hand out and revoke a cluster's certificates and tokens",
		Long: `Make, hand out and revoke a cluster's certificates and tokens. All but init take
the directory that init made, as --keys.`,
	}, keysInitCommand(), keysIssueCommand(), keysTokenCommand(), keysListCommand(), keysRevokeCommand())
}

// authorityDir needs no cluster to be running, or even known.
func authorityDir(cmd *cobra.Command) (string, error) {
	if dir := givenKeys(cmd); dir != "" {
		return dir, nil
	}
	c, err := local.Latest()
	if err != nil {
		return "", errors.New("give --keys, or set GFS_KEYS, to the directory that gfsctl keys init made")
	}
	return c.Config().Keys, nil
}

func openAuthority(cmd *cobra.Command, valid time.Duration) (*keys.Authority, error) {
	if valid <= 0 {
		return nil, cli.Usagef("--valid must be above zero")
	}
	dir, err := authorityDir(cmd)
	if err != nil {
		return nil, err
	}
	return keys.OpenAuthority(dir)
}

func issuedKeys(cmd *cobra.Command) ([]keys.Principal, error) {
	dir, err := authorityDir(cmd)
	if err != nil {
		return nil, err
	}
	return keys.Issued(dir)
}

func keysInitCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init DIR",
		Short: "Make a new cluster's certificate authority",
		Long: `Make a new cluster's certificate authority in DIR, with certificates for ten years
for a master, a chunkserver and an admin. Every program can take DIR as --keys. Whoever
reads it owns the cluster, so give other machines their own, with gfsctl keys issue.`,
		Example: `  gfsctl keys init ~/gfs-keys`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := keys.Init(args[0]); err != nil {
				return err
			}
			fmt.Fprintf(cmd.OutOrStdout(), "the keys are in %s; keep it secret, and keep a copy\n", cli.Name(args[0]))
			return nil
		},
	}
}

func keysIssueCommand() *cobra.Command {
	var h keys.Principal
	var roles, hosts []string
	var user string
	var s3 bool
	var valid time.Duration
	cmd := &cobra.Command{
		Use:   "issue DIR --role ROLE",
		Short: "Make or renew the keys of one machine or client",
		Long: `Write a certificate for each role into DIR, to be copied to whoever will use it. To renew,
issue it again with the same flags, and replace the file: running programs take it up
by themselves.`,
		Example: `  gfsctl keys issue node1 --role master,chunkserver --host 10.0.0.1
  gfsctl keys issue alice --role client --subtree /home/alice --user 1000:1000
  gfsctl keys issue reports --role client --read-only --valid 720h
  gfsctl keys issue s3-keys --role client --s3 --host s3.example.com`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(roles) == 0 {
				return cli.Usagef("give --role")
			}
			if cmd.Flag("user").Changed {
				if h.User, err = keys.ParseUser(user); err != nil {
					return cli.Usagef("--user: %w", err)
				}
			}
			if cmd.Flag("subtree").Changed { // An empty one becomes ".", and is refused.
				h.Subtree = path.Clean(h.Subtree)
			}
			authority, err := openAuthority(cmd, valid)
			if err != nil {
				return err
			}
			dir, err := filepath.Abs(args[0])
			if err != nil {
				return err
			}
			h.Name, h.Expires = cmp.Or(h.Name, filepath.Base(dir)), time.Now().Add(valid)
			if slices.Contains(roles, string(keys.Client)) && slices.Contains(roles, string(keys.Admin)) {
				return cli.Usagef("an admin is a client too; give one of the two roles")
			}
			if s3 && (h.User != nil || !slices.Contains(roles, string(keys.Client)) && !slices.Contains(roles, string(keys.Admin))) {
				return cli.Usagef("--s3 is for a gateway, which acts for many users; give --role client, and no --user")
			}
			var made []issuedKey
			for _, role := range roles { // All are checked before any is replaced.
				h.Role = keys.Role(role)
				if err := h.Check(); err != nil {
					return err
				}
				made = append(made, issuedKey{h, "valid"})
			}
			for i := range made {
				if made[i].Principal, err = authority.Issue(args[0], made[i].Principal, hosts...); err != nil {
					return err
				}
			}
			if s3 {
				if err := authority.IssueS3Key(args[0]); err != nil {
					return err
				}
			}
			return reportKeys(cmd, made)
		},
	}
	f := cmd.Flags()
	f.StringSliceVar(&roles, "role", nil, "each `ROLE` to issue: master, chunkserver, admin or client")
	f.StringVar(&h.Name, "name", "", "the principal's `NAME`, for lists and for revoke (default: DIR's last name)")
	f.StringSliceVar(&hosts, "host", nil, "each name or `ADDRESS` at which browsers reach its dashboard or gateway")
	f.DurationVar(&valid, "valid", 365*24*time.Hour, "how long it lasts")
	f.StringVar(&h.Subtree, "subtree", "", "confine a client to the directory at `PATH` in the cluster, which is then its root")
	f.BoolVar(&h.ReadOnly, "read-only", false, "confine a client to reading")
	f.StringVar(&user, "user", "", "confine a client to acting as `UID:GID`, with any more groups after colons")
	f.BoolVar(&s3, "s3", false, "add s3.key, which s3d needs; whoever has it can sign as any user")
	return reporting(cmd)
}

type issuedKey struct {
	keys.Principal
	State string `json:"state"` // valid, expired, revoked or unknown.
}

func keysListCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:     "list",
		Short:   "List the certificates and tokens that were issued",
		Long:    `List the certificates and tokens that were issued. Only the masters know which are revoked.`,
		Example: `  gfsctl keys list`,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			issued, err := issuedKeys(cmd)
			if err != nil {
				return err
			}
			state := "valid"
			revoked, err := revoke(cmd, nil)
			if err != nil {
				state = "unknown"
				cmd.PrintErrln("warning: cannot tell which are revoked:", cli.Line(err))
			}
			list := make([]issuedKey, len(issued))
			for i, h := range issued {
				list[i] = issuedKey{h, state}
				if _, found := slices.BinarySearch(revoked, h.Serial); found {
					list[i].State = "revoked"
				} else if time.Now().After(h.Expires) {
					list[i].State = "expired"
				}
			}
			return reportKeys(cmd, list)
		},
	})
}

func reportKeys(cmd *cobra.Command, list []issuedKey) error {
	return reportTable(cmd, list, "SERIAL\tNAME\tROLE\tEXPIRES\tSTATE\tCONFINED TO", func(k issuedKey) string {
		line := fmt.Sprintf("%d\t%s\t%s\t%s\t%s\t", k.Serial, cli.Name(k.Name), cli.Name(k.Role), timeText(k.Expires), k.State)
		if k.Subtree != "" {
			line += fmt.Sprint(cli.Name(k.Subtree), " ")
		}
		if k.User != nil {
			line += fmt.Sprint("uid ", k.User.UID, " ")
		}
		if k.ReadOnly {
			line += "reading"
		}
		return line
	})
}
