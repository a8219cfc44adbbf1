package observe

import (
	"fmt"
	"html"
	"net/http"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

var pages = []string{"/", "/clients", "/snapshots", "/files"}

func TestDashboardNeedsItsOwnKindOfToken(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, small)
	holdLock(t, c.Client(), "secret", wholeFile)
	base, good, brief := "http://"+c.Masters[0].Address, token(c, "dashboard"), token(c, "dashboard", "--valid", "1s")
	other := t.TempDir() + "/keys"
	c.Ctl("keys", "init", other)
	eventually(t, "a token to expire", func() bool {
		_, body := get(t, base, "Authorization", "Bearer "+brief)
		return strings.Contains(body, "has expired")
	})
	for _, bad := range []string{"", "nonsense", brief, token(c, "gateway", "--user", "root"), token(c, "dashboard", "--keys", other)} {
		for _, page := range pages {
			for _, way := range [][]string{{"?token=" + bad}, {"", "Authorization", "Bearer " + bad}, {"", "Cookie", "gfs-7301=" + bad}} {
				reply, body := get(t, base+page+way[0], way[1:]...)
				if reply.StatusCode != http.StatusUnauthorized || len(reply.Cookies()) > 0 || strings.Contains(body, "secret") {
					t.Errorf("%s with %q: %s\n%s", page, way, reply.Status, body)
				}
			}
		}
	}

	reply, _ := get(t, base+"/files?path=/secret&token="+good)
	cookie := reply.Cookies()[0]
	if reply.Header.Get("Location") != "/files?path=%2Fsecret" || !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode {
		t.Errorf("signing in gave %v", reply.Header)
	}
	for _, way := range [][]string{{"Authorization", "Bearer " + good}, {"Cookie", cookie.Name + "=" + cookie.Value}} {
		_, body := get(t, base+"/files", way...)
		cluster.Contains(t, body, "secret")
		if strings.Contains(body, good) {
			t.Error("the token is in a page")
		}
		if _, given := send(t, http.MethodPost, base+"/token", "", way...); (given == good) != (way[0] == "Cookie") {
			t.Errorf("the script is given %d bytes of a token in the header %s", len(given), way[0])
		}
	}
	for _, try := range []struct {
		page, form string
		code       int
		location   string
	}{
		{"/files?path=/secret", "token=" + good, http.StatusSeeOther, "/files?path=%2Fsecret"},
		{"/files?path=//site.example", "token=" + good, http.StatusSeeOther, "/files?path=%2F%2Fsite.example"},
		{"/?token=old", "next=//site.example&token=" + good, http.StatusSeeOther, "/"},
		{"/files", "token=" + brief, http.StatusUnauthorized, ""},
		{"/files", "name=secret", http.StatusUnauthorized, ""},
		{"/token", "", http.StatusUnauthorized, ""},
		{"/", "token=" + strings.Repeat("x", 20_000), http.StatusBadRequest, ""},
	} {
		reply, _ := send(t, http.MethodPost, base+try.page, try.form, "Content-Type", "application/x-www-form-urlencoded")
		if reply.StatusCode != try.code || reply.Header.Get("Location") != try.location || len(reply.Cookies()) > 0 != (try.location != "") {
			t.Errorf("posting to %s gave %s, %v", try.page, reply.Status, reply.Header)
		}
	}
	if strings.Contains(c.Masters[0].Log(), good) {
		t.Error("the token is in the log")
	}
}

func TestDashboardWithoutKeysRefusesOtherHostNames(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{NoInline: true, Masters: 1, Chunkservers: 1, NoKeys: true})
	address := c.Masters[0].Address
	for host, want := range map[string]int{address: 200, "localhost:8000": 200, "[::1]:8000": 200, "site.example:7301": 421, "127.0.0.1.example": 421} {
		for _, page := range pages {
			if reply, _ := get(t, "http://"+address+page, "Host", host); reply.StatusCode != want {
				t.Errorf("%s as %s: %s", page, host, reply.Status)
			}
		}
	}
}

func TestDashboardPagesThroughLongLists(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{NoInline: true, Masters: 1, NoKeys: true}), t.Context()
	client, base := c.Client(), "http://"+c.Masters[0].Address
	must(t, client.Mkdir(ctx, "d", 0o755))
	must(t, client.Mkdir(ctx, "empty", 0o755))
	sparse, err := client.Create(ctx, "sparse")
	must(t, err)
	var names, snapshots, offsets []string
	for i := range 201 {
		name := fmt.Sprintf("%03d\xff&", i)
		must(t, client.Snapshot(ctx, "empty", "d/"+name, true))
		_, err := sparse.WriteAt([]byte{1}, int64(i*4))
		must(t, err)
		names, snapshots, offsets = append(names, fmt.Sprintf("%q", name)), append(snapshots, fmt.Sprintf("%q", "/d/"+name)), append(offsets, fmt.Sprint(i*4))
	}
	must(t, sparse.Close())

	link := `<tr><td><a [^>]*><bdi>(.*?)</bdi>`
	for _, list := range []struct {
		page, row string
		want      []string
	}{{"/files?path=/d", link, names}, {"/snapshots", link, snapshots}, {"/files?path=/sparse", `<tr><td class="n">(\d+)`, offsets}} {
		var forth, back [][]string
		last := list.page
		for page := last; page != ""; {
			rows, _, next := readList(t, base+page, list.row)
			forth, last, page = append(forth, rows), page, next
		}
		for page := last; page != ""; {
			rows, previous, _ := readList(t, base+page, list.row)
			back, page = append([][]string{rows}, back...), previous
		}
		if want := slices.Collect(slices.Chunk(list.want, 100)); !reflect.DeepEqual(forth, want) || !reflect.DeepEqual(back, want) {
			t.Errorf("%s has the pages %q, and on the way back %q", list.page, forth, back)
		}
	}

	// Snapshots in the trash take no room on a page, and leave no link to an empty one.
	must(t, client.DeleteSnapshot(ctx, "d/000\xff&"))
	for i := 101; i < 201; i++ {
		must(t, client.DeleteSnapshot(ctx, fmt.Sprintf("d/%03d\xff&", i)))
	}
	if rows, previous, next := readList(t, base+"/snapshots", link); !slices.Equal(rows, snapshots[1:101]) || previous+next != "" {
		t.Errorf("with snapshots in the trash, the list links to %q and %q, and has %q", previous, next, rows)
	}
	for page, want := range map[string]int{"/files?path=/absent": 404, "/files?path=/sparse/below": 404, "/files?from=-1": 400, "/snapshots?from=x": 400, "/files?path=../..": 200} {
		if reply, _ := get(t, base+page); reply.StatusCode != want {
			t.Errorf("%s: %s", page, reply.Status)
		}
	}
}

// readList returns what a pattern finds in the rows of a page, and its links to the pages beside it.
func readList(t *testing.T, url, pattern string) (rows []string, previous, next string) {
	_, body := get(t, url)
	find := func(pattern string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(body, -1) {
			found = append(found, html.UnescapeString(match[1]))
		}
		return found
	}
	return find(pattern), strings.Join(find(`rel="prev" href="(.*?)"`), ""), strings.Join(find(`rel="next" href="(.*?)"`), "")
}
