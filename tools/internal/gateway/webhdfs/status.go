package webhdfs

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"path"
	"strconv"
	"unicode/utf8"

	"github.com/gfs/gfs/fs"
)

const batchSize = 1000

type status struct {
	PathSuffix       string `json:"pathSuffix"`
	Type             string `json:"type"`
	Symlink          string `json:"symlink,omitempty"`
	Length           int64  `json:"length"`
	Owner            string `json:"owner"`
	Group            string `json:"group"`
	Permission       string `json:"permission"`
	AccessTime       int64  `json:"accessTime"`
	ModificationTime int64  `json:"modificationTime"`
	BlockSize        int64  `json:"blockSize"`
	Replication      int    `json:"replication"`
	FileID           uint64 `json:"fileId"`
}

// describe returns the status of the request's path, or of the name suffix in it.
func (r *request) describe(info fs.Info, suffix string) (s status, err error) {
	uid, gid := info.Owner()
	bits := uint64(info.Mode().Perm())
	if info.Mode()&iofs.ModeSticky != 0 {
		bits |= stickyBit
	}
	s = status{
		PathSuffix: suffix, Owner: r.names.User(uid), Group: r.names.Group(gid), Permission: strconv.FormatUint(bits, 8),
		AccessTime: info.AccessTime().UnixMilli(), ModificationTime: info.ModTime().UnixMilli(), FileID: info.Ino(),
	}
	switch info.Type() {
	case iofs.ModeDir:
		s.Type = "DIRECTORY"
	case iofs.ModeSymlink:
		s.Type = "SYMLINK"
		s.Symlink, err = r.client.Readlink(r.ctx, path.Join(r.path, suffix))
	default:
		s.Type, s.Length, s.BlockSize, s.Replication = "FILE", info.Size(), blockSize, info.Copies()
	}
	return s, err
}

func (r *request) fileStatus() error { return r.sendStatus(r.client.Stat(r.ctx, r.path)) }
func (r *request) linkStatus() error { return r.sendStatus(r.client.Lstat(r.ctx, r.path)) }

func (r *request) sendStatus(info fs.Info, err error) error {
	if err != nil {
		return err
	}
	s, err := r.describe(info, "")
	if err != nil {
		return err
	}
	return r.send("FileStatus", s)
}

func (r *request) list() error {
	list := r.beginArray(`{"FileStatuses":{"FileStatus":`)
	if _, err := r.addEntries(list, "", 0); err != nil {
		return err
	}
	return list.end("}}")
}

func (r *request) listBatch() error {
	list := r.beginArray(`{"DirectoryListing":{"partialListing":{"FileStatuses":{"FileStatus":`)
	remaining, err := r.addEntries(list, r.text("startafter"), batchSize)
	if err != nil {
		return err
	}
	return list.end(fmt.Sprintf(`}},"remainingEntries":%d}}`, remaining))
}

// addEntries lists a directory, or a file as itself. Unless limit is 0 it stops
// after about that many, and returns 1 if more remain: clients ask only whether.
func (r *request) addEntries(list *array, after string, limit int) (remaining int, err error) {
	add := func(info fs.Info, suffix string) error {
		s, err := r.describe(info, suffix)
		if errors.Is(err, iofs.ErrNotExist) {
			return nil // The link has gone since it was listed.
		} else if err != nil {
			return err
		}
		return list.add(s)
	}
	if info, err := r.client.Stat(r.ctx, r.path); err != nil {
		return 0, err
	} else if !info.IsDir() {
		return 0, add(info, "")
	}
	count := 0
	for info, err := range r.client.List(r.ctx, r.path, after) {
		if err != nil {
			return 0, err
		}
		// The client goes on from the last name, and JSON alters one that is not UTF-8.
		if limit > 0 && count >= limit && utf8.ValidString(after) {
			return 1, nil
		}
		if err := add(info, info.Name()); err != nil {
			return 0, err
		}
		count, after = count+1, info.Name()
	}
	return 0, nil
}
