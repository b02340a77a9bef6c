package firing_test

import (
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func (f fixture) want(sql, want string) {
	f.Helper()
	var got string
	must(f, f.pool.QueryRow(f.Context(), `select coalesce(string_agg(r::text, ' '), '') from (`+sql+`) r`).Scan(&got))
	if got != want {
		f.Errorf("%s: got %s, want %s", sql, got, want)
	}
}

func TestMissedSlotsAreListedAndBackfilledOnce(t *testing.T) {
	f := setUp(t)
	ctx := f.Context()
	f.put(schedule.Schedule{Name: "down", Every: time.Hour, Timeout: time.Minute})
	f.put(schedule.Schedule{Name: "busy", Every: time.Hour, Misfire: schedule.MisfireCatchUp, Overlap: schedule.OverlapSkip})
	f.put(schedule.Schedule{Name: "resumed", Every: time.Hour})
	f.exec(`select sluice.schedule('years', 'work', cron => '* * * * * ?'), sluice.pause_schedule('resumed')`)
	f.exec(`update sluice.timetable set next_fire_at = date_trunc('second', now()) - interval '1000 days', end_at = now() where name = 'years'`)
	for _, name := range []string{"down", "busy", "resumed"} {
		f.age(name, "6:30")
	}
	must(t, f.Resume(ctx, "", "resumed"))
	stop := f.run(firing.Config{})
	f.await("years", schedule.StateDone)
	f.settle()
	stop()
	f.want(`select schedule, slots, cause from sluice.missed_slots order by 1, since`,
		"(busy,5,overlap) (down,5,down) (resumed,6,paused) (years,,down) (years,100000,down)")

	spans, err := f.Missed(ctx, "", "down")
	must(t, err)
	since, until := spans[0].Since, spans[0].Until
	if n, err := f.PlanBackfill(ctx, "", "down", since, until); n != 5 || err != nil {
		t.Errorf("a dry run finds %d: %v", n, err)
	}
	if n, err := f.Backfill(ctx, "", "down", since.Add(time.Second), since.Add(2*time.Hour)); n != 2 || err != nil {
		t.Errorf("a part of the span gives %d: %v", n, err)
	}
	f.want(`select slots from sluice.missed_slots where schedule = 'down' order by since`, "(1) (2)")
	var racing sync.WaitGroup
	for range 3 {
		racing.Go(func() {
			if _, err := f.Backfill(ctx, "", "down", since, until); err != nil {
				t.Error(err)
			}
		})
	}
	racing.Wait()
	slots := slices.SortedFunc(slices.Values(f.slots("down")), time.Time.Compare)
	for i, slot := range slots {
		if len(slots) != 6 || !slot.Equal(since.Add(time.Duration(i)*time.Hour)) {
			t.Fatalf("the jobs are for %v, want six hours from %v", slots, since)
		}
	}
	f.want(`select distinct timeout from sluice.job where schedule = 'down'`, "(00:01:00)")
	f.want(`select detail -> 'slots' from sluice.audit where action = 'backfill' order by id`, "(2) (3)")

	f.want(`select sluice.backfill('busy', '-infinity', 'infinity'), sluice.dismiss_slots('resumed', '-infinity', 'infinity')`, "(5,6)")
	f.want(`select count(*), count(order_key), count(*) filter (where has_parents), count(ticket) from sluice.job where schedule = 'busy'`, "(6,5,1,1)")
	if _, err := f.Backfill(ctx, "", "years", longAgo, time.Now()); !errors.Is(err, schedule.ErrInvalid) {
		t.Errorf("a backfill of 100,000 slots: %v", err)
	}
	if _, err := f.Backfill(ctx, "other", "down", since, until); !errors.Is(err, schedule.ErrNotFound) {
		t.Errorf("a backfill in another tenant: %v", err)
	}
	f.want(`select name from sluice.schedules where troubled`, "(years)")
	f.exec(`update sluice.gap set recorded_at = now() - interval '10 years'; select sluice.purge_slots()`)
	f.want(`select schedule from sluice.missed_slots`, "")
}

func TestOverdueSlotsOutlastTheirTiming(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.schedule(n, 'work', every => '1 hour') from unnest('{changed,deleted,paused,punctual,redefined}'::text[]) n;
	        select sluice.schedule('unplanned', 'work', cron => '0 * * * *'), sluice.schedule('once', 'work', at => '2020-01-01Z'),
	               sluice.pause_schedule('paused')`)
	for _, name := range []string{"changed", "deleted", "paused", "redefined"} {
		f.age(name, "6:30")
	}
	f.exec(`update sluice.timetable set plan_after = now() - interval '3 hours' where name = 'unplanned';
	        select sluice.unschedule(n) from unnest('{deleted,once,redefined}'::text[]) n;
	        select sluice.schedule(n, 'work', every => '1 day') from unnest('{changed,paused,punctual,redefined,unplanned}'::text[]) n;
	        select sluice.schedule('once', 'work', at => '2020-01-01Z')`)
	f.run(firing.Config{})
	pgtest.Eventually(t, "a node to record them", func() bool { return f.count(`select count(*) from sluice.former_timing`) == 1 })
	f.await("once", schedule.StateDone)
	f.want(`select schedule, slots, cause from sluice.missed_slots order by 1`,
		"(changed,6,down) (paused,6,paused) (redefined,6,down) (unplanned,3,down)")
	f.want(`select sluice.backfill('changed', '-infinity', 'infinity')`, "(6)")
	f.exec(`update sluice.former_timing set ended_at = now() - interval '10 years'; select sluice.purge_slots()`)
	f.want(`select name from sluice.former_timing`, "")
}

func TestSlotsOfALongPauseMakeOneSpan(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.schedule('fast', 'work', every => '20 ms'), sluice.pause_schedule('fast')`)
	f.run(firing.Config{})
	pgtest.Eventually(t, "slots to pass", func() bool { return f.get("fast").Missed >= 25 })
	f.want(`select cause, until - since = (slots - 1) * interval '20 ms' from sluice.missed_slots`, "(paused,t)")
	f.wantJobs("fast", 0)
}

