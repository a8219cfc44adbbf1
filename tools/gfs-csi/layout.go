package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gfs/gfs/fs"
)

// A kind is a directory under the root, and all that is in it.
type kind string

const (
	// volumes/ID is a volume.
	volumes kind = "volumes"
	// snapshots/ID/VOLUME is a read-only copy of a volume. A directory snapshot would cost less, but
	// would keep its volume from being deleted, and a pod could delete it.
	snapshots kind = "snapshots"
	// In incoming they are made, as KIND~ID~RANDOM. A rename then puts them in place whole.
	incoming = "incoming"
)

var (
	plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$`)
	hashed    = regexp.MustCompile(`^_[0-9a-f]{64}$`)
)

// idFor returns the id of the volume or snapshot with a name, which may be any text.
func idFor(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return fmt.Sprintf("_%x", sha256.Sum256([]byte(name)))
}

// validID reports whether idFor could have given an id. No other, such as "..", is made part of a path.
func validID(id string) bool { return plainName.MatchString(id) || hashed.MatchString(id) }

// layout is the driver's directory in the cluster.
type layout struct {
	config fs.Config
	root   string
	turns  turns
}

func (l *layout) path(k kind, id string) string { return path.Join(l.root, string(k), id) }

// work is what a call does in the cluster.
type work func(context.Context, *fs.Client) error

// connect runs work as root, on a connection of its own. The work goes on if the caller stops
// waiting, so that a long copy is finished by the time of a later call. Each step has the client's timeout.
func (l *layout) connect(ctx context.Context, do work) error {
	client, err := fs.Dial(ctx, l.config)
	if err != nil {
		return status.Error(codes.Unavailable, err.Error())
	}
	return cmp.Or(do(context.WithoutCancel(ctx), client.As(0, 0)), client.Close())
}

// change is connect, in the turn of a volume or a snapshot.
func (l *layout) change(ctx context.Context, k kind, id string, do work) error {
	return l.turns.take(ctx, string(k)+"/"+id, func() error { return l.connect(ctx, do) })
}

// find describes a volume or a snapshot, or fails with the code NotFound.
func (l *layout) find(ctx context.Context, client *fs.Client, k kind, id string) (fs.Info, error) {
	if validID(id) {
		if info, err := client.Stat(ctx, l.path(k, id)); !errors.Is(err, os.ErrNotExist) {
			return info, err
		}
	}
	return fs.Info{}, status.Errorf(codes.NotFound, "there is no %q in %s", id, l.path(k, ""))
}

// ensure has fill make a directory, unless the volume or snapshot exists, and then puts that in place.
func (l *layout) ensure(ctx context.Context, client *fs.Client, k kind, id string, fill func(dir string) error) error {
	if _, err := l.find(ctx, client, k, id); status.Code(err) != codes.NotFound {
		return err
	} else if err := l.prepare(ctx, client, k); err != nil {
		return err
	}
	dir := path.Join(l.root, incoming, draftPrefix(k, id)+rand.Text())
	err := fill(dir)
	if err == nil {
		err = client.RenameNoReplace(ctx, dir, l.path(k, id))
	}
	return cmp.Or(err, l.sweep(ctx, client, k, id))
}

// prepare makes the directories that are missing. Any user may write a new volume, so that any
// pod can. The mode of the root is what keeps out the cluster's other users.
func (l *layout) prepare(ctx context.Context, client *fs.Client, k kind) error {
	for _, dir := range []string{path.Dir(l.root), l.root, l.path(k, ""), path.Join(l.root, incoming)} {
		mode := os.FileMode(0o755)
		if dir == l.root {
			mode = 0o700
		}
		if err := client.MkdirAll(ctx, dir, mode); err != nil {
			return err
		}
	}
	root, err := client.Stat(ctx, l.root)
	if err == nil && root.Mode().Perm()&0o001 != 0 {
		return status.Errorf(codes.FailedPrecondition, "every user of the cluster could write the volumes in %s; give it mode 700", l.root)
	}
	return err
}

func draftPrefix(k kind, id string) string { return string(k) + "~" + id + "~" }

// sweep removes what attempts to make a volume or a snapshot have left.
func (l *layout) sweep(ctx context.Context, client *fs.Client, k kind, id string) error {
	drafts, err := client.ReadDir(ctx, path.Join(l.root, incoming))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	for _, draft := range drafts {
		if err == nil && strings.HasPrefix(draft.Name(), draftPrefix(k, id)) {
			err = client.RemoveAll(ctx, path.Join(l.root, incoming, draft.Name()))
		}
	}
	return err
}

// remove moves a volume or a snapshot to the trash. It is no error if there is none.
func (l *layout) remove(ctx context.Context, k kind, id string) error {
	if !validID(id) {
		return need(id != "", "an id")
	}
	return l.change(ctx, k, id, func(ctx context.Context, client *fs.Client) error {
		return cmp.Or(client.RemoveAll(ctx, l.path(k, id)), l.sweep(ctx, client, k, id))
	})
}

// exists fails with the code NotFound unless there is such a volume.
func (l *layout) exists(ctx context.Context, id string) error {
	return l.connect(ctx, func(ctx context.Context, client *fs.Client) error {
		_, err := l.find(ctx, client, volumes, id)
		return err
	})
}
