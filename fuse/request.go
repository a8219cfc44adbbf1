package fuse

import (
	"context"
	"sync"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs"
)

// request is one call from the kernel, while it is being served.
type request struct {
	context.Context
	cancel      context.CancelFunc
	interrupted <-chan struct{}
	caller      gofuse.Caller
	ino         uint64
	opcode      uint32
	began       time.Time
	of          *requests
}

// requests decides which interrupts to honour. Most come from harmless signals,
// such as Go's own, and programs do not expect EINTR from a disk.
type requests struct {
	metrics *metrics
	ended   <-chan struct{} // The end of the connection interrupts every request.

	mu     sync.Mutex // Guards active.
	active map[*request]bool
}

// begin notes a request, and turns the node id in its header into an inode number.
func (d *driver) begin(interrupted <-chan struct{}, header *gofuse.InHeader) *request {
	header.NodeId = d.kernel.root.swap(header.NodeId)
	r := &request{interrupted: interrupted, caller: header.Caller, ino: header.NodeId, opcode: header.Opcode, began: time.Now(), of: &d.requests}
	r.Context, r.cancel = context.WithCancel(context.Background())
	r.of.mu.Lock()
	defer r.of.mu.Unlock()
	if r.of.active == nil {
		r.of.active = map[*request]bool{}
	}
	r.of.active[r] = true
	return r
}

func (r *request) end() {
	r.of.metrics.observe(r.opcode, r.began)
	r.cancel()
	r.of.mu.Lock()
	defer r.of.mu.Unlock()
	delete(r.of.active, r)
}

// isInterrupted reports whether the kernel has asked for the request to end.
func (r *request) isInterrupted() bool { return closed(r.interrupted) || closed(r.of.ended) }

func closed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// untilInterrupted returns a context that also ends with any interrupt, and with other.
func (r *request) untilInterrupted(other context.Context) context.Context {
	ctx, cancel := context.WithCancel(r)
	go func() {
		defer cancel()
		select {
		case <-r.interrupted:
		case <-r.of.ended:
		case <-other.Done():
		case <-ctx.Done():
		}
	}()
	return ctx
}

// awaitEarlier returns when the requests that began before now have ended, but for lock waits and for own.
func (rs *requests) awaitEarlier(ctx context.Context, own *request) error {
	now := time.Now()
	return poll(ctx, func() bool {
		rs.mu.Lock()
		defer rs.mu.Unlock()
		for r := range rs.active {
			if r != own && r.opcode != opLockWait && r.began.Before(now) {
				return false
			}
		}
		return true
	})
}

// about reports whether a request for the inode is being served.
func (rs *requests) about(ino uint64) bool {
	rs.mu.Lock()
	defer rs.mu.Unlock()
	for r := range rs.active {
		if r.ino == ino {
			return true
		}
	}
	return false
}

// abandoned reports whether nobody waits for an interrupted request, as after an
// unmount, which interrupts them all. The kernel never waits for a release.
func (r *request) abandoned() bool {
	return r.opcode == opRelease || r.caller.Pid != 0 && syscall.Kill(int(r.caller.Pid), 0) == syscall.ESRCH
}

// watch cancels a slow request if its process is dying or gone, or has been signalled
// while the cluster is down.
func (rs *requests) watch(done <-chan struct{}, client *vfs.Client) {
	for {
		select {
		case <-done:
			return
		case <-time.After(host.UntilNext(250*time.Millisecond, time.Now())):
		}
		var slow []*request
		rs.mu.Lock()
		for r := range rs.active {
			if r.isInterrupted() && time.Since(r.began) > time.Second {
				slow = append(slow, r)
			}
		}
		rs.mu.Unlock()
		for _, r := range slow {
			// Linux turns every fatal signal into a pending SIGKILL.
			if pending := r.pendingSignals(); r.abandoned() || pending&bit(syscall.SIGKILL) != 0 || pending&^chatter != 0 && client.Down() {
				r.cancel()
			}
		}
	}
}

func bit(signal syscall.Signal) uint64 { return 1 << (signal - 1) }

// chatter is the signals that never ask a program to stop waiting.
var chatter = bit(syscall.SIGURG) | bit(syscall.SIGCHLD) | bit(syscall.SIGWINCH) | bit(syscall.SIGPROF)

func (r *request) pendingSignals() uint64 { return r.processMask("SigPnd") | r.processMask("ShdPnd") }
