package webhdfs

import (
	"os"
	"os/user"
	"strconv"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// actAsUser takes the rights of the request's user. A request that has none,
// which can only be without keys, is the gateway's own user's.
func (r *request) actAsUser(root *fs.Client) error {
	if r.user == "" {
		r.user, r.client = r.names.User(os.Geteuid()), root
		return nil
	}
	account, err := gateway.FindUser(r.user)
	if err != nil {
		return accessControl.errorf("the gateway's machine has no user %q: add one, or name another in the token or, without keys, in user.name (HADOOP_USER_NAME for Hadoop)", r.user)
	}
	r.client = account.View(root)
	return nil
}

// id reads the parameter owner or group, which is a name or a number. It
// returns -1 if there is none.
func (r *request) id(param string) int {
	name := r.text(param)
	if name == "" {
		return -1
	}
	if param == "owner" {
		if account, err := user.Lookup(name); err == nil {
			name = account.Uid
		}
	} else if group, err := user.LookupGroup(name); err == nil {
		name = group.Gid
	}
	id, err := strconv.ParseUint(name, 10, 32)
	if err != nil {
		r.refuse("the gateway's machine does not know the %s %q: add it, or give a number", param, name)
	}
	return int(id)
}

func (r *request) homeDirectory() error { return r.send("Path", "/user/"+r.user) }

// trashRoot is for clients that keep a trash of their own.
func (r *request) trashRoot() error { return r.send("Path", "/user/"+r.user+"/.Trash") }
