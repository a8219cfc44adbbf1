// Package ioctl takes snapshots and appends records through a gfs mount. It needs
// no connection of its own. On other filesystems its calls fail with ENOTTY.
package ioctl

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unsafe"

	"github.com/gfs/gfs/fuse/internal/abi"
)

const (
	maxName   = 255
	maxRecord = 16 << 20
)

func call(f *os.File, request uintptr, argument []byte) error {
	conn, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var errno syscall.Errno
	err = conn.Control(func(fd uintptr) {
		_, _, errno = syscall.Syscall(syscall.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(&argument[0])))
	})
	if errno != 0 {
		return errno
	}
	return err
}

func split(path string) (dir, name string, err error) {
	dir, name = filepath.Split(strings.TrimRight(path, "/"))
	if len(name) > maxName {
		return "", "", syscall.ENAMETOOLONG
	} else if strings.Contains(name, "\x00") {
		return "", "", syscall.EINVAL
	}
	return dir + ".", name, nil
}

// Snapshot makes dst, on the same mount, a copy of the file or tree src as it is
// at one instant. If dst is src/.snapshot/NAME, that is a directory snapshot.
func Snapshot(src, dst string, readOnly bool) error {
	if err := snapshot(src, dst, readOnly); err != nil {
		return &os.LinkError{Op: "snapshot", Old: src, New: dst, Err: err}
	}
	return nil
}

func snapshot(src, dst string, readOnly bool) error {
	dir, name, err := split(dst)
	if err != nil {
		return err
	}
	source, err := os.OpenFile(src, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	var from, to syscall.Stat_t
	if err := syscall.Stat(src, &from); err != nil {
		return err
	}
	err = syscall.Stat(dir, &to)
	if above, ok := strings.CutSuffix("/"+dir, "/.snapshot/."); ok && err == syscall.ENOENT { // It has no snapshot yet.
		if err = syscall.Stat((above + "/.")[1:], &to); err == nil && to.Ino != from.Ino {
			err = syscall.EINVAL
		}
		to.Ino = 0
	}
	if err != nil {
		return err
	}
	if from.Dev != to.Dev {
		return syscall.EXDEV
	}
	argument := abi.Snapshot{Directory: to.Ino, Name: name}
	if to.Ino == 0 {
		argument.Flags = abi.OwnDirectory
	} else if readOnly {
		argument.Flags = abi.ReadOnly
	}
	return call(source, abi.CreateSnapshot, argument.Encode())
}

// DeleteSnapshot moves a snapshot, read-only or not, to the trash. A directory snapshot is deleted for good.
func DeleteSnapshot(path string) error {
	if err := deleteSnapshot(path); err != nil {
		return &os.PathError{Op: "delete snapshot", Path: path, Err: err}
	}
	return nil
}

func deleteSnapshot(path string) error {
	dir, name, err := split(path)
	if err != nil {
		return err
	}
	parent, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer parent.Close()
	return call(parent, abi.DeleteSnapshot, abi.Snapshot{Name: name}.Encode())
}

// RecordAppend appends 1 byte to 16 MiB as one record, and returns its offset
// once it is on disk. Goroutines may share f.
func RecordAppend(f *os.File, record []byte) (int64, error) {
	if len(record) > maxRecord {
		return 0, &os.PathError{Op: "append", Path: f.Name(), Err: syscall.EMSGSIZE}
	}
	argument := make([]byte, abi.AppendSize)
	for piece := (abi.Append{}); ; {
		n := min(len(record), abi.AppendPiece)
		if piece.Data, piece.Flags, record = record[:n], 0, record[n:]; len(record) > 0 {
			piece.Flags = abi.More
		}
		piece.Encode(argument)
		if err := call(f, abi.RecordAppend, argument); err != nil {
			return 0, &os.PathError{Op: "append", Path: f.Name(), Err: err}
		}
		if piece, _ = abi.DecodeAppend(argument); len(record) == 0 {
			return int64(piece.Offset), nil
		}
	}
}

// Command has the process that serves a mount answer a request of up to 4 MiB, on behalf of
// the caller and within a directory. See fuse.Options.
func Command(dir *os.File, request []byte) (reply []byte, _ error) {
	argument := make([]byte, abi.AppendSize)
	for {
		piece := abi.Append{Data: request[:min(len(request), abi.AppendPiece)]}
		if request = request[len(piece.Data):]; len(request) > 0 {
			piece.Flags = abi.More
		}
		piece.Encode(argument)
		if err := call(dir, abi.RunCommand, argument); err != nil {
			return nil, &os.PathError{Op: "run a command in", Path: dir.Name(), Err: err}
		}
		piece, _ = abi.DecodeAppend(argument)
		if reply = append(reply, piece.Data...); len(request) == 0 && piece.Flags == 0 {
			return reply, nil
		}
	}
}

// Remount has the process that serves f's mount replace its program by the one at an absolute path, and
// returns once that serves. If it cannot, the old one goes on. See fuse.Options.
func Remount(f *os.File, program string) error {
	argument := abi.EncodeText(program)
	if err := call(f, abi.Remount, argument); err != nil {
		return &os.PathError{Op: "remount", Path: f.Name(), Err: err}
	} else if why, _ := abi.DecodeText(argument); why != "" {
		return errors.New(why)
	}
	return nil
}
