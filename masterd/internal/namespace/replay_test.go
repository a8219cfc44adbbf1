package namespace

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/gfs/gfs/fs/wire"
)

// recording is what a released program made of some logs. Like a user's log, it
// never changes: a test that fails against one has found a change that needs a level.
type recording struct {
	Level  int
	Fields []string // Of the messages that logs and checkpoints hold.
	Logs   map[string][]step
}

// step is one command of a log that starts from a new state.
type step struct {
	Command []byte
	effect
}

type effect struct {
	Failures string `json:",omitempty"` // Their kinds and texts.
	Result   uint32 // A hash of all that Apply returned.
	State    uint32 `json:",omitempty"` // A hash of the checkpoint, if one was taken.
}

func applyStep(t *testing.T, s *Machine, command []byte, checkpoint bool) (e effect) {
	var cmd wire.Command
	if err := proto.Unmarshal(command, &cmd); err != nil {
		t.Fatal(err)
	}
	a := s.Apply(&cmd)
	if a.Err != nil {
		e.Failures = fmt.Sprintf("%s %q;", wire.KindOf(a.Err).String(), a.Err)
	}
	for i, result := range a.Outcome.GetResults() {
		if f := result.Failure; f != nil {
			e.Failures += fmt.Sprintf("%d %s %q;", i, f.Kind.String(), f.Detail)
		}
	}
	outcome, err := proto.MarshalOptions{Deterministic: true}.Marshal(a.Outcome)
	if err != nil {
		t.Fatal(err)
	}
	e.Result = crc32.ChecksumIEEE(fmt.Append(outcome, a.Session, a.Sequence, a.Replayed, a.Unfinished, a.Chunks, a.Audit))
	if checkpoint && !s.Copying() {
		e.State = crc32.ChecksumIEEE(saved(t, s))
	}
	return e
}

// storedFields lists the fields of a level, in all that a command or its outcome has.
func storedFields(level int) (fields []string) {
	var walk func(protoreflect.MessageDescriptor)
	walk = func(m protoreflect.MessageDescriptor) {
		for i := range m.Fields().Len() {
			f := m.Fields().Get(i)
			if m.Name() == "Op" && int(f.Number()) >= 100*level {
				continue
			}
			fields = append(fields, fmt.Sprint(m.FullName(), " ", f.Number(), " ", f.Cardinality(), " ", f.Kind(), " ", f.HasPresence()))
			if f.Message() != nil {
				walk(f.Message())
			}
		}
	}
	for _, m := range []proto.Message{&wire.Command{}, &wire.Outcome{}, &wire.Schedule{}, &wire.Xattr{}} {
		walk(m.ProtoReflect().Descriptor())
	}
	slices.Sort(fields)
	return slices.Compact(fields)
}

func eachRecording(t *testing.T, test func(*testing.T, recording)) {
	paths, _ := filepath.Glob("testdata/level*.json.gz")
	if len(paths) == 0 {
		t.Fatal("there is no recording")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			packed, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			var r recording
			if text, err := gzip.NewReader(bytes.NewReader(packed)); err != nil {
				t.Fatal(err)
			} else if err := json.NewDecoder(text).Decode(&r); err != nil {
				t.Fatal(err)
			}
			test(t, r)
		})
	}
}

// Now and then the replay goes on from a checkpoint, as a master does after a restart.
func TestReplay(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		for name, log := range r.Logs {
			s := New()
			for i, want := range log {
				if got := applyStep(t, s, want.Command, want.State != 0); got != want.effect {
					var cmd wire.Command
					_ = proto.Unmarshal(want.Command, &cmd)
					t.Fatalf("command %d of log %q, %.500v, gives %+v, and gave %+v at level %d", i, name, cmd.String(), got, want.effect, r.Level)
				}
				if want.State != 0 && i%100 == 0 {
					var err error
					if s, err = Restore(bytes.NewReader(saved(t, s))); err != nil {
						t.Fatal(err)
					}
				}
			}
		}
	})
}

// An old master would skip a new field, and a new one a field that was dropped.
func TestReleasedMessagesKeepTheirFields(t *testing.T) {
	eachRecording(t, func(t *testing.T, r recording) {
		now := storedFields(r.Level)
		for _, field := range slices.Concat(now, r.Fields) {
			if slices.Contains(now, field) != slices.Contains(r.Fields, field) {
				t.Errorf("the field %s is new, changed or gone; add an operation instead", field)
			}
		}
	})
}
