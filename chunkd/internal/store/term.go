package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/gfs/gfs/fs/wire"
)

// The term is the name of an empty file, so that raising it is atomic and works
// on a full disk.
const termPrefix = "term."

// allOrders is more than can run at once.
const allOrders = 1 << 30

func termName(term uint64) string { return fmt.Sprint(termPrefix, term) }

func (s *Store) loadTerm(v *volume) error {
	names, err := v.list(".")
	if err != nil {
		return err
	}
	found := false
	for name := range names {
		if term, err := strconv.ParseUint(strings.TrimPrefix(name, termPrefix), 10, 64); err == nil && name == termName(term) {
			v.term, found = max(v.term, term), true
		}
	}
	s.term.Store(max(s.Term(), v.term))
	if found {
		return nil
	}
	file, err := v.create(termName(0))
	if err != nil {
		return err
	}
	return file.Close()
}

// Term returns the highest that has been obeyed.
func (s *Store) Term() uint64 { return s.term.Load() }

// Obey runs act on behalf of the leader of a term, unless a later leader has
// been obeyed, before a restart too. A later leader waits for act to return.
func (s *Store) Obey(term uint64, act func() error) error {
	if term > s.Term() {
		if err := s.raiseTerm(term); err != nil {
			return err
		}
	}
	_ = s.termMu.Acquire(context.Background(), 1)
	defer s.termMu.Release(1)
	if term < s.Term() {
		return wire.Errorf(wire.Kind_NOT_LEADER, "the order is from term %d, but term %d has begun", term, s.Term())
	}
	return act()
}

func (s *Store) raiseTerm(term uint64) error {
	_ = s.termMu.Acquire(context.Background(), allOrders)
	defer s.termMu.Release(allOrders)
	if term <= s.Term() {
		return nil
	}
	failure := errNoDisk
	for _, v := range s.working() {
		err := v.rename(termName(v.term), termName(term))
		if err == nil {
			v.term = term
			err = v.syncDir(".")
		}
		if err == nil {
			s.term.Store(term)
		} else {
			failure = s.diskError(v, err)
		}
	}
	if s.Term() < term {
		return failure
	}
	return nil
}
