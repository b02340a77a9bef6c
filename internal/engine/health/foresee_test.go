package health

import (
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

func TestForeseenEndingEndsARunOfErrors(t *testing.T) {
	w := &Worker{board: New(Config{})}
	for range 2 * avoidAfter {
		w.Foresee("default", time.Now())
		w.Hear(Sign{Err: errors.New("broken")})
	}
	if _, avoided := w.setbacks.review(store.WorkerState{}); avoided {
		t.Error("the worker is avoided, though no two errors were in a row")
	}
}

func TestForeseenEndingIsOneAnswerWithItsNotice(t *testing.T) {
	w := &Worker{board: New(Config{})}
	for answers := 1; answers <= 3; answers++ {
		now := time.Now()
		w.Foresee("default", now)
		w.Hear(Sign{Began: now, Ended: now, Kind: outcome.KindSuccess})
		if steady := !w.record.takeAnswer().Steady.IsZero(); steady != (answers == 3) {
			t.Errorf("after %d answers, steady is %v", answers, steady)
		}
	}
}
