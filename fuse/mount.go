// Package fuse mounts a gfs cluster, by mapping the kernel's requests onto the
// client. Node ids are inode numbers, which are never reused. root.go has the exception.
//
// The kernel checks permissions, and caches names, attributes and pages. kernel.go
// keeps those caches as fresh as the client's own. remount.go hands a live mount to another program.
//
// A process must not use its own mount: that can deadlock on exec and mmap.
package fuse

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
)

// Type is a mount's type in the mount table. Its source there is the masters'
// addresses, joined by commas, and then the subtree that its keys confine it to, and then
// a slash and Options.Root, unless that is "/". An example is a:1,b:1/subtree//root.
const Type = "fuse.gfs"

// ClusterXattr names an unlisted attribute that says how a mount reaches its cluster
// now: the masters, joined by commas, a newline, and the directory of its keys. A mount that has
// no keys and an Options.Root gives a second newline and a remark in their place.
const ClusterXattr = "system.gfs.cluster"

// RootXattr names an unlisted attribute with the present path of the mounted directory, as the
// mount's keys see it. Reading it fails with ESTALE once that directory has been deleted.
const RootXattr = "system.gfs.root"

// ProgramXattr names an unlisted attribute of a mount that can be remounted. It has the device and inode numbers of
// the program that serves it, and the path that that had, with a space between them. Reading it asks the cluster nothing.
const ProgramXattr = "system.gfs.program"

// SettledXattr names an unlisted attribute that a mount has while it has nothing to
// commit. Reading it at the mount point asks the cluster nothing.
const SettledXattr = "system.gfs.settled"

// VersionXattr names an unlisted attribute of each regular file. Two files, or one file at two
// times, have the same value only if they have the same bytes, whatever their times say. A file in
// a directory snapshot has the value that it had when that was taken.
const VersionXattr = "system.gfs.version"

// Options say how to mount.
type Options struct {
	fs.Config
	// Root is the directory of the cluster to mount, or empty for all of it. The mount stays with
	// that directory when it is renamed. Only keys can confine a client to it.
	Root string
	// AllowOther lets all users in, each with their own permissions.
	AllowOther bool
	// Suid honours setuid bits and device nodes. That trusts every client of the
	// cluster with this machine.
	Suid bool
	// NoExec refuses to run the programs that are in the mount.
	NoExec bool
	// Wait is how long Mount waits for the cluster. Zero is as long as fs.Dial does.
	Wait time.Duration
	// Command, if set, answers the requests of ioctl.Command. Its client acts as the caller, and
	// has the directory that the caller has open as its root.
	Command func(ctx context.Context, client *fs.Client, request []byte) (reply []byte)
	// Successor, if set, lets ioctl.Remount replace this process's program, and with it all else that the process does. It returns
	// the arguments, without the program's name, that make the new one call Resume with the given descriptor. An error stops the remount.
	Successor func(handover int) (args []string, err error)
}

// Server serves one mount.
type Server struct {
	dir     string
	number  *atomic.Uint64
	done    chan struct{}
	close   func() error
	metrics *metrics
}

// driver implements the kernel's protocol.
type driver struct {
	gofuse.RawFileSystem // Refuses what is not implemented.
	client               *vfs.Client
	device               *device
	kernel               *kernel
	requests             requests
	files                handles[*vfs.File]
	dirs                 handles[*dirHandle]
	positions            positions
	stage                stage
	commands             commands
	number               atomic.Uint64 // The mount's device number, once it is mounted.
	beganReadOnly        bool
	successor            func(int) ([]string, error) // See Options.Successor.
	remounting           atomic.Bool
}

// newDriver returns a driver that lacks only its client.
func newDriver(v *device, top root, options Options) *driver {
	d := &driver{RawFileSystem: gofuse.NewDefaultRawFileSystem(), device: v, successor: options.Successor}
	d.commands.run, d.commands.config, d.commands.exchanges = options.Command, options.Config, map[uint64]*exchange{}
	d.requests.ended = v.ended
	d.kernel = newKernel(v, &d.requests, top)
	return d
}

// serve starts to answer the kernel.
func (d *driver) serve(dir string, inherited [][]byte) *Server {
	d.requests.metrics = newMetrics(d.client)
	s := &Server{dir: dir, number: &d.number, done: make(chan struct{}), close: sync.OnceValue(d.client.Close), metrics: d.requests.metrics}
	d.device.serve(inherited)
	go d.requests.watch(s.done, d.client)
	go func() {
		defer close(s.done)
		d.device.serving.Wait()
		d.device.close()
	}()
	return s
}

