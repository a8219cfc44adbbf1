package kubernetes

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"

	"github.com/gfs/gfs/integration/internal/cluster"
)

const mib = 1 << 20

func TestTwoNodesShareAVolumeWithinItsSize(t *testing.T) {
	s := small(t)
	a, b := startNode(t, s), startNode(t, s)
	request := claim("v", 4*mib)
	request.Parameters = map[string]string{"copies": "2", "csi.storage.k8s.io/pvc/name": "data"}
	a.must(a.create(request), b.create(request), b.stage("v", "noexec,timeout=1d", "noatime"), b.publish("v", "v", false), b.publish("v", "reader", true))
	a.attach("v")
	a.prints("v", "echo one >log; head -c 3M /dev/zero >large; cp /bin/true .; ./true", "")
	b.prints("v", "echo two >>log; ./true || echo refused; rm true", "refused")
	a.prints("v", "cat log", "one two")
	cluster.Contains(t, s.Ctl("info", s.mount+"/kubernetes/volumes/v/log", "--json"), `"copies": 2`)

	b.prints("reader", "cat log", "one two")
	cluster.FailsWith(t, "root's write to a read-only volume", os.WriteFile(b.target("reader")+"/log", nil, 0), unix.EROFS)
	b.refuses(b.publish("v", "reader", false), codes.AlreadyExists, "read-only")

	cluster.Contains(t, b.try("v", "head -c 3M /dev/zero >more").Stderr, "quota exceeded")
	for _, size := range []int64{8 * mib, 5 * mib} {
		reply, err := a.ControllerExpandVolume(t.Context(), &csi.ControllerExpandVolumeRequest{VolumeId: "v", CapacityRange: &csi.CapacityRange{RequiredBytes: size}})
		if err != nil || reply.CapacityBytes != 8*mib || reply.NodeExpansionRequired {
			t.Fatalf("expanding to %d gives %v, %v", size, reply, err)
		}
	}
	b.prints("v", "rm log; head -c 3M /dev/zero >more", "")
	stats, err := a.NodeGetVolumeStats(t.Context(), &csi.NodeGetVolumeStatsRequest{VolumeId: "v", VolumePath: a.target("v")})
	if a.must(err); stats.Usage[0].Total != 8*mib || stats.Usage[0].Used != 6*mib || stats.Usage[0].Available != 2*mib {
		t.Errorf("its use is %v", stats)
	}
}

func from(r *csi.CreateVolumeRequest, snapshot, volume string) *csi.CreateVolumeRequest {
	r.VolumeContentSource = &csi.VolumeContentSource{Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: volume}}}
	if snapshot != "" {
		r.VolumeContentSource.Type = &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: snapshot}}
	}
	return r
}

func TestSnapshotsAndClonesOutliveAVolumeThatGoesToTheTrash(t *testing.T) {
	s := small(t)
	n, root := startNode(t, s), s.mount+"/kubernetes"
	n.must(n.create(claim("v", 4*mib)))
	n.attach("v")
	n.prints("v", "echo first >file; head -c 2M /dev/zero >large", "")
	snapshot, err := n.CreateSnapshot(t.Context(), &csi.CreateSnapshotRequest{Name: "s", SourceVolumeId: "v"})
	if n.must(err); snapshot.Snapshot.SizeBytes != 2*mib+6 || time.Since(snapshot.Snapshot.CreationTime.AsTime()).Abs() > time.Hour {
		t.Errorf("the snapshot is %v", snapshot)
	}
	n.prints("v", "echo second >file", "")
	n.must(n.create(from(claim("clone", 8*mib), "", "v")))
	n.refuses(n.create(from(claim("clone", 8*mib), "s", "")), codes.AlreadyExists, "source")
	n.refuses(n.create(from(claim("small", mib), "s", "")), codes.OutOfRange, "do not fit")
	s.Ctl("snapshot", "create", root+"/volumes", root+"/volumes/.snapshot/all")
	n.prints("v", "echo third >file; cat .snapshot/all/file", "second")

	n.must(n.unpublish("v", "v"), n.unstage("v"))
	s.Ctl("snapshot", "create", root+"/volumes/v", root+"/volumes/v/.snapshot/kept")
	n.refuses(n.delete("v"), codes.FailedPrecondition, "snapshots")
	s.Ctl("snapshot", "delete", root+"/volumes/v/.snapshot/kept")
	n.must(n.delete("v"), n.create(from(claim("restored", 16*mib), "s", "")))
	n.must(failure(n.DeleteSnapshot(t.Context(), &csi.DeleteSnapshotRequest{SnapshotId: "s"})))
	n.refuses(n.stage("v"), codes.NotFound, "there is no")
	s.Ctl("trash", "restore", root+"/volumes/v")
	for id, want := range map[string]string{"v": "third 4", "clone": "second 8", "restored": "first 16"} {
		n.attach(id)
		n.prints(id, "cat file; echo $(($(stat -f -c '%b * %S' .) >> 20)); echo more | tee new >>file; stat -c %a .", want+" 777")
	}
}

