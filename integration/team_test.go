package integration

import (
	"fmt"
	"os"
	"regexp"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// TestTeamPage follows docs/team.md, on a machine whose users and services only the test sees.
func TestTeamPage(t *testing.T) {
	cluster.NeedRoot(t)
	for program, pkg := range map[string]string{"smbd": "samba and samba-vfs-modules", "smbclient": "smbclient", "setfacl": "acl", "useradd": "passwd"} {
		cluster.NeedProgram(t, program, pkg)
	}
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	here, other, blocks := c.Mount("--allow-other"), c.Mount(), t.TempDir()
	cluster.Must(t, os.Chmod(c.Keys, 0o700)) // People have no keys.
	page, err := os.ReadFile("../docs/team.md")
	cluster.Must(t, err)
	for i, block := range regexp.MustCompile("(?s)```[a-z]+\n(.*?)```").FindAllSubmatch(page, -1) {
		cluster.Must(t, os.WriteFile(fmt.Sprintf("%s/%02d", blocks, i), block[1], 0o644))
	}
	cluster.Succeed(t, c.Command("unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "bash", "testdata/team.sh", blocks, here.Path, other.Path))
}
