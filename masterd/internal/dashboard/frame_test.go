package dashboard

import (
	"net/http/httptest"
	"testing"

	"github.com/gfs/gfs/fs/keys"
)

func TestLinksNeverTakeATokenOverANetworkInPlainText(t *testing.T) {
	for _, c := range []struct {
		keys               *keys.Keys
		from, master, want string
	}{
		{nil, "http", "10.0.0.2:7301", "http"},
		{new(keys.Keys), "http", "127.0.0.2:7301", "http"},
		{new(keys.Keys), "http", "[::1]:7302", "http"},
		{new(keys.Keys), "http", "10.0.0.2:7301", "https"},
		{new(keys.Keys), "http", "master2.example:7301", "https"},
		{new(keys.Keys), "https", "127.0.0.2:7301", "https"},
	} {
		request := httptest.NewRequest("GET", c.from+"://localhost/files?token=secret&path=/a", nil)
		got := (&Dashboard{Keys: c.keys}).linkTo(request, c.master).URL
		if want := c.want + "://" + c.master + "/files?path=%2Fa"; got != want {
			t.Errorf("from %s: got %s, want %s", c.from, got, want)
		}
	}
}
