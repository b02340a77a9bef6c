package migrations_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

// producersCalls are true if they have worked. Each is made about a job, with its id, a name and a token, and
// an owner's statement may prepare it. The job is delayed, has the name as its key and group, and is another's parent.
var producersCalls = []struct {
	since         int64
	call, prepare string
}{
	{12, `sluice.enqueue('work') > id`, ``},
	{12, `sluice.enqueue('work', key => name) = id`, ``},
	{12, `sluice.enqueue('work', order_key => name, group_key => name) > id`, ``},
	{12, `sluice.enqueue('work', after => array[id], run_at => now() + '1 hour') > id`, ``},
	{12, `sluice.cancel(sluice.enqueue('work'))`, ``},
	{12, `sluice.cancel(id) and sluice.replay(id)`, awaited},
	{12, `sluice.replay(id)`, `select sluice.cancel(id) from about`},
	{12, `sluice.cancel_group(name) = 1`, ``},
	{12, `sluice.report(token, 'success', '1')`, awaited},
	{12, `sluice.take_report(token, 'failed', null, 'no') = 'taken'`, awaited},
	{12, `sluice.schedule(name, 'work', every => '1 hour')::text = ''`, ``},
	{12, `sluice.schedule(name, 'work', cron => '0 9 * * *')::text = ''`, scheduled},
	{12, `sluice.pause_schedule(name)`, scheduled},
	{12, `sluice.resume_schedule(name)`, scheduled + ` where sluice.pause_schedule(name || s::text)`},
	{12, `sluice.fire_schedule(name) > id`, scheduled},
	{12, `sluice.schedule_exists(name) and sluice.unschedule(name)`, scheduled},
	{12, `(select coalesce(reason, state) <> '' from sluice.jobs j where j.id = about.id)`, ``},
	{13, `sluice.define_schedule(name, 'work', every => '1 hour', weekdays => '{mon}')::text = ''`, scheduled},
	{13, `sluice.run_now(id)`, ``},
	{13, `sluice.signal(id, 'approved')`, ``},
	{13, `sluice.signal(id, 'approved', '1')`, awaited},
	{13, `(select created from sluice.submit(jsonb_build_object('capability', name, 'start_by', '2999-01-01T00:00:00Z')))`, ``},
	{13, `(select created from sluice.submit(jsonb_build_object('capability', name, 'debounce', '{"key": "doc", "wait": "1h"}'::jsonb)))`, ``},
	{13, `(select count(*) = 2 from sluice.submit(format('[{"capability": "work", "ref": "a"}, {"capability": "work", "after": ["a", %s]}]', id)::jsonb))`, ``},
}

const (
	// reshaping is the version that keeps what released bodies use. The next removes it.
	reshaping = 14

	scheduled = `select from about, sluice.schedule(name, 'work', every => '2 hours') s`
	awaited   = `update sluice.job j set state = 'awaiting', step = 'check', worker = 'w', backend = 'w', attempts = 1, assignment = 1,
		started_at = now(), terms = (select id from sluice.terms) from about where j.id = about.id`
)

// A producer has a connection with the producer's profile, on which it makes one call.
type producer struct {
	conn      *pgx.Conn
	call, sql string
}

func newProducer(t *testing.T, pool *pgxpool.Pool, call, prepare string) producer {
	t.Helper()
	ids := ask[string](t, pool, `select array_agg(sluice.enqueue('work', key => name, group_key => name, run_at => now() + '1 hour'))::text
		from (select gen_random_uuid()::text from generate_series(1, 2)) n (name)`)
	run(t, pool, fmt.Sprintf(`select sluice.enqueue('work', after => '%s')`, ids))
	// The rows are in the statement, which would otherwise wait before it had looked up its functions.
	about := "with about (id, name, token) as (values " + ask[string](t, pool, fmt.Sprintf(`
		select string_agg(format('(%%s::bigint, %%L, %%L)', id, key, id || '.1.' || encode(sha256('token'::bytea || uuid_send(secret) || int4send(1)), 'hex')), ', ')
		from sluice.job where id = any('%s')`, ids)) + ") "
	if prepare != "" {
		run(t, pool, about+prepare)
	}
	conn, err := pgx.ConnectConfig(t.Context(), pool.Config().ConnConfig)
	must(t, err)
	t.Cleanup(func() { conn.Close(context.Background()) })
	_, err = conn.Exec(t.Context(), `set role pg_monitor`)
	must(t, err)
	return producer{conn, call, about + "select bool_and(coalesce(" + call + ", false)) from about"}
}

// try makes the call, for two jobs in one prepared statement, and takes it back.
func (p producer) try(t *testing.T, when string) {
	var worked bool
	tx, err := p.conn.Begin(t.Context())
	if err == nil {
		err = errors.Join(tx.QueryRow(t.Context(), p.sql).Scan(&worked), tx.Rollback(t.Context()))
	}
	if err != nil || !worked {
		t.Errorf("%s the migration, %s is %t: %v", when, p.call, worked, err)
	}
}

