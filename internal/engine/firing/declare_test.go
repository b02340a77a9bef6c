package firing_test

import (
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func declaring(names ...string) firing.Config {
	var config firing.Config
	for _, name := range names {
		config.Declared = append(config.Declared, schedule.Schedule{Name: name, Capability: "work", Every: time.Hour})
	}
	return config
}

// join starts a runner and waits until it has announced itself.
func (f fixture) join(node string, config firing.Config) (stop func()) {
	const runners = `select count(*) from sluice.firing_process`
	before := f.count(runners)
	stop = f.runAs(node, f.pool.Config(), config)
	pgtest.Eventually(f, "the node's announcement", func() bool { return f.count(runners) > before })
	return stop
}

func (f fixture) wantState(name string, want schedule.State) {
	f.Helper()
	if got := f.get(name); got.State != want {
		f.Fatalf("%s is %s (%s), want %s", name, got.State, got.Reason, want)
	}
}

func TestDroppedScheduleStopsWithTheLastNodeThatDeclaresIt(t *testing.T) {
	f := setUp(t)
	stopOld := f.join("billing", declaring("dropped"))
	slot := f.get("dropped").NextFireAt
	f.join("billing", declaring())
	f.wantState("dropped", schedule.StateActive)

	stopOld()
	f.await("dropped", schedule.StateDone)

	f.join("billing", declaring("dropped")) // the deploy is rolled back
	if got := f.get("dropped"); got.State != schedule.StateActive || !got.NextFireAt.Equal(slot) {
		t.Errorf("declared again, it is %s until %v, want active until %v", got.State, got.NextFireAt, slot)
	}
}

func TestConditionsOfANodeGoWithItsLease(t *testing.T) {
	for name, end := range map[string]string{
		"it lapses":       `update sluice.process set renewed_at = now() - lease where node = 'billing'`,
		"the node drains": `select sluice.withdraw(id) from sluice.process where node = 'billing'`,
	} {
		t.Run(name, func(t *testing.T) {
			f := setUp(t)
			f.put(schedule.Schedule{Name: "asks", Condition: "c", Every: time.Hour})
			f.join("billing", firing.Config{Conditions: []schedule.Condition{{Name: "c", SQL: "select true"}}})
			f.join("shipping", declaring())
			f.wantState("asks", schedule.StateActive)

			f.exec(end)
			f.wantState("asks", schedule.StateInvalid)
		})
	}
}

func TestNodeWithoutALeaseKeepsItsOwnSchedules(t *testing.T) {
	f := setUp(t)
	f.join("billing", declaring("s"))
	f.exec(`delete from sluice.process`)
	f.exec(`select sluice.end_declarations(), sluice.announce_schedules(0, null)`)
	f.wantState("s", schedule.StateActive)
}

func TestScheduleDroppedDuringAnOutageDoesNotFireItsMissedSlot(t *testing.T) {
	f := setUp(t)
	f.join("old name", declaring("kept", "dropped"))()
	f.age("kept", "90 minutes")
	f.age("dropped", "90 minutes")
	f.join("new name", declaring("kept"))
	f.settle()
	f.wantJobs("kept", 1)
	f.wantJobs("dropped", 0)
}

func TestAnotherServiceFiresAScheduleWhoseOwnNodesAreDown(t *testing.T) {
	f := setUp(t)
	f.join("billing", declaring("s"))()
	f.age("s", "90 minutes")
	f.join("shipping", declaring("its own"))
	f.settle()
	f.wantJobs("s", 1)
	f.wantState("s", schedule.StateActive)
}

func TestOlderNodeOfTheLineageRetiresNothing(t *testing.T) {
	f := setUp(t)
	f.join("billing", declaring())
	f.join("billing", declaring("added"))()
	f.exec(`update sluice.process set conditions = null`)
	pgtest.Eventually(t, "the older node's next announcement", func() bool {
		return f.count(`select count(*) from sluice.firing_process`) == 1
	})
	f.wantState("added", schedule.StateActive)
}

func TestSchedulePutByAProgramIsNoLongerDeclared(t *testing.T) {
	f := setUp(t)
	f.join("billing", declaring("s"))()
	f.put(schedule.Schedule{Name: "s", Every: time.Hour})
	f.join("billing", declaring())
	f.wantState("s", schedule.StateActive)
}

func TestBadConfigIsRefused(t *testing.T) {
	sql := schedule.Condition{Name: "c", SQL: "select true"}
	for want, config := range map[string]firing.Config{
		`"s": it is declared twice`: declaring("s", "s"),
		"needs a name":              declaring(""),
		`"c" is declared twice`:     {Conditions: []schedule.Condition{sql, sql}},
		"exactly one of SQL":        {Conditions: []schedule.Condition{{Name: "c"}}},
	} {
		if _, err := firing.New(config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
