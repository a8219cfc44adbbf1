package observe

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/integration/internal/cluster"
)

type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T, more ...chromedp.ExecAllocatorOption) browser {
	cluster.NeedProgram(t, "chromium", "chromium")
	path, _ := exec.LookPath("chromium")
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.*, EXCLUDE 10.*"))
	ctx, cancel := context.WithTimeout(context.Background(), 3*cluster.Patience)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(options, more...)...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

func evaluate[T any](b browser, format string, args ...any) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
	must(b.t, err)
	return value
}

// texts returns what a reader sees of each element that matches.
func (b browser) texts(selector string) []string {
	b.t.Helper()
	return evaluate[[]string](b, `[...document.querySelectorAll(%q)].map(e => e.innerText)`, selector)
}

func (b browser) text(selector string) string {
	b.t.Helper()
	return strings.Join(b.texts(selector), "\n")
}

// await waits for the page to show something, without loading it again.
func (b browser) await(selector, part string) {
	b.t.Helper()
	eventually(b.t, fmt.Sprintf("%s to show %q", selector, part), func() bool { return strings.Contains(b.text(selector), part) })
}

// follow goes where the link with that text leads.
func (b browser) follow(text string) {
	b.t.Helper()
	b.do(chromedp.Navigate(evaluate[string](b, `[...document.links].find(a => a.innerText === %q).href`, text)))
}

// click presses what matches, and waits for the page that it leads to.
func (b browser) click(selector string) {
	b.t.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.Click(chromedp.CSS(selector)))
	must(b.t, err)
}

// logIn opens a page that asks for a token, and gives it one.
func (b browser) logIn(address, token string) {
	b.t.Helper()
	b.do(chromedp.Navigate(address))
	cluster.Contains(b.t, b.text("main"), "gfsctl keys token dashboard")
	b.do(chromedp.SetValue(chromedp.CSS("input"), token))
	b.click("button")
	b.isAt(address)
}

// isAt checks the address, and that the page there is not the one that asks for a token.
func (b browser) isAt(address string) {
	b.t.Helper()
	if got := evaluate[string](b, `location.href`); got != address || len(b.texts("#notices")) == 0 {
		b.t.Fatalf("the browser is at %s, want %s; it shows:\n%s", got, address, b.text("body"))
	}
}

// awaitRefresh waits until the page has been brought up to date once more.
func (b browser) awaitRefresh() {
	b.t.Helper()
	before := b.text("#asof")
	eventually(b.t, "the page to refresh", func() bool { return b.text("#asof") != before })
}

// shown maps names to how the dashboard spells them.
var shown = map[string]string{
	`<img src=x onerror=alert(1)>`:      `<img src=x onerror=alert(1)>`,
	`'"><script>document.body.remove()`: `'"><script>document.body.remove()`,
	"a&amp;b #?%41+ {{.}}  ü":           "a&amp;b #?%41+ {{.}}  ü",
	"\xff\n\u202e<b>":                   `"\xff\n\u202e<b>"`,
}

func TestDashboardInABrowser(t *testing.T) {
	t.Parallel()
	c, ctx := cluster.Start(t, cluster.Options{NoInline: true, Racks: []string{"<i>east", "west"}}), t.Context()
	b, client := openBrowser(t), c.Client()
	for name := range shown {
		must(t, client.MkdirAll(ctx, "odd/"+name, 0o755))
		must(t, client.WriteFile(ctx, "odd/"+name+"/"+name, []byte("data"), 0o600))
	}
	holdLock(t, client, "<u>lock", fs.Lock{Range: true, Start: 5, Length: 10})
	must(t, client.Snapshot(ctx, "odd", "<s>snapshot", true))
	follower := c.Followers()[0]
	home := "http://" + follower.Address + "/"

	b.logIn(home, token(c, "dashboard"))
	if got := evaluate[string](b, `document.cookie`); got != "" {
		t.Errorf("scripts can read the cookies %s", got)
	}
	b.await("h1", "ok")
	eventually(t, "the masters to be listed", func() bool { // The lead may move meanwhile.
		return strings.Contains(b.text("#masters"), c.Leader().Address+"\tleader") && len(b.texts("#masters .follower")) == 2
	})
	cluster.Contains(t, b.text(".rack"), "Rack <i>east", "Rack west")
	if width := evaluate[string](b, `getComputedStyle(document.querySelector("#verdict")).borderLeftWidth`); width != "6px" {
		t.Errorf("the style is not applied: the verdict's border is %s", width)
	}
	if evaluate[bool](b, `{ const s = document.createElement("script"); s.text = "window.ran = true"; document.head.append(s); !!window.ran }`) {
		t.Error("the page's policy lets a script run that is not its own")
	}
	eventually(t, "the charts to show traffic", func() bool {
		must(t, client.WriteFile(ctx, "busy", cluster.Bytes(1, 100_000), 0o600))
		keys := b.texts(".key b") // Bytes read and written; then calls and their latency, of reads and changes.
		return keys[1] != "0 B/s" && keys[3] != "0/s" && keys[5] != "–"
	})

	onlyText := func() {
		t.Helper()
		if found := b.texts("main :is(img, script, i, u, s, bdi *)"); len(found) > 0 {
			t.Errorf("names became elements: %q", found)
		}
	}
	onlyText()
	b.follow("Clients")
	cluster.Contains(t, b.text("#locks"), "/<u>lock\texclusive, bytes 5 to 14")
	onlyText()
	b.follow("Snapshots")
	cluster.Contains(t, b.text("#snapshots"), "/<s>snapshot\t/odd", "read-only")
	onlyText()
	b.follow("/<s>snapshot")
	for _, name := range shown {
		b.follow("<s>snapshot")
		b.follow(name)
		b.do(chromedp.Navigate(evaluate[string](b, `document.querySelector("#entries a").href`)))
		cluster.Contains(t, b.text("#path"), "/"+name+"/"+name)
		cluster.Contains(t, b.text("#extents"), "\t000000000000", "3 of 3", c.Chunkservers[0].Address, c.Chunkservers[1].Address, c.Chunkservers[2].Address)
		onlyText()
	}

	lost := c.Chunkservers[2]
	lost.Kill()
	b.await("#extents", lost.Address+" silent")
	cluster.Contains(t, b.text("#extents"), "2 of 3")
	b.follow("Overview")
	b.await("#copies", "2 of 3 wanted")
	eventually(t, "the verdict to be that of gfsctl status", func() bool {
		status := ctlJSON[fs.ClusterStatus](t, c, "status")
		return status.Health == "degraded" && slices.Equal(b.texts("#verdict :is(h1, p)"), append([]string{status.Health}, status.Reasons...))
	})
	follower.Kill()
	b.await("#stale:not([hidden])", "out of date")
}
