package vfs

import (
	"context"
	"time"

	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

const (
	// A client that has gone down into walkSteps directories, each within walkPause of the last, is taken to be walking a tree.
	walkSteps = 4
	walkPause = 100 * time.Millisecond
	// walkWidth is how many directories are listed ahead at once.
	walkWidth = 16
)

// walk lists directories before a program that walks a tree comes to them, which saves it a round trip for each.
type walk struct {
	steps   int
	stepped time.Time
	last    uint64                   // This directory was listed last.
	ahead   map[uint64]chan struct{} // These directories are being listed. Each channel is closed when that is over.
}

// awaitListed returns when dir is not being listed ahead.
func (c *Client) awaitListed(ctx context.Context, dir uint64) error {
	if done := c.walk.ahead[dir]; done != nil {
		return c.mon.Receive(ctx, done)
	}
	return nil
}

// walkAhead is told of each page that a caller has been given.
func (c *Client) walkAhead(cred *wire.Cred, dir uint64, names []Name) {
	w := &c.walk
	if time.Since(w.stepped) > walkPause {
		w.steps = 0
	}
	if self := c.queue.Attr(c.cache.Nodes[dir]); dir != w.last && self != nil && c.cache.Nodes[self.Parent].Listed() {
		w.steps, w.stepped = w.steps+1, time.Now()
	}
	if w.last = dir; w.steps < walkSteps {
		return
	}
	for _, name := range names {
		// One that is delegated to another client has no attributes here, and is not worth a recall.
		if ino := name.Attr.Ino; posix.IsDir(name.Attr) && len(w.ahead) < walkWidth && w.ahead[ino] == nil {
			if n := c.cache.Nodes[ino]; c.queue.Attr(n) != nil && !n.Listed() {
				c.listInBackground(cred, ino)
			}
		}
	}
}

func (c *Client) listInBackground(cred *wire.Cred, dir uint64) {
	done := make(chan struct{})
	c.walk.ahead[dir] = done
	c.mon.Go(func() {
		ctx, cancel := context.WithTimeout(c.mon.Life, time.Second)
		defer cancel()
		_, _, _ = c.list(ctx, cred, dir, "", false) // The caller that wants it tries for itself.
		delete(c.walk.ahead, dir)
		close(done)
	})
}
