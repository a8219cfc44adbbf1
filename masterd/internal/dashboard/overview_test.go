package dashboard

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/gfs/gfs/fs/health"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

const self, peer = "127.0.0.1:7301", "127.0.0.2:7301"

// noChunks is the catalog of an empty namespace.
type noChunks struct{}

func (noChunks) Chunk(uint64) (replicas.Chunk, bool) { return replicas.Chunk{}, false }
func (noChunks) Chunks(uint64, int) []replicas.Chunk { return nil }
func (noChunks) ChunkCount() int                     { return 0 }
func (noChunks) NextHandle() uint64                  { return 1 }
func (noChunks) Spared() [][2]uint64                 { return nil }
func (noChunks) Draining() []string                  { return nil }
func (noChunks) Roster() []*wire.RosterEntry         { return nil }

// renderOverview returns the body of the overview on an empty master that finds this
// status. The master has caught up if there is a leader.
func renderOverview(t *testing.T, status health.ClusterStatus) string {
	table := replicas.New(replicas.Config{Catalog: noChunks{}})
	defer table.Close()
	mux, reply := http.NewServeMux(), httptest.NewRecorder()
	(&Dashboard{
		Address: self, Freeze: namespace.New().Freeze, Replicas: table,
		Status:   func(context.Context) health.ClusterStatus { return status },
		Activity: func(context.Context, *wire.ActivityRequest) *wire.ActivityReply { return &wire.ActivityReply{} },
		Census: func() *wire.Census {
			if status.Leader != self {
				return nil
			}
			return &wire.Census{Used: 4 << 20, Live: 3 << 20, Trash: 1 << 20}
		},
		Masters: func() []string { return []string{self, peer} },
		OwnState: func(context.Context) OwnState {
			return OwnState{Loaded: status.Leader != "", HasLeader: status.Leader != ""}
		},
	}).Register(mux)
	mux.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "http://"+self+"/", nil))
	if reply.Code != http.StatusOK {
		t.Fatalf("status %d: %s", reply.Code, reply.Body)
	}
	_, body, _ := strings.Cut(reply.Body.String(), "<main>")
	body, _, _ = strings.Cut(body, "</main>")
	return body
}

func TestOverview(t *testing.T) {
	at := func(verdict, leader string, level uint32, waitingFor ...string) health.ClusterStatus {
		return health.ClusterStatus{Health: verdict, Leader: leader, Level: level, Upgrade: health.Upgrade{Level: level, Newest: 2, WaitingFor: waitingFor}}
	}
	lossy := at(health.HealthDegraded, peer, 2)
	lossy.Chunks.Missing = 1
	busy := at(health.HealthOK, self, 2)
	busy.CompactionBacklog, busy.Masters = 5<<20, []health.MasterStatus{{Address: self, State: "leader", Memory: 20 << 20, MemoryLimit: 50 << 20}}
	for name, c := range map[string]struct {
		status       health.ClusterStatus
		shows, lacks []string
	}{
		"an upgrade that waits for a daemon": {
			at(health.HealthOK, self, 1, "<b>old:7311"),
			[]string{"<h1>ok</h1>", ">level 1<", "An upgrade is unfinished", "at level 1 of 2", "&lt;b&gt;old:7311", "gfsctl upgrade finish"}, nil,
		},
		"an upgrade that can be finished": {at(health.HealthOK, self, 1), []string{"<h1>ok</h1>", "every daemon is ready for level 2"}, nil},
		"a finished upgrade":              {at(health.HealthOK, self, 2), []string{">level 2<"}, []string{"upgrade"}},
		"the level of an empty state":     {at(health.HealthDown, "", 1), []string{"<h1>down</h1>"}, []string{"upgrade", "level"}},
		"the leader's space and memory":   {busy, []string{"<td>live", "75.00%", "3.0 MiB", "<td>reclaimable", "5.0 MiB to free", "20 MiB of 50 MiB"}, nil},
		"a follower's space":              {at(health.HealthOK, peer, 2), []string{`Only the leader counts them: <a class="master" href="http://` + peer, "no backlog"}, []string{"<td>live"}},
		"chunks that only the leader misses": {
			lossy, []string{"<h1>data unreadable</h1>", `The leader names the files: <a class="master" href="http://` + peer}, []string{"No file uses"},
		},
	} {
		body := renderOverview(t, c.status)
		for _, part := range c.shows {
			if !strings.Contains(body, part) {
				t.Errorf("%s: the page lacks %q", name, part)
			}
		}
		for _, part := range c.lacks {
			if strings.Contains(body, part) {
				t.Errorf("%s: the page has %q", name, part)
			}
		}
	}
}
