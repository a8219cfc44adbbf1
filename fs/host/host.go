// Package host is the machine that a master, a chunkserver or a client runs on.
// They reach the network, the disk and the lease clock only through it, so the
// simulator can run them unchanged on machines of its own making.
//
// A Host travels in the context that is given to masterd.Run, chunkd.Run or
// fs.Dial. It is not offered to users, and its names may change in any release.
package host

import (
	"context"
	"net"
	"os"

	"github.com/gfs/gfs/fs/leaseclock"
)

// Host is one machine. Its fields do not change once it is in use.
type Host struct {
	Name       func() (string, error)
	LeaseClock leaseclock.Clock
	Net        Net
	Disk       Disk
}

// Local is the machine that this process runs on.
var Local = &Host{Name: os.Hostname, LeaseClock: leaseclock.Now, Net: tcp{}, Disk: osDisk{}}

type key struct{}

// With returns a context in which From gives h.
func With(ctx context.Context, h *Host) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns the Host that With put in ctx, or else Local.
func From(ctx context.Context) *Host {
	if h, ok := ctx.Value(key{}).(*Host); ok {
		return h
	}
	return Local
}

// Net makes TCP connections. All addresses that it returns are *net.TCPAddr.
type Net interface {
	Listen(at *net.TCPAddr) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

type tcp struct{}

func (tcp) Listen(at *net.TCPAddr) (net.Listener, error) { return net.Listen("tcp", at.String()) }

func (tcp) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}
