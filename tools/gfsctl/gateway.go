package main

import (
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/tools/internal/gateway"
	"github.com/gfs/gfs/tools/internal/gateway/webhdfs"
)

func gatewayCommand() *cobra.Command {
	options := gateway.Options{Listen: "127.0.0.1:9870"}
	cmd := &cobra.Command{
		Use:   "gateway",
		Short: "Serve the files over WebHDFS, for curl, Hadoop, Spark and fsspec",
		Long: `Serve the files over WebHDFS, for curl, Hadoop, Spark and fsspec, until interrupted.

With keys it speaks HTTPS, and plain HTTP on loopback. Each request needs a token
from gfsctl keys token gateway, and acts as the user of this machine that it names.
Without keys nobody is authenticated, and a request may name any user in user.name.`,
		Example: `  gfsctl gateway --listen 127.0.0.1:9870 --root /data
  curl -L -H "Authorization: Bearer $TOKEN" 'http://127.0.0.1:9870/webhdfs/v1/?op=LISTSTATUS'
  gfsctl gateway --listen :9870 --tls-cert site.crt --tls-key site.key`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return serveWebHDFS(cmd, options) },
	}
	options.AddFlags(cmd.Flags())
	cmd.Flags().BoolVar(&options.Insecure, "insecure", false, "listen off loopback without keys, which trusts the whole network")
	return cmd
}

func serveWebHDFS(cmd *cobra.Command, options gateway.Options) error {
	if err := options.Check(); err != nil {
		return err
	}
	cluster, err := findCluster(cmd)
	if err != nil {
		return err
	}
	return options.Run(cmd.Context(), cluster, func(s gateway.Server) error {
		config, scheme := webhdfs.Config{Client: s.Client, Root: options.Root, Listen: options.Listen, Metrics: s.Metrics.Factory}, "http"
		if s.Keys != nil {
			scheme, config.CheckToken = "https", func(token string) (string, error) {
				user, _, err := s.Client.TokenUser(token)
				return user, err
			}
		}
		s.Port.HTTP.Handle("/", webhdfs.New(config))
		measure.Route(s.Port.HTTP, s.Metrics, nil)
		slog.Info("serving", "url", scheme+"://"+s.Port.Addr()+webhdfs.Prefix, "root", options.Root)
		return s.Port.Serve(cmd.Context())
	})
}
