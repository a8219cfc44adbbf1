package webhdfs

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"github.com/gfs/gfs/fs"
	"github.com/gfs/gfs/tools/internal/gateway"
)

const (
	appendPiece = 4 << 20
	maxAppends  = 64 // At once. The buffer of each grows to two pieces.
	// maxAppendIdle is less than gateway.MaxIdle, since others wait for the file's lock.
	maxAppendIdle = time.Minute
	// lockWait is below the minute that Hadoop's client waits for a reply.
	lockWait = 30 * time.Second
)

// whileLocked opens the file to write, and keeps other gateways' changes to its
// length out until change has returned and its writes are on disk. The file
// outlives the request, so that change can undo what it began.
func (r *request) whileLocked(change func(file *fs.File, size int64) error) error {
	file, err := r.client.OpenFile(context.WithoutCancel(r.ctx), r.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	waiting, stop := context.WithTimeout(r.ctx, lockWait)
	defer stop()
	if err := file.Lock(waiting, fs.Lock{}); err != nil && waiting.Err() != nil {
		return beingWritten.errorf("%s is locked by another writer: try again later", r.path)
	} else if err != nil {
		return err
	}
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := change(file, info.Size()); err != nil {
		return err
	}
	return file.Sync()
}

// append adds records, so that it cannot overwrite what a mount appends meanwhile.
func (r *request) append() error {
	if err := gateway.MayOpen(r.ctx, r.client, r.path, os.O_WRONLY); err != nil {
		return err
	}
	if second, err := r.redirected(); !second {
		return err
	}
	return r.whileLocked(func(file *fs.File, _ int64) error {
		// One that waits for the lock has no buffer yet, and takes no slot.
		return r.hold(r.handler.appends, func() error { return r.appendTo(file) })
	})
}

func (r *request) appendTo(file *fs.File) error {
	var piece bytes.Buffer
	body := r.upload(r.handler.appendIdle)
	for sent := 0; ; sent += piece.Len() {
		piece.Reset()
		if _, err := piece.ReadFrom(io.LimitReader(body, appendPiece)); err != nil {
			return fmt.Errorf("the upload failed after %d bytes were appended to %s: %w", sent, r.path, err)
		}
		if piece.Len() == 0 {
			return nil
		}
		if _, err := file.StartAppend(piece.Bytes()); err != nil {
			return err
		}
	}
}

func (r *request) truncate() error {
	r.require("newlength")
	length := r.number("newlength", 0, 0, math.MaxInt64)
	if r.invalid != nil {
		return r.invalid
	}
	err := r.whileLocked(func(file *fs.File, size int64) error {
		if length > size {
			return illegalArgument.errorf("cannot truncate %s to %d bytes: it has only %d", r.path, length, size)
		}
		return file.Truncate(length)
	})
	if err != nil {
		return err
	}
	return r.send("boolean", true)
}