// Mount returns once the cluster can be used at dir. ctx covers only that.
func Mount(ctx context.Context, dir string, options Options) (_ *Server, err error) {
	if err := check(dir); err != nil {
		return nil, err
	} else if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	client, err := vfs.DialWithin(ctx, vfs.Config(options.Config), options.Wait)
	if err != nil {
		return nil, err
	}
	options.ReadOnly, options.Root = client.ReadOnly(), path.Join("/", options.Root)
	d, err := connect(ctx, dir, client, options)
	if err != nil {
		_ = client.Close()
		return nil, err
	}
	s := d.serve(dir, nil)
	refusePolls(dir)
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, dir, unix.AT_STATX_DONT_SYNC, 0, &st) == nil { // It asks the cluster nothing.
		client.FollowRemounts(d.readOnly)
		d.number.Store(unix.Mkdev(st.Dev_major, st.Dev_minor))
		widenReadAhead(st.Dev_major, st.Dev_minor)
	}
	return s, nil
}

// connect mounts, and returns a driver between the kernel and the client.
func connect(ctx context.Context, dir string, client *vfs.Client, options Options) (*driver, error) {
	top, err := findRoot(ctx, options)
	if err != nil {
		return nil, err
	}
	file, err := attach(dir, options.source(client), options)
	if err != nil {
		return nil, fmt.Errorf("cannot mount at %s (%w); a user needs fusermount3, from the package fuse3, and a directory of their own", dir, err)
	}
	v, err := newDevice(file)
	if err != nil {
		return nil, errors.Join(err, detach(dir))
	}
	d := newDriver(v, top, options)
	if err := v.greet(d); err != nil {
		v.close()
		return nil, errors.Join(err, detach(dir))
	}
	d.client, d.kernel.client, d.beganReadOnly = client, client, options.ReadOnly
	client.Observe(d.kernel)
	return d, nil
}

func check(dir string) error {
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("cannot use FUSE (%w); run modprobe fuse, let this user open the device, or start the container with --device /dev/fuse", err)
	}
	_ = device.Close()
	if info, err := os.Stat(dir); err != nil {
		return fmt.Errorf("cannot mount: %w", err)
	} else if !info.IsDir() {
		return fmt.Errorf("cannot mount at %s: not a directory", dir)
	}
	return nil
}

// source returns the mount's source for the mount table.
func (o Options) source(client *vfs.Client) string {
	source := strings.Join(o.Masters, ",")
	if own := client.Keys(); own != nil {
		source += own.Principal().Subtree
	}
	if o.Root != "/" {
		source += "/" + o.Root
	}
	return source
}

// protocolOptions returns what to ask the kernel for.
func protocolOptions() *gofuse.MountOptions {
	return &gofuse.MountOptions{
		Name: Type, MaxWrite: maxWrite(os.Getpagesize()), MaxBackground: 64,
		EnableLocks: true, EnableAcl: true, EnableSymlinkCaching: true,
		ExtraCapabilities: gofuse.CAP_HANDLE_KILLPRIV_V2 | gofuse.CAP_DONT_MASK | gofuse.CAP_EXPORT_SUPPORT |
			gofuse.CAP_DIRECT_IO_ALLOW_MMAP | gofuse.CAP_IOCTL_DIR | gofuse.CAP_SETXATTR_EXT,
	}
}

// maxWholeAppend is the largest write with O_APPEND that is promised to be one record.
const maxWholeAppend = 1<<20 - 4<<10

// maxWrite returns the largest request to ask the kernel for. That counts the pages
// which a write's buffer touches, and a buffer may begin at the last byte of one.
func maxWrite(pageSize int) int {
	return ((maxWholeAppend-1+pageSize-1)/pageSize + 1) * pageSize
}

// cluster returns the value of ClusterXattr. It asks no master.
func (d *driver) cluster() []byte {
	text := strings.Join(d.client.Masters(), ",") + "\n"
	if own := d.client.Keys(); own != nil {
		text += own.Dir()
	} else if d.kernel.root != wire.RootIno {
		// The first release's gfsctl would take the mount for the whole cluster, and act on other files. It stops at these "keys".
		text += "\nthis mount needs a newer gfsctl"
	}
	return []byte(text)
}

// Unmount fails if the mount is in use.
func (s *Server) Unmount() error {
	if closed(s.done) {
		return nil
	} else if err := detach(s.dir); err != nil {
		return err
	}
	<-s.done
	return nil
}

// Device returns the mount's device number, as stat gives it for its files.
func (s *Server) Device() uint64 { return s.number.Load() }

// Wait returns when the mount has been unmounted, by anyone, and all its changes
// are committed. The error is of those that could not be.
func (s *Server) Wait() error {
	<-s.done
	return s.Close()
}

// Close commits all changes and leaves the cluster, even if the mount is still in
// use. Its later calls fail.
func (s *Server) Close() error { return s.close() }
