package engine_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// byHand is a cluster with no node, whose test plays the node's part.
type byHand struct{ *cluster }

func newByHand(t *testing.T) byHand {
	c := byHand{newCluster(t)}
	c.exec(`select sluice.register('hand', '1 hour', '[{"worker": "w", "capability": "work", "backend": "local", "priority": 0,
		"concurrency": 100, "terms": {}}]', '[]', true, null, '{}', '[]', '{"declared": {"concurrency": 1}}')`)
	return c
}

// submit adds a job for each list of limits.
func (c byHand) submit(limits ...string) {
	c.t.Helper()
	for _, l := range limits {
		c.exec(`select sluice.submit(jsonb_build_object('capability', 'work', 'limits', $1::text::jsonb))`, "["+l+"]")
	}
}

// step releases and starts whatever it can.
func (c byHand) step() {
	c.t.Helper()
	c.exec(`select setval('sluice.limit_rewind', 0), sluice.release()`)
	c.exec(`select count(*) from sluice.serving s, (select array_agg(id) as ids, array_agg(ticket) as tickets from sluice.job where state = 'queued') j,
		sluice.start_attempts(s.process, s.worker, s.backend, s.terms, '{work}', j.ids, j.tickets)`)
}

// runs checks which jobs are running once all that can have started.
func (c byHand) runs(ids string) {
	c.t.Helper()
	c.step()
	c.step()
	want(c.t, "running", query[string](c.cluster, `select array(select id from sluice.job where state = 'running' order by id)::text`), ids)
}

func (c byHand) end(ids string) {
	c.t.Helper()
	c.exec(`select sluice.succeed(array_agg(id), array_agg(ticket), '{}') from sluice.job where id = any($1::text::bigint[])`, ids)
}

func (c byHand) waits(id int64, reason string) {
	c.t.Helper()
	want(c.t, "the reason", c.job(id).Reason, reason)
}

func TestKeysGrantAllOrNoneInOrderAndByCost(t *testing.T) {
	c := newByHand(t)
	const a, b = `{"name": "api", "key": "a"}`, `{"name": "api", "key": "b"}`
	c.exec(`select sluice.set_limit('api', concurrency => 3)`)
	c.submit(a, `{"name": "api", "key": "a", "cost": 3}`, a, b, `{"name": "declared"}`, b+`, {"name": "declared"}`, b, `{"name": "later"}`)
	c.runs("{1,4,5,7}")
	c.waits(3, `limit: waiting under "api", key "a": concurrency 3`)
	c.waits(6, `limit: waiting under "declared", key "": concurrency 1`)
	c.waits(8, `limit: "later" is unknown: declare it, or call sluice.set_limit`)
	const usage = `select string_agg(concat_ws(' ', name, key, in_use, waiting, source), ', ' order by name, key) from sluice.limits where key is not null`
	want(t, "usage", query[string](c.cluster, usage), "api a 1 2 set, api b 2 0 set, declared  1 1 declared, later  0 1")

	c.end("{1,5}")
	c.exec(`select sluice.set_limit('later', concurrency => 1)`)
	c.runs("{2,4,6,7,8}")

	// A cost that no longer fits stands aside until it does again.
	c.submit(`{"name": "api", "key": "a", "cost": 3}`, a)
	c.exec(`select sluice.set_limit('api', 'a', 2)`)
	c.end("{2,4,6,7,8}")
	c.runs("{3,10}")
	c.waits(9, `limit: its cost of 3 is more than "api", key "a" can grant: concurrency 2`)
	c.exec(`select sluice.cancel(3), sluice.cancel(10), sluice.set_limit('api', 'a')`)
	c.runs("{9}")

	c.submit(a)
	c.runs("{9}")
	c.exec(`select sluice.cancel(11), sluice.cancel(9)`)
	c.runs("{}")
	c.exec(`update sluice.limit_state set look_at = now(), woken = 0`)
	c.runs("{}")
	want(t, "rows of idle keys", query[int](c.cluster, `
		select count(*) from (select from sluice.limit_state union all select from sluice.limit_line union all select from sluice.limit_change) r`), 0)
}

