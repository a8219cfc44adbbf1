package fuse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	gofuse "github.com/hanwen/go-fuse/v2/fuse"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/fs/host"
	"github.com/gfs/gfs/fs/vfs"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fuse/internal/abi"
)

// A remount replaces the process's program with execve. So the mount keeps its pid, user, namespaces, cgroup
// and log, whatever supervises it sees no change, and two programs never have the device or the session at once.
//
//  1. The new program is tried in a child: it must read a handover, load the keys and reach the masters.
//  2. The old one commits what it has, while it goes on serving.
//  3. It pauses (pause.go), and commits the rest. If that takes long, it resumes and goes back to 2.
//  4. It writes what it knows into a file in memory (handover.go), and becomes the new program, which calls Resume.

const (
	maxPause        = time.Second            // This is for step 3. Step 4 takes far less.
	pauseRest       = 500 * time.Millisecond // After a pause that has failed, callers catch up for so long.
	remountPatience = 25 * time.Second
	trialPatience   = 5 * time.Second // The new program waits so long for the masters.
)

// ErrTrial is what Resume returns when it was only asked whether it could take over, and could. Its process should end.
var ErrTrial = errors.New("this was only the trial before a remount")

var errTooSlow = errors.New("its calls and commits did not come to rest, because the cluster is down or too slow; see gfsctl status")

// program returns the value of ProgramXattr.
func (d *driver) program() ([]byte, error) {
	var st unix.Stat_t
	name, err := os.Executable()
	if err != nil || d.successor == nil || unix.Stat("/proc/self/exe", &st) != nil {
		return nil, wire.Kind_NO_ATTRIBUTE
	}
	return fmt.Append(nil, st.Dev, st.Ino, " "+name), nil
}

// mayRemount keeps the choice of this process's program from those who could not run one in its place anyway.
// Its own user, or root, may be in a container that was given the mount and nothing else.
func (d *driver) mayRemount(r *request) error {
	if r.caller.Uid != 0 && int(r.caller.Uid) != os.Getuid() {
		return errors.New("only its owner or root may do that")
	}
	own, _ := d.mounts("/proc/self/mountinfo")
	callers, _ := d.mounts(r.procFile("mountinfo"))
	same := func(a, b *mountinfo.Info) bool { return a.ID == b.ID && a.Mountpoint == b.Mountpoint }
	// A service that upgrades packages may have a mount namespace of its own. A container has a pid namespace too.
	administrator := r.holds(unix.CAP_SYS_ADMIN) && r.shares("pid")
	if (len(own) == 0 || !slices.EqualFunc(own, callers, same)) && !administrator {
		return errors.New("that must be done where it was mounted, not from another container or chroot")
	}
	return nil
}

// remount returns only if it fails. Otherwise the new program answers the request, whose number is unique.
func (d *driver) remount(r *request, unique uint64, program string) error {
	if err := d.mayRemount(r); err != nil {
		return err
	} else if d.remounting.Swap(true) {
		return errors.New("another remount is under way")
	}
	defer d.remounting.Store(false)
	ctx, cancel := context.WithTimeoutCause(r, remountPatience, errTooSlow)
	defer cancel()
	defer d.client.CarryOn()
	err := d.try(ctx, program)
	for again := err == nil; again; again = errors.Is(err, errTooSlow) && host.Sleep(ctx, pauseRest) {
		if err = d.prepare(ctx, r); err == nil {
			err = d.become(ctx, program, unique)
		}
	}
	slog.Warn("cannot remount; this program goes on", "program", program, "error", err)
	return err
}

