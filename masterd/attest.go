package masterd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/gfs/gfs/fs/transport"
	"github.com/gfs/gfs/fs/wire"
	"github.com/gfs/gfs/masterd/internal/namespace"
)

// Chunkservers outlive a restore, so they can tell masters two things: which keys
// were revoked after the backup, and that a master is from before the restore.
// Either could shut the cluster down, so with keys a master believes only what
// another has signed.

const (
	// attestEvery is after how many heartbeats, an hour's or less, a chunkserver gets
	// a new signature, as the master's certificate may have been renewed.
	attestEvery = 7200
	// claimAlarm is how long an unproven claim of a restore shows in the status.
	claimAlarm = 10 * time.Second
)

// restoreClaim is a claim of a later restore that came without proof.
type restoreClaim struct {
	alarm string
	until time.Time
}

// attest returns what chunkservers are to keep, or nil if there is nothing.
func (m *master) attest() *wire.Attestation {
	origin := m.log.Origin()
	facts := &wire.Attestation_Facts{Cluster: origin.Cluster, LowestTerm: origin.FirstTerm(), Revoked: m.revokedSince(0)}
	if m.network.Keys == nil || facts.LowestTerm == 0 && len(facts.Revoked) == 0 {
		return nil
	}
	a, err := wire.Attest(m.network.Keys, facts)
	if err != nil {
		m.config.Logger.Error("cannot sign for the chunkservers, so a restore would forget revocations", "error", err)
		return nil
	}
	return a
}

// admitEpoch takes in what a chunkserver keeps, and returns false if that has seen
// a later restore. If it has proof, this master stops too.
func (m *master) admitEpoch(ctx context.Context, beat *wire.HeartbeatRequest) bool {
	proven := beat.Term
	if m.network.Keys != nil {
		proven = m.acceptAttestations(beat.Attestations)
	}
	if m.log.Notice(proven) != nil {
		return false
	} else if !m.log.Origin().Before(beat.Term) {
		return true
	}
	m.claim.Store(&restoreClaim{until: time.Now().Add(claimAlarm), alarm: fmt.Sprintf(
		"chunkserver %q, with the keys of %q, is turned away: it claims a later restore of the cluster, and has no proof; if there was one, stop this master; if not, revoke those keys",
		beat.Address, transport.Caller(ctx).Name)})
	return false
}

// acceptAttestations refuses the keys that attestations name, and returns their highest term.
func (m *master) acceptAttestations(attestations []*wire.Attestation) (term uint64) {
	for _, a := range attestations[:min(len(attestations), wire.MaxAttestations)] {
		if facts, err := a.Check(m.network.Keys); err == nil && facts.Cluster == m.dir.Cluster() {
			m.network.Keys.Revoke(facts.Revoked)
			term = max(term, facts.LowestTerm)
		}
	}
	return term
}

// revokeAgain logs the revocations that the state has lost in a restore.
func (l *leader) revokeAgain() error {
	serials := query(l.store, func(s *namespace.State) []uint64 {
		more := l.network.Keys.RevokedBeyond(s.Revoked())
		return more[:min(len(more), wire.MaxRevoked-len(s.Revoked()))]
	})
	if len(serials) == 0 {
		return nil
	}
	slices.Sort(serials)
	l.config.Logger.Warn("revoking again what was revoked after the backup", "serials", serials)
	_, err := l.own(&wire.Op{Op: &wire.Op_Revoke{Revoke: &wire.Revocation{Serials: serials}}})
	return err
}
