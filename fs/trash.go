package fs

import (
	"cmp"
	"context"
	"iter"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/gfs/gfs/fs/wire"
)

// Trashed is a name that was removed or replaced.
type Trashed struct {
	Path    string
	Deleted time.Time
	Info    Info
	By      int // The user who deleted it, or -1 if the masters are too old to say.
}

// Trash yields what the user has deleted, or owns, oldest first. Root sees all.
// An error ends it.
func (c *Client) Trash(ctx context.Context) iter.Seq2[Trashed, error] { return c.TrashAt(ctx, "/") }

// TrashAt is Trash for what was deleted at a path or below it. The path need not exist.
func (c *Client) TrashAt(ctx context.Context, name string) iter.Seq2[Trashed, error] {
	return func(yield func(Trashed, error) bool) {
		for e, err := range c.trashAt(ctx, name) {
			name, by := string(e.GetPath()), -1
			if e != nil && e.Uid != nil {
				by = int(*e.Uid)
			}
			if !yield(Trashed{name, time.Unix(0, e.GetTime()), Info{path.Base(name), e.GetAttr()}, by}, err) {
				return
			}
		}
	}
}

func (c *Client) trashAt(ctx context.Context, name string) iter.Seq2[*wire.TrashEntry, error] {
	return func(yield func(*wire.TrashEntry, error) bool) {
		resolved, err := c.resolve(ctx, name)
		if err != nil || name == "" {
			yield(nil, pathError("list the trash of", name, cmp.Or(err, error(wire.Kind_NOT_EXIST))))
			return
		}
		inside := strings.TrimSuffix(resolved, "/") + "/"
		for e, err := range c.trash(ctx, 0) {
			if (err != nil || strings.HasPrefix(string(e.Path)+"/", inside)) && !yield(e, err) {
				return
			}
		}
	}
}

// trash yields the entries below the Client's root, with paths from there. If
// parent is set, only those of that directory.
func (c *Client) trash(ctx context.Context, parent uint64) iter.Seq2[*wire.TrashEntry, error] {
	return func(yield func(*wire.TrashEntry, error) bool) {
		var local func([]byte) string
		err := c.vfs.SyncNames(ctx)
		if err == nil {
			local, err = c.localize(ctx)
		}
		for from := uint64(0); err == nil; {
			var reply *wire.Reply
			reply, err = c.vfs.Ask(ctx, &wire.Call{Cred: c.cred, Call: &wire.Call_ListTrash{ListTrash: &wire.ListTrash{From: from, Parent: parent}}})
			for _, e := range reply.GetTrash() {
				if e.Path = []byte(local(e.Path)); len(e.Path) > 1 && !yield(e, nil) {
					return
				}
			}
			if from = reply.GetNext(); from == 0 && err == nil {
				return
			}
		}
		yield(nil, err)
	}
}

// EmptyTrash deletes for good all that Trash yields, and returns how many names
// that was.
func (c *Client) EmptyTrash(ctx context.Context) (int, error) { return c.EmptyTrashAt(ctx, "/") }

// EmptyTrashAt is EmptyTrash for all that TrashAt yields.
func (c *Client) EmptyTrashAt(ctx context.Context, name string) (int, error) {
	var ids []uint64
	for e, err := range c.trashAt(ctx, name) {
		if err != nil {
			return 0, err
		}
		ids = append(ids, e.Id)
	}
	for batch := range slices.Chunk(ids, 4096) {
		if _, err := c.vfs.Change(ctx, &wire.Op{Cred: c.cred, Op: &wire.Op_Discard{Discard: &wire.Discard{Ids: batch}}}); err != nil {
			return 0, err
		}
	}
	return len(ids), nil
}
