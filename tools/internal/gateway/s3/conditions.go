package s3

import (
	"slices"
	"strings"
	"time"

	"github.com/versity/versitygw/s3api/utils"
	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs"
)

// matches reports whether a list of ETags, as in If-Match, has one.
func matches(list, etag string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(item string) bool {
		item = strings.Trim(strings.TrimPrefix(strings.TrimSpace(item), "W/"), `"`)
		return item == "*" || item == etag
	})
}

var errNotModified = s3err.GetAPIError(s3err.ErrNotModified)

// checkRead applies the conditions whose headers start with a prefix to an object that is to be read, in HTTP's order.
func (r *request) checkRead(o *object, prefix string) error {
	match, noneMatch := r.header.Get(prefix+"If-Match"), r.header.Get(prefix+"If-None-Match")
	modifiedSince, unmodifiedSince := utils.ParsePreconditionDateHeader(r.header.Get(prefix+"If-Modified-Since")), utils.ParsePreconditionDateHeader(r.header.Get(prefix+"If-Unmodified-Since"))
	switch modified := o.info.ModTime().Truncate(time.Second); {
	case match != "" && !matches(match, o.etagOf(o.info)):
		return s3err.GetPreconditionFailedErr(s3err.ConditionIfMatch)
	case match == "" && unmodifiedSince != nil && modified.After(*unmodifiedSince):
		return s3err.GetPreconditionFailedErr(s3err.ConditionIfUnmodifiedSince)
	case noneMatch != "" && matches(noneMatch, o.etagOf(o.info)), noneMatch == "" && modifiedSince != nil && !modified.After(*modifiedSince):
		return errNotModified
	}
	return nil
}

// checkWrite applies the request's conditions to what a place has now. It returns the version that
// they hold for, which is nil if there are none.
func (r *request) checkWrite(p *place) (*fs.Version, error) {
	match, noneMatch := r.header.Get("If-Match"), r.header.Get("If-None-Match")
	if match == "" && noneMatch == "" {
		return nil, nil
	}
	info, etag, err := p.identify(r.ctx)
	switch {
	case err == errNoSuchKey && match == "":
		return &fs.Version{}, nil
	case err != nil:
		return nil, err
	case match != "" && !matches(match, etag):
		return nil, s3err.GetPreconditionFailedErr(s3err.ConditionIfMatch)
	case noneMatch != "" && matches(noneMatch, etag):
		return nil, s3err.GetPreconditionFailedErr(s3err.ConditionIfNoneMatch)
	}
	return new(info.Version()), nil
}
