// Package keys is a cluster's certificate authority, and each program's proof of
// who it is. Like package wire, it is not offered to users.
//
// A keys directory has some of these:
//
//	ca.crt          the authority's certificate, which every program needs
//	ROLE.pem        a certificate and its private key
//	ca.key          the authority's private key
//	s3.key          what the secret keys of S3 credentials are derived from
//	issued.jsonl    what the authority has issued, one Principal to a line
//
// Peers are told apart by role, not by host name. All types are safe for
// concurrent use.
package keys

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Role says what a certificate's principal may do.
type Role string

// The roles.
const (
	Master      Role = "master"
	Chunkserver Role = "chunkserver"
	Admin       Role = "admin"
	Client      Role = "client"
)

// Roles lists every role.
var Roles = []Role{Master, Chunkserver, Admin, Client}

// Principal is what a certificate or a token says of its owner.
type Principal struct {
	Role    Role      `json:"role"`
	Name    string    `json:"name"`
	Serial  uint64    `json:"serial,string"`
	Expires time.Time `json:"expires"`

	// These confine a Client.
	Subtree  string `json:"subtree,omitempty"` // Clean and absolute, and never "/".
	ReadOnly bool   `json:"read_only,omitempty"`
	User     *User  `json:"user,omitempty"`
}

// User is the only user that a client may act as.
type User struct {
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
}

const (
	maxName    = 64 // As X.509 has it.
	maxSubtree = 4095
	maxGroups  = 1024
)

// Confined reports whether the principal has less than the whole cluster.
func (p Principal) Confined() bool { return p.Subtree != "" || p.ReadOnly || p.User != nil }

func (p Principal) String() string { return fmt.Sprintf("%s %q (serial %d)", p.Role, p.Name, p.Serial) }

// Check returns an error if no certificate can say this.
func (p Principal) Check() error {
	switch {
	case !slices.Contains(Roles, p.Role):
		return fmt.Errorf("there is no role %q; give master, chunkserver, admin or client", p.Role)
	case p.Name == "" || len(p.Name) > maxName || strings.ContainsFunc(p.Name, func(r rune) bool { return !strconv.IsPrint(r) || r == '\uFFFD' }):
		return fmt.Errorf("a name is 1 to %d bytes of printable text", maxName)
	case p.Confined() && p.Role != Client:
		return errors.New("only a client can be confined")
	case p.Subtree != "" && (!path.IsAbs(p.Subtree) || p.Subtree != path.Clean(p.Subtree) || p.Subtree == "/" || len(p.Subtree) > maxSubtree):
		return fmt.Errorf("a subtree is a directory below the cluster's root, such as /team, in at most %d bytes", maxSubtree)
	case p.User != nil && len(p.User.Groups) > maxGroups:
		return fmt.Errorf("a user has at most %d groups", maxGroups)
	}
	return nil
}

// uri is how a certificate carries the role and its confinement, as in
// gfs:client?read-only=1&subtree=%2Fteam&user=1000:100:4:27.
func (p Principal) uri() *url.URL {
	query := url.Values{}
	if p.Subtree != "" {
		query.Set("subtree", p.Subtree)
	}
	if p.ReadOnly {
		query.Set("read-only", "1")
	}
	if u := p.User; u != nil {
		ids := fmt.Sprint(u.UID, ":", u.GID)
		for _, group := range u.Groups {
			ids += fmt.Sprint(":", group)
		}
		query.Set("user", ids)
	}
	return &url.URL{Scheme: "gfs", Opaque: string(p.Role), RawQuery: query.Encode()}
}

// ParseUser reads UID:GID, and any number of :GROUP after it.
func ParseUser(text string) (*User, error) {
	var ids []uint32
	for field := range strings.SplitSeq(text, ":") {
		id, err := strconv.ParseUint(field, 10, 32)
		if err != nil {
			ids = nil
			break
		}
		ids = append(ids, uint32(id))
	}
	if len(ids) < 2 {
		return nil, fmt.Errorf("%q is not UID:GID or UID:GID:GROUP:..., in numbers", text)
	}
	return &User{ids[0], ids[1], ids[2:]}, nil
}

func principalOf(cert *x509.Certificate) (Principal, error) {
	if len(cert.URIs) != 1 {
		return Principal{}, errors.New("the certificate names no role")
	}
	uri, query := cert.URIs[0], cert.URIs[0].Query()
	p := Principal{
		Role: Role(uri.Opaque), Name: cert.Subject.CommonName, Serial: cert.SerialNumber.Uint64(), Expires: cert.NotAfter,
		Subtree: query.Get("subtree"), ReadOnly: query.Has("read-only"),
	}
	p.User, _ = ParseUser(query.Get("user"))
	// A limit that this release does not know must not be ignored.
	if p.uri().String() != uri.String() {
		return Principal{}, errors.New("the certificate has limits that this release does not know; upgrade gfs")
	}
	return p, p.Check()
}
