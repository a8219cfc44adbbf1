package fuse

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// attach mounts at dir, and returns the mount's end of /dev/fuse. go-fuse would not give that away.
func attach(dir, source string, o Options) (*os.File, error) {
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0) // os.Open would make it non-blocking.
	if err != nil {
		return nil, err
	}
	options := fmt.Sprint("default_permissions,max_read=", maxWrite(os.Getpagesize()))
	flags, flagNames := uintptr(unix.MS_NOSUID|unix.MS_NODEV), ""
	if o.ReadOnly {
		options += ",ro"
	}
	if o.AllowOther {
		options += ",allow_other"
	}
	if o.Suid {
		flags, flagNames = 0, ",suid,dev"
	}
	if o.NoExec {
		flags, flagNames = flags|unix.MS_NOEXEC, flagNames+",noexec"
	}
	owner := fmt.Sprintf(",fd=%d,rootmode=%o,user_id=%d,group_id=%d", fd, unix.S_IFDIR, os.Geteuid(), os.Getegid())
	if unix.Mount(source, dir, Type, flags, options+owner) == nil {
		return os.NewFile(uintptr(fd), "/dev/fuse"), nil
	}
	_ = unix.Close(fd)
	source = strings.NewReplacer(`\`, `\\`, ",", `\,`).Replace(source)
	return attachAsUser(dir, options+flagNames+",subtype="+strings.TrimPrefix(Type, "fuse.")+",fsname="+source)
}

// attachAsUser has fusermount3 mount, which sends the descriptor over a socket.
func attachAsUser(dir, options string) (*os.File, error) {
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(ends[0])
	far := os.NewFile(uintptr(ends[1]), "socket")
	cmd := fusermount("-o", options, "--", dir)
	cmd.Env, cmd.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{far}
	if err := errors.Join(run(cmd), far.Close()); err != nil {
		return nil, err
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(ends[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return os.NewFile(uintptr(fds[0]), "/dev/fuse"), nil
		}
	}
	return nil, errors.Join(errors.New("fusermount3 sent no descriptor"), err)
}

// fusermount prepares a call of fusermount3, which a process with no PATH must find too.
func fusermount(args ...string) *exec.Cmd {
	program, _ := exec.LookPath("fusermount3")
	return exec.Command(cmp.Or(program, "/bin/fusermount3"), args...)
}

// run returns what a program has said, in one line, if it fails.
func run(cmd *exec.Cmd) error {
	said, err := cmd.CombinedOutput()
	if words := strings.Fields(string(said)); err != nil && len(words) > 0 {
		return errors.New(strings.Join(words, " "))
	}
	return err
}

// detach unmounts. It tries for a moment, as the kernel may not yet know that a file has been closed.
func detach(dir string) (err error) {
	for pause := 5 * time.Millisecond; ; pause *= 2 {
		if err = unix.Unmount(dir, 0); err == unix.EPERM {
			err = run(fusermount("-u", "--", dir))
		}
		if err == nil || pause > 100*time.Millisecond {
			return err
		}
		time.Sleep(pause)
	}
}

// refusePolls has the kernel learn that files cannot be polled, by way of one that go-fuse makes up. Otherwise Go's
// runtime, which polls each file that it opens, could stall a process that opens one in its own mount.
func refusePolls(dir string) {
	if fd, err := unix.Open(filepath.Join(dir, ".go-fuse-epoll-hack"), unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		_ = unix.Close(fd)
	}
}

// widenReadAhead turns reads of 128 KiB into reads of 1 MiB. Only root may.
func widenReadAhead(major, minor uint32) {
	_ = os.WriteFile(fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", major, minor), []byte("1024"), 0)
}
