package main

import (
	"fmt"
	"os"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/cli"
)

// entry is how reports describe a file.
type entry struct {
	Name     cli.Name  `json:"name"`
	Type     string    `json:"type"`
	Size     int64     `json:"size"`
	Stored   int64     `json:"stored"`
	Mode     string    `json:"mode"`
	UID      int       `json:"uid"`
	GID      int       `json:"gid"`
	Modified time.Time `json:"modified"`
	Inode    uint64    `json:"inode"`
	Links    int       `json:"links"`
	Copies   int       `json:"copies"`
	ReadOnly bool      `json:"read_only"`
	Target   cli.Name  `json:"target,omitempty"`
}

func describe(name string, info fs.Info) entry {
	uid, gid := info.Owner()
	mode := uint32(info.Mode().Perm())
	for flag, bit := range map[os.FileMode]uint32{os.ModeSetuid: 0o4000, os.ModeSetgid: 0o2000, os.ModeSticky: 0o1000} {
		if info.Mode()&flag != 0 {
			mode |= bit
		}
	}
	return entry{
		Name: cli.Name(name), Type: typeName(info.Mode()), Size: info.Size(), Stored: info.Stored(), Mode: fmt.Sprintf("%04o", mode),
		UID: uid, GID: gid, Modified: info.ModTime(), Inode: info.Ino(), Links: info.Links(), Copies: info.Copies(), ReadOnly: info.ReadOnly(),
	}
}

func typeName(mode os.FileMode) string {
	switch mode.Type() {
	case 0:
		return "file"
	case os.ModeDir:
		return "directory"
	case os.ModeSymlink:
		return "symlink"
	case os.ModeNamedPipe:
		return "pipe"
	case os.ModeSocket:
		return "socket"
	}
	return "device"
}
