package deploy

import (
	"os"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func testUpdatedb(t *testing.T, h host, masters string) {
	cluster.NeedProgram(t, "updatedb.plocate", "plocate")
	// /mnt is a tmpfs, which updatedb skips.
	h.run(t, "mkdir -p /home/crawled/gfs; touch /home/crawled/local; mount -t gfs "+masters+" /home/crawled/gfs -o keys=/root/keys")
	defer h.run(t, "umount /home/crawled/gfs")
	crawls := func() bool {
		found := h.run(t, "updatedb.plocate --prune-bind-mounts no -l no -U /home/crawled -o /tmp/names; plocate -d /tmp/names crawled; rm /tmp/names")
		cluster.Contains(t, found, "/home/crawled/local")
		return strings.Contains(found, "greeting")
	}
	if crawls() {
		t.Error("updatedb crawls a mount")
	}
	h.run(t, "cp /var/lib/dpkg/info/gfs.post{inst,rm} .; dpkg --purge gfs")
	if changed := h.run(t, "dpkg --verify plocate"); strings.Contains(changed, "updatedb.conf") || !crawls() {
		t.Errorf("purging did not give updatedb its settings back: %s", changed)
	}

	// The same files, packed again, stand in for a plocate that is installed after gfs.
	h.run(t, `mkdir -p plocate/DEBIAN
		cp --parents /etc/updatedb.conf /usr/sbin/updatedb.plocate /usr/bin/plocate plocate
		dpkg-query -W -f 'Package: plocate\nVersion: ${Version}\nArchitecture: all\nMaintainer: nobody\nDescription: a copy\n' plocate >plocate/DEBIAN/control
		echo /etc/updatedb.conf >plocate/DEBIAN/conffiles
		dpkg-deb -Znone --build plocate
		rm /var/lib/dpkg/info/plocate.p*; dpkg --purge plocate
		dpkg -i gfs.deb; test ! -e /etc/updatedb.conf
		dpkg -i plocate.deb`)
	if crawls() {
		t.Error("an updatedb that was installed later crawls a mount")
	}

	for before, after := range map[string]string{
		"PRUNEFS = \"nfs\" # Ours.\n":            "PRUNEFS = \"nfs\" # Ours.\n",
		"PRUNEFS=\"nfs fuse.gfs\"\n":             "PRUNEFS=\"nfs fuse.gfs\"\n",
		"PRUNEFS=\"fuse.gfs2\"\n":                "PRUNEFS=\"fuse.gfs2\"\n",
		"#PRUNEFS=\"fuse.gfs\"\nPRUNEPATHS=\"\"": "#PRUNEFS=\"fuse.gfs\"\nPRUNEPATHS=\"\"\nPRUNEFS=\"\"\n",
	} {
		cluster.Must(t, os.WriteFile(h.path("/etc/updatedb.conf"), []byte(before), 0o644))
		if h.run(t, "./gfs.postinst configure; ./gfs.postinst configure"); crawls() {
			t.Errorf("from the settings %q, updatedb crawls a mount", before)
		}
		if got := h.run(t, "./gfs.postrm purge >/dev/null; cat /etc/updatedb.conf"); got != after {
			t.Errorf("from the settings %q, purging leaves %q", before, got)
		}
	}
}
