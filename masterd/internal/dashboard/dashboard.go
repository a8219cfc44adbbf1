// Package dashboard serves a master's pages for people. They change nothing, load
// nothing from elsewhere, and work without their one script, which refreshes them
// and takes a login along to another master.
//
// Every page shows a bounded number of rows. The namespace is read from a frozen
// view, so no page holds up a command.
package dashboard

import (
	"bytes"
	"context"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"net/http"
	"time"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

const (
	// pageRows is the most names, extents or snapshots on one page.
	pageRows = 100
	// maxRenders bounds the pages that are being made at once.
	maxRenders = 8
)

// Dashboard is what the pages need of a master.
type Dashboard struct {
	Address string
	Keys    *keys.Keys // Nil if the cluster has none.
	Status  func(context.Context) health.ClusterStatus
	// Activity is the leader's if there is one, and else this master's.
	Activity func(context.Context, *wire.ActivityRequest) *wire.ActivityReply
	Masters  func() []string
	OwnState func(context.Context) OwnState
	Freeze   func() *namespace.View
	Catalog  replicas.Catalog
	Replicas *replicas.Table
	// Census returns nil unless this master leads and has taken one.
	Census func() *wire.Census

	search search
}

var (
	//go:embed pages/*.html
	files embed.FS
	//go:embed pages/style.css
	style string
	//go:embed pages/refresh.js
	refreshScript string
	//go:embed pages/masters.js
	mastersScript string
	script        = refreshScript + mastersScript
	codeDigest    = digest(script + style)

	templates = template.Must(template.New("").Funcs(formats).ParseFS(files, "pages/*.html"))
	// A login is posted to other masters, which form-action cannot list: they change
	// while a page is open, and it takes no IPv6 address.
	policy = fmt.Sprintf("default-src 'none'; style-src '%s'; script-src '%s'; connect-src 'self'; img-src data:; "+
		"form-action http: https:; base-uri 'none'; frame-ancestors 'none'", digest(style), digest(script))
)

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

// page is an answer: the template of that name, over the data.
type page struct {
	code     int
	template string
	data     any
}

// message is a page of one heading and one sentence, and perhaps a link to go on by.
type message struct{ Heading, Text, Link, LinkText string }

func problem(code int, m message) page { return page{code, "problem", m} }

// Register adds the pages to a master's port.
func (d *Dashboard) Register(mux *http.ServeMux) {
	renders := make(chan struct{}, maxRenders)
	for path, build := range map[string]builder{
		"/{$}": d.overview, "/clients": onceLoaded(d.clients), "/snapshots": onceLoaded(d.snapshots), "/files": onceLoaded(d.browse),
	} {
		mux.Handle("GET "+path, d.guard(func(w http.ResponseWriter, r *http.Request) {
			select {
			case renders <- struct{}{}:
			case <-r.Context().Done():
				return
			}
			var f frame
			p := func() page {
				defer func() { <-renders }() // Before the reply, which a slow reader can hold up.
				f = d.frame(r)
				return build(r, &f)
			}()
			d.send(w, p, f)
		}))
		mux.Handle("POST "+path, d.guard(jump))
	}
	mux.Handle("POST /token", d.guard(d.giveToken))
}

// builder makes a page, and may bring its frame up to date.
type builder func(*http.Request, *frame) page

// onceLoaded keeps a master that has just started from showing its copy of the
// namespace, which would pass for a cluster that has lost its files.
func onceLoaded(build func(*http.Request) page) builder {
	return func(r *http.Request, f *frame) page {
		if !f.Loaded {
			return problem(http.StatusServiceUnavailable, message{
				Heading: "Not known here yet",
				Text:    "This master has not caught up with a leader since it started. The page appears when it has.",
			})
		}
		return build(r)
	}
}

func (d *Dashboard) send(w http.ResponseWriter, p page, f frame) {
	var out bytes.Buffer
	err := templates.ExecuteTemplate(&out, p.template+".html", map[string]any{
		"Page": p.template, "Address": d.Address, "Now": time.Now().UTC().Format("15:04:05 UTC"),
		"Style": template.CSS(style), "Script": template.JS(script), "Code": codeDigest, "Frame": f, "Data": p.data,
	})
	if err != nil {
		http.Error(w, "cannot make the page: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(p.code)
	_, _ = out.WriteTo(w)
}
