package integration

import (
	"strings"
	"testing"

	"github.com/gfs/gfs/integration/internal/cluster"
)

// cpPrelude defines the shell functions of these tests. "as USER GROUPS COMMAND..."
// runs a command, and "describe DIR" prints all that --archive keeps.
const cpPrelude = `
	as() { user=$1 groups=$2; shift 2; setpriv --reuid $user --regid $user --groups $groups "$@"; }
	describe() (
		cd "$1"
		find . -type d -printf '%p %m %U:%G %T@\n' -o -printf '%p %y %m %U:%G %n %s %l %T@\n' | sort
		find . ! -type l | sort | xargs getfattr -d -m - -e hex
		find . -type f | sort | xargs cksum
	)
`

// inEachDirection calls check for each way that cp has. The scripts that it runs have
// the directories $from and $to, which start empty.
func inEachDirection(t *testing.T, check func(t *testing.T, run func(script string) string)) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "setfacl", "acl")
	cluster.NeedProgram(t, "getfattr", "attr")
	for _, direction := range []string{"into", "out of", "within"} {
		t.Run(direction, func(t *testing.T) {
			s := cluster.Shared(t)
			from, to := s.A+"/from", s.B+"/to"
			switch direction {
			case "into":
				from = s.Dir + "/from"
			case "out of":
				to = s.Dir + "/to"
			}
			run := func(script string) string {
				t.Helper()
				return shellIn(t, s.Cluster, "/", cpPrelude+"umask 022; from="+from+" to="+to+"\n"+script)
			}
			run("mkdir $from $to")
			check(t, run)
		})
	}
}

func TestCpAdmitsOnlyThoseWhomTheOriginalDoes(t *testing.T) {
	inEachDirection(t, func(t *testing.T, run func(string) string) {
		// 2002 is in the destination's group, and 2003 in its default ACL.
		run(`cd $from; mkdir tree tree/private
			for name in listed denied grouped plain private/file; do echo secret >tree/$name; done
			head -c 2M /dev/zero >tree/large
			chown -R 2000:3001 tree; chmod 600 tree/listed tree/large; chmod 640 tree/grouped; chmod 700 tree/private
			setfacl -m u:2001:rw tree/listed tree/large; setfacl -m u:2001:rx tree/private; setfacl -m u:2003:- tree/denied
			chown 0:3000 $to; chmod 2777 $to; setfacl -d -m u:2003:rwx $to
			gfsctl cp tree $to/root
			as 2000 3000,3001 gfsctl cp tree $to/member
			as 2000 2000 gfsctl cp tree $to/stranger`)
		readers := func(dir string) string {
			return run(`cd ` + dir + `; for name in listed large denied grouped plain private/file; do
				echo $name $(for who in "2001 2001" "2002 3000" "2003 2003" "2004 3001"; do as $who test -r $name && echo ${who% *}; done)
			done`)
		}
		want := []string{"listed 2001", "large 2001", "denied 2001 2002 2004", "grouped 2004", "plain 2001 2002 2003 2004", "private/file 2001"}
		for _, dir := range []string{"$from/tree", "$to/root", "$to/member"} {
			printsExactly(t, readers(dir), want...)
		}
		want[3] = "grouped" // This user could not give it the group.
		printsExactly(t, readers("$to/stranger"), want...)
		printsExactly(t, run(`cd $to/member; stat -c '%n %u:%g %a' plain grouped`), "plain 2000:3000 644", "grouped 2000:3001 640")
	})
}

func TestCpArchive(t *testing.T) {
	inEachDirection(t, func(t *testing.T, run func(string) string) {
		// archive returns the names that got a new inode.
		archive := func(change string) string {
			t.Helper()
			const inodes = `cd $to; find . ! -type d -printf '%i %P\n'`
			before := "\n" + run(inodes)
			run("cd $from\n" + change + "\ngfsctl cp --archive $from/. $to")
			if got, want := run("describe $to"), run("describe $from"); got != want {
				t.Fatalf("after %s:\n%s\nwant:\n%s", change, got, want)
			}
			var names string
			for line := range strings.Lines(run(inodes + " | sort -k 2")) {
				if !strings.Contains(before, "\n"+line) {
					names += strings.Fields(line)[1] + " "
				}
			}
			return names
		}
		run("setfacl -d -m u:2003:rwx $to")
		archive(`mkdir -p d/e; head -c 2M /dev/urandom >d/large; for name in a b setuid capable; do echo $name >$name; done
			ln a d/e/a2; ln a d/a3; ln -s nowhere link; ln -P link d/link2; chown -hR 2000:3000 .; chown 2001:3001 b d
			chmod 6750 setuid; chmod 3775 d; chmod 500 d/e; chmod 400 d/large
			setfacl -m u:2002:r b d/large; setfacl -d -m g:3002:rx d
			setfattr -n user.colour -v red a d d/large; setfattr -n user.empty b; setfattr -n trusted.note -v 0x00ff b
			setfattr -n security.capability -v 0x0100000200200000000000000000000000000000 capable
			touch -h -d '2001-02-03 04:05:06.789' link d/e`)
		for _, step := range []struct{ change, want string }{
			{":", ""},
			{"setfacl -b b; setfacl -k d; chmod 700 d; setfattr -x user.empty b; setfattr -n user.colour -v blue d/large; chgrp 3001 setuid", ""},
			{"echo B >b; ln -sf elsewhere link", "b link "},
			{"ln b 0b", "0b "},
			{"echo more >>a", "a d/a3 d/e/a2 "},
			{"chown 2002 setuid", "setuid "},
		} {
			if got := archive(step.change); got != step.want {
				t.Errorf("after %s: copied %q, want %q", step.change, got, step.want)
			}
		}
		archive("cp -a b new; mv new 0b") // Two names with one size and time are now two files.
	})
}

