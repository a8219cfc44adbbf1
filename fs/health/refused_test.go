package health

import (
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/wire"
)

func TestForgetIsNotAdvisedForARefusedServer(t *testing.T) {
	for _, refused := range []bool{false, true} {
		s := ClusterStatus{Level: wire.RosterLevel}
		s.judgeChunkservers([]*wire.ReplicaStatus_Server{{Address: "a", State: "dead", Refused: refused}})
		if len(s.Reasons) != 1 || strings.Contains(s.Reasons[0], "gfsctl forget") == refused {
			t.Errorf("with refused %v, the reasons are %q", refused, s.Reasons)
		}
	}
}
