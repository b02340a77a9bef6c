package migrations_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/fstest"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"
	"github.com/pressly/goose/v3/lock"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v, want an error with %q", err, want)
	}
}

func run(t *testing.T, pool *pgxpool.Pool, statements string) {
	t.Helper()
	_, err := pool.Exec(t.Context(), statements)
	must(t, err)
}

func ask[T any](t *testing.T, pool *pgxpool.Pool, query string) (answer T) {
	t.Helper()
	must(t, pool.QueryRow(t.Context(), query).Scan(&answer))
	return answer
}

func version(t *testing.T, pool *pgxpool.Pool) int64 {
	t.Helper()
	return ask[int64](t, pool, `select max(version_id) from sluice.goose_db_version`)
}

// as returns the URL of a database on server, for a role whose password is its name.
func as(server *pgtest.Server, role, database string) string {
	u, _ := url.Parse(server.URL())
	u.Path = "/" + database
	if role != "postgres" {
		u.User = url.UserPassword(role, role)
	}
	return u.String()
}

func TestUpNeedsOneConnectionAndIsRepeatable(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.Empty(t))
	must(t, err)
	config.MaxConns = 1
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	defer pool.Close()

	for range 2 {
		must(t, migrations.Up(t.Context(), pool))
	}
	must(t, migrations.Check(t.Context(), pool))
	if got := ask[int](t, pool, `select max(version) from sluice.river_migration`); got != 8 {
		t.Errorf("River is at %d", got)
	}
	if got := ask[string](t, pool, `show lock_timeout`); got != "0" {
		t.Errorf("the caller's session was left with a lock timeout of %s", got)
	}
}

func TestVersionsHaveNoGaps(t *testing.T) {
	t.Parallel()
	versions, err := migrations.Status(t.Context(), pgtest.Pool(t))
	must(t, err)
	for i, v := range versions {
		if v.Number != int64(i+1) || v.AppliedAt.IsZero() {
			t.Fatalf("in place %d is %+v", i+1, v)
		}
	}
}

func TestStatusOfAnEmptyDatabaseChangesNothing(t *testing.T) {
	t.Parallel()
	pool := pgtest.Connect(t, pgtest.Empty(t))
	versions, err := migrations.Status(t.Context(), pool)
	must(t, err)
	if last := versions[len(versions)-1]; last.Number != migrations.Latest() || !versions[0].AppliedAt.IsZero() {
		t.Errorf("got %+v", versions)
	}
	if ask[bool](t, pool, `select to_regnamespace('sluice') is not null`) {
		t.Error("the schema was created")
	}
}

func TestSeveralAtOnceApplyEachVersionOnce(t *testing.T) {
	t.Parallel()
	pool := pgtest.Connect(t, pgtest.Empty(t))
	errs := make([]error, 4)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = migrations.UpLater(t.Context(), pool) })
	}
	all.Wait()
	must(t, errors.Join(errs...))
	if !ask[bool](t, pool, `select count(*) = count(distinct version_id) and max(version_id) = 90002 from sluice.goose_db_version`) {
		t.Error("a version is missing or was recorded twice")
	}
}

func TestUpWaitsForTheLock(t *testing.T) {
	t.Parallel()
	pool := pgtest.Connect(t, pgtest.Empty(t))
	run(t, pool, `select pg_advisory_lock(`+migrations.LockKey+`)`)
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	if err := migrations.Up(ctx, pool); err == nil || ask[bool](t, pool, `select to_regnamespace('sluice') is not null`) {
		t.Errorf("it went ahead, and returned %v", err)
	}
}

