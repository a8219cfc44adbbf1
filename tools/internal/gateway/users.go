package gateway

import (
	"os/user"
	"strconv"

	"github.com/gfs/gfs/fs"
)

// A User is an account of the gateway's machine.
type User struct {
	Name     string
	UID, GID int
	Groups   []int
}

// FindUser looks an account up as it is now.
func FindUser(name string) (User, error) {
	account, err := user.Lookup(name)
	if err != nil {
		return User{}, err
	}
	memberships, err := account.GroupIds()
	if err != nil {
		return User{}, err
	}
	var ids []int
	for _, text := range append([]string{account.Uid, account.Gid}, memberships...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return User{}, err
		}
		ids = append(ids, id)
	}
	return User{name, ids[0], ids[1], ids[2:]}, nil
}

// View returns a client with the user's rights.
func (u User) View(c *fs.Client) *fs.Client { return c.As(u.UID, u.GID, u.Groups...) }

// IDNames remembers the names of ids for one request. An id without a name
// goes by its number.
type IDNames struct{ users, groups map[int]string }

// User returns the name of a user.
func (n *IDNames) User(uid int) string {
	return remembered(&n.users, uid, func(id string) string {
		if account, err := user.LookupId(id); err == nil {
			return account.Username
		}
		return id
	})
}

// Group returns the name of a group.
func (n *IDNames) Group(gid int) string {
	return remembered(&n.groups, gid, func(id string) string {
		if group, err := user.LookupGroupId(id); err == nil {
			return group.Name
		}
		return id
	})
}

func remembered(names *map[int]string, id int, find func(string) string) string {
	if *names == nil {
		*names = map[int]string{}
	}
	if (*names)[id] == "" {
		(*names)[id] = find(strconv.Itoa(id))
	}
	return (*names)[id]
}
