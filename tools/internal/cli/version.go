package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/wire"
)

// Version describes a build.
type Version struct {
	Release        string `json:"release"`
	OldestProtocol int    `json:"oldest_protocol"`
	Protocol       int    `json:"protocol"`
	Go             string `json:"go"`
	Platform       string `json:"platform"`
}

// ThisVersion describes the running program.
func ThisVersion() Version {
	return Version{wire.Release(), wire.OldestProtocol, wire.Protocol, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
}

func (v Version) String() string {
	return fmt.Sprintf("%s (protocols %d to %d, %s, %s)", v.Release, v.OldestProtocol, v.Protocol, v.Go, v.Platform)
}

func addVersionFlag(root *cobra.Command) {
	root.Version = ThisVersion().String()
	root.Flags().Bool("version", false, "print the release, and the protocols that it speaks")
	root.SetVersionTemplate("{{.Name}} {{.Version}}\n")
}
