package dashboard

import (
	"fmt"
	"net/http"

	"github.com/gfs/gfs/fs/wire"
)

type snapshots struct {
	Rows []*wire.SnapshotInfo
	neighbours
}

func (d *Dashboard) snapshots(r *http.Request) page {
	from, ok := position(r)
	if !ok {
		return badPosition
	}
	var list snapshots
	var before []uint64 // The previous page.
	view := d.Freeze()
	for ino := range view.LiveSnapshots() {
		if ino < from {
			before = append(before[max(len(before)+1-pageRows, 0):], ino)
		} else if len(list.Rows) < pageRows {
			row, _ := view.SnapshotPage(ino, 1)
			list.Rows = append(list.Rows, row...)
		} else {
			list.Next = fmt.Sprint("/snapshots?from=", ino)
			break
		}
	}
	if len(before) > 0 {
		list.Previous = fmt.Sprint("/snapshots?from=", before[0])
	}
	return page{http.StatusOK, "snapshots", list}
}
