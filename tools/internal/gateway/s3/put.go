package s3

import (
	"context"
	"errors"
	"io"
	iofs "io/fs"
	"strings"

	"github.com/versity/versitygw/s3err"
	"github.com/versity/versitygw/s3response"

	"github.com/gfs/gfs/fs"
)

var errDirectoryWithData = s3err.GetAPIError(s3err.ErrDirectoryObjectContainsData)

func (r *request) namesDirectory() bool { return strings.HasSuffix(r.key, "/") }

func (r *request) PutObject(_ context.Context, in s3response.PutObjectInput) (out s3response.PutObjectOutput, err error) {
	rec, err := r.requestedRecord()
	if err != nil {
		return out, err
	}
	want := checksum{algorithm: in.ChecksumAlgorithm, value: checksumIn(&in).value}
	if r.namesDirectory() {
		if *in.ContentLength > 0 {
			return out, errDirectoryWithData
		} else if rec.sum, err = r.receive(io.Discard, in.Body, 0, want); err == nil {
			err = r.putDirectory(rec)
		}
	} else {
		rec.sum, err = r.putFile(rec, in.Body, *in.ContentLength, want)
	}
	out.ETag, out.ChecksumType = *quoted(rec.etag), rec.checksum.kind
	rec.checksum.addTo(&out)
	return out, err
}

func (r *request) putFile(rec record, body io.Reader, length int64, want checksum) (sum, error) {
	d, err := r.newDraft()
	if err != nil {
		return sum{}, err
	}
	defer d.close()
	if rec.sum, err = r.receive(d, body, length, want); err == nil {
		_, err = r.publish(d, rec, nil)
	}
	return rec.sum, err
}

// putDirectory makes the request's key a directory that is an object, and so is never pruned.
func (r *request) putDirectory(rec record) error {
	xattrs := record{sum: sum{etag: emptyETag}, headers: rec.headers, tags: rec.tags}.xattrs(fs.Version{})
	return retry(func() error {
		p, err := r.locateNew()
		if err != nil {
			return err
		} else if _, err := r.checkWrite(p); err != nil {
			return err
		} else if err := p.makeDirs(r.ctx); err != nil {
			return err
		} else if err := p.last().setRecord(r.ctx, xattrs); err != nil {
			return err
		}
		// A deletion may have pruned it before it was marked.
		now, err := p.last().Stat(r.ctx, ".")
		if err == nil && now.Links() == 0 {
			return iofs.ErrNotExist
		}
		return err
	})
}

// setRecord replaces that of a directory. With no attributes, the directory is no longer an object.
func (d dir) setRecord(ctx context.Context, xattrs map[string][]byte) error {
	old, err := d.Xattrs(ctx, ".")
	for _, name := range []string{headersXattr, tagsXattr, sumXattr} {
		if err == nil && (xattrs[name] != nil || old[name] != nil) {
			err = setXattr(ctx, d.Client, name, xattrs[name])
		}
	}
	return err
}

// setXattr sets an attribute of a client's root, or removes it if the value is empty.
func setXattr(ctx context.Context, c *fs.Client, name string, value []byte) error {
	if len(value) > 0 {
		return c.SetXattr(ctx, ".", name, value)
	} else if err := c.RemoveXattr(ctx, ".", name); !errors.Is(err, fs.ErrNoXattr) {
		return err
	}
	return nil
}
