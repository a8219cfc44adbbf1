package posix

import (
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// The script does what a container does to an image's files, and then uses the upper layer as a lower one.
func TestAnOverlayKeepsItsUpperLayerOnAMount(t *testing.T) {
	cluster.NeedRoot(t)
	twoMounts(t, func(p pair) {
		for _, options := range []string{"redirect_dir=on,index=on,metacopy=on", "userxattr"} {
			p.is(options, p.sh(p.a, `merged=`+p.TempDir()+` options=`+options+`
				mkdir -p layers/{lower/{dir,emptied},upper,work}; cd layers
				trap 'umount $merged; mv $A/layers $A/$options' EXIT
				for name in moved changed removed owned dir/inner emptied/old; do echo $name >lower/$name; done
				mount -t overlay none -o lowerdir=lower,upperdir=upper,workdir=work,$options $merged
				(cd $merged
					mv moved dir/arrived; echo more >>changed; rm removed; chown 100000:100000 owned; chmod 4755 owned
					rm -r emptied; mkdir emptied; touch emptied/new; mv dir renamed; ln changed link; mkfifo fifo)
				show() { (cd $merged; find . -mindepth 1 -printf '%P %y\n' | sort; cat renamed/* link; stat -c '%u %a' owned); }
				first=$(show); umount $merged
				mount -t overlay none -o lowerdir=$B/layers/upper:$B/layers/lower,${options/index=on,} $merged
				test "$(show)" = "$first"; echo "$first"; stat -c '%F %t:%T' $B/layers/upper/{moved,removed}`),
				"changed f\nemptied d\nemptied/new f\nfifo p\nlink f\nowned f\nrenamed d\nrenamed/arrived f\nrenamed/inner f\n"+
					"moved\ndir/inner\nchanged\nmore\n100000 4755\ncharacter special file 0:0\ncharacter special file 0:0\n")
		}
	})
}
