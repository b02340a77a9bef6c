package recipes_test

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice/examples/recipes"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func TestNightsThatDidNotRunAreTold(t *testing.T) {
	w := newWorld(t)
	nightly := recipes.Nightly
	nightly.EndAt = time.Date(2020, time.March, 2, 12, 0, 0, 0, time.UTC)
	if err := schedule.NewClient(w.Pool).Put(t.Context(), nightly); err != nil {
		t.Fatal(err)
	}
	// No node ran for two nights, and none has a worker that closes a day.
	w.exec(`update sluice.timetable set next_fire_at = '2020-03-01 02:00 Europe/Berlin'`)
	w.run()
	pgtest.Eventually(t, "two alerts", func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return len(w.calls) == 2
	})
	w.mu.Lock()
	defer w.mu.Unlock()
	slices.Sort(w.calls)
	w.wantCalls("on-call: nightly has not run for 2020-03-01: down", "on-call: nightly has not run for 2020-03-02: queued")
}
