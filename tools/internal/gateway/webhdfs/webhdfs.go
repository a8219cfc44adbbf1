// Package webhdfs serves a cluster's files over WebHDFS, Hadoop's HTTP protocol.
//
// It remembers only its own uploads in progress, so any number of gateways may
// serve one cluster. Where HDFS redirects a client to a datanode, a gateway
// redirects it to itself. File data and listings are streamed, and a reply that
// fails half way is cut off, so that no client takes it for a whole one.
package webhdfs

import (
	"cmp"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// Prefix starts the path of every request.
const Prefix = "/webhdfs/v1"

const (
	blockSize  = 64 << 20
	bufferSize = 256 << 10
)

type operation struct {
	method string
	run    func(*request) error
}

var operations = map[string]operation{
	"OPEN":                  {http.MethodGet, (*request).open},
	"GETFILECHECKSUM":       {http.MethodGet, (*request).checksum},
	"GETFILEBLOCKLOCATIONS": {http.MethodGet, (*request).blockLocations},
	"GET_BLOCK_LOCATIONS":   {http.MethodGet, (*request).locatedBlocks},
	"GETFILESTATUS":         {http.MethodGet, (*request).fileStatus},
	"GETFILELINKSTATUS":     {http.MethodGet, (*request).linkStatus},
	"LISTSTATUS":            {http.MethodGet, (*request).list},
	"LISTSTATUS_BATCH":      {http.MethodGet, (*request).listBatch},
	"GETCONTENTSUMMARY":     {http.MethodGet, (*request).contentSummary},
	"GETQUOTAUSAGE":         {http.MethodGet, (*request).quotaUsage},
	"GETSTATUS":             {http.MethodGet, (*request).space},
	"GETSERVERDEFAULTS":     {http.MethodGet, (*request).serverDefaults},
	"GETHOMEDIRECTORY":      {http.MethodGet, (*request).homeDirectory},
	"GETTRASHROOT":          {http.MethodGet, (*request).trashRoot},
	"GETDELEGATIONTOKEN":    {http.MethodGet, (*request).delegationToken},
	"CHECKACCESS":           {http.MethodGet, (*request).checkAccess},
	"GETXATTRS":             {http.MethodGet, (*request).getXattrs},
	"LISTXATTRS":            {http.MethodGet, (*request).listXattrs},
	"CREATE":                {http.MethodPut, (*request).create},
	"MKDIRS":                {http.MethodPut, (*request).mkdirs},
	"RENAME":                {http.MethodPut, (*request).rename},
	"SETPERMISSION":         {http.MethodPut, (*request).setPermission},
	"SETOWNER":              {http.MethodPut, (*request).setOwner},
	"SETTIMES":              {http.MethodPut, (*request).setTimes},
	"SETREPLICATION":        {http.MethodPut, (*request).setReplication},
	"SETXATTR":              {http.MethodPut, (*request).setXattr},
	"REMOVEXATTR":           {http.MethodPut, (*request).removeXattr},
	"APPEND":                {http.MethodPost, (*request).append},
	"CONCAT":                {http.MethodPost, (*request).concat},
	"TRUNCATE":              {http.MethodPost, (*request).truncate},
	"DELETE":                {http.MethodDelete, (*request).delete},
}

// Config says what a gateway serves, and to whom.
type Config struct {
	Client *fs.Client
	Root   string // The directory to export.
	Listen string // The address that the gateway is reached at.
	// CheckToken returns the user that a token names. Its error must not quote the
	// token. If it is nil, requests need no token, and may name any user.
	CheckToken func(token string) (user string, err error)
	Metrics    promauto.Factory
}

type handler struct {
	Config
	hosts    []string // The names, besides addresses, that requests without tokens may be sent to.
	answered *prometheus.CounterVec

	creations         creations
	requests, appends *gateway.Slots
	idle, appendIdle  time.Duration
}

// New returns the handler of all paths under Prefix.
func New(config Config) http.Handler {
	machine, _ := os.Hostname() // Without it there is one name fewer.
	return &handler{
		Config: config, hosts: []string{"localhost", strings.ToLower(machine), hostOf(config.Listen)}, answered: newCounter(config.Metrics),
		requests: gateway.NewSlots("requests", gateway.MaxRequests), appends: gateway.NewSlots("appends", maxAppends), idle: gateway.MaxIdle, appendIdle: maxAppendIdle,
	}
}

func (g *handler) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	r := &request{handler: g, in: in, ctx: in.Context(), out: &gateway.Reply{ResponseWriter: w, Idle: g.idle}}
	r.parseQuery()
	if err := g.admit(r); err != nil {
		r.count("unauthenticated")
		r.upload(gateway.RefusedIdle)
		exceptionFor(err, in.Method).send(w)
		return
	}
	r.upload(g.idle)
	err := r.hold(g.requests, func() error { return g.serve(r) })
	if err == nil {
		r.count("ok")
		return
	}
	e := exceptionFor(err, in.Method)
	r.count(e.kind.name())
	if e.kind == ioException && r.ctx.Err() == nil {
		slog.Warn("request failed", "op", r.text("op"), "path", r.path, "error", err)
	}
	if r.out.Begun {
		panic(http.ErrAbortHandler)
	}
	e.send(w)
}

