//go:build unix

package lease_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/recovery"
)

// seed leaves n jobs of "work" running on a process that is dead, by the calls that a node makes.
func (c *cluster) seed(n int) {
	c.t.Helper()
	c.exec(`select sluice.enqueue('work') from generate_series(1, $1)`, n)
	process := query[int32](c, `
		select sluice.register('gone', '1 second', jsonb_build_array(jsonb_build_object(
			'worker', 'work', 'capability', 'work', 'backend', 'local', 'priority', 0, 'concurrency', 100,
			'terms', jsonb_build_object('timeout', $1::bigint))), '[]', true, null, '{}', '[]')`, forever.Nanoseconds())
	c.exec(pgtest.ClaimSQL("$1", "true"), process)
	c.exec(`
		select count(*)
		from (select array_agg(id) as ids, array_agg(ticket) as tickets from sluice.job where state = 'queued' group by id / 500) page,
		     sluice.start_attempts($1, 'work', 'local', (select terms from sluice.serving where process = $1), '{work}', page.ids, page.tickets)`, process)
	c.exec(`delete from sluice.process where id = $1`, process)
	want(c.t, "running jobs", query[int](c, `select count(*) from sluice.jobs where state = 'running'`), n)
}

func TestRule5StartUpNeverWaitsForRecovery(t *testing.T) {
	c := newCluster(t)
	const interrupted = 3000
	c.seed(interrupted)
	// Recovery gets no further than halfway while this is open.
	tx := c.hold(`select from sluice.job where id > $1 for no key update`, interrupted/2)

	n := c.start(serving(worker("work", attemptNumber)))
	c.ends(c.add("work"), ranOnce)
	c.until(`select exists (select from sluice.jobs where state = 'succeeded' and attempts = 2)`)
	health := n.Health()
	want(t, "recovery, with its first pages done", health.Recovery, recovery.Pending)
	want(t, "ready", health.Ready, true)

	c.must(tx.Rollback(t.Context()))
	c.recoveryIs(n, recovery.Completed)
	want(t, "interruptions once it has completed", query[int](c, `select count(*) from sluice.events where type = 'interrupted'`), interrupted)
	c.drains()
	want(t, "jobs that ran once more", query[int](c, `select count(*) from sluice.jobs where state = 'succeeded' and attempts = 2`), interrupted)
}

func TestRecoveryIsPendingWhileATransactionHoldsAnInterruptedJob(t *testing.T) {
	pgtest.Hurry(t)
	c := newCluster(t)
	c.seed(2)
	tx := c.hold(`select sluice.cancel(1)`)

	n := c.start(serving(worker("work", attemptNumber)))
	c.ends(2, ranAgain)
	c.renews(0, "survivor")
	want(t, "recovery", n.Health().Recovery, recovery.Pending)
	c.must(tx.Rollback(t.Context()))
	c.recoveryIs(n, recovery.Completed)
	c.ends(1, ranAgain)
}

func TestRefusedRecoveryShowsAsFailedAndIsTriedAgain(t *testing.T) {
	pgtest.Hurry(t)
	c := newCluster(t)
	c.seed(1)
	c.exec(`alter table sluice.event add constraint refuse check (type <> 'interrupted')`)
	n := c.start(serving(worker("work", attemptNumber)))
	c.recoveryIs(n, recovery.Failed)
	want(t, "ready", n.Health().Ready, false)
	c.ends(c.add("work"), ranOnce)

	c.exec(`alter table sluice.event drop constraint refuse`)
	c.recoveryIs(n, recovery.Completed)
	c.ends(1, ranAgain)
}

func TestSweepsRepairAWaitingJobsTicket(t *testing.T) {
	pgtest.Hurry(t)
	c := newCluster(t)
	c.start(serving(worker("work", attemptNumber)))
	var ids []int64
	for _, damage := range []string{
		pgtest.ClaimSQL(`(select process from sluice.nodes)`, `args -> 'job' = $1`),
		pgtest.ClaimSQL(`999`, `args -> 'job' = $1`),
		`update sluice.river_job set state = 'running', attempted_by = '{a stranger}' where args -> 'job' = $1`,
		`update sluice.river_job set state = 'completed', finalized_at = now() where args -> 'job' = $1`,
		`update sluice.river_job set state = 'discarded', finalized_at = now() where args -> 'job' = $1`,
		`update sluice.river_job set state = 'retryable' where args -> 'job' = $1`,
		`delete from sluice.river_job where args -> 'job' = $1`,
	} {
		c.must(pgx.BeginFunc(t.Context(), c.pool, func(tx pgx.Tx) error {
			var id int64
			c.must(tx.QueryRow(t.Context(), `select sluice.enqueue('work')`).Scan(&id))
			ids = append(ids, id)
			damaged, err := tx.Exec(t.Context(), damage, id)
			want(t, damage, damaged.RowsAffected(), 1)
			return err
		}))
	}
	for _, id := range ids {
		c.ends(id, ranOnce)
	}
	c.drains()
}

func TestRunningJobWhoseTicketIsLostRunsAgainWithNoCrashCounted(t *testing.T) {
	pgtest.Hurry(t)
	c := newCluster(t)
	open := make(chan struct{})
	c.start(serving(worker("work", until(open))))
	id := c.add("work")
	c.reach(id, "running")
	c.exec(`delete from sluice.claim`)
	c.until(`select attempts = 2 from sluice.jobs`)
	want(t, "crashes", query[int](c, `select coalesce(cardinality(crashes), 0) from sluice.any_job`), 0)
	close(open)
	c.reach(id, "succeeded")
	want(t, "the attempt whose result counts", c.output(id), "2")
}
