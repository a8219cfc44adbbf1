package s3

import (
	"context"
	"errors"
	iofs "io/fs"
	"strings"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/posix"
	"github.com/gfs/gfs/fs/wire"
)

// A directory lists its names in the order of their bytes, and S3 lists whole keys in that order. The two differ
// only for directories, whose keys go on with a slash: the names a, a-b and a0 give the keys a-b, a/b and a0.

const (
	// maxListedKey bounds how deep a listing goes. A directory with a longer key is left out.
	maxListedKey = 4096
	// maxSkipped is how many names a walk passes over before it seeks past the rest.
	maxSkipped = 512
)

// justBefore returns what to list after, so as to start with a name or the first after it.
func justBefore(name string) string {
	if name == "" {
		return ""
	} else if last := name[len(name)-1]; last > 0 {
		return name[:len(name)-1] + string([]byte{last - 1}) + strings.Repeat("\xff", wire.MaxName)
	}
	return name[:len(name)-1]
}

// pastAll returns the first key after all that start with a prefix.
func pastAll(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return strings.Repeat("\xff", maxHeaderBytes)
}

// inKeyOrder calls visit for a directory's entries in the order of their keys, from the one that has or holds the key from.
func (d dir) inKeyOrder(ctx context.Context, from string, visit func(fs.Info) error) error {
	after := justBefore(from)
	if slash := strings.IndexByte(from, '/'); slash >= 0 {
		from = from[:slash+1]
		after = from
	}
	// waiting has the directories whose names have been passed and whose keys have not, the first key last.
	var waiting []fs.Info
	for i := 1; i < min(len(from), wire.MaxName+1); i++ {
		if from[i] > '/' || posix.CheckName([]byte(from[:i])) != nil {
			continue
		}
		if info, err := d.Lstat(ctx, from[:i]); err == nil && info.IsDir() && !wire.IsSnapshotDir(info.Ino()) {
			waiting = append(waiting, info)
		} else if err != nil && !absent(err) {
			return err
		}
	}
	visitBefore := func(name string) (err error) {
		for last := len(waiting) - 1; last >= 0 && err == nil && (name == "" || waiting[last].Name()+"/" < name); last-- {
			err, waiting = visit(waiting[last]), waiting[:last]
		}
		return err
	}
	for info, err := range d.List(ctx, ".", after) {
		if err == nil {
			err = visitBefore(info.Name())
		}
		if err == nil && !info.IsDir() {
			err = visit(info)
		} else if err == nil {
			waiting = append(waiting, info)
		}
		if err != nil {
			return err
		}
	}
	return visitBefore("")
}

// An item of a listing is an object, or the common prefix of a group of them.
type item struct {
	key   string
	group bool
	info  fs.Info // Of an object.
}

// A selection is which keys a listing has, and how it groups them.
type selection struct{ prefix, delimiter string }

// groupOf returns the common prefix that stands for a key, or "".
func (s selection) groupOf(key string) string {
	rest, selected := strings.CutPrefix(key, s.prefix)
	if i := strings.Index(rest, s.delimiter); selected && s.delimiter != "" && i >= 0 {
		return key[:len(s.prefix)+i+len(s.delimiter)]
	}
	return ""
}

// A walk finds the items of a listing in order. Its work is in proportion to their number.
type walk struct {
	selection
	ctx     context.Context
	add     func(item) (more bool)
	from    string // No key before this one is wanted any more.
	skipped int    // So many have been passed over since it was set.
}

// These end a pass over the directories.
var (
	errEnd  = errors.New("the listing is complete")
	errSeek = errors.New("the listing goes on further ahead")
)

// run walks the keys after a given one in top, whose own key is base: the prefix up to its last slash.
func (w *walk) run(top dir, base, after string) error {
	if group := w.groupOf(after); group != "" {
		w.from = pastAll(group)
	} else if after != "" {
		w.from = after + "\x00"
	}
	for w.from = max(w.from, w.prefix); strings.HasPrefix(w.from, w.prefix); w.skipped = 0 {
		if err := w.directory(top, base); err == errEnd {
			break
		} else if err != errSeek {
			return err
		}
	}
	return nil
}

func (w *walk) emit(found item) error {
	if !w.add(found) {
		return errEnd
	}
	return nil
}

// directory walks one whose key is base.
func (w *walk) directory(d dir, base string) error {
	from, inside := strings.CutPrefix(w.from, base)
	if !inside {
		from = ""
	}
	if base != "" && from == "" {
		if err := d.beObject(w.ctx); err == nil {
			if err := w.emit(item{key: base, info: d.info}); err != nil {
				return err
			}
		} else if err != errNoSuchKey {
			return err
		}
	}
	return d.inKeyOrder(w.ctx, from, func(info fs.Info) error { return w.entry(d, base, info) })
}

func (w *walk) entry(in dir, base string, info fs.Info) error {
	key := base + info.Name()
	if info.IsDir() {
		key += "/"
	}
	switch group := w.groupOf(key); {
	case !strings.HasPrefix(key, w.prefix):
		return errEnd
	case key < w.from && (!info.IsDir() || !strings.HasPrefix(w.from, key)):
		if w.skipped++; w.skipped > maxSkipped {
			return errSeek
		}
	case strings.HasPrefix(key, uploadPrefix):
		w.from, w.skipped = pastAll(uploadPrefix), 0
	case !info.IsDir() && !info.Mode().IsRegular(), len(key) > maxListedKey:
	case group != "":
		w.from, w.skipped = pastAll(group), 0
		return w.emit(item{key: group, group: true})
	case !info.IsDir():
		return w.emit(item{key: key, info: info})
	default:
		below, err := enter(w.ctx, in.Client, info.Name())
		if err == nil {
			err = w.directory(below, key)
		}
		if !absent(err) && !errors.Is(err, iofs.ErrPermission) { // What has gone, or is not the user's to see, is left out.
			return err
		}
	}
	return nil
}
