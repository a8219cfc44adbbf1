package s3

import (
	"cmp"
	"io"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/fs/wire/chunkio"
	"github.com/gfs/gfs/tools/internal/gateway"
)

// A download is the body of a reply to GET. All its bytes are of one version of the file.
type download struct {
	object *object
	rest   gateway.Range // What has yet to be read.
	buffer []byte
	ready  []byte // The part of buffer that has been read, and not sent.
}

// startDownload takes the object over. It reads the first bytes, so that most failures come in time for an error reply.
func startDownload(o *object, span gateway.Range) (*download, error) {
	d := &download{object: o, rest: span, buffer: chunkio.GetBuffer(int(min(span.Length, wire.FrameSize)))}
	if err := d.fill(); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

func (d *download) fill() error {
	if d.ready = nil; d.rest.Length == 0 {
		return nil
	}
	n, err := d.object.file.ReadAt(d.buffer[:min(int64(len(d.buffer)), d.rest.Length)], d.rest.Offset)
	if err := cmp.Or(d.object.unchanged(), err); err != nil {
		return err
	}
	d.ready, d.rest.Offset, d.rest.Length = d.buffer[:n], d.rest.Offset+int64(n), d.rest.Length-int64(n)
	return nil
}

func (d *download) Read(p []byte) (int, error) {
	if len(d.ready) == 0 {
		if err := d.fill(); err != nil || len(d.ready) == 0 {
			return 0, cmp.Or(err, io.EOF)
		}
	}
	n := copy(p, d.ready)
	d.ready = d.ready[n:]
	return n, nil
}

// WriteTo spares a copy of each byte.
func (d *download) WriteTo(w io.Writer) (written int64, err error) {
	for len(d.ready) > 0 && err == nil {
		var n int
		n, err = w.Write(d.ready)
		if written += int64(n); err == nil {
			err = d.fill()
		}
	}
	return written, err
}

func (d *download) Close() error {
	d.object.close()
	chunkio.PutBuffer(d.buffer)
	return nil
}
