package raftlog

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// list is a Machine that remembers its commands, up to the first zero byte.
type list struct {
	newest   uint32
	busy     atomic.Bool // Makes Checkpoint decline.
	broken   atomic.Bool // Makes writing a checkpoint fail.
	declined atomic.Int32
	restored atomic.Int32

	mu    sync.Mutex // Guards items.
	items []string
}

func (m *list) Apply(command []byte) any {
	m.mu.Lock()
	defer m.mu.Unlock()
	item, _, _ := bytes.Cut(command, []byte{0})
	m.items = append(m.items, string(item))
	return len(m.items) - 1
}

func (m *list) Levels() (current, newest uint32) { return firstLevel, max(m.newest, firstLevel) }

func (m *list) all() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.items)
}

type brokenView struct{}

func (brokenView) WriteTo(io.Writer) (int64, error) { return 0, errors.New("broken view") }

func (m *list) Checkpoint() (io.WriterTo, bool) {
	if m.busy.Load() {
		m.declined.Add(1)
		return nil, false
	} else if m.broken.Load() {
		return brokenView{}, true
	}
	text, err := json.Marshal(m.all())
	return bytes.NewReader(text), err == nil
}

func (m *list) Restore(r io.Reader) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.restored.Add(1)
	m.items = nil
	return json.NewDecoder(r).Decode(&m.items)
}

type identity struct{ cluster atomic.Value }

func (i *identity) Cluster() string {
	cluster, _ := i.cluster.Load().(string)
	return cluster
}

func (i *identity) Join(cluster string) error {
	if old := i.Cluster(); old != "" && old != cluster {
		return errors.New("belongs to another cluster")
	}
	i.cluster.Store(cluster)
	return nil
}

// output collects what a master logs.
type output struct {
	mu   sync.Mutex // Guards text.
	text strings.Builder
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}
