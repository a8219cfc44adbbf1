package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/gateway"
)

type gatewayFlags struct {
	listen, root, cert, key string
	insecure                bool
}

func gatewayCommand() *cobra.Command {
	var g gatewayFlags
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
		RunE: func(cmd *cobra.Command, _ []string) error { return g.serve(cmd) },
	}
	f := cmd.Flags()
	f.StringVar(&g.listen, "listen", "127.0.0.1:9870", "the `HOST:PORT` to serve on")
	f.StringVar(&g.root, "root", "/", "the `DIR` of the cluster to export; no path leaves it")
	f.StringVar(&g.cert, "tls-cert", "", "the PEM `FILE` of a certificate for HTTPS (default: the one in --keys)")
	f.StringVar(&g.key, "tls-key", "", "the PEM `FILE` of that certificate's private key")
	f.BoolVar(&g.insecure, "insecure", false, "listen off loopback without keys, which trusts the whole network")
	return cmd
}

func (g gatewayFlags) serve(cmd *cobra.Command) error {
	if (g.cert == "") != (g.key == "") {
		return cli.Usagef("give both --tls-cert and --tls-key, or neither")
	}
	config, err := findCluster(cmd)
	if err != nil {
		return err
	}
	network, err := vfs.Network(vfs.Config(config))
	if err != nil {
		return err
	}
	port, err := g.openPort(network)
	if err != nil {
		return err
	}
	defer port.Close()
	client, err := fs.Dial(cmd.Context(), config)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.Sub(cmd.Context(), g.root); err != nil {
		return fmt.Errorf("--root must be a directory inside the cluster: %w", err)
	}
	set := measure.New(network.Keys)
	served, scheme := gateway.Config{Client: client, Root: g.root, Listen: g.listen, Metrics: set.Factory}, "http"
	if config.Keys != "" {
		scheme, served.CheckToken = "https", func(token string) (string, error) {
			user, _, err := client.TokenUser(token)
			return user, err
		}
	}
	port.HTTP.Handle("/", gateway.New(served))
	measure.Route(port.HTTP, set, nil)
	slog.Info("serving", "url", scheme+"://"+port.Addr()+gateway.Prefix, "root", g.root)
	return port.Serve(cmd.Context())
}

func (g gatewayFlags) openPort(network transport.Network) (*transport.Port, error) {
	switch {
	case network.Keys == nil && g.cert != "":
		return nil, errors.New("HTTPS without tokens would protect nothing; give --keys too")
	case network.Keys != nil && network.Keys.Principal().User != nil:
		return nil, errors.New("a gateway acts for many users, and these keys allow one; issue it a certificate without --user")
	}
	network.Insecure = g.insecure
	port, err := network.Listen(g.listen)
	if err != nil || g.cert == "" {
		return port, err
	}
	// The files are read for each connection, so a renewal needs no restart. While
	// they do not match, the last good pair stays in use.
	var last atomic.Pointer[tls.Certificate]
	port.WebCertificate = func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(g.cert, g.key)
		if err == nil {
			last.Store(&pair)
		} else if last.Load() == nil {
			return nil, fmt.Errorf("cannot use --tls-cert and --tls-key: %w", err)
		}
		return last.Load(), nil
	}
	if _, err := port.WebCertificate(); err != nil {
		port.Close()
		return nil, err
	}
	return port, nil
}