// try is step 1.
func (d *driver) try(ctx context.Context, program string) error {
	var st unix.Stat_t
	if !filepath.IsAbs(program) {
		return errors.New("the program's path must be absolute")
	} else if err := unix.Stat(program, &st); err != nil {
		return fmt.Errorf("its process cannot run %s: %w", program, err)
	} else if st.Dev == d.number.Load() {
		return fmt.Errorf("%s is in the mount itself; copy it to a local disk", program)
	}
	file, err := writeHandover(&handover{Trial: true, Masters: d.client.Masters()})
	if err != nil {
		return err
	}
	defer file.Close()
	args, err := d.successor(3)
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.ExtraFiles, cmd.WaitDelay = []*os.File{file}, time.Second
	if err := run(cmd); err != nil {
		return fmt.Errorf("%s cannot take over: %s", program, strings.TrimPrefix(err.Error(), filepath.Base(program)+": "))
	} else if info, err := file.Stat(); err != nil || info.Size() > 0 {
		return fmt.Errorf("%s is not a program that can take over a mount", program)
	}
	return nil
}

// passTrial is the new program's side of try. It empties the file to say so.
func passTrial(ctx context.Context, file *os.File, config vfs.Config, masters []string) error {
	config.Masters = slices.Concat(masters, config.Masters)
	config.Masters = slices.Compact(slices.Sorted(slices.Values(config.Masters)))
	config.ReadOnly = false // A shadow would not do.
	client, err := vfs.DialWithin(ctx, config, trialPatience)
	if err != nil {
		return err
	} else if err := errors.Join(client.Close(), file.Truncate(0)); err != nil {
		return err
	}
	return ErrTrial
}

// prepare is step 2. It returns when a pause is likely to be short.
func (d *driver) prepare(ctx context.Context, own *request) error {
	for {
		began := time.Now()
		if err := d.requests.awaitEarlier(ctx, own); err != nil {
			return err
		} else if err := d.client.Prepare(ctx); err != nil || time.Since(began) < maxPause {
			return err
		}
	}
}

// become is steps 3 and 4, and returns only if they fail.
func (d *driver) become(ctx context.Context, program string, unique uint64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxPause, errTooSlow)
	defer cancel()
	began := time.Now()
	defer d.device.resume()
	defer d.client.Unpaused()
	waits, err := d.device.pause(ctx)
	if err != nil {
		return err
	}
	return d.client.HandOver(ctx, func(client *vfs.Handover) error {
		// Unlike this process's other descriptors, a duplicate outlives execve.
		device, err := unix.Dup(int(d.device.file.Fd()))
		if err != nil {
			return err
		}
		defer unix.Close(device)
		h := d.save()
		h.Client, h.Device, h.Waits, h.Request, h.Paused = client, device, waits, unique, began
		file, err := writeHandover(h)
		if err != nil {
			return err
		}
		defer file.Close()
		args, err := d.successor(int(file.Fd()))
		if err != nil {
			return err
		} else if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFD, 0); err != nil {
			return err
		}
		return &os.PathError{Op: "run", Path: program, Err: syscall.Exec(program, append([]string{program}, args...), os.Environ())}
	})
}

// Resume is Mount for a program that a remount has started, with the descriptor that Options.Successor was given.
// It must be given the options that the mount had. It does not wait for the cluster.
func Resume(ctx context.Context, fd int, dir string, options Options) (*Server, error) {
	file := os.NewFile(uintptr(fd), "handover")
	defer file.Close()
	h, err := readHandover(file)
	if err != nil {
		return nil, err
	} else if h.Trial {
		return nil, passTrial(ctx, file, vfs.Config(options.Config), h.Masters)
	}
	unix.CloseOnExec(h.Device)
	v, err := newDevice(os.NewFile(uintptr(h.Device), "/dev/fuse"))
	if err != nil {
		return nil, err
	}
	d := newDriver(v, h.Root, options)
	if err = v.recall(d, h.Terms); err == nil {
		err = d.restore(ctx, h, vfs.Config(options.Config))
	}
	if err != nil {
		v.close()
		return nil, err
	}
	s := d.serve(dir, h.Waits)
	slog.Info("took over the mount", "pause", time.Since(h.Paused).Round(time.Millisecond), "files", len(h.Files), "inodes", len(h.Kernel.Inodes))
	reply := encode(gofuse.IoctlOut{}, abi.EncodeText(""))
	_ = v.write(encode(gofuse.OutHeader{Length: uint32(outHeaderSize + len(reply)), Unique: h.Request}), reply) // The mount may have been aborted.
	return s, nil
}
