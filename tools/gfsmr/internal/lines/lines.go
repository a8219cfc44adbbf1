// Package lines gives text the one form that a job works with: each line ends in
// LF alone, the last one too. It serves both input files and the output of commands.
package lines

import (
	"bytes"
	"io"
)

const blockSize = 256 << 10

// A Reader turns CRLF into LF, and ends the last line. It holds a block at a
// time, so lines may be of any length.
type Reader struct {
	// TabAfterKey adds a tab to the end of each line that has none.
	TabAfterKey bool

	in      io.Reader
	block   []byte
	tabbed  []byte // the buffer for TabAfterKey
	ready   []byte // converted, and not yet taken
	err     error  // to return after ready
	heldCR  bool   // a CR was read whose LF may be in the next block
	unended bool   // the current line has begun
	hasTab  bool   // the current line has a tab
}

// NewReader returns a Reader of the text in r.
func NewReader(r io.Reader) *Reader {
	return &Reader{in: r, block: make([]byte, blockSize+1)} // The extra byte is for a last LF.
}

func (r *Reader) Read(p []byte) (int, error) {
	if err := r.fill(); err != nil {
		return 0, err
	}
	n := copy(p, r.ready)
	r.ready = r.ready[n:]
	return n, nil
}

// WriteTo writes whole blocks, and avoids a copy.
func (r *Reader) WriteTo(w io.Writer) (total int64, err error) {
	for {
		if err := r.fill(); err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		n, err := w.Write(r.ready)
		if total, r.ready = total+int64(n), r.ready[n:]; err != nil {
			return total, err
		}
	}
}

// fill makes some bytes ready, or says why there are none.
func (r *Reader) fill() error {
	for len(r.ready) == 0 {
		if r.err != nil {
			return r.err
		}
		if r.ready = r.next(); r.TabAfterKey {
			r.ready = r.addTabs(r.ready)
		}
	}
	return nil
}

func (r *Reader) next() []byte {
	held := 0
	if r.heldCR {
		r.block[0], held = '\r', 1
	}
	var n int
	n, r.err = r.in.Read(r.block[held:blockSize])
	text := r.block[:held+n]
	if r.err == nil {
		text, r.heldCR = bytes.CutSuffix(text, []byte("\r"))
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	}
	if len(text) > 0 {
		r.unended = text[len(text)-1] != '\n'
	}
	if r.err == io.EOF && r.unended {
		text = append(text, '\n')
	}
	return text
}

func (r *Reader) addTabs(text []byte) []byte {
	r.tabbed = r.tabbed[:0]
	for piece := range bytes.Lines(text) {
		body, ends := bytes.CutSuffix(piece, []byte("\n"))
		if r.hasTab = r.hasTab || bytes.IndexByte(body, '\t') >= 0; ends && !r.hasTab {
			r.tabbed = append(append(r.tabbed, body...), "\t\n"...)
		} else {
			r.tabbed = append(r.tabbed, piece...)
		}
		r.hasTab = r.hasTab && !ends
	}
	return r.tabbed
}
