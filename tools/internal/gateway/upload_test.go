package gateway

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// pipeReply gives http.ResponseController the deadline of a pipe.
type pipeReply struct {
	http.ResponseWriter
	conn net.Conn
}

func (w pipeReply) SetReadDeadline(at time.Time) error { return w.conn.SetReadDeadline(at) }

func TestAnUploadMayBeSlowButNotSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const text, pause = "a byte at a time", maxIdle - time.Second
		client, server := net.Pipe()
		go func() {
			for i := range len(text) {
				time.Sleep(pause)
				_, _ = io.WriteString(client, text[i:i+1])
			}
		}()
		r := &request{in: &http.Request{Body: server}, out: &reply{ResponseWriter: pipeReply{conn: server}}}
		began := time.Now()
		got, err := io.ReadAll(r.upload(maxIdle))
		silence := time.Since(began) - time.Duration(len(text))*pause
		if string(got) != text || silence != maxIdle || err == nil || !strings.Contains(err.Error(), "sent nothing for 10m") {
			t.Errorf("got %q and then, after %v, %v", got, silence, err)
		}
	})
}
