package simhost

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/host"
)

func TestTheEndOfAStreamDoesNotOvertakeItsData(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		must := func(err error) {
			if t.Helper(); err != nil {
				t.Fatal(err)
			}
		}
		network := NewNetwork(1)
		server, client := network.Add("server"), network.Add("client")
		listener, err := host.From(server.Start()).Net.Listen(&net.TCPAddr{IP: net.ParseIP(server.IP()), Port: 1})
		must(err)
		defer server.Kill()
		near, err := host.From(client.Start()).Net.Dial(t.Context(), server.IP()+":1")
		must(err)
		defer client.Kill()
		far, err := listener.Accept()
		must(err)

		undo := network.Delay(server, client, time.Hour)
		_, err = far.Write([]byte("late"))
		must(err)
		undo()
		must(far.Close())
		for ; err == nil; time.Sleep(time.Minute) {
			_, err = near.Write([]byte("x"))
		}
		began := time.Now()
		if got, err := io.ReadAll(near); string(got) != "late" || time.Since(began) > 0 {
			t.Errorf("%v after a write has failed, it reads %q, %v", time.Since(began), got, err)
		}
	})
}
