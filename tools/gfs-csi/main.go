// Command gfs-csi is the Container Storage Interface driver, for Kubernetes.
//
// It keeps no state. The controller's calls work on directories of the cluster (layout.go), and the
// node's on the mount table (node.go). A volume's mount is a process of gfsctl that does not depend
// on the driver, or on its container (host.go). Every call can be repeated after a kill at any point.
package main

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path"
	"strings"
	"sync"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/discover"
)

type options struct{ endpoint, node, root, hostDir string }

func main() {
	var o options
	cmd := cli.Logging(&cobra.Command{
		Use:   "gfs-csi --endpoint unix:///PATH --node NAME",
		Short: "Give Kubernetes volumes in a gfs cluster",
		Long: `Serve the Container Storage Interface, as both controller and node. A volume is a
directory with a quota. The cluster and its keys are found as gfsctl finds them.

To mount volumes it needs root, and gfsctl in its own directory. Mounts outlive it.`,
		Example:           "  gfs-csi --endpoint unix:///run/gfs-csi.sock --node $(hostname) --root /kubernetes",
		CompletionOptions: cobra.CompletionOptions{HiddenDefaultCmd: true},
		Args:              func(cmd *cobra.Command, args []string) error { return errors.Join(cobra.NoArgs(cmd, args), o.check()) },
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := discover.Cluster(cmd.Flags())
			if err != nil {
				return err
			}
			cli.ForgetEnvironment() // A mount is told all that it needs.
			return serve(cmd.Context(), config, o)
		},
	})
	f := cmd.Flags()
	f.StringVar(&o.endpoint, "endpoint", "", "the socket to serve, as `unix:///PATH`")
	f.StringVar(&o.node, "node", "", "this node's `NAME` in Kubernetes")
	f.StringVar(&o.root, "root", "/kubernetes", "the cluster's `DIR` for volumes and snapshots")
	f.StringVar(&o.hostDir, "host-dir", "", "run mounts outside this container, from a `DIR` that has the same path on the host")
	discover.Flags(f)
	cmd.AddCommand(onHostCommand())
	cli.Main(cmd)
}

func (o *options) check() error {
	o.root = strings.TrimPrefix(o.root, "gfs:")
	switch {
	case !strings.HasPrefix(o.endpoint, "unix:///"):
		return errors.New("give --endpoint as unix:///PATH")
	case o.node == "":
		return errors.New("give --node")
	case !path.IsAbs(o.root):
		return errors.New("--root must be a path inside the cluster, which starts with /")
	case o.hostDir != "" && !path.IsAbs(o.hostDir):
		return errors.New("--host-dir must start with /")
	}
	return nil
}

// serve needs no cluster to start, so that a node can unmount its volumes during an outage.
func serve(ctx context.Context, config fs.Config, o options) error {
	listener, err := listen(strings.TrimPrefix(o.endpoint, "unix://"))
	if err != nil {
		return err
	}
	defer listener.Close()
	host, err := newHost(config, o.hostDir)
	if err != nil {
		return err
	}
	store := &layout{config: config, root: path.Clean(o.root)}
	node := &node{name: o.node, layout: store, host: host}
	server := grpc.NewServer(grpc.UnaryInterceptor(intercept))
	csi.RegisterIdentityServer(server, identity{})
	csi.RegisterControllerServer(server, &controller{layout: store})
	csi.RegisterNodeServer(server, node)

	var tasks sync.WaitGroup
	defer tasks.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	context.AfterFunc(ctx, server.GracefulStop)
	if o.hostDir != "" {
		tasks.Go(func() { host.followKeys(ctx) })
		tasks.Go(func() { host.upgradeMounts(ctx, store.path(volumes, "")) })
	}
	slog.Info("serving", "endpoint", o.endpoint, "root", store.root, "masters", strings.Join(config.Masters, ","))
	return server.Serve(listener)
}

// listen replaces a socket that a killed driver has left, and nothing else.
func listen(socket string) (net.Listener, error) {
	if conn, err := net.Dial("unix", socket); err == nil {
		_ = conn.Close()
	} else if info, err := os.Lstat(socket); err == nil && info.Mode().Type() == os.ModeSocket {
		_ = os.Remove(socket) // If it stays, Listen says so.
	}
	return net.Listen("unix", socket)
}
