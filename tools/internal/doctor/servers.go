package doctor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/measure"
	"github.com/gfs/gfs/fs/wire"
)

const (
	probePatience = 3 * time.Second
	maxSkew       = 10 * time.Second
	lowMasterDisk = 1 << 30
	maxMetrics    = 4 << 20 // Bytes.
)

// server is what a daemon's metrics say. They need no keys, so they can be had
// when the keys are the trouble.
type server struct {
	address string
	err     error // The rest is zero if this is set.
	release string
	skew    time.Duration
	gauges  map[string]float64
}

var errNotGFS = errors.New("not gfs")

var web = http.Client{
	Timeout: probePatience, Transport: &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return errNotGFS },
}

func probeAll(ctx context.Context, addresses []string) []server {
	servers := make([]server, len(addresses))
	var probes errgroup.Group
	probes.SetLimit(64)
	for i, address := range addresses {
		probes.Go(func() error {
			s, err := probe(ctx, address)
			s.address, s.err = address, err
			servers[i] = s
			return nil
		})
	}
	_ = probes.Wait()
	return servers
}

func probe(ctx context.Context, address string) (server, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	if err != nil {
		return server{}, err
	}
	reply, err := web.Do(request)
	if err != nil {
		return server{}, err
	}
	defer reply.Body.Close()
	s := server{gauges: map[string]float64{}}
	if sent, err := http.ParseTime(reply.Header.Get("Date")); err == nil {
		s.skew = time.Until(sent)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(io.LimitReader(reply.Body, maxMetrics))
	if err != nil || families[measure.BuildInfo] == nil {
		return server{}, errNotGFS
	}
	for name, family := range families {
		s.gauges[name] = family.Metric[0].GetGauge().GetValue()
	}
	for _, label := range families[measure.BuildInfo].Metric[0].Label {
		s.release = label.GetValue()
	}
	return s, nil
}

func (e *exam) ports(servers []server) string {
	for _, s := range servers {
		failure, _ := errors.AsType[*net.OpError](s.err)
		switch {
		case s.err == nil:
		case errors.Is(s.err, syscall.ECONNREFUSED):
			e.find(Problem, "start its daemon, or check the address", "nothing listens at %s", s.address)
		case errors.Is(s.err, context.DeadlineExceeded):
			e.find(Problem, "check that its machine and its daemon run, and that no firewall drops the port", "%s does not answer within %v", s.address, probePatience)
		case failure != nil && failure.Op == "dial":
			e.find(Problem, "check the address, and the route to it", "%s cannot be reached: %v", s.address, failure.Err)
		default:
			e.find(Problem, "check the address, or stop the program that has the port", "what listens at %s does not answer as gfs does", s.address)
		}
	}
	return fmt.Sprintf("every server answers, %d in all", len(servers))
}

func (e *exam) serverKeys(servers []server) {
	for _, s := range servers {
		if at, ok := s.gauges[measure.CertificateExpiry]; ok {
			e.expiry(s.address, time.Unix(int64(at), 0))
		} else if host, _, _ := net.SplitHostPort(s.address); host != "localhost" && !net.ParseIP(host).IsLoopback() {
			e.find(Warning, "run gfsctl keys init, and restart the daemons with --keys", "%s has no keys, so whoever reaches it can read and change every file", s.address)
		}
	}
}

func (e *exam) versions(servers []server) string {
	others := map[string][]string{}
	for _, s := range servers {
		if s.release != wire.Release() {
			others[s.release] = append(others[s.release], s.address)
		}
	}
	for _, release := range slices.Sorted(maps.Keys(others)) {
		e.find(Warning, "finish the upgrade, one server at a time", "this gfsctl is %s, but %s runs at %s", wire.Release(), release, strings.Join(others[release], ", "))
	}
	return "all run " + wire.Release()
}

func (e *exam) clocks(servers []server) string {
	for _, s := range servers {
		if s.skew.Abs() > maxSkew {
			e.find(Warning, "run NTP on both: certificates, tokens and files' times depend on it", "the clock at %s is %v off this machine's", s.address, s.skew.Abs().Round(time.Second))
		}
	}
	return fmt.Sprintf("all are within %v of this machine's", maxSkew)
}

func (e *exam) disks(servers []server, chunkservers []fs.ChunkserverStatus) string {
	for _, s := range servers {
		if free, ok := s.gauges[measure.MasterDiskFree]; ok && free < lowMasterDisk {
			e.find(Warning, "make room: a full disk stops all changes", "master %s has %s free", s.address, humanize.IBytes(uint64(free)))
		}
	}
	var free uint64
	for _, c := range chunkservers {
		if c.State != "up" {
			continue
		}
		free += c.Free
		if len(c.FailedDisks) > 0 {
			e.find(Problem, "its log says why: mount, mend or replace them, and restart it; their chunks are copied again by themselves", "chunkserver %s has failed disks: %s", c.Address, strings.Join(c.FailedDisks, ", "))
		} else if c.Free < c.Capacity/10 {
			e.find(Warning, "add a disk or a chunkserver, or run gfsctl trash empty; gfsctl df says what holds the bytes", "chunkserver %s has only %s free, of %s", c.Address, humanize.IBytes(c.Free), humanize.IBytes(c.Capacity))
		}
	}
	if free == 0 {
		return ""
	}
	return "none has failed, and the chunkservers have " + humanize.IBytes(free) + " free"
}
