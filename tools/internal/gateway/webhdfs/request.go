package webhdfs

import (
	"cmp"
	"context"
	iofs "io/fs"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// A request is one call of an operation.
type request struct {
	handler *handler

	in  *http.Request
	out *gateway.Reply
	ctx context.Context

	path   string     // Clean, and absolute within the exported directory.
	params url.Values // By lower-case name.
	// invalid is the first bad parameter that was read. An operation reads its
	// parameters, and checks this before it acts, as change and redirected do for it.
	invalid error

	token  string // Empty without keys.
	user   string
	client *fs.Client // Acts as user, within the exported directory.
	names  gateway.IDNames
}

// upload returns the body, and from now on gives its client so long to send more.
func (r *request) upload(idle time.Duration) gateway.Upload {
	return gateway.NewUpload(r.out, r.in, idle)
}

// hold runs work in a slot, or refuses at once.
func (r *request) hold(slots *gateway.Slots, work func() error) error {
	user := ""
	if r.token != "" {
		user = r.user
	}
	if err := slots.Take(user); err != nil {
		return retriable.errorf("%v", err)
	}
	defer slots.Free(user)
	return work()
}

func (r *request) parseQuery() {
	query, err := url.ParseQuery(r.in.URL.RawQuery)
	if err != nil {
		r.refuse("the query is malformed: %v; percent-encode its values", err)
	}
	r.params = url.Values{}
	for name, values := range query {
		name = strings.ToLower(name)
		r.params[name] = append(r.params[name], values...)
	}
}

func (r *request) parsePath() error {
	name, ok := strings.CutPrefix(r.in.URL.Path, Prefix)
	if !ok {
		return illegalArgument.errorf("the URL's path must start with %s: it is %q", Prefix, name)
	}
	r.path = r.clean("the path", cmp.Or(name, "/"))
	return r.invalid
}

func (r *request) refuse(format string, args ...any) {
	if r.invalid == nil {
		r.invalid = illegalArgument.errorf(format, args...)
	}
}

// clean refuses "..", as HDFS does. What confines paths is fs.Client.Sub.
func (r *request) clean(what, name string) string {
	if !path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") || strings.Contains(name, "\x00") {
		r.refuse(`%s must start with "/", and have no ".." and no zero byte: it is %q`, what, name)
	}
	return path.Clean(name)
}

func (r *request) text(name string) string { return r.params.Get(name) }

// given is false for "null" too, which is how Hadoop spells no value.
func (r *request) given(name string) bool { return r.text(name) != "" && r.text(name) != "null" }

func (r *request) require(name string) {
	if !r.given(name) {
		r.refuse("the parameter %s is missing", name)
	}
}

func (r *request) number(name string, absent, least, most int64) int64 {
	if !r.given(name) {
		return absent
	}
	n, err := strconv.ParseInt(r.text(name), 10, 64)
	if err != nil || n < least || n > most {
		r.refuse("the parameter %s must be a whole number from %d to %d, not %q", name, least, most, r.text(name))
	}
	return n
}

func (r *request) flag(name string, absent bool) bool {
	if !r.given(name) {
		return absent
	}
	value := strings.ToLower(r.text(name))
	if value != "true" && value != "false" {
		r.refuse("the parameter %s must be true or false, not %q", name, r.text(name))
	}
	return value == "true"
}

// words returns a parameter that is a list of some of the allowed words.
func (r *request) words(name string, allowed ...string) []string {
	if !r.given(name) {
		return nil
	}
	words := strings.Split(strings.ToUpper(strings.ReplaceAll(r.text(name), " ", "")), ",")
	for _, word := range words {
		if !slices.Contains(allowed, word) {
			r.refuse("the parameter %s takes %s, not %q", name, strings.Join(allowed, ", "), word)
		}
	}
	return words
}

const stickyBit = 0o1000

func (r *request) permission(absent iofs.FileMode) iofs.FileMode {
	if !r.given("permission") {
		return absent
	}
	bits, err := strconv.ParseUint(r.text("permission"), 8, 10)
	if err != nil {
		r.refuse("the parameter permission must be octal, from 0 to 1777, not %q", r.text("permission"))
	}
	mode := iofs.FileMode(bits).Perm()
	if bits&stickyBit != 0 {
		mode |= iofs.ModeSticky
	}
	return mode
}
