package integration

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestGatewayReadsAndWrites(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	data := string(cluster.Bytes(1, 5<<20+17))
	const name = "/new/caf%C3%A9%20a+b;%25%3F%0A%FF"
	onMount := s.A + "/new/café a+b;%?\n\xff"
	if status, text := g.call("PUT "+name+"?op=create", data); status != http.StatusCreated {
		t.Fatal(status, text)
	}
	holdsText(t, onMount, data)
	g.answers("GET "+name+"?OP=Open&offset=4000&length=5000", data[4000:9000])
	g.answers(fmt.Sprint("GET ", name, "?op=OPEN&offset=", len(data)), "")
	g.throws(fmt.Sprint("GET ", name, "?op=OPEN&offset=", len(data)+1), "403 EOFException")
	g.answers("PUT /b?op=CREATE&noredirect=true", `{"Location":"http://`+g.address+`/webhdfs/v1/b?data=true\u0026op=CREATE"}`)

	g.send("POST "+name+"?op=APPEND", data)
	g.answers("GET "+name+"?op=OPEN", data+data)
	g.answers("POST "+name+"?op=TRUNCATE&newlength=3", `{"boolean":true}`)
	g.throws("POST "+name+"?op=TRUNCATE&newlength=4", "400 IllegalArgumentException")
	g.throws("POST "+name+"?op=TRUNCATE", "400 IllegalArgumentException")
	g.throws("PUT "+name+"?op=CREATE", "403 FileAlreadyExistsException")
	holdsText(t, onMount, data[:3])
	g.send("PUT "+name+"?op=CREATE&overwrite=true", "replaced")
	holdsText(t, onMount, "replaced")

	g.throws("PUT /new?op=CREATE&overwrite=true", "403 FileAlreadyExistsException")
	g.throws("PUT "+name+"/below?op=CREATE", "403 ParentNotDirectoryException")
	g.throws("PUT /absent/a?op=CREATE&createparent=false", "404 FileNotFoundException")
	g.throws("POST /absent?op=APPEND", "404 FileNotFoundException")
	g.throws("GET /new?op=OPEN", "404 FileNotFoundException")
	holdsNames(t, s.A, "new")
	holdsNames(t, s.A+"/new", "café a+b;%?\n\xff")
}

func TestGatewayConcatenates(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	for name, text := range map[string]string{"a": "one ", "b": "two ", "c": "", "d/e": "three"} {
		g.send("PUT /"+name+"?op=CREATE", text)
	}
	g.throws("POST /a?op=CONCAT&sources=/b,/a", "400 IllegalArgumentException")
	g.throws("POST /a?op=CONCAT&sources=/b,/absent", "404 FileNotFoundException")
	g.throws("POST /a?op=CONCAT&sources=/b,/d", "404 FileNotFoundException")
	holdsText(t, s.A+"/a", "one ")
	g.answers("POST /a?op=CONCAT&sources=/b,/c,/d/e", "")
	holdsText(t, s.A+"/a", "one two three")
	holdsNames(t, s.A, "a d")
}

func TestGatewayAnswersHeadAndRange(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	g.send("PUT /f?op=CREATE", "0123456789")
	for _, c := range []struct {
		request, header string
		status          int
		body            string
	}{
		{"GET /f?op=OPEN", "Range: bytes=2-4", 206, "234"}, {"GET /f?op=OPEN&offset=5", "Range: bytes=-2", 206, "89"},
		{"GET /f?op=OPEN", "Range: bytes=4-2", 200, "0123456789"}, {"HEAD /f?op=OPEN", "Range: bytes=2-", 206, ""},
		{"HEAD /f?op=OPEN", "Accept: */*", 200, ""}, {"HEAD /absent?op=GETFILESTATUS", "Accept: */*", 404, ""}, {"HEAD /f?op=DELETE", "Accept: */*", 400, ""},
	} {
		if status, body := g.call(c.request, "", c.header); status != c.status || body != c.body {
			t.Errorf("%s with %s gives %d %q", c.request, c.header, status, body)
		}
	}
	g.throws("GET /f?op=OPEN", "416 EOFException", "Range: bytes=10-")
}

