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
	ends    [3]time.Time
	tenants tenants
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

func (r *record) answered(tenant string, a store.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(tenant, a)
	r.ends = [3]time.Time{r.ends[1], r.ends[2], r.answer.Ended}
	r.answer.Steady = r.ends[0]
}

// foresaw is answered for an answer that will be heard again, and counts towards the three only then.
func (r *record) foresaw(tenant string, a store.Answer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keep(tenant, a)
}

// keep makes an answer the latest. The caller holds mu.
func (r *record) keep(tenant string, a store.Answer) {
	t := r.tenants.of(tenant)
	t.answer, t.untold, t.refusals = latest(t.answer, a, t.untold), true, 0
	r.answer, r.untold = latest(r.answer, a, r.untold), true
	r.answer.Steady = r.ends[0]
}

// latest returns a new answer, with what it must not hide of the one before.
func latest(before, a store.Answer, untold bool) store.Answer {
	if untold && !before.Accepted {
		// A late answer to an old attempt must not hide that a probe was answered, nor an acceptance hide a result.
		a.Accepted = false
		if before.Began.After(a.Began) {
			a.Began = before.Began
		}
	}
	if before.Ended.After(a.Ended) {
		a.Ended = before.Ended // A notice is heard some time after its attempt.
	}
	return a
}

// takeAnswer returns the latest answer, with each tenant's, if the database has yet to hear of it.
func (r *record) takeAnswer() *store.Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.untold {
		return nil
	}
	a := r.answer
	r.untold, a.Tenants = false, map[string]store.Answer{}
	for name, t := range r.tenants {
		if t.untold {
			a.Tenants[name], t.untold = t.answer, false
		}
	}
	return &a
}
