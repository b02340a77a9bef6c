package doctor_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// until waits for a condition in SQL.
func (p *patient) until(condition string) {
	p.t.Helper()
	pgtest.Eventually(p.t, condition, func() (holds bool) {
		must(p.t, p.Pool.QueryRow(p.t.Context(), `select (`+condition+`) is true`).Scan(&holds))
		return holds
	})
}

// busy returns a worker of the capability of its own name, whose attempts never end.
func busy(name string, concurrency int) routing.Worker {
	return routing.Worker{
		Name: name, Capabilities: []string{name}, Concurrency: concurrency, Timeout: time.Hour,
		Function: local.Func(func(ctx context.Context, _ any) (outcome.Outcome, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		}),
	}
}

// away returns a worker that is unavailable until it is back.
func away(name string, back *atomic.Bool) routing.Worker {
	return routing.Worker{Name: name, Capabilities: []string{name}, Function: local.Func(func(context.Context, any) (outcome.Outcome, error) {
		if back.Load() {
			return outcome.Success{}, nil
		}
		return nil, outcome.Unavailable(errors.New("connection refused"))
	})}
}

func TestNoNodeAtAllIsUrgentOnceThereHaveBeenWorkers(t *testing.T) {
	p := newPatient(t)
	p.finds("nodes", "note: no node is running*=> start one")
	stop := p.start(sluice.Config{Workers: workers(time.Minute, 1)})
	p.finds("nodes")
	stop()
	p.finds("nodes", "urgent: no node is running")
}

func TestDatabaseThatRefusesWritesIsUrgent(t *testing.T) {
	p := newPatient(t)
	p.finds("writes")
	p.until(`select count(*) = 0 from sluice.capabilities`)
	p.exec(`create function public.full_disk() returns trigger language plpgsql as $$ begin raise disk_full using message = 'no space left'; end $$;
		create trigger full_disk before insert on sluice.limit_pause execute function public.full_disk()`)
	p.finds("writes", "urgent: the database refuses writes*no space left")
	p.exec(`alter database ` + p.Pool.Config().ConnConfig.Database + ` set default_transaction_read_only = on`)
	p.Pool.Reset()
	p.finds("writes", "urgent: the database is read-only*=> point database.url at the primary")
}

// The node here holds a lease and does nothing else.
func TestRule14DueWorkThatIsNotMovingIsUrgent(t *testing.T) {
	p := newPatient(t)
	p.exec(`
		select sluice.register('idle', '1 hour', jsonb_agg(jsonb_build_object('worker', c, 'capability', c, 'backend', 'local',
			'tenants', '[]'::jsonb, 'priority', 0, 'concurrency', 5, 'terms', '{"timeout": 1000000000}'::jsonb)), '[]', true, null, '{}', '[]')
		from unnest('{a,b,c,d,e,f,g}'::text[]) c;
		insert into sluice.capability (name, concurrency) values ('e', 1);
		select sluice.enqueue('a'), sluice.enqueue('b'), sluice.enqueue('c'), sluice.enqueue('d', order_key => 'k'),
		       sluice.enqueue('e'), sluice.enqueue('f'), sluice.enqueue('g');
		` + pgtest.ClaimSQL(`(select id from sluice.process)`, `args ->> 'capability' in ('b', 'c')`) + `;
		update sluice.job set state = 'running', worker = 'c', backend = 'local', started_at = now() - interval '1 minute', terms = (select min(id) from sluice.terms)
		where capability = 'c';
		update sluice.river_job set state = 'scheduled' where args ->> 'capability' = 'f';
		select sluice.hold_unserved('{7}', 0)`)
	p.finds("stuck",
		`urgent: work of "a" is not moving: job 1*no node claims it, though a worker has room`,
		`urgent: work of "b"*node "idle" has claimed it and does not start it`,
		`urgent: work of "c"*on node "idle" is past its timeout`,
		`urgent: work of "d"*it is held`, `urgent: work of "e"*it is held`,
		`urgent: work of "f"*no node has put it in a queue`, `urgent: work of "g"*it is held`)
}

