package health

import (
	"math"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

// record is how a worker has done on this node of late.
type record struct {
	mu      sync.Mutex
	average store.Measure
	// answer is the latest, and untold says that the database has not heard of it.
	answer store.Answer
	untold bool
	// ends has the times of the last three answers, oldest first.
	ends [3]time.Time
	// misses counts those since the latest.
	misses int
}

// leastFailureRate is where old failures are forgotten. The rate would otherwise dwindle past what the database can store.
const leastFailureRate = 1e-6

// add takes in a finished attempt. It weighs a tenth, and more the longer it is since the one before.
func (r *record) add(took time.Duration, failed bool, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m := &r.average
	weight := max(0.1, 1-math.Exp(-now.Sub(m.At).Seconds()))
	var failure float64
	if failed {
		failure = 1
	}
	m.Latency = max(1, m.Latency+time.Duration(weight*float64(took-m.Latency)))
	m.FailureRate += weight * (failure - m.FailureRate)
	if m.FailureRate < leastFailureRate {
		m.FailureRate = 0
	}
	m.At = now
}

func (r *record) measure() store.Measure {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.average
}

func (r *record) answered(a store.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(a)
	r.ends = [3]time.Time{r.ends[1], r.ends[2], r.answer.Ended}
	r.answer.Steady = r.ends[0]
}

// foresaw is answered for an answer that will be heard again, and counts towards the three only then.
func (r *record) foresaw(a store.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(a)
}

// keep makes an answer the latest. The caller holds mu.
func (r *record) keep(a store.Answer) {
	if r.untold && !r.answer.Accepted {
		// A late answer to an old attempt must not hide that a probe was answered, nor an acceptance hide a result.
		a.Accepted = false
		if r.answer.Began.After(a.Began) {
			a.Began = r.answer.Began
		}
	}
	if r.answer.Ended.After(a.Ended) {
		a.Ended = r.answer.Ended // A notice is heard some time after its attempt.
	}
	a.Steady = r.ends[0]
	r.answer, r.untold, r.misses = a, true, 0
}

// missed takes in a miss, and returns how many there have been in a row.
func (r *record) missed() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.misses++
	return r.misses
}

// takeAnswer returns the latest answer, if the database has yet to hear of it.
func (r *record) takeAnswer() *store.Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.untold {
		return nil
	}
	r.untold = false
	return new(r.answer)
}

// answersOnly reports whether no other tenant has had the latest answer.
func (r *record) answersOnly(tenant string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answer.Ended.IsZero() || r.answer.Tenant == tenant
}

func (r *record) answeredSince(t time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.answer.Began.After(t)
}
