# team.sh BLOCKS MOUNT OTHER_MOUNT runs the blocks of docs/team.md in order, and checks what each has done.
# It must have mount and process namespaces of its own.
set -eux -o pipefail
test $$ = 1
blocks=("$1"/*) other=$3 atlas=/mnt/gfs/projects/atlas

for dir in /mnt /run /var/log /var/lib/samba /var/cache/samba; do
	mount -t tmpfs -o mode=755 none $dir
done
mkdir /mnt/{gfs,backup,bin,work} /var/lib/samba/private /run/samba /var/log/samba
mount --bind "$2" /mnt/gfs
mount --bind "$GFS_BIN" /mnt/bin
cp -a /etc /run/etc
mount --bind /run/etc /etc
mkdir -p /etc/cron.d
cd /mnt/work

# next puts the page's next block into $block.
next() { block=$(<"${blocks[0]}"); blocks=("${blocks[@]:1}"); }
as_root() { next; eval "$block"; }
as() { setpriv --reuid "$1" --regid "$1" --init-groups --reset-env env PATH=/mnt/bin:/usr/bin:/bin sh -ec "cd; umask 077; $2"; }
as_ada() { next; grep -q '^# As ada' <<<"$block"; as ada "$block"; }
gives() { test "$("${@:2}")" = "$1"; }
has() { [[ $("${@:2}" 2>&1) == *"$1"* ]]; }
eventually() { for _ in {1..600}; do "$@" && return; sleep 0.1; done; false; }

as_root # People
as ada 'echo first >thesis.tex; mkdir drafts'
has 'Permission denied' as ben 'ls ../ada'

as_root # Projects
as ada "mkdir $atlas/notes; echo ada >$atlas/notes/plan"
as ben "echo ben >>$atlas/notes/plan"
gives $'ada\nben' as cleo "cat $atlas/notes/plan"
has 'Permission denied' as cleo "echo cleo >>$atlas/notes/plan"
gives atlas stat -c %G $atlas/notes/plan

as_root # Quotas
gives 1000000 as ada 'stat -f -c %c .'
has 'Permission denied' as ada 'mv ../ada ../old'

as_root # Snapshots
eventually compgen -G '/mnt/gfs/.snapshot/hourly-*'
eventually compgen -G '/mnt/gfs/.snapshot/daily-*'
# The hour may end at any moment, and the checks below count on these snapshots being the newest.
gfsctl snapshot schedule remove hourly
gfsctl snapshot schedule remove daily
has 'Permission denied' as ben 'ls /mnt/gfs/.snapshot/hourly-*/home/ada'

as ada "echo spoilt | tee thesis.tex >$atlas/notes/plan; echo new >drafts/idea"
as_ada # From a snapshot
as_ada # From the trash
gives $'first\nnew' as ada 'cat thesis.tex drafts/idea'
as_root # A whole project
gives $'ada\nben\nagain' as ben "echo again >>$atlas/notes/plan; cat $atlas/notes/plan"
has gfs:/projects/atlas gfsctl quota list

as_root # A mirror
as ada 'echo later >later'
gives '' sh -e <(cut -d ' ' -f 7- /etc/cron.d/gfs-mirror)
diff -r /mnt/gfs /mnt/backup/mirrors/team
gives "$(cd /mnt/gfs && getfacl projects/atlas/notes/plan)" env -C /mnt/backup/mirrors/team getfacl projects/atlas/notes/plan
mount -t tmpfs none /mnt/backup
has 'the mirror is late' sh <(cut -d ' ' -f 7- /etc/cron.d/gfs-mirror)
gives '' ls /mnt/backup

next # Windows and macOS
echo "$block" >/etc/samba/smb.conf
export PASSWD=secret
smbpasswd() { printf '%s\n' $PASSWD $PASSWD | command smbpasswd -s "$@"; }
systemctl() { smbd --option='interfaces = lo' --option='bind interfaces only = yes' && eventually listening; }
listening() { : </dev/tcp/127.0.0.1/445; }
as_root
smbpasswd -a cleo
smb() { smbclient "//127.0.0.1/$2" -U "$1" -c "$3"; }

head -c 5M /dev/urandom >large
smb ada projects 'cd atlas; mkdir shared; put large shared/größe; scopy shared/größe shared/twin; rename shared/twin shared/copy'
cmp large "$other/projects/atlas/shared/größe"
cmp large "$other/projects/atlas/shared/copy"
gives ada:atlas stat -c %U:%G $atlas/shared/copy
as ben "echo ben >$atlas/shared/größe"
echo elsewhere >"$other/projects/atlas/shared/copy"
smb cleo projects 'get atlas/shared/größe one; get atlas/shared/copy two'
gives $'ben\nelsewhere' cat one two
has ACCESS_DENIED smb cleo projects 'put large atlas/shared/copy'
has ACCESS_DENIED smb cleo ada ls

smb ada ada 'put one thesis.tex; put two thesis.tex:stream; get thesis.tex:stream stream; del later'
cmp two stream
gives later as ada 'gfsctl trash restore later; cat later'
version=$(smb ada ada 'allinfo thesis.tex' | grep ^@GMT | tail -n 1)
smb ada ada "get $version/thesis.tex three"
smb cleo projects "get $version/atlas/notes/plan four"
gives $'first\nada\nben' cat three four

gfsctl quota set /mnt/gfs/home/ada --bytes 1MiB
has DISK_FULL smb ada ada 'put large'

test ${#blocks[@]} = 0
