//go:build deploy

package deploy

import (
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// testUnmountCommits unmounts as systemd does, and then takes the process away, as
// a shutdown does. The network is down at first, so the commit cannot be there by luck.
func testUnmountCommits(t *testing.T, h host, masters string, other host) {
	h.run(t, `mkdir /mnt/back
		mount -t gfs `+masters+` /mnt/back -o keys=/root/gfs-keys,writeback
		pid=$(cat /var/log/gfs/mounts/back-*.pid)
		mkdir /mnt/back/queued; echo first > /mnt/back/queued/first
		ip link set eth0 down
		(sleep 1; ip link set eth0 up) &
		echo last > /mnt/back/queued/last
		umount /mnt/back -c
		kill -9 $pid || true
		wait`)
	cluster.Contains(t, other.run(t, "cat /mnt/gfs/queued/last"), "last\n")
}

func testCompletions(t *testing.T, h host) {
	for shell, script := range map[string]string{
		"bash": `. /usr/share/bash-completion/completions/gfsctl; complete -p gfsctl`,
		"zsh":  `zsh -fc 'autoload compinit; compinit -uD; echo $_comps[gfsctl]' | grep _gfsctl`,
		"fish": `fish -c 'complete -C "gfsctl stat"' | grep status; fish -c 'complete -C "masterd --dead"' | grep dead-after`,
	} {
		t.Run(shell, func(t *testing.T) {
			cluster.NeedProgram(t, shell, shell)
			h.run(t, script)
		})
	}
}

// testArchive runs each program in a root that has no libraries.
func testArchive(t *testing.T, h host) {
	h.run(t, "sha256sum -c SHA256SUMS; mkdir bare; tar -C bare --strip-components=1 -xf gfs_*.tar.gz")
	version := strings.TrimPrefix(h.run(t, "gfsctl version"), "gfsctl")
	if strings.Contains(version, "devel") {
		t.Errorf("the release does not name its commit:%s", version)
	}
	for _, program := range []string{"gfsctl", "masterd", "chunkd", "gfsmr", "s3d", "gfs-csi"} {
		cluster.Contains(t, h.run(t, "chroot bare /bin/"+program+" --version"), program+version, "protocols")
	}
}

func testUpgradeAndPurge(t *testing.T, h host) {
	const state = "cat /etc/gfs/*.env /run/units/gfs-chunkd.pid; systemctl is-active gfs-chunkd"
	if before := h.run(t, state); h.run(t, "dpkg -i gfs.deb >&2; "+state) != before {
		t.Error("installing again changed the settings, or restarted a daemon")
	}
	const kept = "find /var/lib/gfs /etc/gfs/keys -type f -user gfs | sort | xargs sha256sum"
	before := h.run(t, "umount /mnt/gfs; systemctl stop gfs-chunkd; "+kept)
	cluster.Contains(t, before, "/var/lib/gfs/master/", "/var/lib/gfs/chunks/", "/etc/gfs/keys/master.pem")
	h.run(t, `systemctl is-active gfs-gateway
		dpkg --remove gfs
		if systemctl is-active gfs-gateway; then exit 1; fi
		test -e /etc/gfs/cluster.env
		dpkg --purge gfs
		test ! -e /etc/gfs/cluster.env -a ! -e /usr/bin/gfsctl -a -z "$(find /etc/systemd -name 'gfs-*')"`)
	if h.run(t, kept) != before {
		t.Error("purging changed the data or the keys")
	}
}
