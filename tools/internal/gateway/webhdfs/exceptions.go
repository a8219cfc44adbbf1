package webhdfs

import (
	"encoding/json"
	"errors"
	"fmt"
	iofs "io/fs"
	"net/http"
	"strings"

	"github.com/gfs/gfs/fs"
)

// A kind is a Java class, which Hadoop's client throws, and its HTTP status.
type kind struct {
	class  string
	status int
}

func (k kind) name() string { return k.class[strings.LastIndexByte(k.class, '.')+1:] }

var (
	noToken         = kind{"java.lang.SecurityException", http.StatusUnauthorized}
	illegalArgument = kind{"java.lang.IllegalArgumentException", http.StatusBadRequest}
	unsupported     = kind{"java.lang.UnsupportedOperationException", http.StatusBadRequest}
	fileNotFound    = kind{"java.io.FileNotFoundException", http.StatusNotFound}
	ioException     = kind{"java.io.IOException", http.StatusForbidden}
	badRange        = kind{"java.io.EOFException", http.StatusRequestedRangeNotSatisfiable}
	endOfFile       = kind{"java.io.EOFException", http.StatusForbidden}
	accessControl   = kind{"org.apache.hadoop.security.AccessControlException", http.StatusForbidden}
	alreadyExists   = kind{"org.apache.hadoop.fs.FileAlreadyExistsException", http.StatusForbidden}
	parentNotDir    = kind{"org.apache.hadoop.fs.ParentNotDirectoryException", http.StatusForbidden}
	notEmpty        = kind{"org.apache.hadoop.fs.PathIsNotEmptyDirectoryException", http.StatusForbidden}
	beingWritten    = kind{"org.apache.hadoop.hdfs.protocol.AlreadyBeingCreatedException", http.StatusForbidden}
	overQuota       = kind{"org.apache.hadoop.hdfs.protocol.DSQuotaExceededException", http.StatusForbidden}
	retriable       = kind{"org.apache.hadoop.ipc.RetriableException", http.StatusForbidden}
)

type exception struct {
	kind    kind
	message string
}

func (k kind) errorf(format string, args ...any) error {
	return exception{k, fmt.Sprintf(format, args...)}
}

func (e exception) Error() string { return e.message }

func exceptionFor(err error, method string) exception {
	e, ok := errors.AsType[exception](err)
	if ok {
		return e
	}
	e = exception{ioException, err.Error()}
	switch {
	// Clients ask whether a path exists by its status, and expect no other refusal.
	case errors.Is(err, iofs.ErrNotExist), errors.Is(err, fs.ErrIsDir) && method != http.MethodPut,
		errors.Is(err, fs.ErrNotDir) && (method == http.MethodGet || method == http.MethodHead):
		e.kind = fileNotFound
		// The Python package hdfs looks for HDFS's words.
		e.message = "File does not exist: " + e.message
	case errors.Is(err, fs.ErrNotDir):
		e.kind = parentNotDir
	case errors.Is(err, fs.ErrQuota):
		e.kind = overQuota
	case errors.Is(err, fs.ErrNotEmpty):
		e.kind = notEmpty
	case errors.Is(err, iofs.ErrExist), errors.Is(err, fs.ErrIsDir):
		e.kind = alreadyExists
	case errors.Is(err, iofs.ErrPermission), errors.Is(err, fs.ErrReadOnly):
		e.kind = accessControl
	case errors.Is(err, iofs.ErrInvalid), errors.Is(err, fs.ErrNameTooLong):
		e.kind = illegalArgument
	case errors.Is(err, errors.ErrUnsupported):
		e.kind = unsupported
	}
	return e
}

func (e exception) send(w http.ResponseWriter) {
	w.Header().Del("Content-Length")
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(e.kind.status)
	_ = json.NewEncoder(w).Encode(object{"RemoteException": object{ // Only a client that has gone fails this.
		"exception":     e.kind.name(),
		"javaClassName": e.kind.class,
		"message":       e.message,
	}})
}
