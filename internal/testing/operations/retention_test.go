package operations_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const year = 365 * 24 * time.Hour

// age moves jobs back in time.
func (d *db) age(by time.Duration, ids ...int64) {
	d.t.Helper()
	const earlier = ` set created_at = created_at - $1::interval, finished_at = finished_at - $1::interval where id = any($2)`
	// A node may move a job to the history between the two.
	moved := query[[]int64](d, `with aged as (update sluice.job`+earlier+` returning id) select array(select unnest($2) except select id from aged)`, by, ids)
	d.exec(`update sluice.history`+earlier, by, moved)
}

// cancelled makes n jobs that were cancelled just now.
func (d *db) cancelled(n int) []int64 {
	d.t.Helper()
	ids := query[[]int64](d, `select array_agg(sluice.enqueue('never', group_key => 'doomed')) from generate_series(1, $1)`, n)
	d.exec(`select sluice.cancel_group('doomed')`)
	return ids
}

func (d *db) succeeded() int64 {
	d.t.Helper()
	return d.reach(d.add(jobs.Request{Capability: "echo"}), jobs.Succeeded).ID
}

func (d *db) kept(ids ...int64) int {
	d.t.Helper()
	return query[int](d, `select count(*) from sluice.jobs where id = any($1)`, ids)
}

func (d *db) gone(ids ...int64) {
	d.t.Helper()
	d.until(`select not exists (select from sluice.jobs where id = any($1))`, ids)
}

// passOver waits until a node's retention has been past every succeeded job that is over a year old.
func (d *db) passOver() {
	d.t.Helper()
	marker := d.succeeded()
	d.age(year, marker)
	d.gone(marker)
}

func TestEachFinalStateIsKeptForItsOwnPeriod(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	backend, awaited := newOutside()
	d.start(sluice.Config{
		Workers: []routing.Worker{worker("echo", echo), worker("hang", hang), awaited}, Backends: []routing.Backend{backend},
		Retention: sluice.Retention{Succeeded: 2 * time.Hour, Cancelled: 4 * time.Hour, Faulted: 6 * time.Hour},
	})
	reported := func(o outcome.Outcome, ending jobs.State) int64 {
		id := d.add(jobs.Request{Capability: "outside"})
		must(t, d.Report(t.Context(), receive(t, backend.tasks).CallbackToken, o))
		return d.reach(id, ending).ID
	}
	var young, old []int64
	for period, end := range map[time.Duration]func() int64{
		2 * time.Hour: func() int64 { return reported(outcome.Success{}, jobs.Succeeded) },
		4 * time.Hour: func() int64 { return d.cancelled(1)[0] },
		6 * time.Hour: func() int64 { return reported(outcome.Fail("no"), jobs.Faulted) },
	} {
		inside, past := end(), end()
		d.age(period-time.Hour, inside)
		d.age(period+time.Hour, past)
		young, old = append(young, inside), append(old, past)
	}
	unfinished := []int64{
		d.add(jobs.Request{Capability: "nobody"}),
		d.add(jobs.Request{Capability: "echo", RunAt: time.Now().Add(year)}),
		d.reach(d.add(jobs.Request{Capability: "hang"}), jobs.Running).ID,
		d.reach(d.add(jobs.Request{Capability: "outside"}), jobs.Awaiting).ID,
	}
	d.age(2*year, unfinished...)

	d.gone(old...)
	d.passOver()
	want(t, "jobs within their period", d.kept(young...), 3)
	want(t, "unfinished jobs", d.kept(unfinished...), 4)
	const remains = `select (select count(*) from sluice.event where job_id = any($1)) + (select count(*) from sluice.outside_report where job_id = any($1))`
	want(t, "events and reports of deleted jobs", query[int](d, remains, old), 0)
	want(t, "events and reports of kept jobs", query[int](d, remains, young) > 0, true)
}

func TestKeyIsFreeOnceItsJobIsDeleted(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	d.serve(worker("echo", echo))
	request := jobs.Request{Capability: "echo", Key: "order-7"}
	first := d.reach(d.add(request), jobs.Succeeded).ID
	want(t, "while it is kept", d.add(request), first)
	d.age(year, first)
	d.gone(first)
	want(t, "a new job", d.add(request) > first, true)
}

