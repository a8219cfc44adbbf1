package s3

import (
	"errors"
	"fmt"
	iofs "io/fs"
	"log/slog"
	"net"
	"net/http"
	"slices"

	"github.com/versity/versitygw/s3err"

	"github.com/gfs/gfs/fs"
)

var (
	errNoSuchKey    = s3err.GetAPIError(s3err.ErrNoSuchKey)
	errNoSuchUpload = s3err.GetAPIError(s3err.ErrNoSuchUpload)
	// errChanged ends a call whose file a mount has overwritten meanwhile. Clients try again after it.
	errChanged = s3err.APIError{Code: "ServiceUnavailable", Description: "the file changed while it was read", HTTPStatusCode: http.StatusServiceUnavailable}
)

// reworded returns one of S3's errors with a message that says more.
func reworded(code s3err.ErrorCode, format string, args ...any) s3err.APIError {
	err := s3err.GetAPIError(code)
	err.Description = fmt.Sprintf(format, args...)
	return err
}

func invalid(format string, args ...any) error {
	return s3err.APIError{Code: "InvalidArgument", Description: fmt.Sprintf(format, args...), HTTPStatusCode: http.StatusBadRequest}
}

func unsupported(what string) error {
	return reworded(s3err.ErrNotImplemented, "this gateway does not support %s", what)
}

func slowDown(why error) error { return reworded(s3err.ErrSlowDown, "%v", why) }

// refusal turns any error into one of S3's, and logs those that are not the client's doing.
func (r *request) refusal(err error) s3err.S3Error {
	if known, ok := errors.AsType[s3err.S3Error](err); ok {
		return known
	}
	if inner, ok := err.(*iofs.PathError); ok { // Its path is only the last name of the key, or ".".
		err = inner.Err
	}
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	switch {
	case r.ctx.Err() != nil || r.out.Begun && errors.As(err, new(*net.OpError)): // The client has gone.
		return s3err.APIError{Code: "RequestTimeout", Description: "the connection was closed", HTTPStatusCode: http.StatusBadRequest}
	case is(fs.ErrUnknownOutcome, fs.ErrUnavailable, fs.ErrExpired, errors.ErrUnsupported):
		slog.Warn("request failed", "method", r.in.Method, "path", r.in.URL.Path, "error", err)
		return s3err.APIError{Code: "ServiceUnavailable", Description: err.Error(), HTTPStatusCode: http.StatusServiceUnavailable}
	case is(iofs.ErrNotExist):
		return errNoSuchKey
	case is(iofs.ErrPermission, fs.ErrReadOnly):
		return reworded(s3err.ErrAccessDenied, "%v", err)
	case is(fs.ErrQuota):
		return reworded(s3err.ErrQuotaExceeded, "%v", err)
	case is(fs.ErrNoSpace):
		return reworded(s3err.ErrNoSpaceLeftOnDevice, "%v", err)
	case is(fs.ErrIsDir):
		return s3err.GetAPIError(s3err.ErrExistingObjectIsDirectory)
	case is(fs.ErrNotDir):
		return s3err.GetAPIError(s3err.ErrObjectParentIsFile)
	case is(fs.ErrTooBig):
		return s3err.GetAPIError(s3err.ErrMetadataTooLarge)
	}
	slog.Warn("request failed", "method", r.in.Method, "path", r.in.URL.Path, "error", err)
	return reworded(s3err.ErrInternalError, "%v", err)
}

// maxAttempts bounds how often a change is tried while others change the same names.
const maxAttempts = 32

// retry runs a step that looks and then changes, again while that finds a name to have come or gone
// in between. The step returns S3's own errors for what it sees, and these end it.
func retry(step func() error) error {
	for range maxAttempts {
		if err := step(); !errors.Is(err, iofs.ErrNotExist) && !errors.Is(err, iofs.ErrExist) {
			return err
		}
	}
	return slowDown(errors.New("others keep changing this key or its directories"))
}
