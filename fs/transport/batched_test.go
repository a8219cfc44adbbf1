package transport

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/gfs/gfs/fs/keys"
)

func TestWritesOfAnySizeArriveWholeThroughTLS(t *testing.T) {
	masters := newIssuer(t).network(keys.Master, time.Hour)
	conn := must(masters.DialRaft(t.Context(), serve(t, masters, (*Port).Raft)))
	defer conn.Close()
	for _, size := range []int{1, recordSize, recordSize + 1, batchSize, 1, 3*batchSize + 7, 1} {
		sent, got, written := make([]byte, size), make([]byte, size), make(chan int)
		must(rand.NewChaCha8([32]byte{byte(size)}).Read(sent))
		go func() { written <- must(conn.Write(sent)) }()
		if must(io.ReadFull(conn, got)); <-written != size || !bytes.Equal(got, sent) {
			t.Fatalf("a write of %d bytes comes back otherwise", size)
		}
	}
}
