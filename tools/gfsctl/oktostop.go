package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/wire"
)

type stopVerdict struct {
	OK      bool     `json:"ok"`
	Reasons []string `json:"reasons"`
}

func okToStopCommand() *cobra.Command {
	return reporting(&cobra.Command{
		Use:   "ok-to-stop ADDRESS...",
		Short: "Say whether masters and chunkservers can be stopped now",
		Long: `Say whether these masters and chunkservers can all be stopped now. The exit status is 0
only if a majority of the masters stays fit, every chunk that they have keeps a good
replica in reach, and new data can still be written. Otherwise it says why not.

The answer is for this moment, and reserves nothing.`,
		Example: `  gfsctl ok-to-stop 127.0.0.1:7301 127.0.0.1:7311
  until gfsctl ok-to-stop 127.0.0.1:7312; do sleep 1; done`,
		Args: cobra.MinimumNArgs(1),
		RunE: withAdmin(func(cmd *cobra.Command, admin *adminClient, addresses []string) error {
			reply, err := admin.call(cmd.Context(), wire.AdminClient.CheckStop, addresses...)
			if err != nil {
				return err
			}
			v := stopVerdict{len(reply.Reasons) == 0, append([]string{}, reply.Reasons...)}
			return reportVerdict(cmd, v.OK, v, func(w io.Writer) {
				if v.OK {
					fmt.Fprintln(w, "ok to stop", strings.Join(addresses, " "))
				}
				for _, reason := range v.Reasons {
					fmt.Fprintln(w, "not ok:", reason)
				}
			})
		}),
	})
}
