package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// SlowDisks makes each sync of a running daemon take so much longer, until restore
// is called or the daemon ends. Being traced slows its other system calls a little too.
func (p *Process) SlowDisks(delay time.Duration) (restore func()) {
	t := p.cluster.t
	t.Helper()
	NeedRoot(t)
	NeedProgram(t, "strace", "strace")
	log := filepath.Join(p.cluster.Dir, "strace.log")
	tracer, err := spawn([]string{
		"strace", "-qqf", "-o/dev/null", "-esignal=none", "-etrace=fsync,fdatasync",
		fmt.Sprint("-einject=fsync,fdatasync:delay_exit=", delay.Microseconds()), fmt.Sprint("-p", p.Pid()),
	}, log, 0)
	Must(t, err)
	Eventually(t, p.Name+" to be traced", func() bool {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", p.Pid()))
		for _, thread := range threads {
			if status, _ := os.ReadFile(thread); strings.Contains(string(status), "TracerPid:\t0\n") {
				return false
			}
		}
		return true
	})
	return func() {
		_ = tracer.Kill() // The kernel lets the daemon go on.
		_, _ = tracer.Wait()
	}
}
