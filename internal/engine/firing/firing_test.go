package firing_test

import (
	"context"
	"crypto/rand"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

const waitingOnLocks = `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`

func TestEachSlotMakesOneJobAcrossRunnersWithoutDrift(t *testing.T) {
	f := setUp(t)
	for range 3 {
		f.join("node", firing.Config{})
	}
	const every, fires = 20 * time.Millisecond, 40
	f.put(schedule.Schedule{Name: "s", Every: every, MaxFires: fires, Misfire: schedule.MisfireCatchUp})
	status := f.await("s", schedule.StateDone)
	f.wantJobs("s", fires)
	for i, slot := range f.slots("s") {
		if want := status.CreatedAt.Add(time.Duration(i+1) * every); !slot.Equal(want) {
			t.Fatalf("job %d is for %v, want %v", i, slot, want)
		}
	}
	if early := f.count(`select count(*) from sluice.jobs where created_at < run_at`); early != 0 {
		t.Errorf("%d jobs were made before their slots", early)
	}
}

// A node's clock decides nothing, so all that one which lags or is set back can do is repeat an old decision.
func TestRepeatedDecisionFiresNoSlotTwice(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "s", Every: time.Hour})
	for range 2 {
		f.exec(`select sluice.advance_schedules(jsonb_build_array(jsonb_build_object(
		            'id', id, 'version', 0, 'verdict', 'advance', 'slots', array[now()], 'next', now() + '1 hour')))
		        from sluice.timetable`)
		f.wantJobs("s", 1)
	}
}

func TestWeeklyScheduleFiresWeeklyThoughRestartedDaily(t *testing.T) {
	f := setUp(t)
	config := firing.Config{Declared: []schedule.Schedule{{Name: "s", Capability: "work", Every: 7 * 24 * time.Hour}}}
	for day := range 9 {
		stop := f.run(config)
		f.settle()
		stop()
		f.wantJobs("s", day/7)
		f.age("s", "24 hours")
	}
}

func TestOutageGoesByTheMisfirePolicy(t *testing.T) {
	f := setUp(t)
	want := map[schedule.Misfire]int{schedule.MisfireOnce: 1, schedule.MisfireSkip: 0, schedule.MisfireCatchUp: 1000}
	for policy := range want {
		f.put(schedule.Schedule{Name: string(policy), Every: time.Hour, Misfire: policy})
		f.age(string(policy), "9000 hours 30 minutes")
	}
	f.run(firing.Config{})
	for policy, jobs := range want {
		pgtest.Eventually(t, "the missed slots to pass", func() bool {
			s := f.get(string(policy))
			return s.NextFireAt.After(s.CreatedAt)
		})
		f.wantJobs(string(policy), jobs)
	}
}

func TestOverlapPolicies(t *testing.T) {
	f := setUp(t)
	for _, policy := range []schedule.Overlap{schedule.OverlapAllow, schedule.OverlapSkip, schedule.OverlapQueue} {
		f.put(schedule.Schedule{Name: string(policy), Every: time.Hour, Misfire: schedule.MisfireCatchUp, Overlap: policy})
		f.age(string(policy), "3 hours")
	}
	f.run(firing.Config{})
	f.settle()
	f.exec(`select sluice.release()`)
	for name, want := range map[string][2]int{"allow": {3, 3}, "skip": {1, 1}, "queue": {3, 1}} {
		f.wantJobs(name, want[0])
		if ready := f.count(`select count(*) from sluice.jobs where schedule = $1 and state = 'queued'`, name); ready != want[1] {
			t.Errorf("%s has %d jobs ready, want %d", name, ready, want[1])
		}
	}

	f.exec(`select sluice.cancel(id) from sluice.jobs where schedule = 'skip'`)
	f.age("skip", "1 hour")
	f.settle()
	f.wantJobs("skip", 2)
}