// With so many extents, CONCAT takes several steps.
func TestGatewayKeepsASourceThatChangesDuringALargeConcat(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	client, m, g, ctx := c.Client(), c.Mount(), startGateway(t, c, "/"), t.Context()
	put := func(name, text string) error { return client.WriteFile(ctx, name, []byte(text), 0o644) }
	fragments, err := client.Create(ctx, "fragments")
	cluster.Must(t, err)
	for i := range int64(wire.MaxExtents) {
		_, err := fragments.WriteAt([]byte("x"), 2*i)
		cluster.Must(t, err)
	}
	cluster.Must(t, fragments.Close())
	for i, now := range []string{"old and more", "new"} {
		target, source := fmt.Sprint("/target", i), fmt.Sprint("/dir", i, "/source")
		cluster.Must(t, errors.Join(client.Mkdir(ctx, path.Dir(source), 0o755), put(source, "old"), put(target, "")))
		before, err := client.Stat(ctx, source)
		cluster.Must(t, err)
		// The change to the target returns only when this mount has heard of it.
		watched, err := os.Open(m.Join(target))
		cluster.Must(t, err)
		defer watched.Close()
		_, err = watched.Stat()
		cluster.Must(t, err)
		m.Freeze()
		conn := g.beginUpload("POST "+target+"?op=CONCAT&sources="+source+",/fragments", "Content-Length: 0", "")
		cluster.Eventually(t, "the source to be added", func() bool {
			info, err := client.Stat(ctx, target)
			return err == nil && info.Size() > 0
		})
		if len(now) == len("old") { // Only the inode tells this one apart.
			cluster.Must(t, client.Remove(ctx, source))
		}
		cluster.Must(t, errors.Join(put(source, now), client.Chtimes(ctx, source, before.AccessTime(), before.ModTime())))
		m.Thaw()
		if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || reply.StatusCode != http.StatusForbidden {
			t.Errorf("with a source of %q: %v, %v", now, reply, err)
		}
		holdsText(t, m.Join(target), "old"+strings.Repeat("\x00x", wire.MaxExtents)[1:])
		holdsText(t, m.Join(source), now)
	}
}

func TestGatewaysAppendSideBySide(t *testing.T) {
	s := cluster.Shared(t)
	const size = 9 << 20 // Several records.
	cluster.Must(t, os.WriteFile(s.A+"/log", nil, 0o644))
	gateways := []*webHDFS{startGateway(t, s.Cluster, s.Home), startGateway(t, s.Cluster, s.Home)}
	var uploads errgroup.Group
	for i, g := range gateways {
		uploads.Go(func() error {
			reply, err := http.Post("http://"+g.address+"/webhdfs/v1/log?op=APPEND&data=true&delegation="+g.token, "", strings.NewReader(strings.Repeat(strconv.Itoa(i), size)))
			if err != nil {
				return err
			}
			return reply.Body.Close()
		})
	}
	cluster.Must(t, uploads.Wait())
	zeros, ones := strings.Repeat("0", size), strings.Repeat("1", size)
	if got := gateways[0].send("GET /log?op=OPEN", ""); got != zeros+ones && got != ones+zeros {
		t.Errorf("the %d bytes are not one upload and then the other", len(got))
	}
}

// beginUpload sends the head of a request, and the first part of its body.
func (g *webHDFS) beginUpload(request, framing, part string) *net.TCPConn {
	method, target, _ := strings.Cut(request, " ")
	conn, err := net.Dial("tcp", g.address)
	cluster.Must(g.t, err)
	g.t.Cleanup(func() { _ = conn.Close() })
	_, err = fmt.Fprintf(conn, "%s /webhdfs/v1%s&data=true HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer %s\r\n%s\r\n\r\n%s", method, target, g.token, framing, part)
	cluster.Must(g.t, err)
	return conn.(*net.TCPConn)
}

