package workload

import (
	"math/rand/v2"
	"time"
)

// A Lane is a series of faults, one at a time. Lanes overlap.
type Lane struct {
	Faults []Fault
	Rest   time.Duration // The longest pause before a fault.
}

// A Fault picks its victim, and begins. It returns a nil end if it cannot.
type Fault struct {
	Name  string
	Begin func(*rand.Rand) (victim string, end func())
}

// Pick returns one of its arguments.
func Pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// UpTo returns a time that is less than d.
func UpTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

// Claim reports whether no other fault has claimed a victim. The claim ends with the
// fault that names that victim.
func (l *Load) Claim(victim string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	taken := l.claimed[victim]
	l.claimed[victim] = true
	return !taken
}

// inflict deals a lane's faults like cards, so that a short run has many kinds.
func (l *Load) inflict(lane Lane, random *rand.Rand) {
	for {
		for _, i := range random.Perm(len(lane.Faults)) {
			if !l.Sleep(UpTo(random, lane.Rest)) {
				return
			}
			f, length := lane.Faults[i], UpTo(random, 4*time.Second)
			victim, end := f.Begin(rand.New(rand.NewPCG(random.Uint64(), 0)))
			if end != nil {
				l.Logf("%s: %s, for %v", f.Name, victim, length.Round(time.Millisecond))
				l.Count("faults", 1)
				l.Count("faults: "+f.Name, 1)
				l.Sleep(length)
				end()
			}
			l.mu.Lock()
			delete(l.claimed, victim)
			l.mu.Unlock()
			// Each fault is a pause. Without this, their sum could outlast a call's timeout.
			l.awaitProgress()
		}
	}
}
