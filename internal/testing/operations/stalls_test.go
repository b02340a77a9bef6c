package operations_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// transcript is a log that can be read while it is written.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *transcript) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *transcript) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// watched runs a node until the test ends, and returns it with its log.
func (d *db) watched(config sluice.Config) (*sluice.Node, *transcript) {
	d.t.Helper()
	log := &transcript{}
	config.Logger, config.ShutdownGrace = slog.New(slog.NewTextHandler(log, nil)), 50*time.Millisecond
	if config.Lease == 0 {
		config.Lease = time.Minute
	}
	node, err := sluice.New(d.pool, config)
	must(d.t, err)
	pgtest.Run(d.t, node)
	return node, log
}

// hinder has a statement of PL/pgSQL run before each change to a table that meets a condition, until mend is called.
func (d *db) hinder(change, table, when, statement string) (mend func()) {
	d.t.Helper()
	name := fmt.Sprint("hindrance_", query[int64](d, `select txid_current()`))
	d.exec(fmt.Sprintf(`
		create table %[1]s as select;
		create function %[1]s() returns trigger language plpgsql as $$
		begin
		    if exists (select from public.%[1]s) then %[5]s; end if;
		    return coalesce(new, old);
		end $$;
		create trigger %[1]s before %[2]s on %[3]s for each row when (%[4]s) execute function %[1]s()`, name, change, table, when, statement))
	return func() { d.exec(`delete from ` + name) }
}

func TestRule14NothingStallsInSilence(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	const full = `raise disk_full using message = 'no space left on device'`
	parent := d.add(jobs.Request{Capability: "fine"})
	mends := []func(){
		d.hinder("delete", "sluice.river_job", `old.args ->> 'capability' = 'unclaimed'`, full),
		d.hinder("update", "sluice.job", `new.state = 'running' and new.capability = 'unstarted'`, full),
		d.hinder("insert", "sluice.history", `new.state = 'succeeded' and new.capability = 'unrecorded'`, full),
		d.hinder("insert", "sluice.history", `new.state = 'succeeded' and new.capability = 'refused'`, `raise 'not on my watch'`),
		d.hinder("update", "sluice.job", `old.hold is not null and new.hold is null and new.order_key is not null`, full),
		d.hinder("insert", "sluice.job", `new.schedule is not null`, full),
	}
	config := sluice.Config{Schedules: []schedule.Schedule{{Name: "once", Capability: "fine", At: time.Now()}}}
	for _, name := range []string{"fine", "unclaimed", "unstarted", "unrecorded", "refused"} {
		config.Workers = append(config.Workers, worker(name, echo))
	}
	node, log := d.watched(config)
	d.reach(parent, jobs.Succeeded)
	// One at a time, because a full disk fails a whole batch.
	refused := d.add(jobs.Request{Capability: "refused"})
	for _, name := range []string{"unclaimed", "unstarted"} {
		d.add(jobs.Request{Capability: name})
	}
	d.add(jobs.Request{Capability: "fine", OrderKey: "k"})
	d.until(`select attempts > 0 from sluice.jobs where id = $1`, refused)
	d.add(jobs.Request{Capability: "unrecorded"})

	for _, stall := range []string{
		"claiming work: ERROR: no space", "recording starts: ERROR: no space", "recording results: ERROR: no space",
		"releasing held jobs: releasing keys: ERROR: no space", "firing schedules: ERROR: no space", "recording steps: ERROR: not on my watch",
	} {
		task, _, _ := strings.Cut(stall, ":")
		pgtest.Eventually(t, stall+" in the health and the log", func() bool {
			health := node.Health()
			return !health.Ready && slices.ContainsFunc(health.Stalled(), func(s string) bool { return strings.HasPrefix(s, stall) }) &&
				strings.Contains(log.String(), `not ready" node=`+query[string](d, `select name from sluice.nodes`)+` task="`+task)
		})
		d.until(`select exists (select from sluice.nodes, unnest(stalled) s where starts_with(s, $1))`, stall)
	}

	for _, mend := range mends {
		mend()
	}
	d.until(`select count(*) = 7 from sluice.jobs where state = 'succeeded'`)
	d.until(`select stalled = '{}' from sluice.nodes`)
	pgtest.Eventually(t, "the node to be ready", func() bool { return node.Health().Ready })
}