// admit finds whom a request is from. Without keys it believes the request, as
// HDFS does without Kerberos.
func (g *handler) admit(r *request) error {
	if g.CheckToken != nil {
		return r.authenticate()
	}
	r.user = cmp.Or(r.text("doas"), r.text("user.name"))
	return g.refuseWebPages(r.in)
}

func (g *handler) serve(r *request) error {
	if err := r.parsePath(); err != nil {
		return err
	}
	name := strings.ToUpper(r.text("op"))
	op, known := operations[name]
	switch {
	case name == "":
		return illegalArgument.errorf("the parameter op is missing: add one such as ?op=LISTSTATUS")
	case !known:
		return unsupported.errorf("this gateway has no operation %q", name)
	case op.method != r.in.Method && (op.method != http.MethodGet || r.in.Method != http.MethodHead):
		return illegalArgument.errorf("%s takes the HTTP method %s, not %s", name, op.method, r.in.Method)
	}
	// The root is found anew, so that it follows a rename or a restore.
	root, err := g.Client.Sub(r.ctx, g.Root)
	if err != nil {
		return ioException.errorf("the exported directory: %v", err)
	}
	if err := r.actAsUser(root); err != nil {
		return err
	}
	return op.run(r)
}

// refuseWebPages keeps a page in a browser on this machine from using the
// gateway, whether from its own origin or by pointing its name at the gateway.
// Where tokens are needed, a page has none.
func (g *handler) refuseWebPages(in *http.Request) error {
	if host := hostOf(in.Host); net.ParseIP(host) == nil && !slices.Contains(g.hosts, host) {
		return accessControl.errorf("this gateway is not known as %q: use its address", host)
	}
	if err := new(http.CrossOriginProtection).Check(in); err != nil {
		return accessControl.errorf("%v", err)
	}
	return nil
}

func hostOf(address string) string {
	return strings.ToLower((&url.URL{Host: address}).Hostname())
}

// scheme returns the one of the two that the request came by.
func (r *request) scheme(plain, encrypted string) string {
	if r.in.TLS == nil {
		return plain
	}
	return encrypted
}

// redirected reports whether this is the second step of a transfer. If it is
// the first, it has told the client where to take the second.
func (r *request) redirected() (bool, error) {
	second, asJSON := r.flag("data", false), r.flag("noredirect", false)
	if second || r.invalid != nil {
		return r.invalid == nil, r.invalid
	}
	query := maps.Clone(r.params)
	query.Del("noredirect")
	query.Set("data", "true")
	location := fmt.Sprint(&url.URL{Scheme: r.scheme("http", "https"), Host: r.in.Host, Path: Prefix + r.path, RawQuery: query.Encode()})
	if asJSON {
		return false, r.send("Location", location)
	}
	r.out.Header().Set("Location", location)
	r.out.WriteHeader(http.StatusTemporaryRedirect)
	return false, nil
}