func TestRetentionWorksInBatchesAndGetsPastWhatItMustKeep(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	d.exec(`create table batch as select pg_current_xact_id() as xact limit 0;
		create function note() returns trigger language plpgsql as 'begin insert into public.batch values (pg_current_xact_id()); return null; end';
		create trigger note after delete on sluice.history for each row execute function note()`)
	ids := d.cancelled(3600)
	needed, spare := ids[:1100], ids[1100:]
	d.add(jobs.Request{Capability: "never", After: needed})
	// With one end time for all, only the id can tell the pages apart.
	d.exec(`update sluice.job set finished_at = '2001-01-01' where id = any($1)`, ids)

	d.start(sluice.Config{Name: "a"})
	d.start(sluice.Config{Name: "b"})
	d.gone(spare...)
	want(t, "parents", d.kept(needed...), len(needed))
	// A page holds 1,000 jobs, and 100 of the parents if a node comes to it from the beginning.
	if largest := query[int](d, `select max(n) from (select count(*) as n from batch group by xact) b`); largest < 900 || largest > 1000 {
		t.Errorf("the largest batch has %d jobs, want 900 to 1000", largest)
	}
}

func TestRetentionDoesNotWalkAgainOverWhatItMustKeep(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 2500)
	m.prepare(`select add(:n, '{"group_key": "g"}'), add(:n, '{"group_key": "g", "capability": "long"}'), add(1, '{"group_key": "g"}');
		select add(1, jsonb_build_object('after', array(select generate_series(1, :n)), 'after_mode', 'ended')), sluice.cancel_group('g');
		select serve('books', 1, '[{"name": "long", "retention.cancelled": 3600000000}]')`)
	m.purge("cancelled")
	m.holds(2*m.size+1, `true`)
	m.prepare(`create function jobs_read() returns bigint language sql
		return (select sum(idx_tup_fetch + seq_tup_read) from pg_stat_xact_user_tables where relname in ('history', 'job', 'spared'));
		create function sweep() returns bigint language plpgsql as $$
		declare
			before constant bigint := jobs_read();
		begin
			perform sluice.purge('cancelled');
			return jobs_read() - before;
		end $$`)
	m.counts(0, `select sweep() / 10`)

	m.release()
	m.prepare(`select succeed(2 * :n + 2, 2 * :n + 2)`)
	m.purge("cancelled")
	m.holds(0, `id <= :n`)
	m.holds(m.size, `capability = 'long'`)
	m.prepare(`delete from sluice.declaration where setting = 'retention.cancelled'`)
	m.purge("cancelled")
	m.holds(1, `true`)
	m.counts(0, `select count(*) from sluice.spared`)
}

func TestCapabilityKeepsItsJobsForTheLongestOfItsOwnPeriods(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	node := func(name string, periods map[string]time.Duration) (stop func()) {
		config := sluice.Config{Name: name, Workers: []routing.Worker{worker(name, echo)}}
		for capability, period := range periods {
			config.Capabilities = append(config.Capabilities, sluice.Capability{Name: capability, Retention: sluice.Retention{Cancelled: period}})
		}
		return d.start(config)
	}
	ended := func(capability string, ago time.Duration) int64 {
		id := d.add(jobs.Request{Capability: capability})
		d.exec(`select sluice.cancel($1)`, id)
		d.age(ago, id)
		return id
	}
	stop := node("books", map[string]time.Duration{"long": 2 * year})
	node("echo", map[string]time.Duration{"long": time.Minute, "short": time.Hour})
	long := ended("long", year)
	young := []int64{long, ended("short", time.Minute), ended("usual", 2*time.Hour)}
	d.gone(ended("long", 3*year), ended("short", 2*time.Hour), ended("usual", year))
	want(t, "jobs within their periods", d.kept(young...), 3)

	stop()
	d.exec(`update sluice.declarer set left_at = now() - interval '1 day' where node = 'books'; select sluice.end_declarations()`)
	d.gone(ended("usual", year))
	want(t, "while its node is away", d.kept(long), 1)
	node("books", nil)
	d.gone(long)
}

