package s3test

import (
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/integration/internal/cluster"
)

func TestDeletingTheLastObjectRemovesItsPrefix(t *testing.T) {
	s := newSite(t)
	var ids []types.ObjectIdentifier
	for _, key := range []string{"a/b/c/1", "a/b/c/2", "a/b/d/1", "a/e/", "a/e/1", "a/3"} {
		s.put(key, "")
		ids = append(ids, types.ObjectIdentifier{Key: &key})
	}
	s.put("kept/1", "")
	s.put("kept/gone/2", "")
	s.delete("kept/gone/2")
	out := must(s.DeleteObjects(t.Context(), &s3.DeleteObjectsInput{Bucket: new(bucket), Delete: &types.Delete{Objects: append(ids, types.ObjectIdentifier{Key: new("absent")}, types.ObjectIdentifier{Key: new("../x")})}}))
	equal(t, "the numbers deleted and refused", fmt.Sprint(len(out.Deleted), len(out.Errors)), "7 1")
	s.lists("kept/1")
	equal(t, "the number of names", len(must(os.ReadDir(s.dir))), 1)
}

func TestADeleteDoesNotPruneTheDirectoryFromUnderAnUpload(t *testing.T) {
	a := newSite(t)
	b := a.another()
	a.put("d/e/old", "old")
	_, finish := a.stalledPut("d/e/new", "new")
	b.delete("d/e/old")
	b.lists("")
	equal(t, "the reply", finish(), "200 ")
	b.holds("d/e/new", "new")

	var churning errgroup.Group
	for i, s := range []*site{a, b, a, b} {
		churning.Go(func() (err error) {
			for key, round := fmt.Sprint("x/y/z/", i), 0; round < 10 && err == nil; round++ {
				err = errors.Join(failure(s.tryPut(key, "x")), failure(s.tryGet(key)), s.tryDelete(key))
			}
			return err
		})
	}
	cluster.Must(t, churning.Wait())
	a.lists("d/e/new")
}

// These are the requests of Hadoop's FileOutputCommitter, through S3A.
func TestACommittersTemporaryDirectoryOutlivesItsTasks(t *testing.T) {
	s := newSite(t)
	const job = "out/_temporary/0/"
	s.put(job, "")
	s.put(job+"_temporary/attempt/part-0", "rows")
	must(s.CopyObject(t.Context(), &s3.CopyObjectInput{Bucket: new(bucket), Key: new("out/part-0"), CopySource: new("data/" + job + "_temporary/attempt/part-0")}))
	s.delete(job + "_temporary/attempt/part-0")
	equal(t, "its size", *s.head(job).ContentLength, 0)
	equal(t, "its listing", fmt.Sprint(s.list(s3.ListObjectsV2Input{Prefix: new(job), Delimiter: new("/")})), "["+job+"]")
	s.delete(job)
	s.lists("out/part-0")
	// A job on the mount makes its directory with mkdir.
	cluster.Must(t, os.MkdirAll(s.dir+"/"+job, 0o755))
	s.head(job)
	s.lists(job + " out/part-0")
}

func TestADirectoryWithSettingsOfItsOwnIsNotPruned(t *testing.T) {
	s := newSite(t)
	for _, name := range []string{"coded", "copies", "plain", "private", "quota", "snapshots"} {
		s.put(name+"/f", "x")
	}
	cluster.Must(t, os.Chmod(s.dir+"/private", 0o700))
	s.cluster.Ctl("quota", "set", s.dir+"/quota", "--bytes", "1GB")
	s.cluster.Ctl("coding", "2+1", s.dir+"/coded")
	s.cluster.Ctl("replication", "2", s.dir+"/copies")
	s.cluster.Ctl("snapshot", "create", s.dir+"/snapshots", s.dir+"/snapshots/.snapshot/s")
	for _, key := range s.list(s3.ListObjectsV2Input{}) {
		s.delete(key)
	}
	s.lists("coded/ copies/ private/ quota/ snapshots/")
	s.holds("snapshots/.snapshot/s/f", "x")
	refused(t, s.tryDelete("snapshots/.snapshot/s/f"), "AccessDenied")
	s.cluster.Ctl("snapshot", "create", s.dir+"/snapshots", s.dir+"/snapshots/.snapshot/empty")
	refused(t, s.tryDelete("snapshots/.snapshot/empty/"), "AccessDenied")
}
