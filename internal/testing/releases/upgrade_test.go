//go:build peers

package releases

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestDatabaseThatAReleaseFilledMigratesUnderLoadAndFinishesItsJobs(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		s := newSite(t, release)
		a, b := s.start(release, "a", "node"), s.start(release, "b", "node")
		stored := s.fill()
		s.exec(`select sluice.schedule('stored', 'work', every => '1000 hours')`)
		finishPulled := func(*node) {}
		if release.Schema >= 13 {
			finishPulled = s.beginPulled(a)
		}
		if err := s.tryToMigrate(); err == nil || !strings.Contains(err.Error(), "'a', 'b'. Stop each") {
			t.Fatalf("beside live nodes, the migration returned %v", err)
		}
		// Killed, they leave jobs running. Their leases are long so that no live node loses one.
		a.stop(os.Kill)
		b.stop(os.Kill)
		s.exec(`update sluice.process set lease = '1 millisecond' where node in ('a', 'b') and id in (select process from sluice.nodes)`)
		read := s.reader()
		before := read()

		stop, stopProgram := s.load(), s.produce(release)
		s.programEnqueues()
		pgtest.Eventually(t, "the migration to get its locks", func() bool {
			err := s.tryToMigrate()
			if err != nil && !strings.Contains(err.Error(), "another transaction holds a table") {
				t.Fatal(err)
			}
			return err == nil
		})
		s.programEnqueues()
		stopProgram()
		if diff := cmp.Diff(before, read()); diff != "" {
			t.Errorf("the migration changed what the views show (-before +after):\n%s", diff)
		}
		_, err := output(release.command(t.Context(), "scheduler", "run", "--database-url", s.urls["node"]))
		if err == nil || !strings.Contains(err.Error(), "upgrade this program") {
			t.Errorf("an old node that started afterwards returned %v", err)
		}
		a = s.start(present, "a", "node")
		s.start(present, "b", "node")
		s.keepsWorking()
		stop()

		s.letGo()
		a.call("POST", "/v1/callback", s.token(stored.awaiting), `{"outcome": "success"}`)
		s.exec(`select sluice.resume('pausable'), sluice.replay($1), sluice.cancel($2)`, stored.cancelled, stored.unserved)
		s.exec(`select sluice.fire_schedule('stored'), sluice.fire_schedule('declared')`)
		s.until(`select count(distinct schedule) = 2 from sluice.jobs`)
		finishPulled(a)
		s.until(`with due as (update sluice.river_job set state = 'available', scheduled_at = now() where state = 'scheduled')
			select not exists (select from sluice.jobs where finished_at is null)`)
		unsuccessful := query[[]int64](s, `select array_agg(id order by id) from sluice.jobs where state <> 'succeeded'`)
		if diff := cmp.Diff([]int64{stored.faulted, stored.unserved}, unsuccessful); diff != "" {
			t.Errorf("the jobs that did not succeed (-want +got):\n%s", diff)
		}
		if n := query[int](s, `select count(*) from sluice.jobs where tenant = 'load' and capability = 'echo' and output <> input`); n > 0 {
			t.Errorf("%d jobs have another's output", n)
		}
	})
}

func (s *site) tryToMigrate() error {
	_, err := output(present.command(s.Context(), "migrate", "up", "--database-url", s.urls["owner"]))
	return err
}

// produce runs a Go program of a release until stop is called. None of its enqueues may fail.
func (s *site) produce(release build) (stop func()) {
	cmd := release.command(s.Context(), "producer", s.urls["producer"])
	cmd.Stderr = s.Output()
	input, err := cmd.StdinPipe()
	must(s.T, err)
	must(s.T, cmd.Start())
	return func() {
		must(s.T, input.Close())
		must(s.T, cmd.Wait())
	}
}

// programEnqueues waits for that program's next job.
func (s *site) programEnqueues() {
	s.Helper()
	const count = `select count(*) from sluice.jobs where tenant = 'program'`
	s.until(`select (`+count+`) > $1`, query[int](s, count))
}

// stored are the jobs that do not succeed by themselves.
type stored struct{ faulted, cancelled, unserved, awaiting int64 }

