package integration

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// startGanesha runs nfs-ganesha with the shipped configuration, beside an rpcbind
// of its own. Both keep their state in memory that only they see.
func startGanesha(t *testing.T, c *cluster.Cluster, path string) *service {
	shipped, err := os.ReadFile("../tools/nfs/ganesha.conf")
	cluster.Must(t, err)
	config := t.TempDir() + "/ganesha.conf"
	cluster.Must(t, os.WriteFile(config, []byte(strings.ReplaceAll(string(shipped), "= /gfs;", "= "+path+";")+"NFSv4 { Graceless = true; }\n"), 0o644))
	cmd := c.Command("unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec", `
		mount -t tmpfs none /run; mount -t tmpfs none /var/lib/nfs
		mkdir /run/rpcbind /var/lib/nfs/ganesha
		rpcbind
		exec ganesha.nfsd -F -L STDOUT -f "$0" -p /run/ganesha.pid`, config)
	s := startService(t, cmd, "NFS SERVER INITIALIZED")
	t.Cleanup(s.kill)
	return s
}

func buildNFSClient(t *testing.T, c *cluster.Cluster, name string) string {
	program := t.TempDir() + "/" + name
	if out, err := c.Command("cc", "-o", program, "testdata/"+name+".c", "-lnfs").CombinedOutput(); err != nil {
		cluster.Unable(t, "install gcc and libnfs-dev: %v\n%s", err, out)
	}
	return program
}

// listWhileRemoving has names go from the start of a directory between the batches
// of a listing, as rm -r does. Ganesha opens the directory again for each batch.
func listWhileRemoving(t *testing.T, c *cluster.Cluster, export string, m *cluster.Mount) {
	const staying, going = 500, 30
	lister := buildNFSClient(t, c, "nfs_listing")
	cluster.Must(t, os.Mkdir(m.Join("long"), 0o755))
	for i := range staying {
		cluster.Must(t, os.WriteFile(m.Join(fmt.Sprint("long/stay", i)), nil, 0o644))
	}
	for _, version := range []string{"3", "4"} {
		args := []string{export + "?version=" + version, "/long"}
		for i := range going {
			args = append(args, m.Join(fmt.Sprint("long/go", i)))
			cluster.Must(t, os.WriteFile(args[len(args)-1], nil, 0o644))
		}
		if got := strings.Count(cluster.Succeed(t, c.Command(lister, args...)), "stay"); got != staying {
			t.Errorf("version %s listed %d of %d lasting names", version, got, staying)
		}
	}
}

func TestNFSReexport(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "ganesha.nfsd", "nfs-ganesha and nfs-ganesha-vfs")
	cluster.NeedProgram(t, "nfs-cp", "libnfs-utils")
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	opener := buildNFSClient(t, c, "nfs_handles")
	exported, other := c.Mount("--allow-other"), c.Mount()
	cluster.Must(t, os.Mkdir(other.Join("d"), 0o777))
	cluster.Must(t, os.Chmod(other.Join("d"), 0o777))
	server := startGanesha(t, c, exported.Path)
	export := "nfs://127.0.0.1" + exported.Path

	data, local := cluster.Bytes(3, 3<<20+5), t.TempDir()+"/local"
	// libnfs 4.0 cannot encode a write of 4 KiB for version 4, whatever the server.
	for version, written := range map[string][]byte{"3": data, "4": data[:3000]} {
		cluster.Must(t, os.WriteFile(local, written, 0o644))
		name, query := "/d/v"+version, "?uid=1234&gid=1234&version="+version
		cluster.Succeed(t, c.Command("nfs-cp", local, export+name+query))
		holdsText(t, other.Path+name, string(written))
		if info, err := os.Stat(other.Path + name); err != nil || info.Sys().(*syscall.Stat_t).Uid != 1234 {
			t.Errorf("version %s made %+v, %v", version, info, err)
		}
		cluster.Must(t, os.WriteFile(other.Path+name, data, 0o644))
		if got := cluster.Succeed(t, c.Command("nfs-cat", export+name+query)); got != string(data) {
			t.Errorf("version %s read back %d bytes that differ", version, len(got))
		}
		// What another mount changes is seen at once.
		cluster.Succeed(t, c.Command("nfs-ls", export+"/d"+query))
		cluster.Must(t, os.WriteFile(other.Path+name, []byte("changed"), 0o644))
		cluster.Must(t, os.WriteFile(other.Path+name+"-new", nil, 0o644))
		if got := cluster.Succeed(t, c.Command("nfs-cat", export+name+query)); got != "changed" {
			t.Errorf("version %s read %.20q after a change", version, got)
		}
		if got := cluster.Succeed(t, c.Command("nfs-ls", export+"/d"+query)); !strings.Contains(got, "v"+version+"-new") {
			t.Errorf("version %s listed:\n%s", version, got)
		}
	}
	listWhileRemoving(t, c, export, other)
	shellIn(t, c, other.Join("d"), "echo old >past; gfsctl snapshot create . .snapshot/s; rm past")
	for _, version := range []string{"3", "4"} {
		printsExactly(t, cluster.Succeed(t, c.Command("nfs-cat", export+"/d/.snapshot/s/past?version="+version)), "old")
	}
	cluster.Succeed(t, c.Command("nfs-cp", local, export+"/d/by-root"))
	if info, err := os.Stat(other.Join("d/by-root")); err != nil || info.Sys().(*syscall.Stat_t).Uid == 0 {
		t.Errorf("root is not squashed: %v", err)
	}
	// A connection to this address also comes from it.
	cluster.Succeed(t, c.Command("ip", "address", "replace", "127.0.0.2/32", "dev", "lo"))
	if r := cluster.Run(t, c.Command("nfs-ls", "nfs://127.0.0.2"+exported.Path)); !strings.Contains(r.Stdout+r.Stderr, "ACCES") {
		t.Errorf("a client that is not listed: %+v", r)
	}

	cluster.Must(t, os.WriteFile(other.Join("d/held"), []byte("held"), 0o644))
	client := c.Command(opener, export, "/d/held")
	ask, err := client.StdinPipe()
	cluster.Must(t, err)
	replies, err := client.StdoutPipe()
	cluster.Must(t, err)
	cluster.Must(t, client.Start())
	t.Cleanup(func() { _ = client.Wait() })
	lines := bufio.NewScanner(replies)
	reads := func(when, want string) {
		t.Helper()
		if fmt.Fprintln(ask); !lines.Scan() || !strings.HasPrefix(lines.Text(), want) {
			t.Fatalf("%s, the handle gave %q, want %q", when, lines.Text(), want)
		}
	}
	reads("at first", "held")
	// A remount makes the kernel forget every inode that is not in use.
	restart := func() {
		server.kill()
		cluster.Eventually(t, "ganesha to end", func() bool {
			conn, err := net.Dial("tcp", "127.0.0.1:2049")
			return err != nil || conn.Close() != nil
		})
		cluster.Must(t, syscall.Mount("", exported.Path, "", syscall.MS_REMOUNT|syscall.MS_NOSUID|syscall.MS_NODEV, ""))
		server = startGanesha(t, c, exported.Path)
	}
	cluster.Must(t, os.Rename(other.Join("d/held"), other.Join("moved")))
	restart()
	reads("after a rename and a restart", "held")
	cluster.Must(t, os.Remove(other.Join("moved")))
	cluster.Must(t, os.WriteFile(other.Join("moved"), []byte("another"), 0o644))
	restart()
	reads("after its file was deleted", "error")
}
