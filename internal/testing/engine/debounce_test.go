package engine_test

import (
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func edit(input int, wait time.Duration) jobs.Request {
	return jobs.Request{Capability: "work", Input: input, Debounce: jobs.Debounce{Key: "doc", Wait: wait}}
}

func TestTheLastEditWinsAndWaitsAnew(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", echo))
	id := c.add(edit(1, time.Hour))
	first := c.job(id).RunAt
	want(t, "the second edit's job", c.add(edit(2, time.Hour)), id)
	want(t, "it waits anew", c.job(id).NextAt.After(first), true)

	for _, apart := range []jobs.Request{{Tenant: "acme"}, {Capability: "other"}} {
		apart.Debounce = edit(0, time.Hour).Debounce
		want(t, "another tenant or capability shares the job", c.add(apart) == id, false)
	}
	want(t, "an idempotency key shares the job", c.add(jobs.Request{Key: "doc"}) == id, false)

	want(t, "the last edit's job", c.add(edit(3, 0)), id)
	want(t, "the output", string(c.succeeds(id).Output), "3")
	want(t, "the key", c.job(id).DebounceKey, "doc")
	c.wantHistory(id, "enqueued started:a succeeded")
}

func TestMaxWaitBoundsTheDelayWhileEditsNeverPause(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", echo))
	r := edit(0, time.Hour)
	r.Debounce.MaxWait = 300 * time.Millisecond
	id := c.add(r)

	// One of these always has the key locked.
	var producers sync.WaitGroup
	for range 3 {
		producers.Go(func() {
			for got := id; got == id; {
				if err := pgx.BeginFunc(t.Context(), c.pool, func(tx pgx.Tx) (err error) {
					if got, err = c.EnqueueTx(t.Context(), tx, edit(1, time.Hour)); err == nil {
						_, err = tx.Exec(t.Context(), `select pg_sleep(0.02)`)
					}
					return err
				}); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	producers.Wait()
	job := c.succeeds(id)
	want(t, "it was due within max_wait", job.RunAt.Sub(job.CreatedAt) <= 300*time.Millisecond, true)
}

func TestAnEditAfterTheFirstStartGetsARunOfItsOwnAfterThatOne(t *testing.T) {
	c, d := newCluster(t), newDoor()
	flaky := worker("flaky", gives(nil, errors.New("not yet")))
	flaky.Capabilities, flaky.Retry = []string{"flaky"}, outcome.Retry{Delay: time.Hour, MaxDelay: time.Hour}
	c.serve(worker("a", d.run), flaky)

	running := c.add(edit(1, 0))
	receive(t, d.entered)
	c.exec(`select sluice.cancel($1)`, c.add(edit(9, 0)))
	next := c.add(edit(3, 0))
	want(t, "the job that takes a further edit", c.add(edit(2, 0)), next)
	c.until(`select not exists (select from sluice.dependency where status = 'new')`)
	want(t, "the job that it waits for", c.job(next).BlockedBy, running)
	want(t, "the running job's input", string(c.job(running).Input), "1")
	d.open()
	want(t, "the next run's input", string(receive(t, d.entered).Input), "2")
	c.succeeds(next)

	r := edit(1, 0)
	r.Capability = "flaky"
	retrying := c.add(r)
	c.reach(retrying, jobs.Queued, "retry")
	r.Input = 2
	next = c.add(r)
	c.reach(next, jobs.Held, "after")
	c.exec(`select sluice.cancel($1)`, retrying)
	c.reach(next, jobs.Queued, "retry")
	want(t, "the input of a job that waits to retry", string(c.job(retrying).Input), "1")
}

func TestTheKeyOfAnEditThatJoinedAJobIsKept(t *testing.T) {
	c := newCluster(t)
	keyed := func(input int, key string) jobs.Request {
		r := edit(input, time.Hour)
		r.Key = key
		return r
	}
	got, err := c.Submit(t.Context(), keyed(1, "a"), keyed(2, "b"), keyed(9, "b"))
	must(t, err)
	id := got[0].ID
	want(t, "the receipts", fmt.Sprint(got[1:]), fmt.Sprint([]jobs.Receipt{{ID: id}, {ID: id}}))
	got, err = c.Submit(t.Context(), keyed(3, "c"), keyed(9, "c"))
	must(t, err)
	want(t, "a repeat in one call", got[1], jobs.Receipt{ID: id})
	c.add(keyed(4, "d"))
	for _, ending := range []string{`select $1::bigint`, `select sluice.cancel($1)`} {
		c.exec(ending, id)
		for _, key := range []string{"a", "b", "c"} {
			want(t, "the job of a repeat", c.add(keyed(9, key)), id)
		}
		want(t, "the input", string(c.job(id).Input), "4")
	}

	c.exec(`update sluice.setting set keep_cancelled = '0'`)
	c.until(`select not exists (select from sluice.merged_key) from sluice.purge('cancelled')`)
	want(t, "a key is free once its job is gone", c.add(keyed(5, "b")) > id, true)
}

func TestAReplayDoesNotTakeBackADebounceKey(t *testing.T) {
	c := newCluster(t)
	old := c.add(edit(1, time.Hour))
	c.exec(`select sluice.cancel($1)`, old)
	next := c.add(edit(2, time.Hour))
	c.exec(`select sluice.replay($1)`, old)
	want(t, "the job that takes an edit", c.add(edit(3, time.Hour)), next)
	want(t, "the inputs", query[string](c, `select string_agg(input::text, ' ' order by id) from sluice.jobs`), "1 3")
}

func TestNoEditIsLostAmongConcurrentProducersAndStarts(t *testing.T) {
	c := newCluster(t)
	c.exec(`create table doc (id int primary key, version int); insert into doc values (0, 0), (1, 0)`)
	c.serve(worker("a", echo))
	var producers sync.WaitGroup
	for p := range 4 {
		producers.Go(func() {
			for i := range 25 {
				if _, err := c.pool.Exec(t.Context(), `
					with edited as (update doc set version = version + 1 where id = $1 returning *)
					insert into doc select -nextval('sluice.event_id'), s.id
					from edited e, sluice.submit(jsonb_build_object('capability', 'work', 'input', e.version,
					                             'debounce', jsonb_build_object('key', e.id::text, 'wait', '2ms'))) s`, p%2); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Duration(i) * time.Millisecond) //nolint:forbidigo // Edits come both within the wait and after it.
			}
		})
	}
	producers.Wait()
	c.drains()
	want(t, "jobs that ran with another input than their last", query[int](c, `select count(*) from sluice.jobs where output is distinct from input`), 0)
	want(t, "each document's last run", query[string](c, `
		select string_agg(output::text, ' ') from sluice.jobs where id in (select max(id) from sluice.jobs group by debounce_key)`), "50 50")
}

func TestProducersShareOneJobWhateverTheOrderOfTheirKeys(t *testing.T) {
	c := newCluster(t)
	var producers sync.WaitGroup
	for p := range 4 {
		producers.Go(func() {
			if _, err := c.pool.Exec(t.Context(), `
				select sluice.submit(jsonb_agg(jsonb_build_object('capability', 'work', 'debounce', jsonb_build_object('key', n::text, 'wait', '1h'))
				                               order by n * $1::int))
				from generate_series(1, 100) n`, p%2*2-1); err != nil {
				t.Error(err)
			}
		})
	}
	producers.Wait()
	want(t, "jobs and tickets", query[string](c, `select count(*) || ' ' || (select count(*) from sluice.river_job) from sluice.jobs`), "100 100")
}

func TestAnEditCountsOnlyIfItsTransactionCommits(t *testing.T) {
	c := newCluster(t)
	id := c.add(edit(1, 0))
	old := c.begin(pgx.RepeatableRead)
	must(t, old.QueryRow(t.Context(), `select from sluice.jobs`).Scan())
	open := c.begin(pgx.ReadCommitted)
	_, err := c.EnqueueTx(t.Context(), open, edit(2, 0))
	must(t, err)

	c.serve(worker("a", echo))
	c.succeeds(c.add(jobs.Request{}))
	want(t, "attempts while the edit is open", c.job(id).Attempts, 0)
	must(t, open.Rollback(t.Context()))
	want(t, "the output", string(c.succeeds(id).Output), "1")

	_, err = c.EnqueueTx(t.Context(), old, edit(3, 0))
	want(t, fmt.Sprintf("an edit from a snapshot before the start is to be retried (%v)", err), sqlstate.Is(err, "40001"), true)
}

func TestAHeldJobTakesAnEditAndWaitsAnew(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.pause('work')`)
	c.start(sluice.Config{Workers: []routing.Worker{worker("a", echo)}, Capabilities: []sluice.Capability{{Name: "work", Limit: &flow.Limit{Concurrency: 1}}}})
	r := edit(1, 0)
	r.OrderKey = "doc"
	id := c.add(r)
	c.reach(id, jobs.Held, "paused")
	c.add(edit(2, time.Hour))
	c.exec(`select sluice.resume('work')`)
	c.succeeds(c.add(jobs.Request{}))
	want(t, "attempts before it is due", c.job(id).Attempts, 0)
	c.add(edit(3, 0))
	want(t, "the output", string(c.succeeds(id).Output), "3")
}

func TestEditsOfOneCallShareAJobThatCanBeAParent(t *testing.T) {
	c := newCluster(t)
	repeat, last := edit(9, time.Hour), edit(2, time.Hour)
	repeat.Key, last.Ref, last.StartBy = "k", "doc", time.Unix(4e9, 0)
	known := c.add(jobs.Request{Key: "k"})
	call := []jobs.Request{edit(1, time.Hour), {Capability: "other"}, last, repeat, {Capability: "child", AfterRefs: []string{"doc"}}}
	for _, created := range []bool{true, false} {
		got, err := c.Submit(t.Context(), call...)
		must(t, err)
		doc := c.job(got[0].ID)
		want(t, "the first edit", got[0].Created, created)
		want(t, "the last edit", got[2], jobs.Receipt{ID: doc.ID})
		want(t, "a duplicate", got[3], jobs.Receipt{ID: known})
		want(t, "the input", string(doc.Input), "2")
		want(t, "the parent", c.job(got[4].ID).After[0], doc.ID)
		want(t, "the deadline", query[int64](c, `select sum(extract(epoch from start_by))::bigint from sluice.start_deadline`), call[2].StartBy.Unix())
		call[2].StartBy = time.Unix(5e9, 0)
	}
}

func TestRetentionTakesADebounceKeyWithItsLatestJob(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.cancel($1)`, c.add(edit(1, time.Hour)))
	waiting := c.add(edit(2, time.Hour))
	c.start(sluice.Config{Retention: sluice.Retention{Cancelled: time.Millisecond}})
	c.until(`select count(*) = 1 from sluice.jobs`)
	want(t, "the job that takes an edit", c.add(edit(3, time.Hour)), waiting)
	c.exec(`select sluice.cancel($1)`, waiting)
	c.until(`select not exists (select from sluice.debounce)`)
}
