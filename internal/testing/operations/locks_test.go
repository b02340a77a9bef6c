package operations_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// orphan leaves a job running on a process whose lease has run out, and returns it.
func (d *db) orphan(capability string) int64 {
	d.t.Helper()
	id := d.add(jobs.Request{Capability: capability})
	gone := query[int](d, `
		select sluice.register('gone', '1 ms', jsonb_build_array(jsonb_build_object('worker', $1::text, 'capability', $1::text,
			'backend', 'local', 'priority', 0, 'concurrency', 1, 'terms', '{"timeout": 3600000000000}'::jsonb)), '[]', true, null, '{}', '[]')`, capability)
	d.exec(pgtest.ClaimSQL("$1", `args -> 'job' = $2`), gone, id)
	return id
}

// One transaction calls every public function that writes, and stays open.
func TestOpenTransactionDelaysOnlyWhatItTouched(t *testing.T) {
	d := newDB(t)
	backend, awaited := newOutside()
	stop := d.start(sluice.Config{
		Workers:  []routing.Worker{worker("echo", echo), worker("retired", echo), worker("returning", echo), worker("hang", hang), awaited},
		Backends: []routing.Backend{backend},
	})
	parent := d.succeeded()
	reported := d.reach(d.add(jobs.Request{Capability: "outside"}), jobs.Awaiting).ID
	token := receive(t, backend.tasks).CallbackToken
	stop()

	late := func(r jobs.Request) int64 {
		r.Capability, r.RunAt = "echo", time.Now().Add(year)
		return d.add(r)
	}
	cancelled, replayed, hurried := late(jobs.Request{OrderKey: "touched"}), d.cancelled(1)[0], late(jobs.Request{})
	late(jobs.Request{GroupKey: "touched"})
	d.exec(`select sluice.schedule(name, 'echo', every => '1 second') from unnest('{replaced,fired,paused,deleted}'::text[]) name;
		select sluice.pause('echo'), sluice.pause_worker('retired'), sluice.pause_worker('hang');
		insert into sluice.health (worker, misses, down_since, waits_until, next_probe_at)
		select worker, 5, now(), now() + interval '1 hour', now() from unnest('{retired,hang}'::text[]) worker`)
	d.exec(`select sluice.resume('echo'), sluice.pause('resumed')`)
	tx := d.begin(`
		select sluice.retire('retired'), sluice.retire('returning'), sluice.pause('echo'), sluice.resume('resumed'),
		       sluice.pause_worker('echo'), sluice.resume_worker('hang'), sluice.probe('hang'),
		       sluice.cancel($1), sluice.cancel_group('touched'), sluice.replay($2), sluice.run_now($3), sluice.report($4, 'success'),
		       sluice.schedule('replaced', 'echo', every => '1 hour'), sluice.fire_schedule('fired'),
		       sluice.pause_schedule('paused'), sluice.unschedule('deleted'),
		       (select count(*) from sluice.submit(jsonb_build_array(jsonb_build_object(
		           'capability', 'echo', 'key', 'open', 'order_key', 'line', 'after', jsonb_build_array($5::bigint)))))`,
		cancelled, replayed, hurried, token, parent)

	orphan := d.orphan("echo")
	stop = d.start(sluice.Config{
		Workers: []routing.Worker{worker("echo", echo), worker("returning", echo), worker("hang", hang), awaited}, Backends: []routing.Backend{backend},
		Capabilities: []sluice.Capability{{Name: "echo", Limit: &flow.Limit{Concurrency: 2}}, {Name: "outside", Limit: &flow.Limit{Concurrency: 2}}},
		Schedules: []schedule.Schedule{
			{Name: "replaced", Capability: "echo", Every: time.Hour}, {Name: "untouched", Capability: "echo", Every: time.Second}},
	})
	d.reach(orphan, jobs.Succeeded)
	d.reach(d.add(jobs.Request{Capability: "echo", OrderKey: "line", After: []int64{parent}}), jobs.Succeeded)
	d.reach(d.add(jobs.Request{Capability: "returning"}), jobs.Succeeded)
	d.until(`select exists (select from sluice.jobs where schedule = 'untouched' and state = 'succeeded')`)

	// The new limit counts the job that the transaction holds, and lets one more start.
	d.reach(d.add(jobs.Request{Capability: "outside"}), jobs.Awaiting)
	third := d.add(jobs.Request{Capability: "outside"})
	d.until(`select not sluice.release()`)
	want(t, "the job beyond the limit", query[string](d, `select state from sluice.jobs where id = $1`, third), "held")

	d.serve(worker("another", echo))()
	want(t, "nodes", query[int](d, `select count(*) from sluice.nodes`), 1)

	must(t, tx.Commit(t.Context()))
	d.reach(reported, jobs.Succeeded)
	d.reach(third, jobs.Awaiting)
	d.until(`select array_agg(name) = '{returning}' from sluice.workers where name in ('retired', 'returning')`)
	d.until(`select not exists (select from sluice.health where worker = 'retired')`)
	stop()
}

func TestLockedJobsHoldUpNoneBehindThem(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 300)
	d := &db{t: t, pool: m.pool}
	// Jobs 1 to 3 are parents. Of each kind, more than a page are in the group, and the last is not.
	m.prepare(`select add(3, '{}'), sluice.pause('paused'), add(:n, '{"group_key": "locked", "after": [1]}'), add(1, '{"after": [1]}')`)
	m.release()
	m.prepare(`
		select add(:n, '{"after": [2], "capability": "behind a locked parent"}'), add(1, '{"after": [3]}'),
		       add(:n, '{"group_key": "locked", "order_key": "#"}'), add(1, '{"order_key": "free"}'),
		       add(:n, '{"group_key": "locked", "capability": "paused"}'), add(1, '{"capability": "paused"}');
		select succeed(1, 3), sluice.resume('paused');
		update sluice.job set state = 'cancelled', ended_as = 'cancelled' where id = 2`)
	tx := d.begin(`select from sluice.job where group_key = 'locked' or id = 2 for no key update`)

	d.until(`select not sluice.release() and (select count(*) = 4 from sluice.job where state = 'queued')`)
	must(t, tx.Rollback(t.Context()))
	m.release()
	m.holds(4+3*m.size, `state = 'queued'`)
	m.holds(m.size, `state = 'faulted'`)
}

func TestReleaseThatKeepsFailingStopsNoOther(t *testing.T) {
	d := newDB(t)
	d.exec(`
		select sluice.pause(name), sluice.enqueue(name), sluice.resume(name) from unnest('{broken,echo}'::text[]) name;
		select sluice.enqueue('echo', order_key => 'line');
		alter table sluice.job add constraint refuse check (not has_turn and (capability <> 'broken' or state = 'held'))`)
	node, err := store.Open(store.Config{Base: d.pool.Config()})
	must(t, err)
	defer node.Close()
	_, err = node.Release(t.Context())
	wantError(t, err, "releasing keys")
	wantError(t, err, `releasing capability "broken"`)

	d.serve(worker("echo", echo), worker("broken", echo))
	d.reach(d.add(jobs.Request{Capability: "echo", After: []int64{2}}), jobs.Succeeded)
	d.exec(`alter table sluice.job drop constraint refuse`)
	d.allSucceed()
}