func TestMigrationUnderLoadGivesUpItsLockAndLetsJobsThrough(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	const file = `select pg_relation_filenode('sluice.river_job')::bigint`
	fileBefore := ask[int64](t, pool, file)

	var enqueued atomic.Int64
	var stop atomic.Bool
	var load sync.WaitGroup
	defer load.Wait()
	defer stop.Store(true)
	load.Go(func() {
		for !stop.Load() {
			if _, err := pool.Exec(t.Context(), `select sluice.enqueue('work'), pg_sleep(0.005)`); err != nil {
				t.Error(err)
				return
			}
			enqueued.Add(1)
		}
	})

	report, err := pool.Begin(t.Context())
	must(t, err)
	defer report.Rollback(t.Context())
	_, err = report.Exec(t.Context(), `select count(*) from sluice.river_job`)
	must(t, err)
	wantError(t, migrations.UpLater(t.Context(), pool), "version 90001 was rolled back because another transaction holds a table")
	soFar := enqueued.Load()
	pgtest.Eventually(t, "jobs to be enqueued again", func() bool { return enqueued.Load() > soFar+1 })
	if got := version(t, pool); got != migrations.Latest() {
		t.Errorf("the database is at %d", got)
	}

	must(t, report.Rollback(t.Context()))
	must(t, migrations.UpLater(t.Context(), pool))
	if ask[int64](t, pool, file) != fileBefore {
		t.Error("the table was rewritten")
	}
}

func TestApplicationKeepsItsOwnGooseAndRiver(t *testing.T) {
	t.Parallel()
	pool := pgtest.Connect(t, pgtest.Empty(t))
	db := stdlib.OpenDBFromPool(pool)
	defer db.Close()
	theirs, err := goose.NewProvider(goose.DialectPostgres, db, fstest.MapFS{
		"00700_invoice.sql": {Data: []byte("-- +goose Up\ncreate table invoice ();\n")},
	})
	must(t, err)
	_, err = theirs.Up(t.Context())
	must(t, err)
	river, err := rivermigrate.New(riverpgxv5.New(pool), nil)
	must(t, err)
	_, err = river.Migrate(t.Context(), rivermigrate.DirectionUp, nil)
	must(t, err)
	run(t, pool, `insert into river_job (kind, args) values ('theirs', '{}')`)
	run(t, pool, fmt.Sprintf(`select pg_advisory_lock(%d)`, lock.DefaultLockID))

	const state = `select concat_ws(' ', (select count(*) from pg_class where relnamespace = 'public'::regnamespace),
		(select count(*) from pg_proc where pronamespace = 'public'::regnamespace), (select count(*) from river_job),
		(select array_agg(version_id order by id) from goose_db_version), (select count(*) from river_migration))`
	before := ask[string](t, pool, state)
	must(t, migrations.Up(t.Context(), pool))
	must(t, migrations.Check(t.Context(), pool))
	during := ask[string](t, pool, state)
	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{}))
	if after := ask[string](t, pool, state); during != before || after != before {
		t.Errorf("the application had %s, then %s, then %s", before, during, after)
	}
}

func TestNoStepNeedsASuperuser(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	run(t, pgtest.Connect(t, server.URL()), `create role keeper login password 'keeper'; create role node login password 'node'`)
	run(t, pgtest.Connect(t, server.URL()), `create database own owner keeper`)
	run(t, pgtest.Connect(t, server.URL()), `create database shared`)

	t.Run("the database's owner", func(t *testing.T) {
		must(t, migrations.Up(t.Context(), pgtest.Connect(t, as(server, "keeper", "own"))))
	})
	t.Run("the owner of a schema that a DBA made", func(t *testing.T) {
		keeper := pgtest.Connect(t, as(server, "keeper", "shared"))
		wantError(t, migrations.Up(t.Context(), keeper), "create schema sluice authorization")
		run(t, pgtest.Connect(t, as(server, "postgres", "shared")), `create schema sluice authorization keeper`)
		must(t, migrations.Up(t.Context(), keeper))
		must(t, migrations.Down(t.Context(), keeper, migrations.DownOptions{}))
		must(t, migrations.Up(t.Context(), keeper))

		node := pgtest.Connect(t, as(server, "node", "shared"))
		wantError(t, migrations.Check(t.Context(), node), "needs USAGE on the schema")
		run(t, keeper, `grant usage on schema sluice to node; grant execute on function sluice.schema_version to node`)
		must(t, migrations.Check(t.Context(), node))
	})
}

