package chunkd

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/gfs/gfs/fs/wire"
)

func TestAttestationIsKeptUntilAnotherSaysAllThatItDoes(t *testing.T) {
	var m masters
	says := func(term uint64, revoked ...uint64) *wire.Attestation {
		facts, _ := proto.Marshal(&wire.Attestation_Facts{LowestTerm: term, Revoked: revoked})
		return &wire.Attestation{Facts: facts}
	}
	before, restored, renewed, whole := says(0, 1, 2), says(9, 1), says(9, 1), says(9, 1, 2)
	for i, step := range [][]*wire.Attestation{{before, before}, {says(0, 1), before}, {restored, before, restored}, {renewed, before, renewed}, {whole, whole}} {
		if m.keep(step[0]); !slices.Equal(m.attestations(), step[1:]) {
			t.Errorf("after step %d it keeps %v", i, m.attestations())
		}
	}
	for serial := range uint64(9) {
		m.keep(says(9, 10+serial))
	}
	if n := len(m.attestations()); n != wire.MaxAttestations {
		t.Errorf("it keeps %d", n)
	}
}
