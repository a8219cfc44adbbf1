package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"

	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fuse"
)

// mountWithMetrics mounts and, unless address is empty, serves the mount's metrics
// there for as long as the process lives.
func mountWithMetrics(ctx context.Context, dir string, options fuse.Options, address string) (*fuse.Server, error) {
	if address == "" {
		return fuse.Mount(ctx, dir, options)
	}
	listener, err := net.Listen("tcp", address) // First, so that no mount has to be undone.
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics (%w); give --metrics a free HOST:PORT of this machine", err)
	}
	server, err := fuse.Mount(ctx, dir, options)
	if err != nil {
		_ = listener.Close()
		return nil, err
	}
	serveMetrics(listener, server)
	return server, nil
}

// resumeWithMetrics is the same for a mount that is taken over. The port was let go with the old
// program, and losing it meanwhile is no reason to lose the mount.
func resumeWithMetrics(ctx context.Context, handover int, dir string, options fuse.Options, address string) (*fuse.Server, error) {
	server, err := fuse.Resume(ctx, handover, dir, options)
	if err != nil || address == "" {
		return server, err
	}
	if listener, err := net.Listen("tcp", address); err != nil {
		slog.Error("cannot serve metrics", "error", err)
	} else {
		serveMetrics(listener, server)
	}
	return server, nil
}

func serveMetrics(listener net.Listener, server *fuse.Server) {
	const patience, maxConns = 10 * time.Second, 64
	mux := http.NewServeMux()
	measure.Route(mux, server.Metrics(), nil)
	web := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, MaxHeaderBytes: 16 << 10}
	go func() { _ = web.Serve(netutil.LimitListener(listener, maxConns)) }()
}
