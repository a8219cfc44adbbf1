package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/fs/keys"
	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/discover"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// scheme starts a path inside the cluster.
const scheme = "gfs:"

var globCharacter = regexp.MustCompile(`[*?[\\]`)

// locatePaths rewrites each gfs:/path as the same path under a mount, since a job works on ordinary paths.
func (o *options) locatePaths(given fs.Config) error {
	paths := []*string{&o.output, &o.spec.Incremental, &o.tempDir}
	firstInput := len(paths)
	for i := range o.inputs {
		paths = append(paths, &o.inputs[i])
	}
	usable := sync.OnceValues(func() ([]*mounts.Mount, error) { return mountsOf(given, paths) })
	for i, arg := range paths {
		inside, ok := strings.CutPrefix(*arg, scheme)
		if !ok {
			continue
		} else if !strings.HasPrefix(inside, "/") {
			return cli.Usagef("%s: a path inside the cluster starts with %s/", *arg, scheme)
		} else if strings.Contains(inside+"/", "/../") { // It must not lead out of the mount.
			inside = path.Clean(inside)
		}
		all, err := usable()
		if err != nil {
			return fmt.Errorf("%s: %w", *arg, err)
		}
		at := slices.IndexFunc(all, func(m *mounts.Mount) bool { return mounts.Within(inside, m.Root) })
		if at < 0 {
			return fmt.Errorf("%s is under no mount of its cluster, and a job needs one; run gfsctl mount", *arg)
		}
		dir, rest := all[at].Dir, strings.TrimPrefix(inside, strings.TrimSuffix(all[at].Root, "/"))
		if _, err := os.Lstat(dir + rest); err != nil && i >= firstInput { // It will be taken for a glob.
			dir = globCharacter.ReplaceAllString(dir, `\$0`)
		}
		*arg = dir + rest
	}
	return nil
}

// findCluster looks where gfsctl does. A user who has no keys has only the mounts to go by.
func findCluster(config fs.Config, paths []*string) (fs.Config, error) {
	join := func(mount *mounts.Mount) {
		if mount != nil && config.Masters == nil {
			_, dir := mount.Cluster()
			config.Masters, config.Keys = mount.Masters, cmp.Or(config.Keys, dir)
		}
	}
	for _, arg := range paths {
		if name, err := mounts.Resolve(*arg, true); err == nil && config.Masters == nil && !strings.HasPrefix(*arg, scheme) {
			mount, _ := mounts.Under(name)
			join(mount)
		}
	}
	if _, err := discover.Complete(config); errors.Is(err, discover.ErrNoCluster) {
		join(mounts.Nearest())
	}
	return discover.Complete(config)
}

// mountsOf returns the cluster's mounts, the best first: those that are not confined, are writable, and show
// the most. If the user can read the keys, it returns only those to which gfs:/ is the same directory.
func mountsOf(given fs.Config, paths []*string) ([]*mounts.Mount, error) {
	config, err := findCluster(given, paths)
	if err != nil {
		return nil, err
	}
	listed, err := mounts.Of(config.Masters)
	var all []*mounts.Mount
	for _, m := range listed {
		// Only a mount itself knows where its --root is now. One that cannot say is of no use.
		if m, _ := mounts.Under(m.Dir); m != nil {
			all = append(all, m)
		}
	}
	if own, _ := keys.Load(config.Keys, keys.Admin, keys.Client); own != nil {
		all = slices.DeleteFunc(all, func(m *mounts.Mount) bool { return m.Subtree != own.Principal().Subtree })
	}
	rank := map[bool]int{true: 1}
	slices.SortStableFunc(all, func(a, b *mounts.Mount) int {
		return cmp.Or(len(a.Subtree)-len(b.Subtree), rank[a.ReadOnly]-rank[b.ReadOnly], len(a.Root)-len(b.Root))
	})
	return all, err
}
