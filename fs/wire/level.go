package wire

import "google.golang.org/protobuf/reflect/protoreflect"

// A level fixes what the masters' state machine does with each command, down to
// the bytes of its checkpoint. A released level never changes. A cluster stays at
// its level, whatever programs run, until an operator finishes the upgrade.
const (
	FirstLevel  = 1
	NewestLevel = 2
)

// opsPerLevel is how many of Op's field numbers each level has.
const opsPerLevel = 100

// Level returns the first level that has the operation.
func (op *Op) Level() uint32 {
	m := op.ProtoReflect()
	if field := m.WhichOneof(m.Descriptor().Oneofs().Get(0)); field != nil {
		return FirstLevel + uint32(field.Number())/opsPerLevel
	}
	return FirstLevel
}

// NeedLevel fails if a cluster at the given level lacks what needs a later one.
func NeedLevel(level, needed uint32) error {
	if level >= needed {
		return nil
	}
	return Errorf(Kind_UNSUPPORTED, "that needs level %d, and the cluster is at level %d; upgrade every daemon, and run gfsctl upgrade finish", needed, level)
}

// Check fails unless this program knows all of a command, and the level allows it.
// A master of a later release might act on what this one would skip.
func (cmd *Command) Check(level uint32) error {
	if !known(cmd.ProtoReflect()) {
		return Errorf(Kind_UNSUPPORTED, "the client asks for something that this master does not know; upgrade every daemon, and run gfsctl upgrade finish")
	}
	for _, op := range cmd.Ops {
		if op.GetOp() == nil {
			return Errorf(Kind_INVALID, "a command has an empty operation")
		} else if err := NeedLevel(level, op.Level()); err != nil {
			return err
		}
	}
	return nil
}

// known reports whether this program has a name for every field and enum value
// of a message, at any depth.
func known(m protoreflect.Message) bool {
	ok := len(m.GetUnknown()) == 0
	m.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		if !field.IsList() {
			ok = ok && knownValue(field, value)
			return ok
		}
		for list, i := value.List(), 0; ok && i < list.Len(); i++ {
			ok = knownValue(field, list.Get(i))
		}
		return ok
	})
	return ok
}

func knownValue(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
	if enum := field.Enum(); enum != nil {
		return enum.Values().ByNumber(value.Enum()) != nil
	}
	return field.Message() == nil || known(value.Message())
}
