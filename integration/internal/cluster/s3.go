package cluster

import (
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
)

var gateways atomic.Uint32

// StartS3 runs an s3d until the test ends, and returns once it serves. The package must name s3d to Main.
func (c *Cluster) StartS3(flags ...string) *Process {
	c.t.Helper()
	n := gateways.Add(1)
	p := c.newDaemon("s3d", fmt.Sprint("s3d", n), fmt.Sprintf("%s.200:%d", c.network, 9000+n), 0)
	p.Args = append(append(p.Args, "--masters", c.MasterList()), flags...)
	p.Start()
	c.t.Cleanup(func() { // It ends its session, so that its lease holds up no other test.
		p.Signal(syscall.SIGTERM)
		p.Wait()
	})
	Eventually(c.t, p.Name+" to serve", func() bool {
		if !p.Running() {
			c.t.Fatalf("%s ended:\n%s", p.Name, p.Log())
		}
		return strings.Contains(p.Log(), "serving")
	})
	return p
}
