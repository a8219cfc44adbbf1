package main

import (
	"fmt"
	"strings"

	"github.com/gfs/gfs/tools/internal/cli"
	"github.com/gfs/gfs/tools/internal/mounts"
)

// scheme starts a path inside the cluster.
const scheme = "gfs:"

// use says what a command does with a path.
type use struct{ follows, changes bool }

var (
	reads       = use{follows: true}
	writes      = use{follows: true, changes: true}
	changesName = use{changes: true} // Of a symbolic link too, and not of what that leads to.
)

// target is where a path argument leads.
type target struct {
	arg       string
	path      string // From the cluster's root, or else from this machine's.
	inCluster bool
	mount     *mounts.Mount // What it is under, if anything.
}

// wholeCluster stands in for a path that was left out.
var wholeCluster = target{arg: scheme + "/", path: "/", inCluster: true}

// orWholeCluster returns the targets, or the cluster's root if there are none.
func orWholeCluster(targets []target) []target {
	if len(targets) == 0 {
		return []target{wholeCluster}
	}
	return targets
}

func locate(arg string, u use) (target, error) {
	if inside, ok := strings.CutPrefix(arg, scheme); ok {
		if !strings.HasPrefix(inside, "/") {
			return target{}, cli.Usagef("%s: a path inside the cluster starts with %s/", arg, scheme)
		}
		return target{arg: arg, path: inside, inCluster: true}, nil
	}
	name, err := mounts.Resolve(arg, u.follows)
	if err != nil {
		return target{}, err
	}
	mount, err := mounts.Under(name)
	if mount == nil {
		return target{arg: arg, path: name}, err
	} else if u.changes && mount.ReadOnly {
		return target{}, fmt.Errorf("%s is under a read-only mount", arg)
	}
	return target{arg, mount.Inside(name), true, mount}, nil
}

// below returns the target of a name in a directory.
func (t target) below(name string) target {
	// path.Join would drop "link/..", which is not nothing.
	t.arg, t.path = strings.TrimRight(t.arg, "/")+"/"+name, strings.TrimRight(t.path, "/")+"/"+name
	return t
}

// name returns the path as the user spells it.
func (t target) name() cli.Name { return cli.Name(t.arg) }

// lastName returns the argument's last name, which may be "." or "..". The root's is ".".
func (t target) lastName() string {
	arg := strings.TrimRight(strings.TrimPrefix(t.arg, scheme), "/")
	if arg == "" {
		return "."
	}
	return arg[strings.LastIndexByte(arg, '/')+1:]
}
