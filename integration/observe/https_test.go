package observe

import (
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// It is not parallel: a browser drops its requests when its machine's addresses change.
func TestDashboardOverHTTPSFromAnotherHost(t *testing.T) {
	c := cluster.Start(t, cluster.Options{NoInline: true, Masters: 2, Chunkservers: 1, OffLoopback: true})
	first, second := c.Masters[0], c.Masters[1]
	nameInCertificate(t, c, first, second)
	b, secret := openBrowser(t, onAnotherHost(t, first.Address), trusting(t, c)), token(c, "dashboard")
	must(t, c.Client().WriteFile(t.Context(), "file", []byte("data"), 0o644))

	const page = "/files?path=%2Ffile"
	b.do(chromedp.Navigate("http://" + first.Address + page))
	cluster.Contains(t, b.text("main"), "Use HTTPS")
	secure := evaluate[string](b, `document.querySelector("main a").href`)
	b.logIn(secure, secret)
	b.isAt("https://" + first.Address + page)
	b.await("#extents", c.Chunkservers[0].Address)

	b.follow("Overview")
	b.awaitRefresh()
	b.click(masterLink("#masters", second))
	b.isAt("https://" + second.Address + "/")
	b.await("#masters", "leader")
	b.keptSecret(c, secret)

	b.do(chromedp.Navigate("http://" + second.Address + page))
	cluster.Contains(t, b.text("main"), "Use HTTPS")
}

// nameInCertificate renews the certificate that the masters share, with their hosts in it.
func nameInCertificate(t *testing.T, c *cluster.Cluster, masters ...*cluster.Process) {
	dir := filepath.Join(t.TempDir(), "masters")
	args := []string{"keys", "issue", dir, "--role", "master"}
	for _, p := range masters {
		host, _, _ := net.SplitHostPort(p.Address)
		args = append(args, "--host", host)
	}
	c.Ctl(args...)
	must(t, os.Rename(filepath.Join(dir, "master.pem"), filepath.Join(c.Keys, "master.pem")))
}

// trusting gives the browser a home in which the cluster's authority is trusted.
func trusting(t *testing.T, c *cluster.Cluster) chromedp.ExecAllocatorOption {
	cluster.NeedProgram(t, "certutil", "libnss3-tools")
	home := filepath.Join(c.Dir, "home")
	store := filepath.Join(home, ".pki", "nssdb")
	must(t, os.MkdirAll(store, 0o700))
	cluster.Succeed(t, exec.Command("certutil", "-d", "sql:"+store, "-N", "--empty-password"))
	cluster.Succeed(t, exec.Command("certutil", "-d", "sql:"+store, "-A", "-n", "gfs", "-t", "C,,", "-i", filepath.Join(c.Keys, "ca.crt")))
	return chromedp.Env("HOME=" + home)
}

// onAnotherHost runs the browser in a network namespace of its own. That is wired to
// the tests' namespace, and has a route only to the network of one daemon.
func onAnotherHost(t *testing.T, daemon string) chromedp.ExecAllocatorOption {
	cluster.NeedRoot(t)
	nsenter, err := exec.LookPath("nsenter")
	must(t, err)
	host := exec.CommandContext(t.Context(), "sleep", "infinity")
	host.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	must(t, host.Start())
	t.Cleanup(func() { _ = host.Wait() })
	enter := fmt.Sprintf("%s --target %d --net ", nsenter, host.Process.Pid)
	for _, command := range []string{
		fmt.Sprint("ip link add browser type veth peer eth0 netns ", host.Process.Pid),
		"ip link set browser addrgenmode none", // Or an IPv6 address would turn up later.
		"ip address add 192.0.2.1/24 dev browser",
		"ip link set browser up",
		enter + "ip link set eth0 addrgenmode none",
		enter + "ip address add 192.0.2.2/24 dev eth0",
		enter + "ip link set eth0 up",
		enter + fmt.Sprintf("ip route add %s via 192.0.2.1", netip.PrefixFrom(netip.MustParseAddrPort(daemon).Addr(), 24).Masked()),
	} {
		words := strings.Fields(command)
		cluster.Succeed(t, exec.Command(words[0], words[1:]...))
	}
	// The kernel removes a namespace's links only some time after its last process.
	t.Cleanup(func() { _ = exec.Command("ip", "link", "delete", "browser").Run() })
	return chromedp.ModifyCmdFunc(func(cmd *exec.Cmd) {
		cmd.Path, cmd.Args = nsenter, append(strings.Fields(enter), cmd.Args...)
	})
}
