// Package fs is the Go client of gfs. It is shaped like package os, and adds
// record append, snapshots, the trash and cluster-wide locks.
//
// Paths are separated by slashes and start at the cluster's root, with or without
// a leading slash. A name is any bytes but slash and zero. A symbolic link with an
// absolute target also starts at that root. There is no umask.
//
// Calls ride through failovers, and never take effect twice. One that cannot be
// served fails after Config.Timeout. Errors are *fs.PathError or *os.LinkError,
// and work with errors.Is: against io/fs's errors, and against those here.
//
// A Client and its Files are safe for concurrent use. docs/guarantees.md says
// what holds when a call returns.
package fs

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

// Config says how to reach a cluster. Only Masters is needed, and Keys if it has them.
type Config struct {
	// Masters has the masters' addresses, as HOST:PORT.
	Masters []string
	// Keys is a directory from gfsctl keys, with an admin's or a client's
	// certificate. A cluster that runs without keys needs none.
	Keys string
	// PlainData sends chunk data without encryption, which the chunkservers must allow.
	PlainData bool
	// Timeout is how long a call waits for the cluster. The default is a minute.
	Timeout time.Duration
	// Buffers bounds the memory for file data, in bytes. The default is 256 MiB,
	// and the least 16 MiB.
	Buffers int64
	// Writeback lets changes return before they are committed, as on a local disk.
	Writeback bool
	// ReadOnly refuses changes. With no leader it reads from any master, whose
	// answers may be out of date.
	ReadOnly bool
	// Logger defaults to slog's.
	Logger *slog.Logger
}

// Client is a connection to a cluster, on behalf of one user.
type Client struct {
	vfs    *vfs.Client
	cred   *wire.Cred
	root   uint64
	closed *atomic.Bool // Of the connection.
}

// Dial connects as the user of this process. It waits at most ten seconds for a
// master to answer. Close the Client, or others may wait as long for what it held.
func Dial(ctx context.Context, config Config) (*Client, error) {
	groups, err := os.Getgroups()
	if err != nil {
		return nil, err
	}
	conn, err := vfs.Dial(ctx, vfs.Config(config))
	if err != nil {
		return nil, err
	}
	return (&Client{vfs: conn, root: wire.RootIno, closed: new(atomic.Bool)}).As(os.Geteuid(), os.Getegid(), groups...), nil
}

// As returns a Client that acts as another user, over the same connection.
func (c *Client) As(uid, gid int, groups ...int) *Client {
	cred := &wire.Cred{Uid: uint32(uid), Gid: uint32(gid)}
	for _, group := range groups {
		cred.Groups = append(cred.Groups, uint32(group))
	}
	return &Client{c.vfs, cred, c.root, c.closed}
}

// Sub returns a Client, over the same connection, whose paths start at dir and
// cannot leave it, by ".." or by symbolic links. Its trash and its snapshots are
// those below dir.
func (c *Client) Sub(ctx context.Context, dir string) (*Client, error) {
	attr, err := c.findDir(ctx, dir)
	if err != nil {
		return nil, pathError("open", dir, err)
	}
	return &Client{c.vfs, c.cred, attr.Ino, c.closed}, nil
}

// Lsub is Sub, but does not follow a symbolic link at the end of dir. It also describes the directory.
func (c *Client) Lsub(ctx context.Context, dir string) (*Client, Info, error) {
	info, err := c.Lstat(ctx, dir)
	if err != nil {
		return nil, info, err
	} else if !info.IsDir() {
		return nil, info, pathError("open", dir, wire.Kind_NOT_DIR)
	}
	return &Client{c.vfs, c.cred, info.Ino(), c.closed}, info, nil
}

// TokenUser returns the user that a token from "gfsctl keys token gateway" names,
// for a program that acts for others through As. It knows of revocations.
func (c *Client) TokenUser(token string) (user string, expires time.Time, err error) {
	own := c.vfs.Keys()
	if own == nil {
		return "", time.Time{}, errors.New("a client without keys cannot check a token")
	}
	return own.CheckToken(token, keys.Gateway)
}

// AccessKeyUser is TokenUser for an access key from "gfsctl keys token s3". It also returns the secret
// key. Anybody can make up an access key, so believe it only of a request that is signed with that secret.
func (c *Client) AccessKeyUser(accessKey string) (user, secretKey string, err error) {
	own := c.vfs.Keys()
	if own == nil {
		return "", "", errors.New("a client without keys cannot check an access key")
	}
	return own.CheckAccessKey(accessKey)
}

// Sync commits all that has been written or changed over this connection.
func (c *Client) Sync(ctx context.Context) error { return c.vfs.Sync(ctx) }

// Close syncs, and ends the connection with its open files and locks.
func (c *Client) Close() error {
	if c.closed.Swap(true) {
		return fs.ErrClosed
	}
	return c.vfs.Close()
}

// usable keeps the cache from answering a call that the master would not be asked.
func (c *Client) usable(ctx context.Context) error {
	if c.closed.Load() {
		return fs.ErrClosed
	}
	return context.Cause(ctx)
}