func TestParentStaysWhileAChildMayStillRunOrBeReplayed(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	d.serve(worker("echo", echo))
	parent := d.succeeded()
	child := d.add(jobs.Request{Capability: "child", After: []int64{parent}})
	d.age(2*year, parent)
	d.passOver()
	want(t, "the parent of a waiting child", d.kept(parent), 1)

	d.serve(worker("child", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt == 1 {
			return outcome.Fail("not yet"), nil
		}
		return countParents(ctx, task)
	}))
	d.reach(child, jobs.Faulted)
	d.passOver()
	want(t, "the parent of a faulted child", d.kept(parent), 1)

	d.exec(`select sluice.replay($1)`, child)
	want(t, "parents that the replay read", string(d.reach(child, jobs.Succeeded).Output), "1")
	d.gone(parent)
	want(t, "the child", d.kept(child), 1)
	want(t, "dependencies", query[int](d, `select count(*) from sluice.dependency`), 0)
}

func TestChainOfDeadJobsGoesFromItsEnd(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	d.serve()
	parent := d.cancelled(1)[0]
	child := d.reach(d.add(jobs.Request{Capability: "never", After: []int64{parent}}), jobs.Faulted).ID
	d.age(year, parent, child)
	d.gone(parent, child)
	want(t, "dependencies", query[int](d, `select count(*) from sluice.dependency`), 0)
}

func TestEnqueueThatNamesAParentFirstKeepsIt(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	d.serve(worker("echo", echo), worker("child", countParents))
	parent := d.succeeded()
	tx := d.begin(`select sluice.enqueue('child', key => 'late', after => array[$1::bigint])`, parent)
	d.age(2*year, parent)
	d.passOver()
	must(t, tx.Commit(t.Context()))
	child := query[int64](d, `select id from sluice.jobs where key = 'late'`)
	want(t, "parents read", string(d.reach(child, jobs.Succeeded).Output), "1")
}

func TestEnqueueThatNamesAParentBeingDeletedIsRefused(t *testing.T) {
	d := newDB(t)
	parent := d.cancelled(1)
	d.age(year, parent...)
	purge := d.begin(`select sluice.purge('cancelled')`)
	refused := make(chan error, 1)
	go func() { refused <- errorOf(d.Enqueue(t.Context(), jobs.Request{Capability: "child", After: parent})) }()
	d.until(`select exists (select from pg_stat_activity where $1 = any(pg_blocking_pids(pid)))`, int(purge.Conn().PgConn().PID()))
	must(t, purge.Commit(t.Context()))

	err := receive(t, refused)
	wantError(t, err, "does not exist")
	want(t, "the request's fault", errors.Is(err, jobs.ErrInvalid), true)
	want(t, "jobs", query[int](d, `select count(*) from sluice.jobs`), 0)
}

func TestReplayThatComesFirstKeepsItsJob(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	ids := d.cancelled(2)
	d.age(year, ids...)
	tx := d.begin(`select sluice.replay($1)`, ids[0])
	d.serve(worker("never", echo))
	d.gone(ids[1])
	must(t, tx.Commit(t.Context()))
	d.reach(ids[0], jobs.Succeeded)
}

func TestRetentionRacingEnqueuesLeavesNoChildWithoutItsParent(t *testing.T) {
	d := newDB(t)
	parents := d.cancelled(200)
	due, purged := make(chan struct{}), make(chan error, 1)
	go func() {
		var errs error
		for range due {
			errs = errors.Join(errs, d.try(`select sluice.purge('cancelled')`))
		}
		purged <- errs
	}()
	var named []int64
	for _, parent := range parents {
		d.age(year, parent)
		due <- struct{}{}
		if _, err := d.Enqueue(t.Context(), jobs.Request{Capability: "child", After: []int64{parent}}); err == nil {
			named = append(named, parent)
		} else {
			wantError(t, err, "does not exist")
		}
	}
	close(due)
	must(t, receive(t, purged))
	want(t, "parents", d.kept(parents...), len(named))
	want(t, "children with their parent", query[int](d, `select count(*) from sluice.jobs c join sluice.jobs p on array[p.id] = c.after`), len(named))
}