func TestGatewayKeepsAGoodFileFromAnInterruptedUpload(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	g.send("PUT /good?op=CREATE", "good")
	part := strings.Repeat("x", 0x200000)
	for _, request := range []string{"PUT /good?op=CREATE&overwrite=true", "PUT /new?op=CREATE", "POST /good?op=APPEND"} {
		for framing, body := range map[string]string{"Content-Length: 9999999": part, "Transfer-Encoding: chunked": "200000\r\n" + part + "\r\n"} {
			conn := g.beginUpload(request, framing, body)
			cluster.Must(t, conn.CloseWrite())
			if reply, err := http.ReadResponse(bufio.NewReader(conn), nil); err != nil || reply.StatusCode != http.StatusForbidden {
				t.Errorf("%s, %s: %v, %v", request, framing, reply, err)
			}
			holdsText(t, s.A+"/good", "good")
			holdsNames(t, s.A, "good")
		}
	}
}

func TestGatewayStreamsInBoundedMemoryAndMayDie(t *testing.T) {
	c := cluster.Start(t, cluster.Options{Masters: 1, Chunkservers: 1})
	client, g := c.Client(), startGateway(t, c, "/")
	const size, piece = 512 << 20, 1 << 20
	conn := g.beginUpload("PUT /big?op=CREATE&replication=1", fmt.Sprint("Content-Length: ", size), "")
	for data, sent := cluster.Bytes(2, piece), 0; sent < size; sent += piece {
		_, err := conn.Write(data)
		cluster.Must(t, err)
	}
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil || reply.StatusCode != http.StatusCreated {
		t.Fatal(reply, err)
	}
	reply, err = http.Get("http://" + g.address + "/webhdfs/v1/big?op=OPEN&delegation=" + g.token)
	cluster.Must(t, err)
	if n, err := io.Copy(io.Discard, reply.Body); n != size || err != nil {
		t.Fatalf("read %d bytes: %v", n, err)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", g.cmd.Process.Pid))
	cluster.Must(t, err)
	peak, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	if t.Logf("peak memory: %d MiB", peak>>10); peak<<10 > size/2 {
		t.Error("that is over half of the file")
	}

	const written = "gfs_chunkserver_written_bytes_total"
	before := c.Chunkservers[0].Metric(written)
	g.beginUpload("PUT /big?op=CREATE&overwrite=true", "Content-Length: 999999999", strings.Repeat("x", 8<<20))
	cluster.Eventually(t, "the upload to reach the chunkserver", func() bool { return c.Chunkservers[0].Metric(written) > before })
	g.kill()
	if infos, err := client.ReadDir(t.Context(), "/"); err != nil || len(infos) != 1 || infos[0].Size() != size {
		t.Errorf("after the gateway died: %v, %v", infos, err)
	}
}

func TestGatewayLocatesBlocks(t *testing.T) {
	s := cluster.Shared(t)
	g := startGateway(t, s.Cluster, s.Home)
	cluster.Succeed(t, s.Command("sh", "-c", `cd "$0"; for block in 0 1 5; do dd if=/dev/urandom of=f bs=4k count=1 seek=$block conv=notrunc; done`, s.A))
	for query, want := range map[string]string{
		"":                          "0+8192 on 3, 8192+12288 on 0, 20480+4096 on 3, ",
		"&offset=100&length=9000":   "100+8092 on 3, 8192+908 on 0, ",
		"&offset=99999&length=9000": "",
	} {
		var reply struct {
			BlockLocations struct {
				BlockLocation []struct {
					Offset, Length int
					Hosts, Names   []string
				}
			}
		}
		g.decode("GET /f?op=GETFILEBLOCKLOCATIONS"+query, &reply)
		got := ""
		for _, b := range reply.BlockLocations.BlockLocation {
			got += fmt.Sprintf("%d+%d on %d, ", b.Offset, b.Length, len(b.Hosts))
			for i, name := range b.Names {
				if s.At(name) == nil || !strings.HasPrefix(name, b.Hosts[i]+":") {
					t.Errorf("no such chunkserver: %v", b)
				}
			}
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", query, got, want)
		}
	}
}
