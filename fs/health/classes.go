package health

import "github.com/gfs/gfs/fs/wire"

// Class is a part of the bytes on the chunkservers, under the name that gfsctl df, the
// metrics and the dashboard give it.
type Class struct {
	Name, HeldBy string
	Bytes        uint64
}

// Classes lists the parts of a census, which add up to what is used.
func Classes(c *wire.Census) []Class {
	return []Class{
		{"live", "files, and writable copies", c.GetLive()},
		{"snapshots", "read-only snapshots", c.GetSnapshots()},
		{"trash", "deleted files, until the trash is emptied", c.GetTrash()},
		{"backups", "backups, until their holds end", c.GetBackups()},
		{"reclaimable", "nothing: dead bytes, and overhead", c.GetReclaimable()},
	}
}
