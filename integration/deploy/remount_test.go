package deploy

import (
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// testNewProgram replaces gfsctl under root's mount and a user's, which have files open.
func testNewProgram(t *testing.T, h host, masters string) {
	cluster.NeedProgram(t, "fusermount3", "fuse3")
	h.setFstab(t, masters+" /mnt/gfs gfs keys=/root/keys,_netdev,root=/team 0 0", masters+" /home/remounter/gfs gfs keys=/home/remounter/keys,user,noauto 0 0")
	h.run(t, `useradd --create-home remounter
		gfsctl keys issue /home/remounter/keys --keys keys --role client --subtree /team
		mkdir /home/remounter/gfs; chown -R remounter: /home/remounter
		user() { setpriv --reuid remounter --regid remounter --init-groups env -C / HOME=/home/remounter "$@"; }
		mount /mnt/gfs; user mount /home/remounter/gfs
		exec 8>>/mnt/gfs/through
		roots=/proc/$(cat $(ls -t /var/log/gfs/mounts/gfs-*.pid | head -1))/exe users=/proc/$(cat /home/remounter/.local/state/gfs/mounts/*.pid)/exe
		replace() { cp /usr/bin/gfsctl /usr/bin/gfsctl.new; mv /usr/bin/gfsctl.new /usr/bin/gfsctl; test ! $roots -ef /usr/bin/gfsctl; }
		current() { test $1 -ef /usr/bin/gfsctl || { echo "$2 has left the old program" >&2; exit 1; }; echo "$2" >&8; }

		replace
		mount `+masters+` /mnt/gfs -o remount,keys=/root/keys,_netdev,root=/team -t gfs # This is what systemctl reload runs.
		current $roots reload
		user gfsctl remount /mnt/gfs 2>&1 | grep "only its owner or root"
		user gfsctl remount --all
		current $users user
		dpkg -i gfs.deb
		current $roots package; current $users package
		exec 8>&-
		test "$(user cat /home/remounter/gfs/through | xargs)" = "reload user package package"
		umount /mnt/gfs; user umount /home/remounter/gfs`)
}
