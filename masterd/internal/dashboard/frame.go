package dashboard

import (
	"net"
	"net/http"
	"strings"

	"github.com/gfs/gfs/fs/health"
)

// OwnState says how far a master's own copy of the namespace can be trusted.
type OwnState struct {
	Loaded    bool // It has caught up with a leader since it started.
	HasLeader bool
	// LastVerdict is a few seconds old, and the zero value until there is one.
	LastVerdict health.ClusterStatus
}

// frame is what every page shows above its own content. The zero value, for those who
// are not admitted, says nothing of the cluster.
type frame struct {
	Admitted bool
	OwnState
	Others []link
}

// link leads to the same page on a master.
type link struct{ Address, URL string }

func (d *Dashboard) frame(r *http.Request) frame {
	f := frame{Admitted: true, OwnState: d.OwnState(r.Context())}
	for _, address := range d.Masters() {
		if address != d.Address {
			f.Others = append(f.Others, d.linkTo(r, address))
		}
	}
	return f
}

// linkTo chooses plain HTTP only where no token would cross a network in it.
func (d *Dashboard) linkTo(r *http.Request, address string) link {
	host, _, _ := net.SplitHostPort(address)
	scheme := "https://"
	if d.Keys == nil || r.TLS == nil && (net.ParseIP(host).IsLoopback() || strings.EqualFold(host, "localhost")) {
		scheme = "http://"
	}
	return link{address, scheme + address + asked(r)}
}

// verdict is the health of gfsctl status, but for data that cannot be read, which
// status counts as degraded. Tone is the class that gives it its colour.
type verdict struct{ Word, Tone string }

func (f frame) Verdict() verdict {
	s := f.LastVerdict
	switch {
	case !hasUnreadable(s):
		return verdict{s.Health, s.Health}
	case s.Health == health.HealthDown:
		return verdict{"down, data unreadable", health.HealthDown}
	}
	return verdict{"data unreadable", health.HealthDown}
}

func (f frame) Troubled() bool {
	return f.LastVerdict.Health != "" && f.LastVerdict.Health != health.HealthOK
}

// hasUnreadable takes only a leader's word. A master that is cut off misses every chunk.
func hasUnreadable(s health.ClusterStatus) bool { return s.Leader != "" && s.Chunks.Missing > 0 }
