package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
)

func keysRevokeCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "revoke NAME|SERIAL",
		Short: "Make certificates or tokens void, at once and for good",
		Long: `Make one certificate or token void, or all that have a name. Their connections are
closed. The masters record that, and tell every chunkserver and client.`,
		Example: `  gfsctl keys revoke alice`,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			issued, err := issuedKeys(cmd)
			if err != nil {
				return err
			}
			var list []issuedKey
			var serials []uint64
			for _, h := range issued {
				if (h.Name == args[0] || strconv.FormatUint(h.Serial, 10) == args[0]) && time.Now().Before(h.Expires) {
					list, serials = append(list, issuedKey{h, "revoked"}), append(serials, h.Serial)
				}
			}
			if len(list) == 0 {
				return fmt.Errorf("no certificate or token that is yet to expire has the name or serial %q; see gfsctl keys list", args[0])
			}
			if _, err := revoke(cmd, serials); err != nil {
				return err
			}
			return reportKeys(cmd, list)
		},
	})
}

// revoke has the leader log the serials, if any, and returns all that it has logged.
func revoke(cmd *cobra.Command, serials []uint64) ([]uint64, error) {
	admin, err := openAdmin(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), 30*time.Second)
	defer cancel()
	status, err := health.Status(ctx, admin.network, admin.masters)
	if err != nil {
		return nil, err
	} else if status.Leader == "" {
		return nil, errors.New(strings.Join(status.Reasons, "; "))
	}
	conn, err := admin.network.DialGRPC(status.Leader, keys.Master)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	reply, err := wire.NewMasterClient(conn).Revoke(ctx, &wire.Revocation{Serials: serials})
	return reply.GetSerials(), cmp.Or(transport.Refusal(err), err, reply.GetFailure().Err())
}