func TestDownRefusesToDestroyJobsOrSchedules(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]string{
		"a job":             `select sluice.enqueue('work')`,
		"a schedule":        `select sluice.schedule('hourly', 'work', every => '1 hour')`,
		"a job of Quartz's": `insert into sluice.quartz_job_detail values ('main', 'DEFAULT', 'report', 'Report', null, true, false, null)`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := pgtest.Pool(t)
			run(t, pool, use)
			if err := migrations.Down(t.Context(), pool, migrations.DownOptions{}); !errors.Is(err, migrations.ErrHasJobs) {
				t.Fatalf("got %v", err)
			}
			if got := version(t, pool); got != migrations.Latest() {
				t.Fatalf("a refusal left the database at %d", got)
			}

			must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{DestroyJobs: true}))
			left := ask[[]string](t, pool, `select array(select pg_describe_object(classid, objid, 0) from pg_depend
				where refclassid = 'pg_namespace'::regclass and refobjid = 'sluice'::regnamespace order by 1)`)
			if got := strings.Join(left, ", "); got != "sequence sluice.goose_db_version_id_seq, table sluice.goose_db_version" {
				t.Errorf("left behind: %s", got)
			}
		})
	}
}

func TestDownSeesAJobThatCommitsWhileItRuns(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	producer, err := pool.Begin(t.Context())
	must(t, err)
	defer producer.Rollback(t.Context())
	_, err = producer.Exec(t.Context(), `select sluice.enqueue('work')`)
	must(t, err)

	done := make(chan error, 1)
	go func() { done <- migrations.Down(t.Context(), pool, migrations.DownOptions{}) }()
	pgtest.Eventually(t, "Down to wait for the producer", func() bool {
		return len(done) > 0 || waiting(t, pool) > 0
	})
	must(t, producer.Commit(t.Context()))
	if err := <-done; err == nil || ask[int](t, pool, `select count(*) from sluice.jobs`) != 1 {
		t.Errorf("got %v", err)
	}
}

func TestCheckSaysWhatToRunOnAnOldSchema(t *testing.T) {
	t.Parallel()
	pool := pgtest.Connect(t, pgtest.Empty(t))
	check := func(at int64) {
		t.Helper()
		err := migrations.Check(t.Context(), pool)
		want := fmt.Sprintf("database is at schema %d and this build needs %d: run `migrate up`", at, migrations.Latest())
		if !errors.Is(err, migrations.ErrIncompatible) || err.Error() != want {
			t.Fatalf("got %v, want %s", err, want)
		}
	}
	check(0)
	must(t, migrations.Up(t.Context(), pool))
	for to := migrations.Latest() - 1; to >= 0; to-- {
		must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: to}))
		check(version(t, pool))
	}
}

func TestNewerSchemaServesUntilItLeavesThisBuildBehind(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	must(t, migrations.UpLater(t.Context(), pool))
	must(t, migrations.Check(t.Context(), pool))
	must(t, migrations.Up(t.Context(), pool))
	wantError(t, migrations.Down(t.Context(), pool, migrations.DownOptions{}), "go down with the build that went up")
	versions, err := migrations.Status(t.Context(), pool)
	must(t, err)
	if last := versions[len(versions)-1]; last.Number != 90002 || last.Name != "" {
		t.Errorf("the last version is %+v", last)
	}

	run(t, pool, fmt.Sprintf(`update sluice.setting set oldest_build = %d`, migrations.Latest()))
	must(t, migrations.Check(t.Context(), pool))
	run(t, pool, `update sluice.setting set oldest_build = oldest_build + 1`)
	wantError(t, migrations.Check(t.Context(), pool), "upgrade this program")
}
