package observe

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// The reader has a phone, and has selected, focused and scrolled when the servers fail.
func TestDashboardShowsAnOutageToABusyReader(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{Masters: 1, NoKeys: true}), t.Context()
	b, client := openBrowser(t), c.Client()
	must(t, client.WriteFile(ctx, "safe", cluster.Bytes(1, 1<<20), 0o644))
	b.do(chromedp.EmulateViewport(390, 800, chromedp.EmulateMobile), chromedp.Navigate("http://"+c.Masters[0].Address))
	b.await("#stored", "stored, as du counts\n1.0 MiB")
	b.await("#used", "\n3.0 MiB")
	cluster.Contains(t, b.text("#used"), "with copies")

	must(t, client.Mkdir(ctx, "single", 0o755))
	must(t, client.SetCopies(ctx, "single", 1))
	for _, name := range []string{"single/<b>lost", "single/removed"} {
		must(t, client.WriteFile(ctx, name, []byte("data"), 0o644))
	}
	_, layout := get(t, "http://"+c.Masters[0].Address+"/files?path=/single/removed")
	cluster.Contains(t, layout, "on its way to chunkservers")
	c.Ctl("fsck") // It waits for that.
	_, layout = get(t, "http://"+c.Masters[0].Address+"/files?path=/single/removed")
	location := c.Chunkservers[slices.IndexFunc(c.Chunkservers, func(p *cluster.Process) bool { return strings.Contains(layout, p.Address) })]
	must(t, client.Remove(ctx, "single/removed"))

	const state = `JSON.stringify([getSelection().toString(), document.activeElement.href, document.querySelector("#chunkservers").parentElement.scrollLeft])`
	b.do(chromedp.KeyEvent(kb.Tab), chromedp.Focus(chromedp.CSS(`main a[href="/clients"]`)))
	before := evaluate[string](b, `getSelection().selectAllChildren(document.querySelector("#chunkservers td"));
		document.querySelector("#chunkservers").parentElement.scrollLeft = 150; %s`, state)
	cluster.Contains(t, before, c.Chunkservers[0].Address, "/clients", ",150]")

	location.Kill()
	b.await("h1", "data unreadable")
	b.await("#unreadable li", "/single/<b>lost")
	b.await("#unreadable", "removed and still open, that cannot be read in full: 1.")
	if files := b.texts("#unreadable li"); len(files) != 1 {
		t.Errorf("these are said to be unreadable: %q", files)
	}
	if after := evaluate[string](b, state); after != before {
		t.Errorf("the selection, the focus and the scroll were %s, and are %s", before, after)
	}
	if title, health := evaluate[string](b, `document.title`), c.Status().Health; title != "data unreadable · gfs" || health != "degraded" {
		t.Errorf("the title is %q, and gfsctl status says %q", title, health)
	}
	if evaluate[bool](b, `document.documentElement.scrollWidth > 390`) {
		t.Error("the page is wider than the phone")
	}

	b.click("#unreadable li a")
	cluster.Contains(t, b.text("#extents"), "0 of 1")
	cluster.Contains(t, b.text("#trouble"), "data unreadable")
	b.follow("Overview")
	location.Start()
	b.await("h1", "ok")
	if left := b.texts("#unreadable"); len(left) > 0 {
		t.Errorf("the page still shows %q", left)
	}
}

func TestDashboardGoesToANameAndBack(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{NoInline: true, Masters: 1, Chunkservers: 1}), t.Context()
	b, client := openBrowser(t), c.Client()
	const dir = "/long\xff\n&"
	for i := range 150 {
		must(t, client.MkdirAll(ctx, fmt.Sprintf("%s/ü %03d", dir[1:], i), 0o755))
	}
	shows := func(first, last string) {
		t.Helper()
		if names := b.texts("#entries a"); len(names) == 0 || names[0] != first || names[len(names)-1] != last {
			t.Fatalf("want the names from %q to %q, got %q", first, last, names)
		}
	}
	b.logIn("http://"+c.Masters[0].Address+"/files?path="+url.QueryEscape(dir), token(c, "dashboard"))
	shows("ü 000", "ü 099")

	b.do(chromedp.SendKeys(chromedp.CSS("#jump input"), "ü 12"))
	evaluate[bool](b, `!getSelection().selectAllChildren(document.querySelector("#entries tr:nth-child(5) a"))`)
	must(t, client.Remove(ctx, dir[1:]+"/ü 000"))
	b.await("#entries", "ü 100")
	if selected := evaluate[string](b, `getSelection().toString()`); selected != "ü 003" {
		t.Errorf("after a row above it has gone, the selection is %q", selected)
	}
	b.click("#jump button")
	shows("ü 120", "ü 149")
	b.follow("Previous page")
	shows("ü 020", "ü 119")

	b.do(chromedp.SendKeys(chromedp.CSS("#jump input"), "üü"))
	b.click("#jump button")
	cluster.Contains(t, b.text("main"), "No name comes this late")
	b.follow("Previous page")
	shows("ü 050", "ü 149")
}