func TestJobWithTwoBusyKeysGetsItsTurn(t *testing.T) {
	const a, b = `{"name": "a"}`, `{"name": "b"}`
	for name, then := range map[string]func(c byHand){
		"it starts":       func(c byHand) { c.end("{4}"); c.runs("{3}"); c.end("{3}"); c.runs("{5,6}") },
		"it is cancelled": func(c byHand) { c.exec(`select sluice.cancel(3)`); c.runs("{4,5}") },
		"a key is paused": func(c byHand) {
			c.end("{4}")
			c.exec(`select sluice.release()`)
			c.exec(`select sluice.pause_limit('a', '', 'infinity')`)
			c.runs("{5}")
		},
		"a key stays full": func(c byHand) {
			c.until(`select sluice.release() is not null and state = 'queued' from sluice.job where id = 5`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newByHand(t)
			c.exec(`select sluice.set_limit('a', concurrency => 1), sluice.set_limit('b', concurrency => 1)`)
			c.submit(a, b, a+","+b, a, b, a, b)
			c.runs("{1,2}")
			c.end("{1}")
			c.runs("{2,4}")
			c.end("{2}")
			c.runs("{4}")
			then(c)
		})
	}
}

func TestBusyKeyTakesBackTheRoomOfAJobThatNeverCame(t *testing.T) {
	c := newByHand(t)
	c.exec(`select sluice.set_limit('api', concurrency => 2)`)
	c.exec(`select sluice.submit(jsonb_agg('{"capability": "work", "limits": [{"name": "api"}]}'::jsonb)) from generate_series(1, 400)`)
	c.exec(`select sluice.release()`)
	c.exec(`select sluice.cancel(1)`)
	for query[int](c.cluster, `select count(*) from sluice.job where state = 'running'`) < 2 {
		if !query[bool](c.cluster, `select exists (select from sluice.limit_line)`) {
			t.Fatal("the whole line went one at a time")
		}
		c.exec(`select sluice.succeed(array_agg(id), array_agg(ticket), '{}'), pg_sleep(0.005) from sluice.job where state = 'running'`)
		c.step()
	}
}

func TestBurstForOneKeyTakesNoTickets(t *testing.T) {
	const job = `jsonb_build_object('capability', 'work', 'limits', '[{"name": "declared"}]'::jsonb)`
	for name, burst := range map[string]struct {
		sql     string
		tickets int
	}{
		"in a list":     {`select sluice.submit(jsonb_agg(` + job + `)) from generate_series(1, 600)`, 0},
		"one by one":    {`select sluice.enqueue('work', limits => '[{"name": "declared"}]') from generate_series(1, 600)`, 250},
		"when released": {`select sluice.submit(jsonb_agg(` + job + ` || jsonb_build_object('order_key', n::text))) from generate_series(1, 600) n`, 0},
	} {
		t.Run(name, func(t *testing.T) {
			c := newByHand(t)
			c.exec(burst.sql)
			c.exec(`select sluice.release_keys() from generate_series(1, 3)`)
			want(t, "tickets", query[int](c.cluster, `select count(*) from sluice.tickets`), burst.tickets)
			want(t, "a few changes", query[int](c.cluster, `select count(*) from sluice.limit_change where head is not null`) <= 3, true)
			c.runs("{1}")
			c.end("{1}")
			c.runs("{2}")
		})
	}
}

func TestJobThatJoinsALineWhichHasGoneStillRuns(t *testing.T) {
	c := newByHand(t)
	const job = `{"name": "declared"}`
	c.submit(job, job)
	c.runs("{1}")
	tx := c.begin(pgx.RepeatableRead)
	var state string
	_, err := tx.Exec(t.Context(), `select sluice.enqueue('work', limits => '[`+job+`]')`)
	must(t, err)
	must(t, tx.QueryRow(t.Context(), `select state from sluice.job where id = 3`).Scan(&state))
	want(t, "its state", state, "held")

	c.end("{1}")
	c.runs("{2}")
	c.end("{2}")
	c.runs("{}")
	c.exec(`delete from sluice.limit_state`) // As when the key has long been idle.
	must(t, tx.Commit(t.Context()))
	c.runs("{3}")
}

