// Command s3d serves a gfs cluster's files over S3.
package main

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/daemon"
	"github.com/gfs/gfs/tools/internal/discover"
	"github.com/gfs/gfs/tools/internal/gateway"
	"github.com/gfs/gfs/tools/internal/gateway/s3"
)

// healthWait is how long /healthz waits for the cluster.
const healthWait = 3 * time.Second

type options struct {
	gateway.Options
	region         string
	uploadLifetime time.Duration
}

func main() {
	o := options{Options: gateway.Options{Listen: "127.0.0.1:9000"}}
	cmd := &cobra.Command{
		Use:   "s3d",
		Short: "Serve the files over S3",
		Long: `Serve the files over S3, until interrupted. A bucket is a directory in --root, and a key
is a path in it. Clients name the bucket in the path, and not in the host.

It speaks HTTPS, and plain HTTP on loopback. Each request is signed with credentials from
gfsctl keys token s3, and acts as the user of this machine that they name. It finds the
cluster and its keys as gfsctl does. Keys from gfsctl keys issue need --s3.`,
		Example: `  s3d &
  eval "$(gfsctl keys token s3 --user "$(id -un)")"
  aws --endpoint-url http://127.0.0.1:9000 s3 ls
  s3d --listen :9000 --root /buckets --tls-cert site.crt --tls-key site.key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return o.run(cmd) },
	}
	discover.Flags(cmd.Flags())
	o.AddFlags(cmd.Flags())
	cmd.Flags().StringVar(&o.region, "region", s3.DefaultRegion, "the `NAME` of the region that clients sign for")
	cmd.Flags().DurationVar(&o.uploadLifetime, "upload-lifetime", 7*24*time.Hour, "how long a multipart upload may go without a new part")
	cli.Main(cli.Logging(cmd))
}

func (o options) run(cmd *cobra.Command) error {
	if o.uploadLifetime < time.Second || o.region == "" {
		return cli.Usagef("--upload-lifetime must be a second or more, and --region cannot be empty")
	} else if err := o.Check(); err != nil {
		return err
	}
	cluster, err := discover.Cluster(cmd.Flags())
	if err != nil {
		return err
	} else if cluster.Keys == "" {
		return errors.New("S3 needs credentials, and so a cluster with keys; give --keys, or set GFS_KEYS")
	}
	daemon.Ballast(32 << 20)
	return o.Run(cmd.Context(), cluster, func(server gateway.Server) error { return o.serve(cmd.Context(), server) })
}

func (o options) serve(ctx context.Context, server gateway.Server) error {
	if err := errors.Join(server.Keys.MayServeS3(), wire.NeedLevel(server.Client.Level(), wire.PublishLevel)); err != nil {
		return err
	}
	config := s3.Config{Client: server.Client, Root: o.Root, Region: o.region, Metrics: server.Metrics.Factory}
	port, buckets := server.Port, s3.New(config)
	measure.Route(port.HTTP, server.Metrics, func() error {
		ctx, cancel := context.WithTimeout(ctx, healthWait)
		defer cancel()
		if _, err := server.Client.As(0, 0).Sub(ctx, o.Root); err != nil {
			return errors.New("the exported directory is out of reach") // Anybody may read this, so it has no name.
		}
		return nil
	})
	port.Handler = http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		if (in.URL.Path == "/healthz" || in.URL.Path == "/metrics") && !s3.Signed(in) { // Buckets may have those names too.
			port.HTTP.ServeHTTP(w, in)
		} else {
			buckets.ServeHTTP(w, in)
		}
	})
	var expiring sync.WaitGroup
	defer expiring.Wait()
	serving, stop := context.WithCancel(ctx)
	defer stop()
	expiring.Go(func() { s3.ExpireUploads(serving, config, o.uploadLifetime) })
	slog.Info("serving", "url", "https://"+port.Addr(), "root", o.Root)
	return port.Serve(serving)
}
