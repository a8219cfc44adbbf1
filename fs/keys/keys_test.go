package keys

import (
	"crypto/x509"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
)

func authority(t *testing.T) (*Authority, *Keys) {
	dir := t.TempDir()
	if err := Init(dir); err != nil {
		t.Fatal(err)
	}
	a, err := OpenAuthority(dir)
	k, loadErr := Load(dir, Admin)
	if err != nil || loadErr != nil {
		t.Fatal(err, loadErr)
	}
	return a, k
}

func says(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v; want %q", err, words)
	}
}

func TestCertificateCarriesItsConfinement(t *testing.T) {
	a, _ := authority(t)
	dir := t.TempDir()
	want, err := a.Issue(dir, Principal{
		Role: Client, Name: "zoë & co", Expires: time.Now().Add(time.Hour),
		Subtree: "/a b&read-only=/\xff\n#?", ReadOnly: true, User: &User{0, 4294967295, []uint32{4, 27}},
	})
	k, loadErr := Load(dir, Admin, Client)
	if err != nil || loadErr != nil {
		t.Fatal(err, loadErr)
	}
	if got := k.Principal(); !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, want %#v", got, want)
	}
	if info, err := os.Stat(certFile(dir, Client)); err != nil || info.Mode() != 0o600 {
		t.Errorf("the private key: %v, %v", info, err)
	}
	cert, _ := k.Certificate()
	cert.Leaf.URIs[0].RawQuery += "&weekdays=1"
	_, err = k.verify([]*x509.Certificate{cert.Leaf}, Client)
	says(t, err, "limits that this release does not know")
}

func TestARenewalDropsNoLimitUnasked(t *testing.T) {
	a, _ := authority(t)
	for flag, h := range map[string]Principal{`--subtree "/a"`: {Subtree: "/a"}, "--user 1:2:3": {User: &User{1, 2, []uint32{3}}}, "--read-only": {ReadOnly: true}} {
		dir := t.TempDir()
		h.Role, h.Name, h.Expires = Client, "n", time.Now().Add(-time.Hour)
		for range 2 {
			if _, err := a.Issue(dir, h); err != nil {
				t.Fatal(err)
			}
		}
		_, err := a.Issue(dir, Principal{Role: Client, Name: "n", Expires: time.Now().Add(time.Hour)})
		says(t, err, flag)
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	a, _ := authority(t)
	other, _ := authority(t)
	says(t, Init(a.dir), "not empty")
	for words, c := range map[string]struct {
		dir string
		Principal
	}{
		"no role":           {t.TempDir(), Principal{Role: "root", Name: "n"}},
		"printable":         {t.TempDir(), Principal{Role: Client, Name: "a\nb"}},
		"only a client":     {t.TempDir(), Principal{Role: Admin, Name: "n", ReadOnly: true}},
		"below the cluster": {t.TempDir(), Principal{Role: Client, Name: "n", Subtree: "team"}},
		"another cluster":   {other.dir, Principal{Role: Master, Name: "n"}},
		"be used instead":   {a.dir, Principal{Role: Client, Name: "n", ReadOnly: true}},
	} {
		_, err := a.Issue(c.dir, c.Principal)
		says(t, err, words)
	}
	_, err := Load(a.dir, Client)
	says(t, err, "no certificate for the role client")
}

func TestUserTokens(t *testing.T) {
	a, k := authority(t)
	other, _ := authority(t)
	token := func(a *Authority, use Use, valid time.Duration) (string, Principal) {
		text, h, err := a.Token(use, "alice", time.Now().Add(valid))
		if err != nil {
			t.Fatal(err)
		}
		return text, h
	}
	good, h := token(a, Gateway, time.Hour)
	if user, expires, err := k.CheckToken(good, Gateway); user != "alice" || !expires.Equal(h.Expires) || err != nil {
		t.Fatal(user, expires, err)
	}
	expired, _ := token(a, Gateway, -time.Minute)
	misused, _ := token(a, Dashboard, time.Hour)
	foreign, _ := token(other, Gateway, time.Hour)
	unsigned := "eyJhbGciOiJub25lIn0." + strings.Split(good, ".")[1] + "."
	k.Revoke([]uint64{h.Serial})
	for text, words := range map[string]string{
		"": "needed", expired: "expired", misused: "not for the gateway", foreign: "not one of", unsigned: "not one of", good: "revoked",
	} {
		_, _, err := k.CheckToken(text, Gateway)
		says(t, err, words)
	}
}
