package s3

import (
	"context"
	"errors"

	"github.com/aws/aws-sdk-go-v2/aws"
	api "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"
	"golang.org/x/sync/errgroup"

	"github.com/gfs/gfs/fs"
)

const (
	maxDeleted = 1000
	// parallelism is how many changes one request has under way, so that they share the masters' commits.
	parallelism = 32
)

func (r *request) DeleteObject(_ context.Context, in *api.DeleteObjectInput) (*api.DeleteObjectOutput, error) {
	trail, err := r.delete(types.ObjectIdentifier{Key: in.Key, ETag: in.IfMatch, LastModifiedTime: in.IfMatchLastModifiedTime, Size: in.IfMatchSize})
	r.prune(trail)
	return &api.DeleteObjectOutput{}, err
}

func (r *request) DeleteObjects(_ context.Context, in *api.DeleteObjectsInput) (out s3response.DeleteResult, err error) {
	objects := in.Delete.Objects
	if len(objects) > maxDeleted {
		return out, reworded(s3err.ErrMalformedXML, "one request deletes at most %d objects", maxDeleted)
	} else if _, err := r.openBucket(r.bucket); err != nil {
		return out, err
	}
	trails, failures := make([][]dir, len(objects)), make([]error, len(objects))
	var deleting errgroup.Group
	deleting.SetLimit(parallelism)
	for i, id := range objects {
		deleting.Go(func() error {
			trails[i], failures[i] = r.delete(id)
			return nil
		})
	}
	_ = deleting.Wait() // Each object has its own outcome.
	pruned := map[uint64]bool{}
	for i, id := range objects {
		if failures[i] != nil {
			out.Error = append(out.Error, s3err.ObjectDeleteError(id.Key, id.VersionId, r.refusal(failures[i])))
			continue
		}
		out.Deleted = append(out.Deleted, types.DeletedObject{Key: id.Key, VersionId: id.VersionId})
		if trail := trails[i]; len(trail) > 1 && !pruned[trail[len(trail)-1].info.Ino()] {
			pruned[trail[len(trail)-1].info.Ino()] = true
			deleting.Go(func() error {
				r.prune(trail)
				return nil
			})
		}
	}
	return out, deleting.Wait()
}

// delete moves an object to the trash, if there is one. It returns the directories that may now be empty.
func (r *request) delete(id types.ObjectIdentifier) (trail []dir, err error) {
	if err := refuseVersion(aws.ToString(id.VersionId)); err != nil {
		return nil, err
	}
	err = retry(func() error {
		p, err := r.locate(r.bucket, aws.ToString(id.Key))
		if err != nil {
			return err
		}
		seen, err := p.checkDelete(r.ctx, id)
		switch {
		case err != nil:
			return err
		case p.name == "":
			trail, err = p.deleteDirectory(r.ctx)
			return err
		}
		if trail = p.trail; conditional(id) {
			return p.last().RemoveUnchanged(r.ctx, p.name, seen)
		}
		return p.last().Remove(r.ctx, p.name)
	})
	if err == errNoSuchKey {
		return nil, nil
	}
	return trail, err
}

// checkDelete returns the object at a place, if it meets the conditions for its deletion.
func (p *place) checkDelete(ctx context.Context, id types.ObjectIdentifier) (fs.Info, error) {
	if !conditional(id) {
		return p.stat(ctx)
	}
	switch info, etag, err := p.identify(ctx); {
	case err != nil:
		return info, err
	case id.ETag != nil && !matches(*id.ETag, etag):
		return info, s3err.GetPreconditionFailedErr(s3err.ConditionIfMatch)
	case id.Size != nil && *id.Size != info.Size():
		return info, s3err.GetPreconditionFailedErr(s3err.ConditionIfMatchSize)
	case id.LastModifiedTime != nil && id.LastModifiedTime.Unix() != info.ModTime().Unix():
		return info, s3err.GetPreconditionFailedErr(s3err.ConditionIfMatchLastModTime)
	default:
		return info, nil
	}
}

func conditional(id types.ObjectIdentifier) bool {
	return id.ETag != nil || id.Size != nil || id.LastModifiedTime != nil
}

// deleteDirectory removes an empty directory. One that is not empty stays as a prefix.
func (p *place) deleteDirectory(ctx context.Context) (trail []dir, err error) {
	d, above := p.last(), p.trail[:len(p.trail)-1]
	if d.info.ReadOnly() { // To remove a name from a .snapshot would delete the snapshot.
		return nil, fs.ErrReadOnly
	}
	empty, err := d.IsEmpty(ctx, ".")
	if err != nil {
		return nil, err
	} else if empty { // A file may have taken the name by now.
		if err := above[len(above)-1].RemoveUnchanged(ctx, d.info.Name(), d.info); !errors.Is(err, fs.ErrNotEmpty) {
			return above, err
		}
	}
	return p.trail, d.setRecord(ctx, nil)
}
