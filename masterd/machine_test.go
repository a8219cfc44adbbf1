package masterd

import (
	"bytes"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
	"github.com/gfs/gfs/masterd/internal/replicas"
)

// A follower that is sent a checkpoint sees none of the commands that led to it.
func TestCheckpointHasTheChunksAssessedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		follower := newMachine(nil, nil)
		table := replicas.New(replicas.Config{Catalog: follower, Logger: slog.New(slog.DiscardHandler)})
		defer table.Close()
		follower.replicas = table

		leader, sequence := namespace.New(), uint64(0)
		run := func(session uint64, op *wire.Op) *wire.Result {
			sequence++
			op.Cred = &wire.Cred{}
			a := leader.Apply(&wire.Command{Session: session, Sequence: sequence, Ops: []*wire.Op{op}})
			if a.Err != nil || a.Outcome.Results[0].Failure != nil {
				t.Fatal(op, a.Err, a.Outcome)
			}
			return a.Outcome.Results[0]
		}
		send := func(wantMissing uint64) {
			t.Helper()
			var checkpoint bytes.Buffer
			state, _ := leader.Checkpoint()
			if _, err := state.WriteTo(&checkpoint); err != nil {
				t.Fatal(err)
			} else if err := follower.Restore(&checkpoint); err != nil {
				t.Fatal(err)
			}
			time.Sleep(10 * time.Second)
			if got := table.Status().Missing; got != wantMissing {
				t.Fatalf("%d chunks are missing, want %d", got, wantMissing)
			}
		}
		run(0, &wire.Op{Op: &wire.Op_StartSession{StartSession: &wire.StartSession{Session: 1}}})
		ino := run(1, &wire.Op{Op: &wire.Op_Create{Create: &wire.Create{Parent: wire.RootIno, Name: []byte("f"), Mode: 0o100644}}}).Attr.Ino
		run(1, &wire.Op{Op: &wire.Op_Allocate{Allocate: &wire.Allocate{Copies: 1, Chain: []string{"a"}}}})
		run(1, &wire.Op{Op: &wire.Op_Write{Write: &wire.Write{Ino: ino, Extents: []*wire.Extent{{Handle: 1, Length: 1}}}}})
		run(1, &wire.Op{Op: &wire.Op_Seal{Seal: &wire.Seal{Handle: 1}}})
		send(1)
		run(1, &wire.Op{Op: &wire.Op_Punch{Punch: &wire.Punch{Ino: ino, Length: 1}}})
		run(0, &wire.Op{Op: &wire.Op_Collect{Collect: &wire.Collect{Handles: []uint64{1}}}})
		send(0)
	})
}
