package workload

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	iofs "io/fs"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/wire"
)

// The library's clients also raise a counter with no lock, by publishing its next value on the condition
// that the file is the one which they read. The value fills the file, and is in an attribute too.
const (
	publishedName  = "files/published"
	publishedXattr = "user.value"
)

func (l *Load) addPublishers() {
	shared := new(counter)
	for _, c := range []*Client{l.Library, l.Steady, l.Victim} {
		current, ok := c.Files.(library)
		if !ok {
			continue // A mount cannot publish.
		}
		random := l.NewRandom()
		l.addWorker("publishing", c, func() error {
			l.Sleep(4 * l.pause(random))
			if l.Admin.Level() < wire.PublishLevel {
				return nil
			}
			excused := c.watch()
			err := current.publishNext(shared)
			if err == nil {
				l.Count("publications checked", 1)
			} else if !errors.As(err, new(wrongAnswer)) && excused() {
				return nil
			}
			return err
		})
	}
}

func publishedContents(value uint64) []byte {
	return bytes.Repeat(binary.LittleEndian.AppendUint64(nil, value), 1+int(value%1000))
}

// publishNext tries once. To be overtaken by another client is no error.
func (l library) publishNext(n *counter) error {
	least := n.least()
	found, version, err := l.readPublished()
	if err != nil {
		return err
	} else if found < least {
		return wrongAnswer{fmt.Errorf("%d was read after %d had been published", found, least)}
	}
	ctx, c := l()
	f, err := c.CreateUnnamed(ctx, "files", 0o644)
	if err != nil {
		return err
	}
	defer libraryFile{f, ctx}.Close()
	next := publishedContents(found + 1)
	if _, err := f.Write(next); err != nil {
		return err
	}
	switch err := f.Publish(publishedName, fs.PublishOptions{Replaces: &version, Xattrs: map[string][]byte{publishedXattr: next[:8]}}); {
	case errors.Is(err, iofs.ErrExist):
		return nil
	case err != nil:
		return err
	}
	return n.raised(found, least)
}

func (l library) readPublished() (value uint64, version fs.Version, err error) {
	ctx, c := l()
	f, err := c.Open(ctx, publishedName)
	if errors.Is(err, iofs.ErrNotExist) {
		return 0, version, nil
	} else if err != nil {
		return 0, version, err
	}
	defer libraryFile{f, ctx}.Close()
	info, statErr := f.Stat()
	xattrs, xattrErr := f.Xattrs()
	data, readErr := readAll(f)
	if err := errors.Join(statErr, xattrErr, readErr); err != nil {
		return 0, version, err
	}
	if label := xattrs[publishedXattr]; len(label) != 8 || !bytes.Equal(data, publishedContents(binary.LittleEndian.Uint64(label))) {
		return 0, version, wrongAnswer{fmt.Errorf("the published file is not whole: it has %d bytes, and the attribute %x", len(data), label)}
	}
	return binary.LittleEndian.Uint64(data), info.(fs.Info).Version(), nil
}
