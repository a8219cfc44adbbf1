package webhdfs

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
		upload.open(nil, 0, 0)
		if all := <-found; len(all) != 1 || all[0] != upload {
			t.Errorf("the change found %v", all)
		}
		if table.end(key, upload); len(table.byKey) > 0 || table.announced != 0 {
			t.Errorf("%d keys and %d announcements are left", len(table.byKey), table.announced)
		}
	})
}

func TestAnUploadThatHasEndedIsNotChangedTwice(t *testing.T) {
	const nothing, old, upload, other = 0, 1, 2, 3
	for now, want := range map[uint64]bool{nothing: false, old: false, upload: false, other: true} {
		if got := needsChange(now, []uint64{upload}, []uint64{old}); got != want {
			t.Errorf("with inode %d at the path: got %v", now, got)
		}
	}
}

func TestUploadsThatNeverComeAreForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table creations
		left := func() (keys, announced int) {
			synctest.Wait()
			table.mu.Lock()
			defer table.mu.Unlock()
			return len(table.byKey), table.announced
		}
		for i := range maxAnnounced + 5 {
			table.announce(creationKey{byte(i), byte(i >> 8)})
		}
		began := time.Now()
		_, err := table.await(t.Context(), creationKey{})
		if keys, _ := left(); err != nil || time.Since(began) != overtakeWait || keys != maxAnnounced-1 {
			t.Errorf("%v after %v, with %d keys left", err, time.Since(began), keys)
		}
		time.Sleep(announceLife)
		if keys, announced := left(); keys > 0 || announced != 0 {
			t.Errorf("%d keys and %d announcements are left", keys, announced)
		}
	})
}
