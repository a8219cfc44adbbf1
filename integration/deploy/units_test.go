package deploy

import (
	"regexp"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// testUnits has systemd plan a boot of a server whose disks are on the network, and which mounts its cluster.
func testUnits(t *testing.T, h host) {
	cluster.NeedProgram(t, "systemd-analyze", "systemd")
	h.setFstab(t,
		"/dev/sdb /var/lib/gfs ext4 _netdev 0 0",
		"/dev/sdc /srv/gfs/disk-1 ext4 _netdev,nofail 0 0",
		"/dev/sdd /srv/gfs/disk2 ext4 nofail 0 0",
		`10.0.0.1:7301,10.0.0.2:7301 /mnt/our\040files gfs keys=/etc/gfs/keys,_netdev,nofail 0 0`,
		"10.0.0.1:7301 /srv/gfs/mounted/ fuse.gfs keys=/etc/gfs/keys 0 0",
		"/srv/gfs/mounted/team /srv/gfs/export none bind,_netdev 0 0",
		"/dev/sde none swap sw 0 0")
	h.run(t, "systemctl enable gfs-masterd gfs-chunkd gfs-gateway gfs-s3d remote-fs.target")
	// At this level, it also prints what it knows of each unit.
	plan := h.try(t, "SYSTEMD_LOG_LEVEL=debug systemd-analyze verify --man=no --generators=yes multi-user.target gfs-{masterd,chunkd,gateway,s3d}.service")
	if cycles := regexp.MustCompile(`.*Found (ordering cycle|dependency) on.*`).FindAllString(plan.Stderr, -1); cycles != nil || plan.Code != 0 {
		t.Errorf("systemd-analyze ends with status %d, and finds these cycles:\n%s", plan.Code, strings.Join(cycles, "\n"))
	}
	for _, unit := range []string{"gfs-masterd", "gfs-chunkd"} {
		_, described, _ := strings.Cut(plan.Stdout, "-> Unit "+unit+".service:")
		described, _, _ = strings.Cut(described, "-> Unit ")
		cluster.Contains(t, strings.Join(regexp.MustCompile(`(Before|After): \S+`).FindAllString(described, -1), "\n"),
			"After: var-lib-gfs.mount", `After: srv-gfs-disk\x2d1.mount`, "After: srv-gfs-disk2.mount",
			`Before: mnt-our\x20files.mount`, "Before: srv-gfs-mounted.mount", "Before: systemd-user-sessions.service")
	}
	for _, unit := range []string{"gfs-masterd", "gfs-chunkd", "gfs-gateway", "gfs-s3d"} {
		file := "/lib/systemd/system/" + unit + ".service"
		if said := h.run(t, "systemd-analyze verify --man=no "+file+" 2>&1"); strings.Contains(said, "gfs") {
			t.Errorf("%s: %s", unit, said)
		}
		h.run(t, "systemd-analyze security --offline=true --threshold=20 "+file)
	}
}
