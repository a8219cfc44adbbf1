package gateway

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestAChangeThatOvertakesAnUploadWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table creations
		var key creationKey
		table.announce(key)
		found := make(chan []*creation, 1)
		go func() {
			all, _ := table.await(t.Context(), key)
			found <- all
		}()
		time.Sleep(overtakeWait / 2)
		upload := table.begin(key)
		time.Sleep(2 * announceLife) // The cluster is slow to make the file.
		if len(found) > 0 {
			t.Fatal("the change went on before the upload had its file")
		}
		upload.open(nil, 0)
		if all := <-found; len(all) != 1 || all[0] != upload {
			t.Errorf("the change found %v", all)
		}
		if table.end(key, upload); len(table.byKey) > 0 || table.announced != 0 {
			t.Errorf("%d keys and %d announcements are left", len(table.byKey), table.announced)
		}
	})
}

func TestUploadsThatNeverComeAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table creations
		for i := range maxAnnounced + 5 {
			table.announce(creationKey{byte(i), byte(i >> 8)})
		}
		began := time.Now()
		if _, err := table.await(t.Context(), creationKey{}); err != nil || time.Since(began) != overtakeWait || len(table.byKey) != maxAnnounced-1 {
			t.Errorf("%v after %v, with %d keys left", err, time.Since(began), len(table.byKey))
		}
		time.Sleep(announceLife)
		if synctest.Wait(); len(table.byKey) > 0 || table.announced != 0 {
			t.Errorf("%d keys and %d announcements are left", len(table.byKey), table.announced)
		}
	})
}
