package integration

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// unitSetting returns the words of a setting in one of the package's systemd units.
func unitSetting(t *testing.T, unit, name string) (words []string) {
	text, err := os.ReadFile("../tools/packaging/systemd/" + unit + ".service")
	cluster.Must(t, err)
	for _, line := range regexp.MustCompile("(?m)^"+name+"=(.*)").FindAllSubmatch(text, -1) {
		words = append(words, strings.Fields(string(line[1]))...)
	}
	return words
}

// TestUnitsRestartACrash runs each unit's command, and compares how it ends with the unit's rules.
func TestUnitsRestartACrash(t *testing.T) {
	cluster.NeedRoot(t) // For ports of its own.
	s := cluster.Shared(t)
	const address = "127.0.0.1:7591"
	for unit, flags := range map[string][]string{"gfs-masterd": {"--dir=data"}, "gfs-chunkd": {"--dir=data"}, "gfs-gateway": nil} {
		if rules := slices.Concat(unitSetting(t, unit, "Restart"), unitSetting(t, unit, "RestartPreventExitStatus")); !slices.Equal(rules, []string{"on-failure", "2"}) {
			t.Errorf("%s has the rules %q; want a restart after every failure but status 2", unit, rules)
		}
		daemon := func() *exec.Cmd {
			start := strings.TrimPrefix(strings.Join(unitSetting(t, unit, "ExecStart"), " "), "/usr/bin/")
			cmd := s.Command("sh", append([]string{"-c", `ulimit -c "$(ulimit -Hc)"; exec ` + start + ` "$@"`, unit, "--listen", address}, flags...)...)
			// Only the gateway is told of the shared cluster, which must not gain a chunkserver.
			cmd.Dir, cmd.Env = t.TempDir(), append(cmd.Env, "GFS_MASTERS=127.0.0.1:7592", "GFS_GATEWAY_MASTERS="+s.MasterList())
			return cmd
		}
		misused := daemon()
		misused.Env = append(misused.Env, "GFS_LOG_LEVEL=loud")
		saysInOneLine(t, cluster.Run(t, misused), 2, "--log-level")

		for _, signal := range []syscall.Signal{syscall.SIGQUIT, syscall.SIGSEGV, syscall.SIGABRT} {
			var log strings.Builder
			cmd := daemon()
			cmd.Stderr = &log
			cluster.Must(t, cmd.Start())
			cluster.Eventually(t, unit+" to listen", func() bool {
				conn, err := net.Dial("tcp", address)
				return err == nil && conn.Close() == nil
			})
			cluster.Must(t, cmd.Process.Signal(signal))
			err := cmd.Wait()
			if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT || status.CoreDump() || !strings.Contains(log.String(), "goroutine 1 ") {
				t.Errorf("after %q, %s ended with %v, and said:\n%.2000s", signal, unit, err, &log)
			}
		}
	}
}
