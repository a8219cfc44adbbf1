package deploy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func (h host) setFstab(t *testing.T, lines ...string) {
	cluster.Must(t, os.WriteFile(h.path("/etc/fstab"), []byte(strings.Join(lines, "\n")+"\n"), 0o644))
}

// hasOptions checks the mount table's options for dir. A wanted one that starts with - must be absent.
func (h host) hasOptions(t *testing.T, dir, want string) {
	t.Helper()
	shown := strings.TrimSpace(h.run(t, "findmnt -no OPTIONS "+dir))
	for option := range strings.FieldsSeq(want) {
		if name, absent := strings.CutPrefix(option, "-"); slices.Contains(strings.Split(shown, ","), name) == absent {
			t.Errorf("%s has the options %s; want %s", dir, shown, option)
		}
	}
}

// refuses checks that a script fails, and says why in one line.
func (h host) refuses(t *testing.T, script, says string) {
	t.Helper()
	if r := h.try(t, script); r.Code == 0 || strings.Count(r.Stderr, "\n") != 1 || !strings.Contains(r.Stderr, says) {
		t.Errorf("%s: got %+v; want a failure that says %q", script, r, says)
	}
}

func testMountOptions(t *testing.T, h host, masters string) {
	const dir = "'/mnt/a dir'"
	h.run(t, "mkdir "+dir+"; gfsctl keys issue reader --keys keys --role client --read-only")
	mount := "GFS_READ_ONLY=true mount -t gfs " + masters + " " + dir + " -o keys=/root/keys,"
	for options, want := range map[string]string{
		"defaults,_netdev,nofail,x-systemd.automount": "rw nosuid nodev -allow_other -noexec",
		"ro,noexec,noatime,allow_other":               "ro nosuid nodev noexec noatime allow_other",
		"suid,dev":                                    "rw nosuid nodev",
		"user":                                        "rw nosuid nodev noexec",
		"keys=/root/reader,noatime":                   "ro noatime",
		"allow_suid":                                  "rw -nosuid -nodev",
		"allow_suid,nodev,sync,timeout=30s,log_format=json": "rw -nosuid nodev sync",
	} {
		h.run(t, mount+options+"; grep -q hello "+dir+"/greeting")
		h.hasOptions(t, dir, want)
		h.run(t, "umount "+dir)
	}
	for options, says := range map[string]string{
		"writebak": "unknown option writebak", "timeout=soon": "--timeout", "wait=0s": "--wait must be above zero", "keys=/nowhere": "cannot use the keys",
	} {
		h.refuses(t, mount+options, says)
		h.run(t, "if findmnt "+dir+"; then exit 1; fi")
	}
}

func testConfinedKeys(t *testing.T, h host, masters string) {
	h.setFstab(t, masters+` /mnt/our\040team gfs keys=/root/team,_netdev,noatime 0 0`)
	const dir = "'/mnt/our team'"
	h.run(t, `gfsctl keys issue team --keys keys --role client --subtree /team
		mkdir `+dir+`
		mount -a; mount -a
		test "$(findmnt -n `+dir+` | wc -l)" = 1
		grep hello `+dir+`/plan`)
	h.refuses(t, "mount -t gfs "+masters+" "+dir+" -o keys=/root/keys", "already mounted")
	h.refuses(t, "mount -t gfs 127.0.0.1:1 "+dir+" -o keys=/root/team", "already mounted")
	// A mount whose process has died is replaced.
	h.run(t, `pid=$(echo /var/log/gfs/mounts/our*.pid)
		kill -9 $(cat "$pid"); flock "$pid" true
		mount -a; grep hello `+dir+`/plan
		mount -o remount,ro `+dir)
	h.hasOptions(t, dir, "ro noatime")
	h.run(t, "umount "+dir)
}

func testRootOption(t *testing.T, h host, masters string) {
	h.setFstab(t, masters+" /mnt/gfs gfs keys=/root/keys,root=/team/,noatime 0 0")
	h.run(t, `mount -a; mount -a
		test "$(findmnt -n /mnt/gfs | wc -l)" = 1
		mount -o remount,ro /mnt/gfs; grep hello /mnt/gfs/plan`)
	h.refuses(t, "mount -t gfs "+masters+" /mnt/gfs -o keys=/root/keys", "already mounted")
	h.run(t, "umount /mnt/gfs")
	h.refuses(t, "mount -t gfs "+masters+" /mnt/gfs -o keys=/root/keys,root=/nowhere", "no such file")
}

