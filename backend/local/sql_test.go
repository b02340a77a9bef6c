package local_test

import (
	"context"
	"encoding/json"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/backend/backendtest"
	"github.com/sluice/sluice/backend/internal/testworker"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// relay passes the task to the test in a notice, and concludes as the test answers in a table.
const relay = `
create table answer (key text primary key, kind text, reason text, output text);
create function relay(input jsonb, task jsonb) returns json language plpgsql as $$
declare a answer;
begin
	raise notice using message = task::text, detail = input::text;
	loop
		delete from answer where key = task->>'idempotency_key' returning * into a;
		exit when found;
		perform pg_sleep(0.01);
	end loop;
	if a.kind = 'success' then return a.output; end if;
	raise using message = a.reason, errcode = case a.kind when 'declined' then 'SL001' when 'failed' then 'SL002' when 'unavailable' then '08000' else '53100' end;
end $$`

func mustExec(t *testing.T, pool *pgxpool.Pool, sql string) {
	t.Helper()
	if _, err := pool.Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string, adjust func(*pgxpool.Config)) *pgxpool.Pool {
	t.Helper()
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	adjust(config)
	pool, err := pgxpool.NewWithConfig(context.Background(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// conform runs the suite on statements that go through url to the database that admin is on.
func conform(t *testing.T, admin *pgxpool.Pool, url string) {
	mustExec(t, admin, relay)
	backendtest.Run(t, backendtest.Subject{
		Start: func(t *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
			var answering sync.WaitGroup
			t.Cleanup(answering.Wait)
			pool := connect(t, url, func(config *pgxpool.Config) {
				config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
					answering.Go(func() { answer(t, admin, work, notice) })
				}
			})
			return local.New(), local.SQL{Query: "select relay($1, $2)", Pool: pool}
		},
		Down: func(t *testing.T) (routing.Backend, routing.Function) {
			pool := connect(t, url, func(config *pgxpool.Config) { config.ConnConfig.Database = "dropped" })
			return local.New(), local.SQL{Query: "select 1", Pool: pool}
		},
		Has:   []backendtest.Feature{backendtest.JobKeys, backendtest.Traces, backendtest.Outages},
		Lacks: []backendtest.Feature{backendtest.Expires, backendtest.PartialOutput},
	})
}

// answer runs work, whose context ends when the server no longer runs any statement of the relay.
func answer(t *testing.T, admin *pgxpool.Pool, work backendtest.Work, notice *pgconn.Notice) {
	var about struct {
		JobID                             int64 `json:"job_id"`
		Attempt                           int
		Capability, Tenant                string
		Key                               string    `json:"idempotency_key"`
		JobKey                            string    `json:"job_key"`
		RunAt                             time.Time `json:"run_at"`
		Schedule, TraceParent, TraceState string
	}
	if err := json.Unmarshal([]byte(notice.Message), &about); err != nil {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	go func() {
		defer cancel()
		for running, tick := true, time.Tick(20*time.Millisecond); running && ctx.Err() == nil; <-tick {
			_ = admin.QueryRow(t.Context(), `select exists (select from pg_stat_activity
				where datname = current_database() and state = 'active' and query like 'select relay%')`).Scan(&running)
		}
	}()
	o, err := work(ctx, routing.Task{
		JobID: about.JobID, Attempt: about.Attempt, Capability: about.Capability, Tenant: about.Tenant,
		IdempotencyKey: about.Key, Input: json.RawMessage(notice.Detail),
		JobKey: about.JobKey, RunAt: about.RunAt, Schedule: about.Schedule, TraceParent: about.TraceParent, TraceState: about.TraceState,
	})
	record := outcome.Record{Kind: "error", Reason: "an error"}
	if err == nil {
		record = o.Record()
	} else if outcome.ClassOf(err) == outcome.ClassUnavailable {
		record.Kind = "unavailable"
	}
	_, err = admin.Exec(t.Context(), "insert into answer values ($1, $2, $3, $4) on conflict do nothing", about.Key, record.Kind, record.Reason, string(record.Output))
	if err != nil && t.Context().Err() == nil {
		t.Error(err)
	}
}

func TestSQLConforms(t *testing.T) {
	url := pgtest.Empty(t)
	conform(t, pgtest.Connect(t, url), url)
}

func TestStatementMeansWhatTheDocsSay(t *testing.T) {
	pool := connect(t, pgtest.Empty(t), func(config *pgxpool.Config) { config.MaxConns = 1 })
	mustExec(t, pool, `
		create table paid (id int primary key);
		create table deferred (id int unique deferrable initially deferred);
		create procedure pay(input jsonb) language plpgsql as $$ begin insert into paid values ((input->>'id')::int); commit; end $$`)
	task := routing.Task{Input: json.RawMessage(`{"id": 7, "note": "'; drop table paid; --"}`), MaxOutput: 1000}
	for _, c := range [][2]string{
		{`select $1->>'note'`, `success "'; drop table paid; --"`},
		{`select pg_typeof($1)::text;`, `success "jsonb"`},
		{`select 1 where false`, "success"},
		{`select null`, "success null"},
		{`select pg_sleep(0)`, "success null"},
		{`select '42'::text`, `success "42"`},
		{`select 123456789012345678901234567890.10`, "success 123456789012345678901234567890.10"},
		{`select true as a, 'NaN'::float8 as "b""", '[1]'::jsonb as c, 1e30::float8 as d`, `success {"a":true,"b\"":"NaN","c":[1],"d":1e+30}`},
		{`select generate_series(1, 3)`, "success [1,2,3]"},
		{`select 1 as a, 2 as a`, `failed: *two columns named "a"*`},
		{`call pay($1)`, "success"},
		{`call pay($1)`, "failed: duplicate key*(SQLSTATE 23505)"},
		{`insert into deferred values (1), (1) returning id`, "failed: duplicate key*"},
		{`vacuum paid`, "success"},
		{`select ($1->>'note')::int`, "failed: invalid input*(SQLSTATE 22P02)"},
		{`do $$ begin raise 'closed'; end $$`, "failed: closed (SQLSTATE P0001)"},
		{`do $$ begin raise 'too long' using errcode = 'SL001'; end $$`, "declined: too long"},
		{`do $$ begin raise 'torn' using errcode = 'SL002'; end $$`, "failed: torn"},
		{`do $$ begin raise serialization_failure; end $$`, "error: *40001*"},
		{`do $$ begin raise query_canceled; end $$`, "error: *57014*"},
		{`select missing()`, "error: *42883*"},
		{`select 1; select 2`, "error: *multiple commands*"},
		{`select repeat('x', 20000000)`, "failed: *limit of 1000 bytes"},
		{`select generate_series(1, 1000000000000)`, "failed: *limit of 1000 bytes"},
		{`begin`, "error: *transaction*"},
		{` `, "error: *set its Query*"},
		{`select $2 ?| '{schedule,traceparent,tracestate}'`, "success false"},
		{`select count(*) from paid`, "success 1"},
	} {
		t.Run(strings.TrimSpace(c[0]), func(t *testing.T) {
			testworker.Match(t, testworker.Tell(t.Context(), local.New(), local.SQL{Query: c[0], Pool: pool}, task), c[1])
		})
	}
}

func TestErrorSaysWhetherTheDatabaseIsToBlame(t *testing.T) {
	url := pgtest.Empty(t)
	try := func(pool *pgxpool.Pool, query string, want outcome.Class) {
		t.Helper()
		_, err := local.New().Execute(t.Context(), local.SQL{Query: query, Pool: pool}, routing.Task{})
		if got := outcome.ClassOf(err); err == nil || got != want {
			t.Errorf("%s: got the class %q on the error %v, want %q", query, got, err, want)
		}
	}
	pool := connect(t, url, func(*pgxpool.Config) {})
	try(pool, `select pg_terminate_backend(pg_backend_pid()), pg_sleep(60)`, outcome.ClassUnavailable)
	try(pool, `do $$ begin raise too_many_connections; end $$`, outcome.ClassUnavailable)
	try(pool, `do $$ begin raise insufficient_privilege; end $$`, outcome.ClassOrdinary)
	try(pool, `select $3::int`, outcome.ClassOrdinary)
	try(connect(t, url, func(config *pgxpool.Config) { config.ConnConfig.User = "no_such_role" }), `select 1`, outcome.ClassUnauthorized)

	closed := "postgres://postgres@" + strings.TrimPrefix(testworker.Down(t), "http://") + "/postgres?sslmode=disable"
	try(connect(t, closed, func(config *pgxpool.Config) { config.ConnConfig.ConnectTimeout = 50 * time.Millisecond }), `select 1`, outcome.ClassUnavailable)
}

func TestStatementWritesAgainAfterAReadOnlyTime(t *testing.T) {
	pool := connect(t, pgtest.Empty(t), func(config *pgxpool.Config) { config.MaxConns = 1 })
	mustExec(t, pool, `set default_transaction_read_only = on`)
	write := local.SQL{Query: `create table paid ()`, Pool: pool}
	if _, err := local.New().Execute(t.Context(), write, routing.Task{}); outcome.ClassOf(err) != outcome.ClassUnavailable {
		t.Errorf("got the error %v, want one that is unavailable", err)
	}
	testworker.Match(t, testworker.Tell(t.Context(), local.New(), write, routing.Task{}), "success")
}

func TestValueThatIsNotUTF8IsRefusedAndNotAltered(t *testing.T) {
	pool := connect(t, pgtest.Empty(t), func(config *pgxpool.Config) { config.ConnConfig.RuntimeParams["client_encoding"] = "LATIN1" })
	got := testworker.Tell(t.Context(), local.New(), local.SQL{Query: `select chr(233) where set_config('client_encoding', 'LATIN1', true) > ''`, Pool: pool}, routing.Task{})
	testworker.Match(t, got, "failed: *not valid UTF-8")
}

func TestPoolInAnotherEncodingGarblesNoText(t *testing.T) {
	pool := connect(t, pgtest.Empty(t), func(config *pgxpool.Config) { config.ConnConfig.RuntimeParams["client_encoding"] = "LATIN1" })
	for query, want := range map[string]string{
		`select length($1 ->> 0) || 'é'`: `success*"4é"`,
		`do $$ begin end $$`:             "*add client_encoding=UTF8*",
	} {
		testworker.Match(t, testworker.Tell(t.Context(), local.New(), local.SQL{Query: query, Pool: pool}, routing.Task{Input: []byte(`["Łódź"]`)}), want)
	}
}