func TestAVolumeMayBeALinkToADirectoryThatExists(t *testing.T) {
	s := small(t)
	n := startNode(t, s)
	n.must(os.MkdirAll(s.mount+"/kubernetes/volumes", 0o755), os.Mkdir(s.mount+"/project", 0o755), os.WriteFile(s.mount+"/project/file", []byte("text"), 0o644),
		os.Symlink("../../project", s.mount+"/kubernetes/volumes/project"))
	n.attach("project")
	n.prints("project", "cat file", "text")
	n.must(n.delete("project"), failure(os.Stat(s.mount+"/project/file")))
}

func TestNoNameLeadsOutOfTheRootAndBadRequestsMakeNothing(t *testing.T) {
	s := small(t)
	n, root := startNode(t, s), s.mount+"/kubernetes"
	n.must(os.WriteFile(s.mount+"/other", nil, 0o644), n.create(claim("kept", mib)))
	for _, name := range []string{"..", ".", "../../other", "kept/..", "é \n" + strings.Repeat("é", 62)} {
		n.must(n.delete(name))
		n.refuses(n.create(from(claim("copy", 0), "", name)), codes.NotFound, "there is no")
		reply, err := n.CreateVolume(t.Context(), claim(name, mib))
		n.must(err)
		n.must(failure(os.Stat(root+"/volumes/"+reply.Volume.VolumeId)), n.delete(reply.Volume.VolumeId))
	}
	for words, spoil := range map[string]func(*csi.CreateVolumeRequest){
		"unknown parameter":    func(r *csi.CreateVolumeRequest) { r.Parameters = map[string]string{"copeis": "2"} },
		"from 1 to 9":          func(r *csi.CreateVolumeRequest) { r.Parameters = map[string]string{"copies": "0"} },
		"no size":              func(r *csi.CreateVolumeRequest) { r.CapacityRange.LimitBytes = 1 },
		"unknown mount option": func(r *csi.CreateVolumeRequest) { r.VolumeCapabilities[0] = capability("root=/") },
		"block device":         func(r *csi.CreateVolumeRequest) { r.VolumeCapabilities[0].AccessType = &csi.VolumeCapability_Block{} },
	} {
		r := claim("bad", mib)
		spoil(r)
		n.refuses(n.create(r), codes.InvalidArgument, words)
	}
	// A driver that is killed leaves what it was making, which its next attempt must not take for done.
	n.must(os.MkdirAll(root+"/incoming/volumes~late~X/half", 0o755), n.create(claim("late", mib)))
	want := "700 kubernetes kubernetes/incoming kubernetes/volumes kubernetes/volumes/kept kubernetes/volumes/late other"
	list := s.Command("sh", "-c", `cd "$0"; stat -c %a kubernetes; find * | sort`, s.mount)
	if got := strings.Join(strings.Fields(cluster.Succeed(t, list)), " "); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
