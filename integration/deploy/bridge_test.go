//go:build deploy

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const bridge = "gfs0"

// bootHosts makes the bridge, in the tests' own network namespace, which leads nowhere else.
func bootHosts(t *testing.T, addresses ...string) (hosts []host) {
	ip(t, "link add "+bridge+" up promisc on type bridge")
	t.Cleanup(func() { ip(t, "link delete "+bridge) })
	directory := t.TempDir() // Tells the stand-in for ssh where each host is.
	for i, address := range addresses {
		h := boot(t, address, directory, syscall.CLONE_NEWNET)
		cluster.Must(t, os.WriteFile(filepath.Join(directory, address), fmt.Append(nil, h.pid), 0o644))
		ip(t, fmt.Sprintf("link add port%d up master %s type veth peer eth0 netns %d", i, bridge, h.pid))
		h.run(t, "ip address add "+address+"/24 dev eth0; ip link set eth0 up")
		hosts = append(hosts, h)
	}
	return hosts
}

func ip(t *testing.T, args string) { cluster.Succeed(t, exec.Command("ip", strings.Fields(args)...)) }
