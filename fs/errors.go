package fs

import (
	"io/fs"
	"os"

	"github.com/gfs/gfs/fs/wire"
)

// Errors to test for with errors.Is, besides those of io/fs.
var (
	ErrNotDir      error = wire.Kind_NOT_DIR
	ErrIsDir       error = wire.Kind_IS_DIR
	ErrNotEmpty    error = wire.Kind_NOT_EMPTY
	ErrNameTooLong error = wire.Kind_NAME_TOO_LONG
	ErrLoop        error = wire.Kind_LOOP
	ErrNoSpace     error = wire.Kind_NO_SPACE
	ErrReadOnly    error = wire.Kind_READ_ONLY
	ErrNoXattr     error = wire.Kind_NO_ATTRIBUTE
	ErrLocked      error = wire.Kind_LOCKED
	ErrQuota       error = wire.Kind_QUOTA
	ErrTooBig      error = wire.Kind_TOO_BIG
	// ErrRecordTooBig refuses a record of more than MaxRecord bytes.
	ErrRecordTooBig error = wire.Kind_RECORD_TOO_BIG
	// ErrCorrupt means that every replica of some data fails its checksums.
	ErrCorrupt error = wire.Kind_CORRUPT
	// ErrUnavailable means that the cluster did not serve the call in time.
	// Nothing was changed, unless the error is also ErrUnknownOutcome.
	ErrUnavailable error = wire.Kind_UNAVAILABLE
	// ErrUnknownOutcome means that a change may or may not have been made.
	ErrUnknownOutcome error = wire.Kind_UNKNOWN_OUTCOME
	// ErrExpired means that the cluster gave the client up for dead, with its
	// locks and unsent writes. The Client still works; open the file again.
	ErrExpired error = wire.Kind_EXPIRED
)

func pathError(op, name string, err error) error {
	if err == nil {
		return nil
	}
	return &fs.PathError{Op: op, Path: name, Err: err}
}

func linkError(op, oldName, newName string, err error) error {
	if err == nil {
		return nil
	}
	return &os.LinkError{Op: op, Old: oldName, New: newName, Err: err}
}
