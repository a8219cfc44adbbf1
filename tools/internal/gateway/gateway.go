// Package gateway has what the HTTP gateways below it share: their flags and port, the
// users that they act as, their limits, and ranges. Its types are safe for concurrent
// use unless they belong to one request.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"sync/atomic"

	"github.com/spf13/pflag"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// Options say where a gateway listens, and what it exports.
type Options struct {
	Listen, Root, Cert, Key string
	Insecure                bool // It may listen off loopback without keys.
}

// AddFlags adds those that every gateway has. The options hold their defaults.
func (o *Options) AddFlags(f *pflag.FlagSet) {
	f.StringVar(&o.Listen, "listen", o.Listen, "the `HOST:PORT` to serve on")
	f.StringVar(&o.Root, "root", "/", "the `DIR` of the cluster to export; no path leaves it")
	f.StringVar(&o.Cert, "tls-cert", "", "the PEM `FILE` of a certificate for HTTPS (default: the one in --keys)")
	f.StringVar(&o.Key, "tls-key", "", "the PEM `FILE` of that certificate's private key")
}

// Check returns an error for wrong usage.
func (o Options) Check() error {
	if (o.Cert == "") != (o.Key == "") {
		return cli.Usagef("give both --tls-cert and --tls-key, or neither")
	}
	return nil
}

// A Server is a gateway's open port, and its connection to the cluster.
type Server struct {
	Port    *transport.Port
	Client  *fs.Client
	Keys    *keys.Keys // Nil if the cluster has none.
	Metrics measure.Set
}

// Run opens a Server, and closes it when serve has returned.
func (o Options) Run(ctx context.Context, cluster fs.Config, serve func(Server) error) error {
	network, err := vfs.Network(vfs.Config(cluster))
	if err != nil {
		return err
	}
	port, err := o.openPort(network)
	if err != nil {
		return err
	}
	defer port.Close()
	client, err := fs.Dial(ctx, cluster)
	if err != nil {
		return err
	}
	defer client.Close()
	if _, err := client.Sub(ctx, o.Root); err != nil {
		return fmt.Errorf("--root must be a directory inside the cluster: %w", err)
	}
	return serve(Server{port, client, network.Keys, measure.New(network.Keys)})
}

func (o Options) openPort(network transport.Network) (*transport.Port, error) {
	switch {
	case network.Keys == nil && o.Cert != "":
		return nil, errors.New("HTTPS without tokens would protect nothing; give --keys too")
	case network.Keys != nil && network.Keys.Principal().User != nil:
		return nil, errors.New("a gateway acts for many users, and these keys allow one; issue it a certificate without --user")
	}
	network.Insecure = o.Insecure
	port, err := network.Listen(o.Listen)
	if err != nil || o.Cert == "" {
		return port, err
	}
	// The files are read for each connection, so a renewal needs no restart. While
	// they do not match, the last good pair stays in use.
	var last atomic.Pointer[tls.Certificate]
	port.WebCertificate = func() (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(o.Cert, o.Key)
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

// Exposed reports whether a request has crossed a network in the clear.
func Exposed(in *http.Request) bool {
	from, _ := netip.ParseAddrPort(in.RemoteAddr)
	return in.TLS == nil && !from.Addr().IsLoopback()
}
