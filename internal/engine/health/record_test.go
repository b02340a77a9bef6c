package health

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

func TestOldFailureIsForgottenBeforeItsRateIsTooSmallToStore(t *testing.T) {
	var r record
	now := time.Now()
	r.add(time.Millisecond, true, now)
	for range 2000 {
		r.add(time.Millisecond, false, now)
		if rate := r.measure().FailureRate; rate != 0 && float32(rate) == 0 {
			t.Fatalf("the failure rate is %g, which PostgreSQL refuses as a real", rate)
		}
	}
}

func TestEachTenantsAnswerIsToldOnce(t *testing.T) {
	var r record
	r.answered("a", store.Answer{})
	r.answered("b", store.Answer{})
	first := r.takeAnswer()
	r.answered("b", store.Answer{})
	if second := r.takeAnswer(); len(first.Tenants) != 2 || len(second.Tenants) != 1 {
		t.Errorf("told of %v and then of %v", first.Tenants, second.Tenants)
	}
}
