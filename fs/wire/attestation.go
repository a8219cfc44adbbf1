package wire

import (
	"slices"

	"google.golang.org/protobuf/proto"
)

// MaxAttestations is how many a chunkserver keeps. It needs more than one only
// while restored masters lack some revocation.
const MaxAttestations = 4

// Signer is what attestations need of a program's keys.
type Signer interface {
	Sign(statement []byte) (certificate, signature []byte, err error)
	CheckMasterSigned(statement, certificate, signature []byte) error
}

// Attest signs facts with a master's keys.
func Attest(own Signer, facts *Attestation_Facts) (a *Attestation, err error) {
	a = &Attestation{}
	if a.Facts, err = proto.Marshal(facts); err == nil {
		a.Certificate, a.Signature, err = own.Sign(a.Facts)
	}
	return a, err
}

// Check returns the facts, if a master has signed them.
func (a *Attestation) Check(own Signer) (*Attestation_Facts, error) {
	if err := own.CheckMasterSigned(a.Facts, a.Certificate, a.Signature); err != nil {
		return nil, err
	}
	facts := &Attestation_Facts{}
	return facts, proto.Unmarshal(a.Facts, facts)
}

// Covers reports whether a says all that b does. It checks neither signature.
func (a *Attestation) Covers(b *Attestation) bool {
	var ours, theirs Attestation_Facts
	_, _ = proto.Unmarshal(a.GetFacts(), &ours), proto.Unmarshal(b.GetFacts(), &theirs) // What is damaged says nothing.
	return ours.LowestTerm >= theirs.LowestTerm && !slices.ContainsFunc(theirs.Revoked, func(serial uint64) bool {
		_, found := slices.BinarySearch(ours.Revoked, serial)
		return !found
	})
}
