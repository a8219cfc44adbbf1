package dashboard

import "github.com/gfs/gfs/fs/wire"

func (noChunks) Roster() []*wire.RosterEntry { return nil }