func TestWorkThatWaitsForAReasonIsNotStuck(t *testing.T) {
	p := newPatient(t)
	capped, metered := busy("capped", 5), busy("metered", 5)
	capped.Limit.Concurrency, metered.Limit.Rate = 1, routing.Rate{Starts: 1, Per: time.Hour}
	p.start(sluice.Config{
		ShutdownGrace: time.Millisecond,
		Workers: []routing.Worker{
			busy("long", 1), capped, metered, busy("out", 5), away("down", new(atomic.Bool)),
			busy("paused", 5), busy("limited", 5), busy("rated", 5), busy("shared", 5), busy("fair", 1), busy("chained", 5),
		},
		Capabilities: []sluice.Capability{
			{Name: "limited", Limit: &flow.Limit{Concurrency: 1}}, {Name: "rated", Limit: &flow.Limit{Rate: flow.Rate{Starts: 1, Per: time.Hour}}},
			{Name: "shared", Limit: &flow.Limit{PerTenant: 1}}, {Name: "fair", Limit: &flow.Limit{Fair: true}},
		},
	})
	p.exec(`select sluice.pause('paused'), sluice.pause_worker('out')`)
	p.exec(`
		select sluice.enqueue(c) from unnest('{long,capped,metered,out,down,paused,limited,rated,shared,fair,nobody}'::text[]) c, generate_series(1, 6);
		select sluice.enqueue('chained', after => array[sluice.enqueue('chained', order_key => 'k')]), sluice.enqueue('chained', order_key => 'k'),
		       sluice.enqueue('chained', run_at => now() + interval '1 hour')`)
	p.until(`select count(*) = 8 from sluice.jobs where state = 'running'`)
	p.until(`select down_since is not null from sluice.workers where name = 'down'`)
	p.finds("stuck")

	p.Patience = 0
	p.finds("workers", `urgent: worker "down"`, `note: worker "out" is paused*workers resume 'out'`,
		`note: jobs of "capped"*worker_limit*concurrency 1*=>*raise the worker's limit`, `note: jobs of "metered"*rate 1`)
}

func TestWorkerThatIsDownIsUrgentAfterAWhile(t *testing.T) {
	p := newPatient(t)
	var back atomic.Bool
	p.start(sluice.Config{Workers: []routing.Worker{away("it's", &back)}})
	p.exec(`select sluice.enqueue('it''s') from generate_series(1, 6)`)
	p.finds("workers", `note: worker "it's" is down since 2*next tried*connection refused*=>*workers probe 'it'\''s'`)
	p.Patience = 0
	p.finds("workers", `urgent: worker "it's" is down`)
	back.Store(true)
	p.exec(`select sluice.probe('it''s')`)
	p.finds("workers")
}

func TestStrandedScheduleIsUrgentUntilItIsResumed(t *testing.T) {
	p := newPatient(t)
	p.exec(`
		select sluice.schedule('ended', 'read', every => '1 second', end_at => now() + interval '5 hours'),
		       sluice.schedule('fired', 'read', every => '1 second', overlap => 'skip'),
		       sluice.schedule('skipped', 'read', cron => '* * * * * ?', misfire => 'skip'),
		       sluice.schedule('sound', 'read', cron => '0 0 0 1 1 ? 2090'), sluice.schedule('sound too', 'read', every => '30 days'),
		       sluice.schedule('sound later', 'read', every => '1 second', start_at => now() + interval '1 day');
		-- This is what a node leaves while the clock is a day ahead.
		update sluice.timetable set next_fire_at = date_trunc('second', now() + interval '1 day') where name in ('fired', 'skipped');
		update sluice.timetable set last_fire_at = now() + interval '4 hours', fired = 1 where name in ('fired', 'ended');
		update sluice.timetable set state = 'done', next_fire_at = null where name = 'ended';
		select sluice.fire_slots(array[id], array[last_fire_at]) from sluice.timetable where name = 'fired'`)
	p.start(sluice.Config{Workers: workers(time.Minute, 1)})
	p.finds("schedules", `urgent: schedule "ended"*stranded*it has ended`,
		"urgent: schedule \"fired\"*stranded*it waits until*`scheduler schedules resume 'fired' --tenant 'default'`", `urgent: schedule "skipped"`)

	p.exec(`select sluice.resume_schedule(name) from sluice.schedules`)
	p.until(`select array_agg(distinct schedule) = '{ended,fired,skipped}' from sluice.jobs where state = 'succeeded'`)
	p.until(`select state = 'cancelled' from sluice.jobs where id = 1`)
	p.until(`select next_fire_at = created_at + interval '720 hours' from sluice.schedules where name = 'sound too'`)
	p.finds("schedules")
}

func TestScheduleThatLiveNodesDoNotFireIsUrgent(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.register('idle', '1 hour', '[]', '[]', true, null, '{}', '[]'), sluice.schedule('a', 'read', at => now() - interval '1 minute')`)
	p.finds("schedules")
	p.exec(`select sluice.schedule('b', 'read', at => now() - interval '2 hours')`)
	p.finds("schedules", `urgent: schedule "b"*is 2h0m*late: no node has fired it`)
}
