package keys

import (
	"bytes"
	"cmp"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	mathrand "math/rand/v2"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/gfs/gfs/fs/atomicfile"
)

const (
	authorityCert = "ca.crt"
	authorityKey  = "ca.key"
	issuedFile    = "issued.jsonl"
	issuedFormat  = 1

	year = 365 * 24 * time.Hour
	// backdate allows for clocks that are behind the issuer's.
	backdate = 24 * time.Hour
)

// Authority issues a cluster's certificates and tokens.
type Authority struct {
	dir  string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Init makes a new authority in dir, with certificates for ten years for a master,
// a chunkserver and an admin. dir must be missing or empty.
func Init(dir string) error {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if names, _ := os.ReadDir(dir); len(names) > 0 {
		return fmt.Errorf("%s is not empty; new keys would not open the cluster that the old ones are for", dir)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "gfs " + rand.Text()[:10]}, NotBefore: now.Add(-backdate), NotAfter: now.Add(100 * year),
		IsCA: true, BasicConstraintsValid: true, MaxPathLenZero: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	der, key, private, err := certify(template, nil, nil)
	if err != nil {
		return err
	}
	a := &Authority{dir: dir, key: key}
	if a.cert, err = x509.ParseCertificate(der); err != nil {
		return err
	}
	host, _ := os.Hostname()
	for _, role := range []Role{Master, Chunkserver, Admin} {
		if _, err := a.Issue(dir, Principal{Role: role, Name: string(role), Expires: now.Add(10 * year)}, "localhost", "127.0.0.1", "::1", cmp.Or(host, "localhost")); err != nil {
			return err
		}
	}
	return writeFile(filepath.Join(dir, authorityKey), private, 0o600)
}

// OpenAuthority reads the directory that Init made.
func OpenAuthority(dir string) (*Authority, error) {
	pair, err := tls.LoadX509KeyPair(filepath.Join(dir, authorityCert), filepath.Join(dir, authorityKey))
	if err != nil {
		return nil, fmt.Errorf("%w; give the directory that gfsctl keys init made", err)
	}
	key, ok := pair.PrivateKey.(*ecdsa.PrivateKey)
	if !ok {
		return nil, fmt.Errorf("%s was not made by gfsctl keys init", filepath.Join(dir, authorityKey))
	}
	return &Authority{dir, pair.Leaf, key}, nil
}

// Issue writes a certificate for h, and the authority's own, into the directory
// out. It replaces one of that role, which is how to renew. hosts are the names
// and addresses at which browsers reach the principal. It returns h with its serial.
func (a *Authority) Issue(out string, h Principal, hosts ...string) (Principal, error) {
	if err := h.Check(); err != nil {
		return h, err
	}
	own := encodeCert(a.cert.Raw)
	if other, err := os.ReadFile(filepath.Join(out, authorityCert)); err == nil && !bytes.Equal(other, own) {
		return h, fmt.Errorf("%s has another cluster's keys; choose another directory", out)
	}
	if _, err := os.Stat(certFile(out, Admin)); err == nil && h.Role == Client {
		return h, fmt.Errorf("%s has an admin's certificate, which would be used instead; choose another directory", out)
	}
	if err := keepsConfinement(certFile(out, h.Role), h); err != nil {
		return h, err
	}
	h.Serial, h.Expires = newSerial(), h.Expires.UTC().Truncate(time.Second)
	template := &x509.Certificate{
		SerialNumber: new(big.Int).SetUint64(h.Serial), Subject: pkix.Name{CommonName: h.Name}, URIs: []*url.URL{h.uri()},
		NotBefore: time.Now().Add(-backdate), NotAfter: h.Expires,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
	}
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	der, _, private, err := certify(template, a.cert, a.key)
	if err != nil {
		return h, err
	}
	// The record comes first, so that whatever exists can be revoked.
	if err := cmp.Or(os.MkdirAll(out, 0o700), a.record(h)); err != nil {
		return h, err
	}
	if err := writeFile(filepath.Join(out, authorityCert), own, 0o644); err != nil {
		return h, err
	}
	return h, writeFile(certFile(out, h.Role), append(encodeCert(der), private...), 0o600)
}

// keepsConfinement refuses a renewal that leaves out a limit of the certificate in
// file, as one would that is made from memory a year later.
func keepsConfinement(file string, h Principal) error {
	pair, err := tls.LoadX509KeyPair(file, file)
	if err != nil {
		return nil // There is none to renew.
	}
	lost := ""
	switch old, _ := principalOf(pair.Leaf); {
	case old.Subtree != "" && h.Subtree == "":
		lost = fmt.Sprintf("--subtree %q", old.Subtree)
	case old.User != nil && h.User == nil:
		lost = "--user " + old.uri().Query().Get("user")
	case old.ReadOnly && !h.ReadOnly:
		lost = "--read-only"
	default:
		return nil
	}
	return fmt.Errorf("%s is confined by %s; give that again, or remove the file to lift it", file, lost)
}

// newSerial needs no secrecy, only not to repeat.
func newSerial() uint64 { return 1e17 + mathrand.Uint64N(9e17) }

type issued struct {
	Format int `json:"format"`
	Principal
}

func (a *Authority) record(h Principal) error {
	file, err := os.OpenFile(filepath.Join(a.dir, issuedFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(issued{issuedFormat, h}), file.Sync(), file.Close())
}

// Issued returns every certificate and token that the authority in dir has made,
// oldest first. A token's role is its Use.
func Issued(dir string) ([]Principal, error) {
	name := filepath.Join(dir, issuedFile)
	text, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s has no record of what was issued; give the directory that gfsctl keys init made", dir)
	} else if err != nil {
		return nil, err
	}
	var all []Principal
	for line := range bytes.Lines(text) {
		var entry issued
		if err := json.Unmarshal(line, &entry); err != nil {
			return nil, fmt.Errorf("line %d of %s is damaged (%w); remove it", len(all)+1, name, err)
		} else if entry.Format > issuedFormat {
			return nil, fmt.Errorf("%s has format %d, and this program reads %d; upgrade gfs", name, entry.Format, issuedFormat)
		}
		all = append(all, entry.Principal)
	}
	return all, nil
}

func certFile(dir string, role Role) string { return filepath.Join(dir, string(role)+".pem") }

func encodeCert(der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
}

// certify makes a key, and a certificate for it that signer signs, or that key itself
// if signer is nil. It also returns the key as PEM.
func certify(template, parent *x509.Certificate, signer *ecdsa.PrivateKey) (der []byte, key *ecdsa.PrivateKey, private []byte, err error) {
	if key, err = ecdsa.GenerateKey(elliptic.P256(), rand.Reader); err != nil {
		return nil, nil, nil, err
	}
	der, certErr := x509.CreateCertificate(rand.Reader, template, cmp.Or(parent, template), key.Public(), cmp.Or(signer, key))
	private, err = x509.MarshalPKCS8PrivateKey(key)
	return der, key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), cmp.Or(certErr, err)
}

// writeFile replaces a file in one step, since a running program may read it.
func writeFile(name string, data []byte, mode fs.FileMode) error {
	return atomicfile.Replace(name, mode, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}