// fill leaves the default tenant with a job in every state, and one waiting for each reason.
func (s *site) fill() stored {
	s.exec(`select sluice.pause('pausable')`)
	add := func(state, reason, format string, args ...any) int64 {
		s.Helper()
		id := s.enqueue(format+`, group_key => 'stored'`, args...)
		s.reach(id, state, reason)
		return id
	}
	var jobs stored
	add("succeeded", "", `'echo', '{"cents": 12345678901234567890.10}', key => 'once'`)
	jobs.faulted = add("faulted", "reroutes_exhausted", `'work', '"fail"'`)
	jobs.cancelled = add("queued", "", `'work', run_at => now() + '1 hour'`)
	s.exec(`select sluice.cancel($1)`, jobs.cancelled)
	jobs.unserved = add("queued", "unserved", `'nobody'`)
	add("queued", "", `'work', run_at => now() + '1 hour'`)
	add("queued", "retry", `'slow-retry', '"flaky"'`)
	jobs.awaiting = add("awaiting", "", `'awaited', order_key => 'line'`)
	add("held", "order_key", `'work', order_key => 'line'`)
	add("held", "after", `'work', after => '{%d}'`, jobs.awaiting)
	add("held", "paused", `'pausable'`)
	add("running", "", `'limited', '"hold"'`)
	add("running", "", `'limited', '"hold"'`)
	add("held", "limit", `'limited'`)
	return jobs
}

// reader returns a function that reads the default tenant's rows, with the columns that the views have now.
// Of a waiting job's reason, only the first word is promised.
func (s *site) reader() func() []string {
	columns := func(view string) string {
		return query[string](s, `select string_agg(quote_ident(attname), ', ' order by attnum) from pg_attribute
			where attrelid = $1::text::regclass and attnum > 0 and attname <> 'reason'`, "sluice."+view)
	}
	sql := fmt.Sprintf(`select array(
		          select row(%s, case when finished_at is null then substring(reason from '\w+') else reason end)::text from sluice.jobs where tenant = 'default'
		union all select row(%s, reason)::text from sluice.events where job_id = any(array(select id from sluice.jobs where tenant = 'default'))
		union all select row(%s)::text from sluice.groups where tenant = 'default'
		union all select row(%s, reason)::text from sluice.schedules
		order by 1)`, columns("jobs"), columns("events"), columns("groups"), columns("schedules"))
	return func() []string { return query[[]string](s, sql) }
}

// load has applications enqueue and read until stop is called. None of their statements may fail.
func (s *site) load() (stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	var applications sync.WaitGroup
	for _, sql := range []string{
		`select sluice.enqueue('echo', to_jsonb(random()), 'load')`,
		`select sluice.enqueue('metered', '"flaky"', 'load')`,
		`select sluice.enqueue('work', '"decline"', 'load', order_key => (random() * 20)::int::text)`,
		`select sluice.enqueue('work', tenant => 'load', after => array[sluice.enqueue('work', tenant => 'load')])`,
		`select count(reason) from sluice.schedules`,
	} {
		conn, err := pgx.Connect(ctx, s.urls["producer"])
		must(s.T, err)
		applications.Go(func() {
			defer conn.Close(context.Background())
			for ctx.Err() == nil {
				var backlog time.Duration
				var transaction pgx.Batch
				transaction.Queue(sql)
				transaction.Queue(`select count(*) * interval '5 ms' from sluice.jobs where finished_at is null and tenant = 'load'`).
					QueryRow(func(row pgx.Row) error { return row.Scan(&backlog) })
				if err := conn.SendBatch(context.Background(), &transaction).Close(); err != nil {
					s.Errorf("%s: %v", sql, err)
					return
				}
				<-time.After(backlog) // So a slow machine has no more to do than a fast one.
			}
		})
	}
	stop = func() {
		cancel()
		applications.Wait()
	}
	s.Cleanup(stop)
	return stop
}

// keepsWorking waits until jobs of each kind that are enqueued from now on have succeeded.
func (s *site) keepsWorking() {
	s.Helper()
	s.until(`select count(distinct (capability, order_key is null)) = 4 from sluice.jobs where tenant = 'load' and id > $1 and state = 'succeeded'`,
		query[int64](s, `select max(id) from sluice.jobs`))
}
