package wire

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// fromLater gives a message a field that this program does not know.
func fromLater[M proto.Message](m M) M {
	m.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	return m
}

func TestCommandsAreCheckedAgainstTheLevel(t *testing.T) {
	write := func(last *Extent) *Op { return &Op{Op: &Op_Write{Write: &Write{Extents: []*Extent{{}, last}}}} }
	raise := &Op{Op: &Op_RaiseLevel{RaiseLevel: &RaiseLevel{}}}
	for name, c := range map[string]struct {
		level uint32
		op    *Op
		want  Kind
	}{
		"an old operation":            {1, write(&Extent{Length: 1}), Kind_OK},
		"a new one at the old level":  {1, raise, Kind_UNSUPPORTED},
		"a new one at the new level":  {2, raise, Kind_OK},
		"an unknown operation":        {2, fromLater(&Op{}), Kind_UNSUPPORTED},
		"an unknown field, deep down": {2, write(fromLater(&Extent{})), Kind_UNSUPPORTED},
		"an unknown enum value":       {2, &Op{Op: &Op_Remove{Remove: &Remove{What: 99}}}, Kind_UNSUPPORTED},
		"no operation":                {2, &Op{}, Kind_INVALID},
	} {
		err := (&Command{Ops: []*Op{write(&Extent{}), c.op}}).Check(c.level)
		if KindOf(err) != c.want || c.want == Kind_UNSUPPORTED && !strings.Contains(err.Error(), "gfsctl upgrade finish") {
			t.Errorf("%s gives %v, want %s", name, err, c.want.String())
		}
	}
}

func BenchmarkCheck(b *testing.B) {
	cmd := &Command{Sequence: 1, Ops: []*Op{{Cred: &Cred{Uid: 1, Gid: 1}, Time: 1, Op: &Op_Create{Create: &Create{Parent: 1, Name: []byte("a"), Mode: 1}}}}}
	for b.Loop() {
		if err := cmd.Check(NewestLevel); err != nil {
			b.Fatal(err)
		}
	}
}