func TestErasureSparesALineThatItsKeyHasYetToHearOf(t *testing.T) {
	c := newByHand(t)
	c.exec(`select sluice.submit(jsonb_agg('{"capability": "work", "limits": [{"name": "declared", "key": "acme"}]}'::jsonb)) from generate_series(1, 20)`)
	// As if it had committed late, behind the cursor.
	c.exec(`update sluice.limit_change set at = at - interval '1 hour'`)
	c.exec(`select setval('sluice.limit_cursor', (extract(epoch from now()) * 1e6)::bigint)`)
	c.exec(`select sluice.erase_traces('acme')`)
	c.runs("{1}")
}

func TestTrueCostAndPauseBindTheNextJobs(t *testing.T) {
	c := newByHand(t)
	const job = `{"name": "tokens", "cost": 60}`
	c.exec(`select sluice.set_limit('tokens', rate => '100/1h30m')`)
	c.submit(job, job, job)
	c.runs("{1}")
	c.waits(2, `limit: waiting under "tokens", key "": rate 100/5400s`)
	c.end("{1}")
	c.exec(`select sluice.record_use(1, attempt, '{"tokens": 10, "other": 5}', null, null) from unnest('{1,1}'::int[]) attempt`)
	c.exec(`select sluice.record_use(1, 2, '{"tokens": 90}', null, null)`)
	c.runs("{2}")
	want(t, "spent", query[int](c.cluster, `select spent from sluice.limits where name = 'tokens' and key = ''`), 70)

	c.exec(`select sluice.record_use(2, 1, '{"tokens": 0}', 'tokens', '1 hour')`)
	c.runs("{2}")
	c.reach(3, jobs.Held, `limit: "tokens", key "" is paused until`)
	c.exec(`select sluice.pause_limit('tokens', '', null)`)
	c.runs("{2,3}")
	want(t, "acts", query[string](c.cluster, `select string_agg(action, ' ' order by at) from sluice.audit where subject = 'tokens'`), "set_limit resume_limit")
}

func (c byHand) limitCapability(limit string) {
	c.exec(`select sluice.register('limits', '1 hour', '[]', jsonb_build_array(jsonb_build_object('name', 'work', 'limit', $1::text::jsonb)),
		true, null, '{}', '[]')`, limit)
	c.until(`select sluice.release() is not null and adopted_to is null from sluice.capability`)
}

func TestProbeTakesNoRoomOutOfTurn(t *testing.T) {
	c := newByHand(t)
	c.limitCapability(`{"concurrency": 1}`)
	c.addMany(3, jobs.Request{})
	c.exec(`select sluice.release()`)
	want(t, "the turn", query[string](c.cluster, `select jobs::text from sluice.limit_turn`), "{1}")
	c.exec(`select sluice.issue('{3}', 'w', offer => true)`) // As take_probe_turn does.
	c.runs("{1}")
	c.end("{1}")
	c.runs("{2}")
}

func TestBusyCapabilityGetsItsTurnsWhileTheLimiterIsLocked(t *testing.T) {
	c := newByHand(t)
	c.limitCapability(`{"concurrency": 60}`)
	c.addMany(100, jobs.Request{})
	c.step()
	const offered = `select array(select id from sluice.job where slot = 'offered' order by id)::text`

	// Its key has yet to hear of the room, and of the job that goes first.
	c.end("{1,2,3}")
	c.add(jobs.Request{Priority: 1})
	other := c.begin(pgx.ReadCommitted)
	_, err := other.Exec(t.Context(), `select sluice.lock_limits(true)`)
	must(t, err)
	passed := make(chan error, 1)
	go func() {
		_, err := c.pool.Exec(t.Context(), `select sluice.wake_lines()`)
		passed <- err
	}()
	c.until(`select exists (select from pg_stat_activity where datname = current_database() and wait_event = 'advisory')`)
	c.end("{4}")
	must(t, other.Rollback(t.Context()))
	must(t, <-passed)
	want(t, "offered before the lock", query[string](c.cluster, offered), "{61,62,101}")

	c.exec(`select sluice.release()`)
	want(t, "offered in all", query[string](c.cluster, offered), "{61,62,63,101}")
}

