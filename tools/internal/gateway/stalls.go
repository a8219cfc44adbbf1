package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"
)

const (
	// MaxIdle is how long a client may send or take nothing. A Hadoop task keeps its
	// files open while it computes, and Hadoop gives a silent one as long.
	MaxIdle = 10 * time.Minute
	// RefusedIdle is how long the body of a request that is not admitted may take.
	RefusedIdle = 5 * time.Second
)

// An Upload is a request's body, which gives up on a client that stops sending.
type Upload struct {
	body io.Reader
	conn *http.ResponseController // It fails only if the connection has, as reads then do.
	idle time.Duration
}

// NewUpload also bounds the wait for a body that nobody reads, which the server does before it replies.
func NewUpload(w http.ResponseWriter, in *http.Request, idle time.Duration) Upload {
	u := Upload{in.Body, http.NewResponseController(w), idle}
	if in.ContentLength != 0 {
		u.renew()
	}
	return u
}

func (u Upload) renew() { _ = u.conn.SetReadDeadline(time.Now().Add(u.idle)) }

func (u Upload) Read(p []byte) (int, error) {
	u.renew()
	n, err := u.body.Read(p)
	if err == io.EOF {
		// The server now reads to see the client hang up, and would take a timeout for that.
		_ = u.conn.SetReadDeadline(time.Time{})
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the client sent nothing for %v", u.idle)
	}
	return n, err
}

// A Reply knows whether it is too late to send an error, and gives up on a
// client that stops reading.
type Reply struct {
	http.ResponseWriter
	Idle  time.Duration
	Begun bool
}

// Unwrap is for http.ResponseController.
func (w *Reply) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *Reply) Write(p []byte) (int, error) {
	w.Begun = true
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(w.Idle)) // If this fails, so does the write.
	return w.ResponseWriter.Write(p)
}
