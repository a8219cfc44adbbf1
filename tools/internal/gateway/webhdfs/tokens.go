package webhdfs

import (
	"cmp"
	"encoding/base64"
	"net"
	"net/http"
	"strings"

	"github.com/gfs/gfs/tools/internal/gateway"
)

// authenticate takes the request's user from its token. No message here may
// quote the request, since a token could be anywhere in it.
func (r *request) authenticate() error {
	if scheme, bearer, _ := strings.Cut(r.in.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		r.token = strings.TrimSpace(bearer)
	}
	r.token = unwrapToken(cmp.Or(r.token, r.text("delegation")))
	switch {
	case gateway.Exposed(r.in):
		return accessControl.errorf("plain HTTP shows tokens to the network: use https:// or swebhdfs://, and replace a token that has been sent this way")
	case r.token == "":
		r.out.Header().Set("WWW-Authenticate", "Bearer")
		return noToken.errorf(`this gateway needs a token: make one with gfsctl keys token, and send it as "Authorization: Bearer TOKEN" or as delegation=TOKEN`)
	}
	user, err := r.handler.CheckToken(r.token)
	if err != nil {
		return accessControl.errorf("%v", err)
	} else if user == "" {
		return accessControl.errorf("the token names no user: make another with gfsctl keys token")
	}
	for _, param := range []string{"user.name", "doas"} {
		if r.given(param) && r.text(param) != user {
			return accessControl.errorf("the token is for the user %q, and %s names another: leave it out", user, param)
		}
	}
	r.user = user
	return nil
}

// delegationToken gives the request's own token back in the form that Hadoop
// needs, so it lasts no longer. Without keys it answers as HDFS does without Kerberos.
func (r *request) delegationToken() error {
	if r.token == "" {
		return r.send("Token", nil)
	}
	// Hadoop picks a token by its kind, and by the IP address and port that it dials.
	kind, service := strings.ToUpper(r.scheme("webhdfs", "swebhdfs"))+" delegation", r.text("service")
	if local, ok := r.ctx.Value(http.LocalAddrContextKey).(net.Addr); ok && service == "" {
		service = local.String()
	}
	if len(service) > 255 {
		return illegalArgument.errorf("the parameter service must be the gateway's ADDRESS:PORT")
	}
	return r.send("Token", object{"urlString": wrapToken("", r.token, kind, service)})
}

// Hadoop's form of a token is four fields in base64: an identifier, a password,
// a kind and a service. Each follows its length, which is one byte up to 127, and
// otherwise one or two big-endian bytes after a mark.
const oneByteMark, twoByteMark = 0x8f, 0x8e

func wrapToken(fields ...string) string {
	var b []byte
	for _, field := range fields {
		n := len(field)
		if n > 0xff {
			b = append(b, twoByteMark, byte(n>>8))
		} else if n > 0x7f {
			b = append(b, oneByteMark)
		}
		b = append(append(b, byte(n)), field...)
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

// unwrapToken returns the password of a token that delegationToken made, and any
// other text as it is.
func unwrapToken(text string) string {
	b, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil || len(b) < 4 || b[0] != 0 {
		return text
	}
	n, rest := int(b[1]), b[2:]
	switch n {
	case oneByteMark:
		n, rest = int(b[2]), b[3:]
	case twoByteMark:
		n, rest = int(b[2])<<8|int(b[3]), b[4:]
	}
	if n == 0 || n > len(rest) {
		return text
	}
	return string(rest[:n])
}
