package doctor

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/local"
	"github.com/gfs/gfs/tools/internal/mounts"
)

const (
	fuseDevice = "/dev/fuse"
	// renewWithin is how long before its end a certificate gets a warning.
	renewWithin = 30 * 24 * time.Hour
)

// fuse only warns of what a machine that never mounts can do without.
func (e *exam) fuse(path string, masters []string) string {
	device, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrPermission) {
		e.find(Warning, "have root run chmod 666 "+path+", or start the container with --device "+path, "this user cannot mount: %v", err)
	} else if err != nil {
		e.find(Warning, "run modprobe fuse, or start the container with --device "+path, "this machine cannot mount: %v", err)
	} else {
		_ = device.Close()
	}
	if _, err := exec.LookPath("fusermount3"); err != nil && os.Geteuid() != 0 {
		e.find(Warning, "install the package fuse3", "this user cannot mount without fusermount3")
	}
	found, err := mounts.Of(masters)
	if err != nil {
		e.find(Warning, "mount /proc", "the mount table cannot be read: %v", err)
	}
	for _, m := range found {
		if m.Dead() {
			e.find(Problem, "mount it again with gfsctl mount or gfsctl up, which clear it", "the process that served %s has gone", m.Dir)
		}
	}
	return path + " can be used"
}

// freePorts checks those that gfsctl up takes unless it is told otherwise.
func (e *exam) freePorts() string {
	last := local.DefaultPort + local.Ports - 1
	for port := local.DefaultPort; port <= last; port++ {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			e.find(Warning, "give gfsctl up another --port", "a port that gfsctl up may want is not free: %v", err)
			break
		}
		_ = listener.Close()
	}
	return fmt.Sprintf("%d to %d are free for gfsctl up", local.DefaultPort, last)
}

// ownKeys checks every certificate in a directory, since a server's has no other
// reader. usable means that gfsctl can call with them, or has none to call with.
func (e *exam) ownKeys(dir string) (fine string, usable bool) {
	if dir == "" {
		return "none are in use", true
	}
	e.modes(dir)
	_, unusable := keys.Load(dir, keys.Admin, keys.Client)
	said := false
	for _, role := range keys.Roles {
		if _, err := os.Stat(filepath.Join(dir, string(role)+".pem")); err != nil {
			continue
		}
		own, err := keys.Load(dir, role)
		if err != nil {
			e.find(Problem, "", "%v", err)
			said = said || unusable != nil && err.Error() == unusable.Error()
			continue
		}
		principal := own.Principal()
		e.expiry(principal.String(), principal.Expires)
		if role == keys.Admin || role == keys.Client && fine == "" {
			fine = fmt.Sprintf("%v, good until %s", principal, principal.Expires.Format(time.DateOnly))
		}
	}
	if unusable != nil && !said {
		e.find(Problem, "", "gfsctl needs an admin's or a client's keys: %v", unusable)
	}
	return fine, unusable == nil
}

func (e *exam) expiry(whose string, at time.Time) {
	const remedy = "renew it with gfsctl keys issue; a program that is running takes up the new file"
	if left := time.Until(at); left <= 0 {
		e.find(Problem, remedy, "the certificate of %s expired on %s", whose, at.UTC().Format(time.DateOnly))
	} else if left < renewWithin {
		e.find(Warning, remedy, "the certificate of %s expires on %s", whose, at.UTC().Format(time.DateOnly))
	}
}

// modes lets a group read secrets, which is how a daemon's user may be given them.
func (e *exam) modes(dir string) {
	entries, _ := os.ReadDir(dir) // If it cannot be read, loading the keys says so.
	names := []string{dir}
	for _, entry := range entries {
		names = append(names, filepath.Join(dir, entry.Name()))
	}
	for _, name := range names {
		info, err := os.Stat(name)
		switch kind := filepath.Ext(name); {
		case err != nil:
		case (kind == ".pem" || kind == ".key") && !info.IsDir() && info.Mode()&0o004 != 0:
			e.find(Problem, "give it mode 600, and revoke it if others may have read it", "every user may read the secret key in %s", name)
		case info.Mode()&0o002 != 0:
			e.find(Problem, "run chmod o-w on it", "every user may change %s", name)
		}
	}
}
