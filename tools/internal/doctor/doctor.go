// Package doctor looks for what is wrong with this machine and with a cluster, and
// says what to do. It changes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/health"
)

// Level says how grave a Finding is.
type Level string

// A Problem stops something from working, or puts data or keys at risk.
const (
	OK      Level = "ok"
	Warning Level = "warning"
	Problem Level = "problem"
)

// Finding is one result of a check.
type Finding struct {
	Check  string `json:"check"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// exam collects findings, for one check at a time.
type exam struct {
	findings []Finding
	current  string
}

// check runs one check, which returns what to say if it has found nothing.
func (e *exam) check(name string, run func() (fine string)) {
	e.current = name
	before := len(e.findings)
	if fine := run(); len(e.findings) == before && fine != "" {
		e.findings = append(e.findings, Finding{name, OK, fine, ""})
	}
}

func (e *exam) find(level Level, remedy, format string, args ...any) {
	e.findings = append(e.findings, Finding{e.current, level, fmt.Sprintf(format, args...), remedy})
}

// Examine checks this machine, and the cluster if config has masters.
func Examine(ctx context.Context, config fs.Config) []Finding {
	var e exam
	e.check("fuse", func() string { return e.fuse(fuseDevice, config.Masters) })
	if len(config.Masters) == 0 {
		e.check("keys", func() string { fine, _ := e.ownKeys(config.Keys); return fine })
		e.check("ports", e.freePorts)
		e.check("cluster", func() string {
			e.find(Warning, "give --masters, set GFS_MASTERS, or run gfsctl up", "no cluster is known, so only this machine was checked")
			return ""
		})
		return e.findings
	}
	cluster, refusal := fs.Status(ctx, config)
	servers := probeAll(ctx, addresses(config.Masters, cluster))
	answering := slices.DeleteFunc(slices.Clone(servers), func(s server) bool { return s.err != nil })
	e.check("keys", func() string {
		fine, usable := e.ownKeys(config.Keys)
		if usable && refusal != nil {
			e.find(Problem, "give --keys the directory that this cluster's admin made for you", "the masters and these keys do not agree: %v", refusal)
		}
		e.serverKeys(answering)
		return fine
	})
	e.check("ports", func() string { return e.ports(servers) })
	if len(answering) > 0 {
		e.check("versions", func() string { return e.versions(answering) })
		e.check("clocks", func() string { return e.clocks(answering) })
	}
	e.check("disks", func() string { return e.disks(servers, cluster.Chunkservers) })
	e.check("memory", func() string { return e.memory(cluster) })
	if cluster.Level > 0 {
		e.check("level", func() string { return e.level(cluster.Upgrade) })
	}
	if refusal == nil {
		e.check("cluster", func() string { return e.verdict(cluster) })
	}
	return e.findings
}

// addresses lists the servers that should be running.
func addresses(given []string, cluster fs.ClusterStatus) []string {
	all := slices.Clone(given)
	for _, m := range cluster.Masters {
		all = append(all, m.Address)
	}
	for _, c := range cluster.Chunkservers {
		if c.State != "drained" {
			all = append(all, c.Address)
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (e *exam) memory(cluster fs.ClusterStatus) string {
	for _, w := range health.MemoryWarnings(cluster.Masters) {
		e.find(Warning, w.Remedy, "%s", w.Detail)
	}
	for _, m := range cluster.Masters {
		if m.Address == cluster.Leader && m.Memory > 0 {
			return "the leader's state takes " + health.MemoryText(m)
		}
	}
	return ""
}

func (e *exam) level(u fs.Upgrade) string {
	if u.Unfinished() {
		e.find(Warning, u.Advice(), "an upgrade is unfinished: the cluster is at level %d of %d", u.Level, u.Newest)
	}
	return fmt.Sprintf("the cluster is at level %d, the newest", u.Level)
}

func (e *exam) verdict(cluster fs.ClusterStatus) string {
	if cluster.Health != fs.HealthOK {
		level := Warning
		if cluster.Health == fs.HealthDown || cluster.Chunks.Missing > 0 {
			level = Problem
		}
		e.find(level, "mend what is listed above; gfsctl status gives every reason", "it is %s: %s", cluster.Health, cluster.Reasons[0])
	}
	return "every chunk has all its copies, and " + cluster.Leader + " leads"
}
