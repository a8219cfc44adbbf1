package workload

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

// counter is a number in a file, which clients raise while they have its lock. No
// two may read the same number and both be told that they raised it, and nobody may
// read less than has been acknowledged.
type counter struct {
	mu           sync.Mutex // Guards the fields below.
	acknowledged uint64
	raisedFrom   [1024]uint64 // Each recent number plus one, at the number modulo the length.
}

func (l *Load) addCounterWorkers() {
	shared := new(counter)
	for _, c := range []*Client{l.Library, l.Steady, l.Victim} {
		random := l.NewRandom()
		l.addWorker("the counter", c, func() error {
			l.Sleep(8 * l.pause(random))
			excused := c.watch()
			err := shared.raise(c)
			if err == nil {
				l.Count("locks checked", 1)
			} else if !errors.As(err, new(wrongAnswer)) && excused() {
				return nil
			}
			return err
		})
	}
}

func (n *counter) raise(c *Client) error {
	f, err := c.Open("files/counter", os.O_RDWR|os.O_CREATE)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Lock(); err != nil {
		return err
	}
	least := n.least()
	var number [8]byte
	if _, err := f.ReadAt(number[:], 0); err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	found := binary.LittleEndian.Uint64(number[:])
	if _, err := f.WriteAt(binary.LittleEndian.AppendUint64(nil, found+1), 0); err != nil {
		return err
	}
	// Linux does not report the failure of an unlock to everybody, but it does that of a sync.
	if err := cmp.Or(f.Unlock(), f.Sync()); err != nil {
		return err
	}
	return n.raised(found, least)
}

func (n *counter) least() uint64 {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.acknowledged
}

// raised records that a client has read a number when at least another was
// acknowledged, and has raised it.
func (n *counter) raised(found, least uint64) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	slot := &n.raisedFrom[found%uint64(len(n.raisedFrom))]
	if found < least || *slot == found+1 {
		return wrongAnswer{fmt.Errorf("a client raised the counter from %d, which had been raised already", found)}
	}
	*slot, n.acknowledged = found+1, max(n.acknowledged, found+1)
	return nil
}