func TestCpArchiveAsAUser(t *testing.T) {
	inEachDirection(t, func(t *testing.T, run func(string) string) {
		const archive = `as 2000 3000 gfsctl cp --archive $from/. $to; cd $to
			stat -c '%n %u:%g %a %h' . sealed sealed/own sealed/link foreign; getfattr --only-values -n user.colour sealed/own; echo; cat sealed/own`
		run(`cd $from; mkdir sealed; echo one >sealed/own; ln sealed/own sealed/link; echo x >foreign
			chown -R 2000:3000 . $to; chown 2001:3001 foreign; chmod 6775 foreign; chmod 440 sealed/own; chmod 550 sealed
			setfattr -n user.colour -v red sealed/own; setfattr -n security.label -v x sealed/own`)
		want := func(links string, rest ...string) []string {
			return append([]string{". 2000:3000 755 3", "sealed 2000:3000 550 2", "sealed/own 2000:3000 440 " + links, "sealed/link 2000:3000 440 " + links, "foreign 2000:2000 755 1"}, rest...)
		}
		printsExactly(t, run(archive), want("2", "red", "one")...)
		const inodes = "cd $to; stat -c %i foreign sealed/own"
		before := run(inodes)
		if run(archive); run(inodes) != before {
			t.Error("unchanged files were copied again")
		}
		printsExactly(t, run("cd $from/sealed; echo two >own; setfattr -n user.colour -v blue own\n"+archive), want("2", "blue", "two")...)

		// What another user owns cannot be made private, so nothing goes into it.
		got := run(`rm -r $to/sealed; mkdir -m 777 $to/sealed; as 2000 3000 gfsctl cp --archive $from/. $to 2>&1 || echo failed $(ls $to/sealed)`)
		if !strings.Contains(got, "cannot be made as private") || !strings.HasSuffix(got, "\nfailed\n") {
			t.Errorf("got %q", got)
		}
	})
}

// ramfs stores neither ACLs nor extended attributes.
func TestCpToAFilesystemWithoutACLs(t *testing.T) {
	cluster.NeedRoot(t)
	cluster.NeedProgram(t, "setfacl", "acl")
	s := cluster.Shared(t)
	printsExactly(t, shellIn(t, s.Cluster, s.Dir, `mkdir ram; mount -t ramfs none ram; trap 'umount ram' EXIT; file=`+s.A+`/file
		echo secret >$file; chmod 600 $file; setfacl -m u:2001:rw $file
		gfsctl cp $file ram/plain
		gfsctl cp --archive $file ram/archived 2>errors || grep -o 'archived: cannot set the ACL' errors
		stat -c '%a %s' ram/plain ram/archived`), "archived: cannot set the ACL", "600 7", "600 7")
}

func TestCpDoesNotFollowADirectoryThatIsSwappedForALink(t *testing.T) {
	inEachDirection(t, func(t *testing.T, run func(string) string) {
		// cp stalls as it reports the pipe, since its output is full. Hard links and the owners of directories come after that.
		printsExactly(t, run(`mkdir -p $from/a/b $to/other/b; cd $from/a/b; mkfifo pipe; echo data >one; ln one two
			chown -R 2000:2000 $from/a; chmod 700 $to/other/b; cd $to
			{ head -c $((16 * $(getconf PAGESIZE))) /dev/zero; gfsctl cp --archive $from/a $to 2>&1; } | {
				timeout 60 sh -c 'until test -d a/b; do sleep 0.05; done'
				mv a moved; ln -s other a
				grep -ac 'was replaced during the copy' | sed 's/^[1-9].*/reported/'
			}
			find other -printf '%p %U %m\n'`), "reported", "other 0 755", "other/b 0 700")
	})
}