func TestSlotThatDoesNotSucceedInTimeIsRaisedOnce(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.define_schedule(n, 'work', every => '1 hour', succeed_within => '40 minutes', on_miss => 'tell',
	                                      condition => case when n = 'held' then 'unknown' end)
	        from unnest('{fine,purged,unserved,faulted,paused,held}'::text[]) n`)
	must(t, f.Pause(f.Context(), "", "paused"))
	for _, name := range []string{"fine", "purged", "unserved", "faulted", "paused", "held"} {
		f.age(name, "1:30")
	}
	f.run(firing.Config{})
	f.settle()
	f.exec(`select sluice.finish(array(select id from sluice.job where schedule = 'faulted'), 'faulted', 'no');
	        select sluice.archive(array(select ctid from sluice.job where schedule in ('fine', 'purged')));
	        select sluice.delete_jobs(array(select id from sluice.history where schedule = 'purged'), 100)`)
	f.want(`select name from sluice.schedules where late_slot is not null`, "")

	f.exec(`update sluice.history set finished_at = run_at; update sluice.watched_slot set due_at = now();
	        update sluice.timetable set succeed_within = '1 minute' where name = 'held'`)
	const alerts = `select input ->> 'schedule', input ->> 'cause' from sluice.jobs where capability = 'tell' order by 1`
	pgtest.Eventually(t, "the alerts", func() bool { return f.count(`select count(*) from (`+alerts+`) a`) >= 4 })
	f.exec(`select sluice.judge_slots(), sluice.fire_schedule('faulted')`)
	f.want(alerts, "(faulted,faulted) (held,held) (paused,paused) (unserved,queued)")
	f.want(`select name from sluice.schedules where late_slot is not null order by 1`, "(faulted) (held) (paused) (unserved)")

	f.exec(`select sluice.backfill('paused', '-infinity', 'infinity'), sluice.dismiss_slots('faulted', '-infinity', 'infinity');
	        select sluice.archive(array(select ctid from sluice.job where schedule = 'paused'))`)
	f.want(`select name from sluice.schedules where late_slot is not null order by 1`, "(held) (unserved)")
}
