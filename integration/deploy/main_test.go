// Package deploy tests the Debian package, on hosts that are namespaces of this machine.
// With the tag deploy, it also follows docs/deploy.md, from what make test-deploy builds.
package deploy

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestMain(m *testing.M) { os.Exit(cluster.Main(m, "s3d", "gfs-csi")) }

// TestPackage packs the programs that the tests have built, and installs them on one host.
func TestPackage(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedFUSE(t)
	cluster.NeedProgram(t, "ip", "iproute2")
	cluster.NeedProgram(t, "dpkg-deb", "dpkg")
	h, tree, bin := boot(t, "the host", t.TempDir(), 0), filepath.Join(t.TempDir(), "tree"), os.Getenv("GFS_BIN")
	cluster.Succeed(t, exec.Command("../../tools/packaging/stage", tree, runtime.GOARCH, bin, bin))
	cluster.Succeed(t, exec.Command("dpkg-deb", "-Znone", "--build", tree, h.path("/root/gfs.deb")))
	// Other packages' triggers, such as that which indexes man pages, only take time.
	// And a container's dpkg may be set to leave man pages out.
	h.run(t, "rm -f /var/lib/dpkg/triggers/File /etc/dpkg/dpkg.cfg.d/*; dpkg -i gfs.deb")

	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	cluster.Must(t, os.CopyFS(h.path("/root/keys"), os.DirFS(c.Keys)))
	h.run(t, `mkdir /mnt/gfs
		mount -t gfs `+c.MasterList()+` /mnt/gfs -o keys=/root/keys
		mkdir -m 777 /mnt/gfs/team
		echo hello | tee /mnt/gfs/greeting >/mnt/gfs/team/plan
		umount /mnt/gfs`)
	t.Run("mount options", func(t *testing.T) { testMountOptions(t, h, c.MasterList()) })
	t.Run("confined keys", func(t *testing.T) { testConfinedKeys(t, h, c.MasterList()) })
	t.Run("root", func(t *testing.T) { testRootOption(t, h, c.MasterList()) })
	t.Run("user", func(t *testing.T) { testUserMount(t, h, c.MasterList()) })
	t.Run("remount", func(t *testing.T) { testRemount(t, h, c.MasterList()) })
	t.Run("new program", func(t *testing.T) { testNewProgram(t, h, c.MasterList()) })
	t.Run("cluster down", func(t *testing.T) { testClusterDown(t, h, c) })
	t.Run("units", func(t *testing.T) { testUnits(t, h) })
	t.Run("man pages", func(t *testing.T) { testManPages(t, h) })
	t.Run("notices", func(t *testing.T) { testNotices(t, h) })
	t.Run("updatedb", func(t *testing.T) { testUpdatedb(t, h, c.MasterList()) }) // It purges the package.
}