// A statement that waits for the migration's locks goes on with the bodies that it began with, and with the
// functions that it had looked up. CONTRIBUTING.md says how to keep what they need.
func TestProducersCallsThatWaitForTheMigrationSucceed(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		run(t, pool, `call sluice.grant_profile('producer', 'pg_monitor')`)
		run(t, pool, `insert into sluice.terms (spec) values ('{"timeout": 60000000000}')`)
		var producers []producer
		for _, c := range producersCalls {
			if c.since <= schema {
				// One connection has planned the call, and the other has not.
				warm, cold := newProducer(t, pool, c.call, c.prepare), newProducer(t, pool, c.call, c.prepare)
				warm.try(t, "before")
				producers = append(producers, warm, cold)
			}
		}

		var calling sync.WaitGroup
		defer calling.Wait()
		script, err := migrations.PlainScriptTo(schema, reshaping)
		must(t, err)
		must(t, pgx.BeginFunc(t.Context(), pool, func(migration pgx.Tx) error {
			if _, err := migration.Exec(t.Context(), script); err != nil {
				return err
			}
			for _, p := range producers {
				calling.Go(func() {
					p.try(t, "during")
					p.try(t, "after")
				})
			}
			pgtest.Eventually(t, "every call to wait", func() bool { return t.Failed() || waiting(t, pool) == len(producers) })
			return nil
		}))
		must(t, migrations.Up(t.Context(), pool))
		calling.Wait()
		for _, p := range producers {
			p.try(t, "at the end of")
		}
	})
}

// A statement may call any of these after another call in it has waited, so none may be dropped, nor change its language.
func TestJobsOfALimitedCapabilityThatWaitForTheMigrationGetTheirTurn(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		run(t, pool, `insert into sluice.capability (name, concurrency) values ('work', 5); select sluice.enqueue('work')`)
		script, err := migrations.PlainScriptTo(schema, reshaping)
		must(t, err)
		var calling sync.WaitGroup
		defer calling.Wait()
		must(t, pgx.BeginFunc(t.Context(), pool, func(migration pgx.Tx) error {
			if _, err := migration.Exec(t.Context(), script); err != nil {
				return err
			}
			calling.Go(func() {
				if _, err := pool.Exec(t.Context(), `select sluice.enqueue('work')`); err != nil {
					t.Error(err)
				}
			})
			pgtest.Eventually(t, "the call to wait", func() bool { return t.Failed() || waiting(t, pool) == 1 })
			return nil
		}))
		calling.Wait()
		must(t, migrations.Up(t.Context(), pool))
		run(t, pool, `select sluice.release()`)
		if got := ask[int](t, pool, `select count(*) from sluice.job where slot = 'offered' and ticket is not null`); got != 2 {
			t.Errorf("%d of the two jobs got their turn", got)
		}
	})
}

func TestMigrationKeepsEachFunctionThatAProducerMayHaveLookedUp(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		run(t, pool, `call sluice.grant_profile('producer', 'pg_monitor')`)
		run(t, pool, `create table public.released as select oid as id, proname as name, prolang as language from pg_proc
			where pronamespace = 'sluice'::regnamespace and has_function_privilege('pg_monitor', oid, 'execute')
			  and proname not in ('sleep', 'wait_for', 'join')`) // These are a worker's.
		must(t, migrations.UpTo(t.Context(), pool, reshaping))
		lost := ask[[]string](t, pool, `select array(select name::text from public.released r left join pg_proc p on p.oid = r.id
			where p.oid is null or p.prolang <> r.language)`)
		if len(lost) > 0 {
			t.Errorf("%s did not last: give each a former_NAME", strings.Join(lost, ", "))
		}
	})
}

func TestMigrationWaitsForATransactionThatHasEnqueuedAndLetsItGoOn(t *testing.T) {
	eachReleasedSchema(t, func(t *testing.T, schema int64) {
		pool := atSchema(t, schema)
		done := make(chan error, 1)
		must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
			if _, err := tx.Exec(t.Context(), `select sluice.enqueue('work')`); err != nil {
				return err
			}
			go func() { done <- migrations.Up(t.Context(), pool) }()
			pgtest.Eventually(t, "the migration to wait", func() bool { return waiting(t, pool) > 0 })
			_, err := tx.Exec(t.Context(), `select sluice.enqueue('work', after => '{1}'), sluice.schedule('hourly', 'work', every => '1 hour')`)
			return err
		}))
		// It gives up on a transaction that takes too long, which a slow machine may make of this one.
		if err := <-done; err != nil {
			wantError(t, err, "another transaction holds a table")
			must(t, migrations.Up(t.Context(), pool))
		}
		if n := ask[int](t, pool, `select count(*) from sluice.jobs`); n != 2 {
			t.Errorf("%d of the 2 jobs are there", n)
		}
	})
}

func TestWhatWaitingCallsUseGoesOnlyOnceTheyHaveEnded(t *testing.T) {
	t.Parallel()
	pool, done := atSchema(t, reshaping), make(chan error, 1)
	const left = `select count(*) from pg_proc where pronamespace = 'sluice'::regnamespace and proname ~ '^former_|novel'`
	must(t, pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
		if _, err := tx.Exec(t.Context(), `select sluice.enqueue('work')`); err != nil {
			return err
		}
		go func() { done <- migrations.Up(t.Context(), pool) }()
		pgtest.Eventually(t, "the migration to wait", func() bool {
			return ask[bool](t, pool, `select exists (select from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep')`)
		})
		_, err := tx.Exec(t.Context(), `select sluice.former_signal(1, 'approved')`)
		return err
	}))
	must(t, <-done)
	if n := ask[int](t, pool, left); n != 0 {
		t.Errorf("%d functions are left that only released bodies use", n)
	}
}
