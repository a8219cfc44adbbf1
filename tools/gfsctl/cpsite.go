package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/gfs/gfs/tools/internal/transfer"
)

// site is a file that cp reads or makes. A tree in the cluster may have any depth, so
// past PATH_MAX its paths start afresh from a directory, and no file costs more than that.
type site struct {
	target
	store  transfer.Store
	base   *site       // The directory that the path starts from, or nil if it is whole.
	parent transfer.ID // See transfer.Place.
}

// enter returns the site of a directory, ready for below.
func (s site) enter(ctx context.Context) (site, error) {
	cluster, ok := s.store.(transfer.Cluster)
	if !ok || len(s.path) < unix.PathMax {
		return s, nil
	}
	sub, err := cluster.Sub(ctx, s.path)
	return site{target: target{arg: ".", path: "."}, store: transfer.Cluster{Client: sub}, base: &s}, err
}

func (s site) below(name string) site {
	s.target = s.target.below(name)
	return s
}

func (s site) place() transfer.Place {
	return transfer.Place{Store: s.store, Path: s.path, Parent: s.parent}
}

// whole returns the place with its path from the root.
func (s site) whole() transfer.Place {
	var parts []string
	parent := s.parent
	for ; s.base != nil; s = *s.base {
		parts = append(parts, strings.TrimPrefix(s.path, "."))
	}
	slices.Reverse(parts)
	return transfer.Place{Store: s.store, Path: s.path + strings.Join(parts, ""), Parent: parent}
}

// explain adds the whole path to an error that has only the end of it.
func (s site) explain(err error) error {
	if err == nil || s.base == nil {
		return err
	}
	return fmt.Errorf("%s: %w", s.whole().Path, err)
}
