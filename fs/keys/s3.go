package keys

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// S3 signs requests with a secret that both sides know, so a certificate cannot vouch for it. Instead an
// access key spells out whom it is for, and its secret key is a keyed hash of that:
//
//	access key    "GFS", and in base 32: the serial (8 bytes) | the expiry in seconds (5) | the user's name
//	secret key    HMAC-SHA256 of the access key, under the contents of s3.key
const (
	s3KeyFile       = "s3.key"
	s3KeyBytes      = 32
	accessKeyPrefix = "GFS"
	accessKeyHead   = 8 + 5
)

var accessKeyEncoding = base32.StdEncoding.WithPadding(base32.NoPadding)

// Credentials are what an S3 client signs with.
type Credentials struct {
	AccessKey string `json:"access_key"`
	SecretKey string `json:"secret_key"`
}

// ErrBadAccessKey is wrapped by the errors that blame an access key.
var ErrBadAccessKey = errors.New("get one with gfsctl keys token s3")

// Credentials returns new ones that name a user, and their record.
func (a *Authority) Credentials(user string, expires time.Time) (Credentials, Principal, error) {
	key, err := a.s3Key()
	if err != nil {
		return Credentials{}, Principal{}, err
	}
	h, err := a.recordToken(S3, user, expires)
	if err != nil {
		return Credentials{}, h, err
	}
	seconds := binary.BigEndian.AppendUint64(nil, uint64(h.Expires.Unix()))
	claim := append(append(binary.BigEndian.AppendUint64(nil, h.Serial), seconds[3:]...), user...)
	access := accessKeyPrefix + accessKeyEncoding.EncodeToString(claim)
	return Credentials{access, secretKey(key, access)}, h, nil
}

func secretKey(key []byte, accessKey string) string {
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(accessKey))
	return accessKeyEncoding.EncodeToString(mac.Sum(nil))[:40] // As long as Amazon's.
}

// s3Key makes the key when it is first needed, so removing the file replaces it.
func (a *Authority) s3Key() ([]byte, error) {
	if key, err := readS3Key(a.dir); !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	key, staged := make([]byte, s3KeyBytes), filepath.Join(a.dir, s3KeyFile+"."+rand.Text())
	_, _ = rand.Read(key) // It never fails.
	if err := writeFile(staged, key, 0o600); err != nil {
		return nil, err
	}
	defer os.Remove(staged)
	// Of two programs that get here at once, the first one's key stands.
	if err := os.Link(staged, filepath.Join(a.dir, s3KeyFile)); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return readS3Key(a.dir)
}

func readS3Key(dir string) ([]byte, error) {
	name := filepath.Join(dir, s3KeyFile)
	key, err := os.ReadFile(name)
	if err == nil && len(key) != s3KeyBytes {
		return nil, fmt.Errorf("%s is damaged; copy it again", name)
	}
	return key, err
}

// IssueS3Key writes into the directory out what an S3 gateway needs besides its certificate.
func (a *Authority) IssueS3Key(out string) error {
	key, err := a.s3Key()
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(out, s3KeyFile), key, 0o600)
}

// s3Key reads the file each time, so that a new one needs no restart.
func (k *Keys) s3Key() ([]byte, error) {
	key, err := readS3Key(k.Dir())
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	} else if a, err := OpenAuthority(k.Dir()); err == nil {
		return a.s3Key()
	}
	return nil, fmt.Errorf("%s has no %s; issue its certificate again with gfsctl keys issue --s3", k.Dir(), s3KeyFile)
}

// MayServeS3 returns why these keys cannot check access keys, or nil.
func (k *Keys) MayServeS3() error {
	_, err := k.s3Key()
	return err
}

// CheckAccessKey returns the user that an access key names, and its secret key. Only
// a signature by that secret proves that the access key was issued.
func (k *Keys) CheckAccessKey(accessKey string) (user, secret string, err error) {
	text, ours := strings.CutPrefix(accessKey, accessKeyPrefix)
	claim, err := accessKeyEncoding.DecodeString(text)
	switch {
	case !ours || err != nil || len(claim) <= accessKeyHead:
		return "", "", fmt.Errorf("the access key is not one of this cluster's; %w", ErrBadAccessKey)
	case time.Now().Unix() >= int64(binary.BigEndian.Uint64(claim[accessKeyHead-8:])&(1<<40-1)):
		return "", "", fmt.Errorf("the access key has expired; %w", ErrBadAccessKey)
	case k.isRevoked(binary.BigEndian.Uint64(claim)):
		return "", "", fmt.Errorf("the access key is revoked; %w", ErrBadAccessKey)
	}
	key, err := k.s3Key()
	if err != nil {
		return "", "", err
	}
	return string(claim[accessKeyHead:]), secretKey(key, accessKey), nil
}
