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
		const text, pause = "a byte at a time", MaxIdle - time.Second
		client, server := net.Pipe()
		go func() {
			for i := range len(text) {
				time.Sleep(pause)
				_, _ = io.WriteString(client, text[i:i+1])
			}
		}()
		began := time.Now()
		got, err := io.ReadAll(NewUpload(pipeReply{conn: server}, &http.Request{Body: server}, MaxIdle))
		silence := time.Since(began) - time.Duration(len(text))*pause
		if string(got) != text || silence != MaxIdle || err == nil || !strings.Contains(err.Error(), "sent nothing for 10m") {
			t.Errorf("got %q and then, after %v, %v", got, silence, err)
		}
	})
}
