package observe

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// masterLink selects the link to a master in a part of the page.
func masterLink(part string, p *cluster.Process) string {
	return fmt.Sprintf(`%s a.master[href*=%q]`, part, p.Address)
}

// keptSecret checks that a token is in no page's address, nor in the page, nor in a log.
func (b browser) keptSecret(c *cluster.Cluster, token string) {
	b.t.Helper()
	history, err := chromedp.Run(b.ctx, chromedp.NavigationEntries())
	must(b.t, err)
	places := map[string]string{"the page": evaluate[string](b, `document.documentElement.outerHTML + document.referrer`)}
	for _, entry := range history.Entries {
		places["the history"] += entry.URL + entry.UserTypedURL
	}
	for _, p := range c.Masters {
		places["a log"] += p.Log()
	}
	for place, text := range places {
		if strings.Contains(text, token) {
			b.t.Errorf("the token is in %s", place)
		}
	}
}

func TestDashboardOfAMasterThatIsCutOff(t *testing.T) {
	t.Parallel()
	cluster.NeedRoot(t)
	c := cluster.Start(t, cluster.Options{NoInline: true})
	b, secret := openBrowser(t), token(c, "dashboard")
	must(t, c.Client().WriteFile(t.Context(), "file", []byte("data"), 0o644))
	alone := c.Leader()
	other := c.Masters[(slices.Index(c.Masters, alone)+1)%len(c.Masters)]
	b.logIn("http://"+alone.Address+"/", secret)
	b.await("h1", "ok")

	var cuts []cluster.Cut
	for _, p := range c.Daemons() {
		if p != alone {
			cuts = append(cuts, cluster.Requests(p, alone), cluster.Requests(alone, p))
		}
	}
	c.Partition(cuts...)
	b.await("#behind", "may be cut off")
	b.await("#verdict", "no good replica in reach")
	if verdict := b.texts("h1, #unreadable"); len(verdict) != 1 || verdict[0] != "down" {
		t.Errorf("a master that hears nobody gives the verdict %q", verdict)
	}
	const page = "/files?path=%2Ffile"
	b.do(chromedp.Navigate("http://" + alone.Address + page))
	cluster.Contains(t, b.text("#notices"), "may be out of date", "Health: down")
	b.awaitRefresh()

	// Now the browser loses it too, and gets no refusal, only silence.
	c.Partition(cluster.Everything(alone))
	b.await("#stale:not([hidden])", "does not answer")
	b.click(masterLink("#stale", other))
	b.isAt("http://" + other.Address + page)
	b.await("#extents", "3 of 3")
	b.keptSecret(c, secret)
}

func TestDashboardOfARestartedMasterWithoutALeader(t *testing.T) {
	t.Parallel()
	c := cluster.Start(t, cluster.Options{NoInline: true, Chunkservers: 1, NoKeys: true})
	b, client := openBrowser(t), c.Client()
	must(t, client.WriteFile(t.Context(), "precious", []byte("data"), 0o644))
	must(t, client.Close())
	for _, p := range c.Masters {
		p.Kill()
	}
	first := c.Masters[0]
	first.Start()
	eventually(t, "a master to listen", func() bool { return first.Ask() != nil })

	for _, page := range pages {
		b.do(chromedp.Navigate("http://" + first.Address + page))
		cluster.Contains(t, b.text("#behind"), "no leader", "does not know the files", c.Masters[1].Address, c.Masters[2].Address)
		cluster.Contains(t, b.text("main"), "Not known here yet")
		for _, claim := range []string{"inodes", "0 chunks", "stored", "on disk", "level", "empty", "There are none", "No client", "No lock"} {
			if strings.Contains(b.text("main"), claim) {
				t.Errorf("%s says %q:\n%s", page, claim, b.text("main"))
			}
		}
	}
	c.Masters[1].Start()
	c.Leader()
	b.await("#entries", "precious")
	eventually(t, "the notice to go", func() bool { return len(b.texts("#behind")) == 0 })
}
