package outcome_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice/outcome"
)

func TestDefaultRetriesOutlastFourBadHours(t *testing.T) {
	var total time.Duration
	attempts := 1
	for ; ; attempts++ {
		wait, again := outcome.Retry{}.Next(attempts, errors.New("500"))
		if !again {
			break
		}
		if most := min(time.Second<<(attempts-1), time.Hour); wait < most/2 || wait > most {
			t.Errorf("the wait after error %d is %s, want half to all of %s", attempts, wait, most)
		}
		total += wait
	}
	if attempts != 20 || total < 4*time.Hour {
		t.Errorf("%d attempts last %s, want 20 and at least four hours", attempts, total)
	}
}