func TestStartReadsNoJobThatIsUnderWay(t *testing.T) {
	for _, limit := range []string{`{"rate": 100000, "rate_period": 3600000000}`, `{"concurrency": 5000, "per_tenant": 5000}`} {
		t.Run(limit, func(t *testing.T) { startsBesideManyJobs(t, limit) })
	}
}

func TestPerTenantThatComesLaterCountsTheJobsUnderWay(t *testing.T) {
	c := newByHand(t)
	c.limitCapability(`{"concurrency": 3}`)
	c.addMany(2, jobs.Request{})
	c.runs("{1,2}")
	c.limitCapability(`{"concurrency": 3, "per_tenant": 2}`)
	c.add(jobs.Request{})
	c.add(jobs.Request{Tenant: "other"})
	c.runs("{1,2,4}")
	c.end("{1}")
	c.runs("{2,3,4}")
}

func startsBesideManyJobs(t *testing.T, limit string) {
	c := newByHand(t)
	c.limitCapability(limit)
	c.addMany(1000, jobs.Request{})
	for query[bool](c.cluster, `select exists (select from sluice.job where state <> 'running')`) {
		c.step()
	}
	c.add(jobs.Request{})
	c.step()
	c.add(jobs.Request{})

	c.pool.Reset()
	tx := c.begin(pgx.ReadCommitted)
	_, err := tx.Exec(t.Context(), `select sluice.release();
		select count(*) from sluice.serving s, (select ticket from sluice.job where id = 1002) j,
		       sluice.start_attempts(s.process, s.worker, s.backend, s.terms, '{work}', '{1002}', array[j.ticket])`)
	must(t, err)
	var read int
	must(t, tx.QueryRow(t.Context(), `select idx_tup_fetch from pg_stat_xact_all_tables where relid = 'sluice.job'::regclass`).Scan(&read))
	must(t, tx.Commit(t.Context()))
	want(t, "its state", c.job(1002).State, jobs.Running)
	if read > 100 {
		t.Errorf("one start read %d jobs", read)
	}
}

func TestWorkersNewLimitCountsAJobThatIsLocked(t *testing.T) {
	c := newByHand(t)
	c.add(jobs.Request{})
	c.runs("{1}")
	c.exec(`insert into sluice.claim (process, jobs, tickets) select 1, array[id], array[ticket] from sluice.job`)
	tx := c.begin(pgx.ReadCommitted)
	_, err := tx.Exec(t.Context(), `select from sluice.job for share`)
	must(t, err)
	c.exec(`select sluice.declare(null, 'n', '[{"worker": "w", "limit": {"concurrency": 1}}]', '[]', '{}', '[]', '{}')`)
	c.add(jobs.Request{})
	c.runs("{1}")
	must(t, tx.Rollback(t.Context()))
	c.runs("{1}")
	c.end("{1}")
	c.runs("{2}")
}

func TestKeyedLimitsHoldAcrossNodes(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.set_limit('slots', concurrency => 2), sluice.set_limit('starts', rate => '20/200ms')`)
	for range 2 {
		c.start(sluice.Config{Workers: []routing.Worker{worker("w", succeed)}})
	}
	c.exec(`select sluice.enqueue('work', limits => '[{"name": "slots"}, {"name": "starts", "cost": 2}]') from generate_series(1, 40)`)
	c.drains()
	want(t, "at most two at once", c.peak(false) <= 2, true)
	want(t, "at most ten in a window", query[bool](c, `
		select max(n) <= 10 from (select count(*) over (order by started_at range '199 ms' preceding) as n from sluice.any_job) w`), true)
}

func TestRetiredWorkerLetsGoOfMoreThanAPageOfTenants(t *testing.T) {
	c := newByHand(t)
	c.exec(`select sluice.count_tenants_miss(
		jsonb_populate_record(null::sluice.tenant_health, jsonb_build_object('worker', 'gone', 'tenant', n::text, 'misses', 4, 'probes', 0)),
		'{"error": "429", "wait": 3600000000, "retry_after": 3600000000}', now(), now(), true, false) from generate_series(1, sluice.page_size() + 1) n`)
	c.exec(`insert into sluice.changed_offer (worker, capability) values ('gone', 'work')`)
	c.runs("{}")
	want(t, "holds", query[int](c.cluster, `select count(*) from sluice.limits where name = 'sluice:worker:gone'`), 0)
}
