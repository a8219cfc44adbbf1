package workload

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/anishathalye/porcupine"
)

// The namespace is modelled as a few names, each absent or holding a value.
//
// Changes that succeed are linearizable. Reads are a little weaker, since they
// may come from a cache: one never gives what a change that has returned replaced,
// but until then one client may see the new value and a later one the old. A
// change that is refused counts as a read, since a cache may refuse it.
const nameCount = 3

type nameKind string

const (
	create  nameKind = "create"
	remove  nameKind = "remove"
	move    nameKind = "move"    // A rename that does not replace.
	replace nameKind = "replace" // One that does.
	read    nameKind = "read"
)

// Values that no create uses.
const (
	absent   = ""
	anything = "*" // Of a read that learnt only that the name exists.
)

type nameOp struct {
	client    string
	kind      nameKind
	name, to  int
	value     string
	call, end int64 // end is never if the outcome is unknown.
}

// version is a value that reads may give if they begin before a time.
type version struct {
	value string
	until int64
}

// nameState has the versions of each name, the current one last.
type nameState [nameCount][]version

func (s *nameState) current(name int) string { return s[name][len(s[name])-1].value }

func (s *nameState) set(name int, value string, by nameOp) {
	var versions []version
	for _, v := range s[name] {
		// A read that needs an older one can be put before this change.
		if v.until >= by.call {
			versions = append(versions, version{v.value, min(v.until, by.end)})
		}
	}
	s[name] = append(versions, version{value, never})
}

func (s nameState) step(op nameOp) (possible bool, next nameState) {
	value := s.current(op.name)
	switch {
	case op.kind == read:
		return slices.ContainsFunc(s[op.name], func(v version) bool {
			return v.until >= op.call && (v.value == op.value || op.value == anything && v.value != absent)
		}), s
	case (op.kind == create) != (value == absent), op.kind == move && s.current(op.to) != absent:
		return op.end == never, s
	case op.kind == create:
		s.set(op.name, op.value, op)
	case op.kind == remove:
		s.set(op.name, absent, op)
	default:
		s.set(op.name, absent, op)
		s.set(op.to, value, op)
	}
	return true, s
}

var nameModel = porcupine.Model{
	Init: func() any {
		var s nameState
		for name := range s {
			s[name] = []version{{absent, never}}
		}
		return s
	},
	Step: func(state, op, _ any) (bool, any) { return state.(nameState).step(op.(nameOp)) },
	Equal: func(a, b any) bool {
		x, y := a.(nameState), b.(nameState)
		return slices.EqualFunc(x[:], y[:], slices.Equal)
	},
}

func checkNames(history []nameOp) error {
	var ops []porcupine.Operation
	for _, op := range history {
		ops = append(ops, porcupine.Operation{Input: op, Call: op.call, Return: op.end})
	}
	verdict := porcupine.CheckOperationsTimeout(nameModel, ops, time.Minute)
	if verdict == porcupine.Ok {
		return nil
	}
	var text strings.Builder
	for _, op := range history {
		fmt.Fprintf(&text, "%+v\n", op)
	}
	return fmt.Errorf("porcupine finds this history %s:\n%s", verdict, &text)
}
