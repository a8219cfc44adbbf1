package workload

import (
	"slices"
	"testing"
)

func judge(t *testing.T, name string, good bool, err error) {
	t.Helper()
	if good != (err == nil) {
		t.Errorf("%s: the check returns %v", name, err)
	}
}

func TestNameModel(t *testing.T) {
	op := func(kind nameKind, name int, value string, call, end int64) nameOp {
		return nameOp{kind: kind, name: name, to: 1, value: value, call: call, end: end}
	}
	for name, c := range map[string]struct {
		good bool
		then []nameOp // After name 0 is made, with the value "a", from time 0 to 10.
	}{
		"new then old, in flight":   {true, []nameOp{op(read, 0, "a", 1, 2), op(read, 0, absent, 3, 4)}},
		"old after the return":      {false, []nameOp{op(read, 0, absent, 11, 12)}},
		"old after a later return":  {false, []nameOp{op(remove, 0, "", 1, 2), op(read, 0, "a", 3, 4)}},
		"a value from nowhere":      {false, []nameOp{op(read, 0, "b", 1, 2)}},
		"two creates succeed":       {false, []nameOp{op(create, 0, "b", 1, 9)}},
		"two renames succeed":       {false, []nameOp{op(replace, 0, "", 11, 20), op(replace, 0, "", 12, 19)}},
		"a move replaces":           {false, []nameOp{op(create, 1, "b", 1, 2), op(move, 0, "", 11, 12)}},
		"a retry finds its own":     {false, []nameOp{op(read, 1, anything, 11, 12)}},
		"unknown, and made late":    {true, []nameOp{op(move, 0, "", 11, never), op(read, 1, absent, 20, 21), op(read, 1, "a", 30, 31)}},
		"unknown, and never made":   {true, []nameOp{op(remove, 0, "", 11, never), op(remove, 0, "", 20, 21)}},
		"unknown, and made in vain": {true, []nameOp{op(create, 0, "b", 11, never), op(read, 0, "a", 20, 21)}},
	} {
		judge(t, name, c.good, checkNames(append(c.then, op(create, 0, "a", 0, 10))))
	}
}

func TestCheckRecords(t *testing.T) {
	written := []record{
		{id: 1, size: 20, offset: 0, acknowledged: true, writer: "a"},
		{id: 2, size: 20, offset: -1, acknowledged: true, writer: "b"},
		{id: 3, size: 20, offset: -1, acknowledged: true, writer: "b"},
		{id: 4, size: 20, offset: -1, writer: "b"},
	}
	a, b, c, unsure := written[0].bytes(), written[1].bytes(), written[2].bytes(), written[3].bytes()
	for name, file := range map[string][][]byte{
		"good": {a, b, c}, "also good": {a, b, c, unsure},
		"lost": {a, b}, "doubled": {a, b, c, unsure, unsure}, "out of order": {a, c, b}, "elsewhere": {b, a, c},
		"torn": {a, b, c, unsure[:12]}, "padded": {a, b, {0}, c},
	} {
		_, err := checkRecords(slices.Concat(file...), [][]record{written})
		judge(t, name, name == "good" || name == "also good", err)
	}
}

func TestCheckVersions(t *testing.T) {
	versions := [][]byte{[]byte("aa"), []byte("bbbb")}
	for data, good := range map[string]bool{"aa": true, "bab": true, "a": false, "bbbbb": false, "bba": false, "a\x00": false} {
		judge(t, data, good, checkVersions([]byte(data), versions))
	}
}

func TestCheckSequence(t *testing.T) {
	s, whole, part := sequence{files: slices.Repeat([][]byte{[]byte("ab")}, 4)}, []byte("ab"), []byte("a")
	judge(t, "the last unfinished", true, s.check(tree{"000": whole, "001": part}, 1))
	judge(t, "a promised one unfinished", false, s.check(tree{"000": whole, "001": part}, 2))
	judge(t, "a promised one lost", false, s.check(tree{"000": whole}, 2))
	judge(t, "an older one unfinished", false, s.check(tree{"000": part, "001": whole}, 0))
	judge(t, "a gap", false, s.check(tree{"000": whole, "002": whole}, 0))
	judge(t, "wrong bytes", false, s.check(tree{"000": []byte("b")}, 0))
}

func TestCounter(t *testing.T) {
	var n counter
	judge(t, "the first", true, n.raised(0, 0))
	judge(t, "one that is told late", true, n.raised(2, 1))
	judge(t, "the one before it", true, n.raised(1, 1))
	judge(t, "two owners at once", false, n.raised(2, 1))
	judge(t, "a lost write", false, n.raised(3, 4))
}
