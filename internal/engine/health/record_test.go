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

func TestAnswerEndsARunOfMisses(t *testing.T) {
	var r record
	r.missed()
	second := r.missed()
	r.answered(store.Answer{})
	if afterAnswer := r.missed(); second != 2 || afterAnswer != 1 {
		t.Errorf("the runs are %d and %d long, want 2 and 1", second, afterAnswer)
	}
}
