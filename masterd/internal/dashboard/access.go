package dashboard

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/gfs/gfs/fs/keys"
)

// maxForm bounds the body of a request, which is a token or a name.
const maxForm = 16 << 10

// guard passes on the requests that may see the cluster, and answers the others.
func (d *Dashboard) guard(next http.HandlerFunc) http.Handler {
	return http.MaxBytesHandler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		if r.Method == http.MethodPost {
			if err := r.ParseForm(); err != nil {
				d.send(w, problem(http.StatusBadRequest, message{Heading: "Bad form", Text: "The form is malformed, or longer than 16 KiB."}), frame{})
				return
			}
		}
		if d.admit(w, r) {
			next(w, r)
		}
	}), maxForm)
}

// admit reports whether a request may see the cluster. If not, it has answered.
func (d *Dashboard) admit(w http.ResponseWriter, r *http.Request) bool {
	if d.Keys == nil {
		if host, _, _ := net.SplitHostPort(d.Address); !ownName(r.Host, host) {
			d.send(w, problem(http.StatusMisdirectedRequest, message{
				Heading: "Unknown host name",
				Text:    "A master without keys answers only to an IP address, to localhost, and to the name that it listens on.",
			}), frame{})
			return false
		}
		return true
	}
	if from, _ := netip.ParseAddrPort(r.RemoteAddr); r.TLS == nil && !from.Addr().IsLoopback() {
		secure := "https://" + d.Address + asked(r)
		d.send(w, problem(http.StatusForbidden, message{"Use HTTPS", "From another machine, the dashboard takes only HTTPS.", secure, secure}), frame{})
		return false
	}

	token, login := d.token(r)
	_, expires, err := d.Keys.CheckToken(token, keys.Dashboard)
	if err != nil {
		form := struct{ Action, Refusal string }{Action: asked(r)}
		if token != "" {
			form.Refusal = err.Error()
		}
		w.Header().Set("WWW-Authenticate", "Bearer")
		d.send(w, page{http.StatusUnauthorized, "token", form}, frame{})
		return false
	}
	if login { // The token must not stay in the address bar, nor in the history as a form's data.
		http.SetCookie(w, &http.Cookie{
			Name: d.cookieName(), Value: token, Expires: expires, Path: "/", HttpOnly: true, Secure: r.TLS != nil, SameSite: http.SameSiteLaxMode,
		})
		http.Redirect(w, r, asked(r), http.StatusSeeOther)
	}
	return !login
}

// token returns a request's token, and whether it is given in order to log in.
func (d *Dashboard) token(r *http.Request) (token string, login bool) {
	for _, values := range []url.Values{r.PostForm, r.URL.Query()} {
		if values.Has("token") {
			return strings.TrimSpace(values.Get("token")), true
		}
	}
	if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
		return bearer, false
	}
	if held, err := r.Cookie(d.cookieName()); err == nil {
		return held.Value, false
	}
	return "", false
}

// cookieName has the port, since browsers share cookies between ports, and one host
// may have several clusters.
func (d *Dashboard) cookieName() string {
	_, port, _ := net.SplitHostPort(d.Address)
	return "gfs-" + port
}

// giveToken tells a page's script the token of its login, to log in at another
// master with. Only a page of this origin can read the answer. The token is in no
// page, so a page that is saved or passed on does not have it.
func (d *Dashboard) giveToken(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	// Never a header's, which a proxy may have added for all its users.
	if held, err := r.Cookie(d.cookieName()); err == nil {
		_, _ = io.WriteString(w, held.Value)
	}
}

// asked returns the page that a request is for, without a token. Its path is one of
// the dashboard's routes, so it never leads to another site.
func asked(r *http.Request) string {
	query := r.URL.Query()
	query.Del("token")
	return (&url.URL{Path: r.URL.Path, RawQuery: query.Encode()}).String()
}

// ownName reports whether a Host header is one that no stranger's site can have.
// Any other name may have been pointed here, to let that site's script read the pages.
func ownName(header, listening string) bool {
	name := (&url.URL{Host: header}).Hostname()
	_, notIP := netip.ParseAddr(name)
	return notIP == nil || strings.EqualFold(name, "localhost") || name != "" && strings.EqualFold(name, listening)
}