func TestBadScheduleShowsWhyAndHoldsUpNoOther(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.schedule('cron', 'work', cron => '0 0 25 * * ?'), sluice.schedule('zone', 'work', at => now(), zone => 'Mars'),
	               sluice.schedule('never', 'work', cron => '0 0 30 2 *'), sluice.schedule('refused', 'work', at => now())`)
	f.exec(`select sluice.schedule('good' || n, 'work', at => now() - n * interval '1 ms') from generate_series(1, 20) n`)
	f.exec(`alter table sluice.job add constraint picky check (schedule <> 'refused')`)
	f.run(firing.Config{})
	f.settle()
	for name, want := range map[string]string{
		"cron": "invalid: cron expression", "zone": "invalid: unknown time zone", "never": "invalid: cron expression", "refused": "active: its job was refused",
	} {
		if s := f.get(name); !strings.HasPrefix(string(s.State)+": "+s.Reason, want) {
			t.Errorf("%s is %s: %s, want %s", name, s.State, s.Reason, want)
		}
	}
	if good := f.count(`select count(*) from sluice.jobs where schedule like 'good%'`); good != 20 {
		t.Errorf("%d of the 20 good schedules fired", good)
	}

	f.exec(`alter table sluice.job drop constraint picky`)
	f.await("refused", schedule.StateDone)
	f.wantJobs("refused", 1)
}

func TestLockedSchedulesAreSkippedAndThenFire(t *testing.T) {
	f := setUp(t)
	// More than a batch of them, at the head of the line.
	f.exec(`select sluice.schedule('s' || n, 'work', at => $1) from generate_series(1, 600) n`, longAgo)
	tx := f.begin()
	_, err := tx.Exec(t.Context(), `select sluice.unschedule(name) from sluice.schedules`)
	must(t, err)
	f.run(firing.Config{Declared: []schedule.Schedule{{Name: "s1", Capability: "work", At: longAgo}}})
	f.settle()
	f.wantJobs("s1", 0)

	must(t, tx.Rollback(t.Context()))
	pgtest.Eventually(t, "all to fire", func() bool {
		return f.count(`select count(*) from sluice.jobs where schedule like 's%'`) == 600 && f.get("s1").Declared
	})
}

// stallFiring starts a runner, and returns when it is midway through firing s, with what lets it go on.
func (f fixture) stallFiring() (release func()) {
	f.put(schedule.Schedule{Name: "s", At: longAgo, GroupKey: "g"})
	tx := f.begin()
	_, err := tx.Exec(f.Context(), `lock table sluice.river_job`)
	must(f, err)
	f.run(firing.Config{})
	pgtest.Eventually(f, "the firing to begin", func() bool { return f.count(waitingOnLocks) > 0 })
	return func() { must(f, tx.Rollback(f.Context())) }
}

func TestGroupCancelledMidFiringLeavesNoLiveJob(t *testing.T) {
	f := setUp(t)
	release := f.stallFiring()
	cancelled := make(chan error, 1)
	go func() {
		_, err := f.pool.Exec(t.Context(), `select sluice.cancel_group('g')`)
		cancelled <- err
	}()
	pgtest.Eventually(t, "the cancel to wait", func() bool { return f.count(waitingOnLocks) > 1 })
	release()
	must(t, <-cancelled)
	if left := f.count(`select (select count(*) from sluice.jobs where state <> 'cancelled') + count(*) from sluice.schedules`); left != 0 {
		t.Errorf("%d live jobs and schedules are left", left)
	}
}

func TestConnectionCutMidFiringLeavesNothingBlocked(t *testing.T) {
	f := setUp(t)
	release := f.stallFiring()
	f.exec(`select pg_terminate_backend(pid, 60000) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`)
	release()
	f.await("s", schedule.StateDone)
	f.wantJobs("s", 1)
}

// deafConn drops what it is asked to send once silent is set.
type deafConn struct {
	net.Conn
	silent *atomic.Bool
}

func (c deafConn) Write(p []byte) (int, error) {
	if c.silent.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func TestSilentConnectionIsGivenUp(t *testing.T) {
	f := setUp(t)
	var silent atomic.Bool
	config := f.pool.Config()
	dial := config.ConnConfig.DialFunc
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil || silent.Load() {
			return conn, err
		}
		return deafConn{conn, &silent}, nil
	}
	f.runOn(config, firing.Config{})
	f.settle()

	silent.Store(true)
	f.put(schedule.Schedule{Name: "s", At: longAgo})
	f.await("s", schedule.StateDone)
	f.wantJobs("s", 1)
}

func TestCatchUpOfLargeInputsCommitsInParts(t *testing.T) {
	f := setUp(t)
	noise := make([]byte, 750_000) // a megabyte once encoded, which does not compress
	_, _ = rand.Read(noise)
	f.put(schedule.Schedule{Name: "s", Input: noise, Every: time.Hour, MaxFires: 12, Misfire: schedule.MisfireCatchUp})
	f.age("s", "40 hours")
	f.run(firing.Config{})
	f.await("s", schedule.StateDone)
	f.wantJobs("s", 12)
	if commits := f.count(`select count(distinct xmin::text) from sluice.job`); commits != 2 {
		t.Errorf("the jobs were made in %d transactions, want 2", commits)
	}
}

func TestFiredJobStartsOutLikeAnEnqueuedOne(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.pause('gated')`)
	f.exec(`select sluice.schedule(c || o, c, '7', at => $1, priority => 3, group_key => 'g', overlap => o, order_key => nullif(o, 'allow')),
	               sluice.enqueue(c, '7', run_at => $1, priority => 3, group_key => 'g', order_key => nullif(o, 'allow'))
	        from unnest('{open,gated}'::text[]) c, unnest('{allow,queue}'::text[]) o`, longAgo)
	f.run(firing.Config{})
	f.settle()
	pairs := f.count(`
		select count(*) from (
			select from sluice.job j left join sluice.river_job r on r.id = j.ticket
			where j.group_key = 'g'
			group by to_jsonb(j) - '{id,created_at,ticket,enqueued_event,secret,schedule}'::text[],
			         r.queue, r.priority, r.scheduled_at, r.args - 'job'
			having count(*) = 2) alike`)
	if pairs != 4 {
		t.Errorf("%d of 4 fired jobs match their enqueued twins", pairs)
	}
}
