package integration

import (
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

const (
	webTrue  = `{"boolean":true}`
	webFalse = `{"boolean":false}`
)

type webStatus struct {
	PathSuffix, Type, Symlink, Owner, Permission      string
	Length, Replication, ModificationTime, AccessTime int64
}

type webListing struct {
	FileStatuses struct{ FileStatus []webStatus }
}

func (g *webHDFS) status(path string) webStatus {
	g.t.Helper()
	var reply struct{ FileStatus webStatus }
	g.decode("GET "+path+"?op=GETFILESTATUS", &reply)
	return reply.FileStatus
}

func TestGatewayRenamesAndDeletesAsHDFSDoes(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	g.send("PUT /a?op=CREATE", "a")
	g.send("PUT /b?op=CREATE", "b")
	for _, step := range [][2]string{
		{"PUT /d/e?op=MKDIRS", webTrue},
		{"PUT /d/e/?op=MKDIRS", webTrue},
		{"PUT /a?op=RENAME&destination=/b", webFalse},
		{"PUT /a?op=RENAME&destination=/absent/a", webFalse},
		{"PUT /absent?op=RENAME&destination=/c", webFalse},
		{"PUT /d?op=RENAME&destination=/d/e", webFalse},
		{"PUT /a?op=RENAME&destination=/a", webTrue},
		{"PUT /a?op=RENAME&destination=/d", webTrue},
		{"DELETE /absent?op=DELETE&recursive=true", webFalse},
		{"DELETE /?op=DELETE&recursive=true", webFalse},
	} {
		g.answers(step[0], step[1])
	}
	g.throws("PUT /b?op=MKDIRS", "403 FileAlreadyExistsException")
	g.throws("PUT /b/c?op=MKDIRS", "403 ParentNotDirectoryException")
	g.throws("GET /b/c?op=GETFILESTATUS", "404 FileNotFoundException")
	g.throws("DELETE /d?op=DELETE", "403 PathIsNotEmptyDirectoryException")
	g.throws("PUT /d/a?op=RENAME&destination=/b&renameoptions=NONE", "403 FileAlreadyExistsException")
	holdsText(t, s.A+"/b", "b")
	g.answers("PUT /d/a?op=RENAME&destination=/b&renameoptions=OVERWRITE", "")
	holdsText(t, s.A+"/b", "a")
	g.answers("GET /?op=GETCONTENTSUMMARY",
		`{"ContentSummary":{"directoryCount":3,"ecPolicy":"","fileCount":1,"length":1,"quota":-1,"spaceConsumed":3,"spaceQuota":-1}}`)
	g.answers("DELETE /d?op=DELETE&recursive=true", webTrue)
	holdsNames(t, s.A, "b")
}

func TestGatewayShowsAndKeepsQuotas(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	g.send("PUT /d/f?op=CREATE", "four")
	cluster.Must(t, s.Client().SetQuota(t.Context(), s.Home+"/d", fs.Quota{Bytes: 10, Files: 5}))
	g.answers("GET /d?op=GETQUOTAUSAGE", `{"QuotaUsage":{"fileAndDirectoryCount":2,"quota":6,"spaceConsumed":12,"spaceQuota":30}}`)
	if status, text := g.call("PUT /d/g?op=CREATE", "more than fits"); status != 403 || !strings.Contains(text, "DSQuotaExceededException") {
		t.Errorf("got %d %s", status, text)
	}
	holdsNames(t, s.A+"/d", "f")
	cluster.Must(t, s.Client().SetQuota(t.Context(), s.Home+"/d", fs.Quota{Bytes: 1 << 62, Files: 1<<63 - 1}))
	g.answers("GET /d?op=GETQUOTAUSAGE", `{"QuotaUsage":{"fileAndDirectoryCount":2,"quota":9223372036854775807,"spaceConsumed":12,"spaceQuota":9223372036854775807}}`)
}

func TestGatewayListsInBatches(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	client := s.ClientWith(fs.Config{Writeback: true})
	const count = 1100
	for i := range count {
		name := fmt.Sprintf("%s/%04d", s.Home, i)
		if i == 999 { // It would end the first batch.
			name += "\xff"
		}
		cluster.Must(t, client.WriteFile(t.Context(), name, nil, 0o644))
	}
	cluster.Must(t, client.Close())
	var whole, file webListing
	g.decode("GET ?op=LISTSTATUS", &whole)
	var batched []webStatus
	batches := 0
	for after, more := "", true; more && batches < 9; batches++ {
		var reply struct {
			DirectoryListing struct {
				PartialListing   webListing
				RemainingEntries int
			}
		}
		g.decode("GET /?op=LISTSTATUS_BATCH&startAfter="+url.QueryEscape(after), &reply)
		batched = append(batched, reply.DirectoryListing.PartialListing.FileStatuses.FileStatus...)
		after, more = batched[len(batched)-1].PathSuffix, reply.DirectoryListing.RemainingEntries > 0
	}
	if batches != 2 || len(batched) != count || fmt.Sprint(batched) != fmt.Sprint(whole.FileStatuses.FileStatus) {
		t.Errorf("%d batches had %d names, and the whole listing %d", batches, len(batched), len(whole.FileStatuses.FileStatus))
	}
	if g.decode("GET /0007?op=LISTSTATUS", &file); fmt.Sprint(file.FileStatuses.FileStatus) != fmt.Sprint([]webStatus{g.status("/0007")}) {
		t.Errorf("a file is listed as %v", file)
	}
	g.throws("GET /absent?op=LISTSTATUS", "404 FileNotFoundException")
}

func TestGatewaySetsAttributes(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	g.send("PUT /f?op=CREATE&permission=600&replication=1", "text")
	if got := g.status("/f"); got.Permission != "600" || got.Replication != 1 || got.Length != 4 || got.Type != "FILE" {
		t.Errorf("created as %+v", got)
	}
	g.answers("PUT /f?op=SETPERMISSION&permission=1640", "")
	g.answers("PUT /f?op=SETTIMES&modificationtime=1500&accesstime=7", "")
	g.answers("PUT /f?op=SETTIMES&modificationtime=-1&accesstime=9", "")
	g.answers("PUT /f?op=SETREPLICATION&replication=2", webTrue)
	g.answers("PUT /?op=SETREPLICATION&replication=2", webFalse)
	if got := g.status("/f"); got.Permission != "1640" || got.Replication != 2 || got.ModificationTime != 1500 || got.AccessTime != 9 {
		t.Errorf("changed to %+v", got)
	}
	if info, err := os.Stat(s.A + "/f"); err != nil || info.Mode() != 0o640|os.ModeSticky || info.ModTime().UnixMilli() != 1500 {
		t.Errorf("the mount has %v, %v", info, err)
	}

	g.answers("GET /f?op=LISTXATTRS", `{"XAttrNames":"[]"}`)
	g.answers("PUT /f?op=SETXATTR&xattr.name=user.a&xattr.value=0x6869&flag=CREATE", "")
	g.throws("PUT /f?op=SETXATTR&xattr.name=user.a&flag=CREATE", "403 IOException")
	g.throws("PUT /f?op=SETXATTR&xattr.name=user.b&flag=REPLACE", "403 IOException")
	cluster.Must(t, unix.Setxattr(s.A+"/f", "user.b", []byte{0xff}, 0))
	g.answers("GET /f?op=GETXATTRS", `{"XAttrs":[{"name":"user.a","value":"\"hi\""},{"name":"user.b","value":"0s/w=="}]}`)
	g.answers("GET /f?op=GETXATTRS&xattr.name=user.b&encoding=hex", `{"XAttrs":[{"name":"user.b","value":"0xff"}]}`)
	g.answers("PUT /f?op=REMOVEXATTR&xattr.name=user.a", "")
	g.throws("GET /f?op=GETXATTRS&xattr.name=user.a", "403 IOException")
	g.answers("GET /f?op=LISTXATTRS", `{"XAttrNames":"[\"user.b\"]"}`)
}

func TestGatewayKeepsAUserFromAnothersFiles(t *testing.T) {
	cluster.NeedRoot(t)
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	nobody := g.as("nobody")
	g.send("PUT /open?op=MKDIRS&permission=777", "")
	g.send("PUT /open/secret?op=CREATE&permission=600", "secret")
	g.send("PUT /public?op=CREATE", "public")
	nobody.send("PUT /open/own?op=CREATE", "own")
	if owner := g.status("/open/own").Owner; owner != "nobody" {
		t.Errorf("the owner is %q", owner)
	}
	for _, request := range []string{
		"GET /open/secret?op=OPEN", "GET /open/secret?op=GETFILECHECKSUM", "POST /open/secret?op=APPEND",
		"PUT /open/secret?op=CREATE&overwrite=true", "POST /open/own?op=CONCAT&sources=/open/secret",
		"POST /open/own?op=CONCAT&sources=/public", "PUT /new?op=CREATE", "DELETE /public?op=DELETE",
		"PUT /open/own?op=SETOWNER&owner=root", "GET /?op=CHECKACCESS&fsaction=-w-", "GET /public?op=CHECKACCESS&fsaction=rw-",
	} {
		nobody.throws(request, "403 AccessControlException")
	}
	holdsText(t, s.A+"/open/own", "own")
	nobody.answers("GET /open?op=CHECKACCESS&fsaction=rwx", "")
	for _, claim := range []string{"user.name=root", "doas=root", "user.name=nobody&doas=root", "USER.NAME=root", "delegation=" + g.token} {
		nobody.throws("GET /open/secret?op=OPEN&"+claim, "403 AccessControlException")
	}
	nobody.answers("GET /public?op=OPEN&user.name=nobody", "public")
	g.throws("GET /public?op=OPEN&doas=nobody", "403 AccessControlException")
	g.as("no-such-user").throws("GET /public?op=OPEN", "403 AccessControlException")
	g.answers("PUT /open/secret?op=SETOWNER&owner=nobody&group=4242", "")
	nobody.answers("GET /open/secret?op=OPEN", "secret")
}

func TestGatewayRefusesBadRequests(t *testing.T) {
	s := cluster.Shared(t)
	cluster.Succeed(t, s.Command("sh", "-c", `cd "$0"; echo outside >secret; mkdir root; cd root; echo inside >f
		ln -s ../secret relative; ln -s "$1/secret" absolute; ln -s .. up`, s.A, s.Home))
	g := startGateway(t, s.Cluster, s.Home+"/root")
	for _, path := range []string{"/relative", "/absolute", "/up/secret"} {
		g.throws("GET "+path+"?op=OPEN", "404 FileNotFoundException")
	}
	for _, request := range []string{
		"GET /%2e%2e/secret?op=OPEN", "GET /..%2fsecret?op=OPEN", "GET /../secret?op=OPEN", "GET /a%00?op=OPEN",
		"PUT /f?op=RENAME&destination=/../f", "PUT /f?op=RENAME&destination=g", "PUT /f?op=RENAME",
		"POST /f?op=CONCAT&sources=/../secret", "POST /f?op=CONCAT", "GET /f", "GET /f?op=DELETE", "GET /f?op=OPEN&offset=-1",
		"GET /f?op=OPEN&length=many", "GET /f?op=OPEN&x=%zz", "PUT /f?op=CREATE&overwrite=yes", "PUT /g?op=CREATE&replication=10",
		"PUT /f?op=SETPERMISSION&permission=4755", "PUT /f?op=SETOWNER", "PUT /f?op=SETOWNER&owner=no-such-user",
		"PUT /f?op=SETXATTR&xattr.name=user.a&xattr.value=0xzz", "PUT /" + strings.Repeat("n", 256) + "?op=CREATE",
	} {
		g.throws(request, "400 IllegalArgumentException")
	}
	g.throws("PUT /f?op=SETACL", "400 UnsupportedOperationException")
	g.answers("GET /up/f?op=OPEN", "inside\n")
	holdsNames(t, s.A, "root secret")
	holdsNames(t, s.A+"/root", "absolute f relative up")

	r := s.TryCtl("gateway", "--listen", "127.0.0.1:0", "--root", s.Home+"/secret")
	if r.Code != 1 || !strings.Contains(r.Stderr, "--root must be a directory") {
		t.Errorf("exporting a file: %+v", r)
	}
}
