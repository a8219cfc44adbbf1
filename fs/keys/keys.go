package keys

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// Keys is one program's certificate, and what it needs to judge others'.
type Keys struct {
	file      string
	role      Role
	authority *x509.Certificate
	roots     *x509.CertPool

	mu        sync.Mutex // Guards all below.
	text      []byte     // Of file, when it was last good.
	cert      *tls.Certificate
	principal Principal
	revoked   map[uint64]bool
	conns     map[*guarded]bool
}

// Load reads the certificate of the first of the roles that dir has one for. It
// returns nil if dir is empty.
func Load(dir string, roles ...Role) (*Keys, error) {
	if dir == "" {
		return nil, nil
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	k := &Keys{roots: x509.NewCertPool(), revoked: map[uint64]bool{}, conns: map[*guarded]bool{}}
	name := filepath.Join(dir, authorityCert)
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, fmt.Errorf("cannot use the keys: %w; give a directory from gfsctl keys init or gfsctl keys issue", err)
	}
	if block, _ := pem.Decode(text); block != nil {
		k.authority, _ = x509.ParseCertificate(block.Bytes)
	}
	if k.authority == nil {
		return nil, fmt.Errorf("%s is not a certificate; copy it again", name)
	}
	k.roots.AddCert(k.authority)
	for _, role := range roles {
		k.file, k.role = certFile(dir, role), role
		if err := k.reload(); err == nil {
			return k, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot use %s: %w", k.file, err)
		}
	}
	return nil, fmt.Errorf("%s has no certificate for the role %s; make one with gfsctl keys issue", dir, k.role)
}

// reload takes up the file if it has changed, and is good.
func (k *Keys) reload() error {
	text, err := os.ReadFile(k.file)
	if err != nil {
		return err
	}
	k.mu.Lock()
	same := k.cert != nil && bytes.Equal(text, k.text)
	k.mu.Unlock()
	if same {
		return nil
	}
	cert, err := tls.X509KeyPair(text, text)
	if err != nil {
		return err
	}
	principal, err := k.verify([]*x509.Certificate{cert.Leaf}, k.role)
	if err != nil {
		return err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.text, k.cert, k.principal = text, &cert, principal
	return nil
}

// current is how a renewal needs no restart. A file that is being copied into
// place, or is bad, leaves the last good certificate in use.
func (k *Keys) current() (*tls.Certificate, Principal) {
	_ = k.reload()
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.cert, k.principal
}

// Principal returns what the program's own certificate says now.
func (k *Keys) Principal() Principal {
	_, principal := k.current()
	return principal
}

// Dir returns the absolute path of the directory.
func (k *Keys) Dir() string { return filepath.Dir(k.file) }

// verify judges a certificate, which must have one of the roles.
func (k *Keys) verify(chain []*x509.Certificate, roles ...Role) (Principal, error) {
	if len(chain) == 0 {
		return Principal{}, ErrNone
	}
	cert := chain[0]
	if cert.CheckSignatureFrom(k.authority) != nil {
		return Principal{}, errors.New("the certificate is from another cluster's keys; check --keys")
	}
	h, err := principalOf(cert)
	if err != nil {
		return Principal{}, err
	}
	if time.Now().After(h.Expires) {
		return Principal{}, fmt.Errorf("the certificate of %v expired at %s; renew it with gfsctl keys issue", h, h.Expires.Format(time.RFC3339))
	}
	if _, err := cert.Verify(x509.VerifyOptions{Roots: k.roots}); err != nil {
		return Principal{}, fmt.Errorf("the certificate of %v is not valid (%w); check the clock", h, err)
	}
	if k.isRevoked(h.Serial) {
		return Principal{}, fmt.Errorf("the certificate of %v is revoked; get a new one with gfsctl keys issue", h)
	}
	return h, h.Has(roles...)
}

// ErrNone refuses a peer that has no certificate.
var ErrNone = errors.New("this cluster needs keys; give --keys, or set GFS_KEYS")

// Has returns an error unless the principal has one of the roles.
func (h Principal) Has(roles ...Role) error {
	if !slices.Contains(roles, h.Role) {
		return fmt.Errorf("the certificate of %v has the wrong role; that takes one of %v", h, roles)
	}
	return nil
}

func (k *Keys) isRevoked(serial uint64) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.revoked[serial]
}

// RevokedBeyond returns what Revoke has been given besides the known serials, which
// are sorted and have all been given to it.
func (k *Keys) RevokedBeyond(known []uint64) (more []uint64) {
	if k == nil {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if len(k.revoked) == len(known) {
		return nil
	}
	for serial := range k.revoked {
		if _, found := slices.BinarySearch(known, serial); !found {
			more = append(more, serial)
		}
	}
	return more
}

// Revoke refuses these certificates and tokens from now on, and closes their
// connections. Nothing takes that back, so a peer that is behind cannot.
func (k *Keys) Revoke(serials []uint64) {
	if k == nil || len(serials) == 0 {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, serial := range serials {
		k.revoked[serial] = true
	}
	for conn := range k.conns {
		if k.revoked[conn.serial] {
			_ = conn.Conn.Close()
		}
	}
}
