package fs

import (
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// Snapshot makes dst a copy of the file or tree src as it is at one instant, and
// copies no data. Nothing in a read-only one can be changed, even by root.
//
// If dst is src/.snapshot/NAME, that is a directory snapshot: it is always read-only,
// and takes the same short time for a tree of any size.
func (c *Client) Snapshot(ctx context.Context, src, dst string, readOnly bool) error {
	return linkError("snapshot", src, dst, c.snapshot(ctx, src, dst, &wire.Snapshot{ReadOnly: readOnly}))
}

// RestoreSnapshot makes dst a writable copy of snapshot, in one step. What was at
// dst goes to the trash, and the snapshot stays. Each directory keeps the quota of
// the one that it replaces, and the call fails with ErrQuota if it does not fit.
func (c *Client) RestoreSnapshot(ctx context.Context, snapshot, dst string) error {
	return linkError("restore", snapshot, dst, c.snapshot(ctx, snapshot, dst, &wire.Snapshot{Restore: true}))
}

func (c *Client) snapshot(ctx context.Context, src, dst string, op *wire.Snapshot) error {
	from, err := c.walk(ctx, src, true)
	if err != nil {
		return err
	} else if from.attr == nil {
		return wire.Kind_NOT_EXIST
	}
	to, err := c.vacancy(ctx, dst)
	if errors.Is(err, wire.Kind_NOT_EXIST) && !op.Restore {
		dir, name := path.Split(strings.TrimRight(dst, "/"))
		to.name = name
		to.dir, err = c.placeForSnapshots(ctx, from.attr.Ino, dir)
	}
	if err != nil {
		return err
	}
	if posix.IsDir(from.attr) {
		from.dir, from.name = from.attr.Ino, ""
	}
	above, err := c.vfs.Path(ctx, from.dir)
	if err != nil {
		return err
	}
	op.Source, op.SourcePath, op.Parent, op.Name = from.attr.Ino, []byte(path.Join(above, from.name)), to.dir, []byte(to.name)
	_, err = c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_Snapshot{Snapshot: op}}, to.dir)
	return err
}

// placeForSnapshots finds a directory, which may be the source's .snapshot before it has any.
func (c *Client) placeForSnapshots(ctx context.Context, source uint64, dir string) (uint64, error) {
	switch p, err := c.walk(ctx, dir, true); {
	case err != nil:
		return 0, err
	case p.attr != nil && posix.IsDir(p.attr):
		return p.attr.Ino, nil
	case p.attr != nil:
		return 0, wire.Kind_NOT_DIR
	case p.name != wire.SnapshotDir:
		return 0, wire.Kind_NOT_EXIST
	case p.dir != source:
		return 0, wire.Errorf(wire.Kind_INVALID, "a %s holds only snapshots of its own directory", wire.SnapshotDir)
	}
	return wire.OwnSnapshots, wire.NeedLevel(c.vfs.Level(), wire.SnapshotLevel)
}

// DeleteSnapshot moves a snapshot, read-only or not, to the trash. A directory snapshot is deleted for good.
func (c *Client) DeleteSnapshot(ctx context.Context, name string) error {
	p, err := c.entry(ctx, name)
	if err == nil {
		err = c.remove(ctx, p, wire.Remove_SNAPSHOT)
	}
	return pathError("delete snapshot", name, err)
}

// SnapshotInfo describes a snapshot. Source is empty if it is unknown, or outside
// the Client's root.
type SnapshotInfo struct {
	Path     string    `json:"path"`
	Source   string    `json:"source"`
	Time     time.Time `json:"time"`
	ReadOnly bool      `json:"read_only"`
}

// Snapshots returns those that the user can reach, oldest first.
func (c *Client) Snapshots(ctx context.Context) ([]SnapshotInfo, error) {
	local, err := c.localize(ctx)
	if err != nil {
		return nil, err
	}
	found := []SnapshotInfo{}
	for from := uint64(0); ; {
		reply, err := c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_ListSnapshots{ListSnapshots: &wire.ListSnapshots{From: from}}})
		for _, s := range reply.GetSnapshots() {
			if name := local(s.Path); name != "" {
				found = append(found, SnapshotInfo{name, local(s.Source), time.Unix(0, s.Time), s.ReadOnly})
			}
		}
		if from = reply.GetNext(); from == 0 {
			slices.SortStableFunc(found, func(a, b SnapshotInfo) int { return a.Time.Compare(b.Time) })
			return found, err
		}
	}
}

// ExclusiveBytes returns what the deletion of a directory snapshot would free, of one copy.
// For any other path it fails with fs.ErrInvalid.
func (c *Client) ExclusiveBytes(ctx context.Context, snapshot string) (int64, error) {
	var reply *wire.Reply
	attr, err := c.find(ctx, snapshot, false)
	if err == nil && !wire.InSnapshot(attr.Ino) {
		err = wire.Errorf(wire.Kind_INVALID, "not a directory's snapshot")
	} else if err == nil {
		reply, err = c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_GetExclusive{GetExclusive: &wire.GetExclusive{Ino: attr.Ino}}})
	}
	return int64(reply.GetExclusive()), pathError("measure", snapshot, err)
}
