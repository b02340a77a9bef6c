package firing_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func asking(conditions ...schedule.Condition) firing.Config {
	return firing.Config{Conditions: conditions}
}

func TestConditionDecidesFromTheInput(t *testing.T) {
	f := setUp(t)
	f.run(asking(
		schedule.Condition{Name: "sql", SQL: `select ($1->>'open')::boolean;`},
		schedule.Condition{Name: "go", Func: func(_ context.Context, input json.RawMessage) (bool, error) {
			return string(input) == `{"open": true}`, nil
		}}))
	for _, condition := range []string{"sql", "go"} {
		for jobs, open := range []bool{false, true} {
			f.put(schedule.Schedule{Name: condition, Condition: condition, At: longAgo.AddDate(jobs, 0, 0), Input: map[string]bool{"open": open}})
			if reason := f.await(condition, schedule.StateDone).Reason; strings.Contains(reason, "was false") == open {
				t.Errorf("with open = %v the reason is %q", open, reason)
			}
			f.wantJobs(condition, jobs)
		}
	}
}

func TestConditionWithoutAnAnswerIsShownAndKeepsItsSlot(t *testing.T) {
	f := setUp(t)
	f.exec(`create table note (id int)`)
	const brief = 50 * time.Millisecond
	cases := []struct {
		want      string
		condition schedule.Condition
	}{
		{"does not exist", schedule.Condition{SQL: `select open from missing`}},
		{"read-only", schedule.Condition{SQL: `insert into note values (1) returning true`}},
		{"0 rows", schedule.Condition{SQL: `select true from note`}},
		{"2 rows", schedule.Condition{SQL: `values (true), (true)`}},
		{"not NULL", schedule.Condition{SQL: `select null::boolean`}},
		{"one boolean", schedule.Condition{SQL: `select 't'`}},
		{"no answer within", schedule.Condition{Timeout: brief, Func: func(context.Context, json.RawMessage) (bool, error) {
			<-t.Context().Done()
			return false, nil
		}}},
		{"within 50ms", schedule.Condition{Timeout: brief, Func: func(ctx context.Context, _ json.RawMessage) (bool, error) {
			<-ctx.Done()
			return false, nil
		}}},
		{"panic: odd \ufffd\ufffd", schedule.Condition{Func: func(context.Context, json.RawMessage) (bool, error) { panic("odd \x00\xff") }}},
	}
	var config firing.Config
	for _, c := range cases {
		c.condition.Name = c.want
		config.Conditions = append(config.Conditions, c.condition)
		f.put(schedule.Schedule{Name: c.want, Condition: c.want, At: longAgo})
	}
	f.run(config)
	for _, c := range cases {
		if _, cause, _ := strings.Cut(f.awaitReason(c.want), `": `); !strings.Contains(cause, c.want) {
			t.Errorf("the cause is %q, want %q", cause, c.want)
		}
		f.wantState(c.want, schedule.StateActive)
		f.wantJobs(c.want, 0)
	}
}

func TestSlowSQLConditionIsStoppedOnTheServer(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "s", Condition: "slow", At: longAgo})
	f.run(asking(schedule.Condition{Name: "slow", SQL: `select true from pg_sleep(600)`, Timeout: 300 * time.Millisecond}))
	f.awaitReason("s")
	must(t, f.Pause(t.Context(), "", "s"))
	pgtest.Eventually(t, "the query to end", func() bool {
		return f.count(`select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`) == 0
	})
	f.wantJobs("s", 0)
}

func TestErrorIsAskedAgainAndIsNoMisfire(t *testing.T) {
	f := setUp(t)
	var mended atomic.Bool
	f.put(schedule.Schedule{Name: "s", Condition: "c", Every: time.Hour})
	f.age("s", "70 minutes")
	f.run(asking(schedule.Condition{Name: "c", Func: func(context.Context, json.RawMessage) (bool, error) {
		if !mended.Load() {
			return false, errors.New("not now")
		}
		return true, nil
	}}))
	f.awaitReason("s")
	f.put(schedule.Schedule{Name: "s", Condition: "c", Every: time.Hour, Misfire: schedule.MisfireSkip})
	mended.Store(true)
	pgtest.Eventually(t, "the slot to pass", func() bool { return f.get("s").NextFireAt.After(f.get("s").CreatedAt) })
	f.wantJobs("s", 1)
}

func TestSlowConditionDelaysNoOtherSchedule(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.schedule('slow' || n, 'work', at => $1, condition => 'slow') from generate_series(1, 20) n`, longAgo)
	f.run(asking(
		schedule.Condition{Name: "slow", SQL: `select true from pg_sleep(600)`, Timeout: time.Hour},
		schedule.Condition{Name: "quick", SQL: `select true`}))
	pgtest.Eventually(t, "the slow condition to take its share of the pool", func() bool {
		return f.count(`select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`) >= 3
	})
	f.put(schedule.Schedule{Name: "quick", Condition: "quick", At: longAgo})
	f.await("quick", schedule.StateDone)
	f.settle()
	f.wantJobs("quick", 1)
}

func TestAnswerForAScheduleChangedMeanwhileFiresNothing(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "changed", Condition: "c", At: longAgo, Input: 1})
	var asked atomic.Int32
	f.run(asking(schedule.Condition{Name: "c", Timeout: time.Hour, Func: func(ctx context.Context, _ json.RawMessage) (bool, error) {
		if asked.Add(1) > 1 {
			return false, nil
		}
		return true, f.Put(ctx, schedule.Schedule{Name: "changed", Capability: "work", Condition: "c", At: longAgo, Input: 2})
	}}))
	f.await("changed", schedule.StateDone)
	f.wantJobs("changed", 0)
}

func TestClaimOfADeadNodeLapses(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "s", Condition: "c", At: longAgo})
	if claimed := f.count(`select count(*) from sluice.claim_from_timetable('c', '300 ms')`); claimed != 1 {
		t.Fatalf("claimed %d schedules", claimed)
	}
	f.run(asking(schedule.Condition{Name: "c", SQL: `select true`}))
	f.await("s", schedule.StateDone)
	f.wantJobs("s", 1)
}

func TestConditionIsUnknownOnlyWhileNoLiveNodeKnowsIt(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "s", Condition: "c", At: longAgo})
	f.wantState("s", schedule.StateActive) // with no node running, nobody can tell

	f.join("node", asking())
	f.wantState("s", schedule.StateInvalid)
	f.settle()
	f.wantJobs("s", 0)

	f.join("node", asking(schedule.Condition{Name: "c", SQL: `select true`}))
	f.await("s", schedule.StateDone)
	f.wantJobs("s", 1)
	f.put(schedule.Schedule{Name: "s", Condition: "c", Every: time.Hour})
	f.wantState("s", schedule.StateActive)
}