func TestRefusedResultIsAStallThoughTheSearchForLostClaimsIsSlow(t *testing.T) {
	d := newDB(t)
	claims := strings.TrimSuffix(query[string](d, `select pg_get_viewdef('sluice.claims')`), ";")
	d.exec(`create or replace view sluice.claims as select * from (` + claims + `) c where (select count(*) from pg_sleep(0.2)) = 1`)
	d.hinder("insert", "sluice.history", `new.state = 'succeeded'`, `raise 'not on my watch'`)
	d.add(jobs.Request{Capability: "echo"})
	d.serve(worker("echo", echo))
	d.until(`select exists (select from sluice.nodes, unnest(stalled) s where starts_with(s, 'recording steps'))`)
}

func TestRefusedResultIsAStallThoughItsJobRunsLong(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	d.hinder("insert", "sluice.history", `new.state = 'succeeded'`, `raise 'not on my watch'`)
	d.add(jobs.Request{Capability: "slow"})
	d.serve(worker("slow", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		<-time.After(1300 * time.Millisecond) // Longer than a hurried node remembers a quick failure.
		return echo(ctx, task)
	}))
	d.until(`select exists (select from sluice.nodes, unnest(stalled) s where starts_with(s, 'recording steps'))`)
}

func TestNodeStartsThoughACallTimesOut(t *testing.T) {
	d := newDB(t)
	d.exec(`create sequence tries; grant usage on sequence tries to public`)
	d.hinder("insert", "sluice.process", `true`, `perform pg_sleep(6) where nextval('public.tries') = 1`)
	d.serve(worker("echo", echo))
	d.reach(d.add(jobs.Request{Capability: "echo"}), jobs.Succeeded)
}

func TestNodeStartsWhileATransactionHoldsRiversRecordOfQueues(t *testing.T) {
	d := newDB(t)
	d.begin(`lock table sluice.river_queue`)
	d.serve(worker("echo", echo))
	d.reach(d.add(jobs.Request{Capability: "echo"}), jobs.Succeeded)
}

func TestResultThatMeetsTheStatementTimeoutHoldsUpNoOther(t *testing.T) {
	d := newDB(t)
	mend := d.hinder("insert", "sluice.history", `new.state = 'succeeded' and new.key = 'slow'`, `perform pg_sleep(3600)`)
	d.exec(`select sluice.enqueue('echo', key => case when n = 20 then 'slow' end) from generate_series(1, 60) n`)
	d.withSetting("statement_timeout", "1s").serve(worker("echo", echo))

	d.until(`select count(*) = 59 from sluice.jobs where state = 'succeeded'`)
	mend()
	d.allSucceed()
}

func TestEveryTableHasAReplicaIdentity(t *testing.T) {
	d := newDB(t)
	want(t, "tables that a publication would freeze", query[string](d, `
		select coalesce(string_agg(c.relname, ' '), '') from pg_class c
		where c.relnamespace = 'sluice'::regnamespace and c.relkind in ('r', 'p') and c.relreplident <> 'f'
		  and not exists (select from pg_index i where i.indrelid = c.oid and i.indimmediate
		                  and case c.relreplident when 'd' then i.indisprimary when 'i' then i.indisreplident end)`), "")
}

func TestDeadNodesWorkIsRecoveredWhileATransactionHoldsTheCatalogue(t *testing.T) {
	d := newDB(t)
	d.serve(worker("echo", echo))
	// A process that claimed and started a job, and was never heard from again.
	id := d.add(jobs.Request{Capability: "echo", RunAt: time.Now().Add(time.Hour)})
	dead := query[int](d, `select sluice.register('gone', '1 hour', '[]', '[]', true, null, '{}', '[]')`)
	d.exec(pgtest.ClaimSQL("$1", `args -> 'job' = $2`), dead, id)
	ticket := query[int64](d, `select ticket from sluice.job where id = $1`, id)

	tx := d.begin(`select from sluice.catalogue for update`)
	version := query[int64](d, `select version from sluice.catalogue`)
	d.exec(`update sluice.process set lease = '1 second' where id = $1`, dead)
	d.until(`select not exists (select from sluice.nodes where name = 'gone')`)
	d.until(`select ticket <> $2 from sluice.any_job where id = $1`, id, ticket)

	must(t, tx.Rollback(context.Background()))
	d.until(`select version > $1 from sluice.catalogue`, version)
}