func testUserMount(t *testing.T, h host, masters string) {
	cluster.NeedProgram(t, "fusermount3", "fuse3")
	h.run(t, `useradd --create-home gfs-tester
		gfsctl keys issue /home/gfs-tester/keys --keys keys --role client --subtree /team
		mkdir /home/gfs-tester/gfs; chown -R gfs-tester: /home/gfs-tester`)
	const dir = "/home/gfs-tester/gfs"
	asUser := func(script string) string {
		return "setpriv --reuid gfs-tester --regid gfs-tester --init-groups env -C / HOME=/home/gfs-tester sh -ec '" + script + "'"
	}
	line := func(options string) string {
		return fmt.Sprintf("%s %s gfs keys=/home/gfs-tester/keys,noauto,%s 0 0", masters, dir, options)
	}
	for options, want := range map[string]string{
		"user":                      "rw nosuid nodev noexec",
		"users,noatime,writeback":   "rw nosuid nodev noexec",
		"user,exec,ro,_netdev,suid": "ro nosuid nodev -noexec",
	} {
		h.setFstab(t, line(options))
		h.run(t, asUser("mount "+dir+"; grep hello "+dir+"/plan"))
		h.hasOptions(t, dir, want)
		h.run(t, asUser("umount "+dir+"; if findmnt "+dir+"; then exit 1; fi"))
	}
	h.setFstab(t, line("user,sync"))
	h.refuses(t, asUser("mount "+dir), "only root can mount with the option sync")
}

func testRemount(t *testing.T, h host, masters string) {
	const dir = "/mnt/gfs"
	for _, c := range []struct{ fstab, mount, keeps string }{
		{masters + " /mnt/gfs gfs keys=/root/keys,writeback,allow_other,noexec,_netdev 0 0", "mount /mnt/gfs", "nosuid nodev noexec allow_other"},
		{"", "mount -t gfs " + masters + " /mnt/gfs -o keys=/root/keys,allow_suid,nodev,noatime", "-nosuid nodev noatime"},
		{"", "gfsctl mount /mnt/gfs --keys keys --allow-other --masters " + masters, "nosuid nodev allow_other"},
	} {
		h.setFstab(t, c.fstab)
		if said := h.run(t, c.mount+" >/dev/null; echo one >/mnt/gfs/notes; mount -o remount,ro /mnt/gfs 2>&1"); said != "" {
			t.Errorf("after %s, a remount says: %s", c.mount, said)
		}
		h.hasOptions(t, dir, "ro "+c.keeps)
		h.refuses(t, "touch /mnt/gfs/notes", "Read-only file system")
		cluster.Contains(t, h.run(t, "mount -o remount,rw,timeout=5s /mnt/gfs 2>&1"), "leaves timeout as it was")
		h.hasOptions(t, dir, "rw "+c.keeps)
		cluster.Contains(t, h.run(t, "echo two >>/mnt/gfs/notes; cat /mnt/gfs/notes; umount /mnt/gfs"), "one\ntwo\n")
	}
	h.setFstab(t, masters+" /mnt/gfs gfs keys=/root/keys,ro 0 0")
	h.run(t, "mount /mnt/gfs; mount -o remount,rw /mnt/gfs; rm /mnt/gfs/notes; umount /mnt/gfs")
	h.refuses(t, "mount -t gfs -o remount,ro "+masters+" /mnt", "gfs is not mounted at /mnt")
}

// testClusterDown has a timeout that is longer than the host's patience, so any wait for the cluster fails it.
func testClusterDown(t *testing.T, h host, c *cluster.Cluster) {
	h.setFstab(t, c.MasterList()+" /mnt/gfs gfs keys=/root/keys,timeout=1h 0 0")
	h.run(t, "mount /mnt/gfs")
	c.Masters[0].Kill()
	if said := h.run(t, "mount -o remount,ro /mnt/gfs 2>&1; umount /mnt/gfs 2>&1"); said != "" {
		t.Errorf("with nothing to commit, the helpers say: %s", said)
	}
	h.refuses(t, "mount -o wait=100ms /mnt/gfs", "no leader")
	c.Masters[0].Start()
	h.run(t, "mount -o wait=1h /mnt/gfs; grep hello /mnt/gfs/greeting; umount /mnt/gfs")
}
