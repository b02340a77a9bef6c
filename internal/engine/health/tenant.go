package health

import (
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

// tenants has what this node has seen of each of a worker's recent tenants.
type tenants map[string]*tenant

type tenant struct {
	// answer is the latest, and untold says that the database has not heard of it.
	answer store.Answer
	untold bool
	// refusals counts those since.
	refusals int
}

// mostTenants bounds them. One that is forgotten is at worst probed once more.
const mostTenants = 1024

// of returns a tenant's entry, which it adds if there is none.
func (ts *tenants) of(name string) *tenant {
	t := (*ts)[name]
	if t == nil {
		if *ts == nil {
			*ts = tenants{}
		}
		for other := range *ts {
			if len(*ts) < mostTenants {
				break
			}
			delete(*ts, other)
		}
		t = &tenant{}
		(*ts)[name] = t
	}
	return t
}

// shared notes a tenant, and reports whether the worker has had another.
func (r *record) shared(tenant string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tenants.of(tenant)
	return len(r.tenants) > 1
}

// refused takes in a refusal, and reports whether it is the tenant's first since an answer.
func (r *record) refused(tenant string) (first bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tenants.of(tenant)
	t.refusals++
	return t.refusals == 1
}

// answerTo returns a tenant's latest answer, or the zero value.
func (r *record) answerTo(tenant string) store.Answer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tenants.of(tenant).answer
}

// await waits until something is so, for at most patience and while the node does not drain.
func (w *Worker) await(patience time.Duration, isSo func() bool) {
	for end := time.Now().Add(patience); !isSo() && time.Now().Before(end); {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-w.board.config.Draining:
			return
		}
	}
}
