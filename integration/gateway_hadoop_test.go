package integration

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// Hadoop 3.3.4 takes each of these fields without checking that it is there.
func TestGatewayLocatesBlocksForOlderHadoop(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	shellIn(t, s.Cluster, s.A, `for block in 0 1 5; do dd if=/dev/urandom of=f bs=4k count=1 seek=$block conv=notrunc; done`)
	var reply struct {
		LocatedBlocks struct {
			FileLength                               int
			IsUnderConstruction, IsLastBlockComplete *bool
			LocatedBlocks                            []struct {
				StartOffset  int
				IsCorrupt    *bool
				Block        struct{ BlockID, GenerationStamp, NumBytes *int }
				StorageTypes []string
				Locations    []struct {
					HostName, IPAddr, NetworkLocation string
					XferPort                          int
					InfoPort, IPCPort                 *int
				}
			}
		}
	}
	g.decode("GET /f?op=GET_BLOCK_LOCATIONS&offset=100&length=30000", &reply)
	file, got := reply.LocatedBlocks, ""
	if file.FileLength != 24576 || file.IsUnderConstruction == nil || file.IsLastBlockComplete == nil {
		t.Errorf("the file: %+v", file)
	}
	for _, b := range file.LocatedBlocks {
		if b.IsCorrupt == nil || b.Block.BlockID == nil || b.Block.GenerationStamp == nil || b.Block.NumBytes == nil || len(b.StorageTypes) != len(b.Locations) {
			t.Fatalf("a block: %+v", b)
		}
		got += fmt.Sprintf("%d+%d on %d, ", b.StartOffset, *b.Block.NumBytes, len(b.Locations))
		for _, l := range b.Locations {
			if s.At(fmt.Sprint(l.IPAddr, ":", l.XferPort)) == nil || l.HostName != l.IPAddr || l.InfoPort == nil || l.IPCPort == nil || l.NetworkLocation != "/default-rack" {
				t.Errorf("a chunkserver: %+v", l)
			}
		}
	}
	if want := "100+8092 on 3, 8192+12288 on 0, 20480+4096 on 3, "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	g.throws("GET /absent?op=GET_BLOCK_LOCATIONS", "404 FileNotFoundException")
}

// createAsHadoop takes both steps of a CREATE, and sends no data until finish is called.
func (g *webHDFS) createAsHadoop(name string) (finish func(data string)) {
	request := "PUT " + name + "?op=CREATE&overwrite=true&permission=644&replication=3"
	g.send(request+"&noredirect=true", "")
	conn := g.beginUpload(request, "Transfer-Encoding: chunked", "")
	return func(data string) {
		g.t.Helper()
		_, err := fmt.Fprintf(conn, "%x\r\n%s\r\n0\r\n\r\n", len(data), data)
		cluster.Must(g.t, err)
		if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || reply.StatusCode != http.StatusCreated {
			g.t.Fatalf("%s: %v, %v", request, reply, err)
		}
	}
}

// FileSystem.create(fs, path, permission) sets the mode before it writes.
func TestGatewayChangesAFileThatIsBeingUploaded(t *testing.T) {
	cluster.NeedRoot(t)
	s := cluster.Shared(t)
	root := startGateway(t, s.Cluster, s.Home)
	g := root.as("nobody")
	cluster.Must(t, os.Chmod(s.A, 0o777))
	has := func(name, want string) {
		t.Helper()
		printsExactly(t, shellIn(t, s.Cluster, s.B, `stat --printf '%a %U ' `+name+`; cat `+name), want)
	}

	finish := g.createAsHadoop("/new")
	g.send("PUT /new?op=SETXATTR&xattr.name=user.colour&xattr.value=red&flag=CREATE", "")
	g.send("PUT /new?op=SETPERMISSION&permission=400", "")
	g.answers("PUT /new?op=SETREPLICATION&replication=2", `{"boolean":true}`)
	g.throws("PUT /new?op=SETOWNER&owner=root", "403 AccessControlException")
	root.as("daemon").throws("PUT /new?op=SETPERMISSION&permission=777", "404 FileNotFoundException")
	holdsNames(t, s.A, "")
	finish("secret")
	has("new", "400 nobody secret")
	g.answers("GET /new?op=GETXATTRS", `{"XAttrs":[{"name":"user.colour","value":"\"red\""}]}`)
	if info := ctlReport[ctlInfo](t, s.Cluster, 0, "info", s.A+"/new"); info.Copies != 2 {
		t.Errorf("it has %d copies", info.Copies)
	}

	// The change is meant for the new contents, and must not open the old.
	finish = root.createAsHadoop("/new")
	root.send("PUT /new?op=SETPERMISSION&permission=664", "")
	root.send("PUT /new?op=SETOWNER&owner=daemon", "")
	has("new", "400 nobody secret")
	finish("public")
	has("new", "664 daemon public")

	// An upload that hangs does not take the changes from the one that is sent in its place.
	g.createAsHadoop("/retried")
	g.send("PUT /retried?op=SETPERMISSION&permission=640", "")
	g.send("PUT /retried?op=CREATE", "again")
	g.send("PUT /retried?op=SETPERMISSION&permission=600", "")
	has("retried", "600 nobody again")
}
