// Package local runs a whole cluster on this machine, out of one directory:
//
//	cluster.json          its first port and its mountpoint
//	keys                  its keys
//	master1 ... chunk3    the daemons' data
//	run/NAME.pid, .log    of each daemon, and of the mount
//
// A lock on the directory lets one Up or Down work at a time.
package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	gfs "github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/atomicfile"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/child"
)

const (
	// DefaultPort is the first master's port in a new cluster.
	DefaultPort = 7301
	// Ports is how many ports, from the first on, a cluster may use.
	Ports = chunkPorts + servers

	servers    = 3  // Of each kind.
	chunkPorts = 10 // How far above the masters' ports the chunkservers' are.
	format     = 1
	configFile = "cluster.json"
)

// Cluster is what Up remembers.
type Cluster struct {
	Dir        string `json:"-"`
	Format     int    `json:"format"`
	Port       int    `json:"port"`
	Mountpoint string `json:"mountpoint"`
}

// StatePath returns a path in the user's state directory for gfs.
func StatePath(names ...string) (string, error) {
	base := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(base) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("there is no state directory: %w; set it, or XDG_STATE_HOME", err)
		}
		base = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(base, "gfs", filepath.Join(names...)), nil
}

// DefaultDir returns where a cluster is kept unless the user says otherwise.
func DefaultDir() (string, error) { return StatePath("cluster") }

// latestLink points to the cluster that was last started, until it is stopped.
func latestLink() (string, error) { return StatePath("latest") }

// Latest returns the cluster that Up last started, or else the default one. Its
// error is fs.ErrNotExist if there is neither.
func Latest() (c *Cluster, err error) {
	for _, find := range []func() (string, error){latestLink, DefaultDir} {
		dir, homeless := find()
		if homeless != nil {
			return nil, fs.ErrNotExist
		}
		if c, err = load(dir); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return c, err
}

func load(dir string) (*Cluster, error) {
	name := filepath.Join(dir, configFile)
	text, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Dir: dir}
	if err = json.Unmarshal(text, c); c.Format > format {
		return nil, fmt.Errorf("%s has format %d, newer than the %d that this program reads; upgrade gfs", dir, c.Format, format)
	} else if err != nil || c.Port <= 0 {
		return nil, fmt.Errorf("%s is damaged; remove it, and run gfsctl up with the same --port as before", name)
	}
	return c, nil
}

func (c *Cluster) save() error {
	return atomicfile.Replace(filepath.Join(c.Dir, configFile), 0o644, func(file *os.File) error { return json.NewEncoder(file).Encode(c) })
}

// lock waits for the sole use of a directory, which lasts until the file is closed.
func lock(ctx context.Context, dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, lockPatience, fmt.Errorf("%s is in use by another process; wait for it, or choose another --dir", dir))
	defer cancel()
	err = child.Await(ctx, func() (bool, error) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if err == syscall.EWOULDBLOCK {
			return false, nil
		}
		return true, err
	})
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// Masters returns the masters' addresses.
func (c *Cluster) Masters() (addresses []string) {
	for i := range servers {
		addresses = append(addresses, c.address(i))
	}
	return addresses
}

// Config says how to reach the cluster.
func (c *Cluster) Config() gfs.Config {
	return gfs.Config{Masters: c.Masters(), Keys: filepath.Join(c.Dir, "keys")}
}

// makeKeys makes them aside, so that a crash leaves all or none.
func (c *Cluster) makeKeys() error {
	dir := c.Config().Keys
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := cmp.Or(os.RemoveAll(dir+".new"), keys.Init(dir+".new")); err != nil {
		return err
	}
	return os.Rename(dir+".new", dir)
}

// Dashboard returns the address of a master's dashboard, with a token for a week.
func (c *Cluster) Dashboard() (string, error) {
	authority, err := keys.OpenAuthority(c.Config().Keys)
	if err != nil {
		return "", err
	}
	token, _, err := authority.Token(keys.Dashboard, "admin", time.Now().Add(7*24*time.Hour))
	return "http://" + c.address(0) + "/?token=" + token, err
}

func (c *Cluster) address(offset int) string { return fmt.Sprint("127.0.0.1:", c.Port+offset) }

func (c *Cluster) process(name string) child.Child {
	return child.Child(filepath.Join(c.Dir, "run", name))
}

// server is a master or a chunkserver.
type server struct {
	child.Child
	dir, address string
	args         []string
}

// servers returns the chunkservers, and then the masters.
func (c *Cluster) servers() (all []server) {
	add := func(kind string, first int, mastersFlag string) {
		for i := range servers {
			name := fmt.Sprint(kind, i+1)
			dir, address := filepath.Join(c.Dir, name), c.address(first+i)
			all = append(all, server{c.process(name), dir, address, []string{
				kind + "d", "--dir", dir, "--listen", address, mastersFlag, strings.Join(c.Masters(), ","), "--keys", c.Config().Keys,
			}})
		}
	}
	add("chunk", chunkPorts, "--masters")
	add("master", 0, "--peers")
	return all
}
