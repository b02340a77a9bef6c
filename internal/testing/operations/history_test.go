package operations_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
)

// succeedAll starts every queued job by hand, and records its success as a node does.
const succeedAll = `
	update sluice.job set state = 'running', terms = 1, attempts = 1, assignment = 1, started_at = now(), started_event = nextval('sluice.event_id'),
	                      worker = 'mailer', backend = 'local', node = 'node-7f9c6d5b8-x2x4q' where state = 'queued';
	select sluice.succeed(array_agg(id), array_agg(ticket), '{}') from sluice.job where state = 'running'`

const whereJobsAre = `select format('%s live, %s in the history', (select count(*) from sluice.job), (select count(*) from sluice.history))`

// beginAt opens a transaction that has its snapshot.
func (d *db) beginAt(isolation string) pgx.Tx {
	return d.begin(`set transaction isolation level ` + isolation + `; select 1`)
}

func TestKeysAndParentsHoldWhileAJobEndsUnderAnOpenTransaction(t *testing.T) {
	for _, isolation := range []string{"read committed", "repeatable read", "serializable"} {
		t.Run(isolation, func(t *testing.T) {
			d := newDB(t)
			d.exec(`select sluice.enqueue('work', key => 'old'), sluice.enqueue('work')`)
			tx := d.beginAt(isolation)
			d.exec(`select sluice.cancel(2), sluice.enqueue('work', key => 'new'); select sluice.archive_page();` + succeedAll)
			want(t, "jobs", query[string](d, whereJobsAre), "0 live, 3 in the history")

			var got string
			must(t, tx.QueryRow(t.Context(), `
				select concat_ws(' ', sluice.enqueue('work', key => 'old'), (select id from sluice.submit('[{"capability": "work", "key": "old"}]')),
				                 sluice.enqueue('child', after => '{1,2}') > 3)`).Scan(&got))
			want(t, "two duplicates and a child", got, "1 1 t")
			want(t, "a replay of the parent, which does not wait", query[bool](d, `select sluice.replay(2)`), true)

			// An old snapshot cannot return a job that it does not see, and must not double it.
			err := tx.QueryRow(t.Context(), `select sluice.enqueue('work', key => 'new')::text`).Scan(&got)
			if isolation == "read committed" {
				must(t, err)
				want(t, "a duplicate of the later job", got, "3")
			} else {
				wantError(t, err, "SQLSTATE 40001")
			}
		})
	}
}

func TestAnEnqueueThatWaitsForAMoveFindsTheKeyTaken(t *testing.T) {
	d := newDB(t)
	for i, enqueue := range []string{
		`select sluice.enqueue('work', key => $1)`,
		`select id from sluice.submit(jsonb_build_array(jsonb_build_object('capability', 'work', 'key', $1::text)))`,
	} {
		key := fmt.Sprint(i)
		first := query[int64](d, enqueue, key)
		move := d.begin(succeedAll)
		var second int64
		done := make(chan error, 1)
		go func() { done <- d.pool.QueryRow(t.Context(), enqueue, key).Scan(&second) }()
		d.until(`select exists (select from pg_stat_activity where $1 = any(pg_blocking_pids(pid)))`, int(move.Conn().PgConn().PID()))
		must(t, move.Commit(t.Context()))
		must(t, receive(t, done))
		want(t, "the job of the second enqueue", second, first)
	}
	want(t, "jobs", query[string](d, whereJobsAre), "0 live, 2 in the history")
}

func TestAJobThatAProducerNamesEndsAtOnceAndMovesLater(t *testing.T) {
	d := newDB(t)
	d.exec(`select sluice.enqueue('work')`)
	tx := d.begin(`select sluice.enqueue('child', after => '{1}')`)
	d.exec(succeedAll + `; select sluice.archive_page()`)
	want(t, "the parent", query[string](d, `select state from sluice.job`), "succeeded")
	must(t, tx.Commit(t.Context()))
	d.exec(`select sluice.archive_page(); select sluice.release()`)
	want(t, "the child", query[string](d, `select capability || ' ' || state from sluice.job`), "child queued")
}

func TestAMoveKeepsEveryColumnThatAReplayDoesNotSetAnew(t *testing.T) {
	d := newDB(t)
	want(t, "columns that the history lacks", query[string](d, `
		select string_agg(attname, ' ' order by attname) from (
			select attname from pg_attribute where attrelid = 'sluice.job'::regclass and attnum > 0 and not attisdropped
			except select attname from pg_attribute where attrelid = 'sluice.history'::regclass) a`),
		"asked due_at ended_as has_turn held_version hold in_progress_since interrupted met_to misses reported slot step stops terms ticket")

	d.exec(`
		select sluice.enqueue('work', '[1]', 'acme', (select string_agg(chr(20000 + i * 7919 % 9973), '') from generate_series(1, 2000) i),
		                      group_key => 'g', order_key => 'o', tags => '{"a": "b"}');
		select sluice.cancel(1);
		update sluice.job set due_at = run_at, started_at = now(), started_event = 7, succeeded_event = 8, attempts = 2, assignment = 3, errors = 4,
			watched = true, worker = 'w', backend = 'b', node = 'n', output = '5', reason = 'r', handle = 'h', tried = '{t}', crashes = '{c}',
			schedule = 's', debounce_key = 'd', traceparent = 'p', tracestate = 'x', start_by = now(), missed_at = now(), timeout = '1s',
			fault_of = 9, follows_fault = true, after_ended = true, journal = 1, yielded = 2, yielded_as = 'y', awaits = 'a', awaits_too = '{b}',
			firing = '6', limits = '[]', holding = '[{}]'`)
	before := query[string](d, `select to_jsonb(j)::text from sluice.job j`)
	d.exec(`select sluice.archive_page()`)
	want(t, "jobs", query[string](d, whereJobsAre), "0 live, 1 in the history")
	want(t, "in the history", query[string](d, `select to_jsonb(j)::text from sluice.any_job j`), before)
	d.exec(`select sluice.retrieve('{1}')`)
	want(t, "moved back", query[string](d, `select to_jsonb(j)::text from sluice.job j`), before)
}

func TestAReplayRevivesAChainThatIsInTheHistory(t *testing.T) {
	d := newDB(t)
	const states = `select string_agg(state, ' ' order by id) from sluice.jobs`
	d.exec(`select sluice.enqueue('work'); select sluice.cancel(1); select sluice.archive_page()`)
	d.exec(`select sluice.enqueue('work', after => '{1}'); select sluice.enqueue('work', after => '{2}')`)
	d.until(`select not sluice.release()`)
	d.exec(`select sluice.archive_page()`)
	want(t, "jobs", query[string](d, whereJobsAre), "0 live, 3 in the history")
	want(t, "before", query[string](d, states), "cancelled faulted faulted")
	d.exec(`select sluice.replay(1)`)
	want(t, "after", query[string](d, states), "queued held held")
}

func TestAKeptPlainJobTakesAtMost400Bytes(t *testing.T) {
	d := newDB(t)
	d.exec(`select count(*) from sluice.submit((
		select jsonb_agg(jsonb_build_object('capability', 'send', 'input', jsonb_build_object('n', i))) from generate_series(1, 10000) i))`)
	d.exec(succeedAll)
	if bytes := query[int64](d, `select pg_total_relation_size('sluice.history') / count(*) from sluice.history`); bytes > 400 {
		t.Errorf("a job takes %d bytes", bytes)
	}
}
