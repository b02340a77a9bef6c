//go:build unix

package lease_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/chaos"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/recovery"
	"github.com/sluice/sluice/routing"
)

// The manual promises the lease, and under two seconds more. A busy machine can delay a try, but cannot hurry one.
// Two leases end in each, so that a sweep which comes too seldom cannot pass by luck.
func TestKilledNodesJobRunsAgainWithinTwoSecondsOfItsLeaseWhateverItsTimeout(t *testing.T) {
	c := newCluster(t)
	c.start(sluice.Config{Name: "judge"})
	var late []time.Duration
	for try := range 5 {
		leases := map[string]time.Duration{fmt.Sprint("short ", try): 2 * time.Second, fmt.Sprint("long ", try): 4 * time.Second}
		if late = c.recoveredAfterLeases(leases); slices.Min(late) < 0 || slices.Max(late) < 2*time.Second {
			break
		}
	}
	if slices.Min(late) < 0 || slices.Max(late) >= 2*time.Second {
		t.Errorf("attempts were taken back %v after their nodes' leases had ended", late)
	}
	c.start(serving(worker("work", attemptNumber)))
	c.ends(1, ranAgain)
}

// recoveredAfterLeases kills a node of each name in mid-attempt, and returns how long after its lease each one's work was taken back.
func (c *cluster) recoveredAfterLeases(leases map[string]time.Duration) (late []time.Duration) {
	c.t.Helper()
	var victims []*chaos.Process
	for name, lease := range leases {
		victims = append(victims, c.spawn(name, lease))
		for !query[bool](c, `select exists (select from sluice.job where node = $1 and state = 'running' and attempts = 1)`, name) {
			c.begin("work")
		}
	}
	for _, victim := range victims {
		victim.Kill()
	}
	for name, lease := range leases {
		c.until(`select not exists (select from sluice.job where node = $1 and state = 'running') and not exists (select from sluice.nodes where name = $1)`, name)
		late = append(late, query[time.Duration](c, `
			select (select max(at) from sluice.events where type = 'interrupted' and node = $1) - max(last_seen_at)
			from sluice.gone_process where node = $1`, name)-lease)
	}
	return late
}

func TestRestartUnderTheSameNameDoesNotWaitForTheLease(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("web-1", forever)
	id := c.begin("work")
	process.Kill()

	n := c.start(sluice.Config{Name: "web-1", Workers: []routing.Worker{worker("work", attemptNumber)}})
	c.recoveryIs(n, recovery.Completed)
	want(t, "recovery completed after the work was found", query[bool](c, `select exists (select from sluice.events where type = 'interrupted')`), true)
	c.ends(id, ranAgain)
}

func TestNodeOfAnotherNameWaitsForTheLease(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("web-1", forever)
	id := c.begin("work")
	process.Kill()

	c.start(sluice.Config{Name: "web-2", Workers: []routing.Worker{worker("work", attemptNumber)}})
	c.renews(2*time.Second, "web-2")
	c.hasHistory(id, "enqueued started")
}

func TestLiveTwinOfTheSameNameIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("web-1", forever)
	id := c.begin("work")
	// A frozen twin is as quiet as a dead one. Only its lock tells them apart.
	process.Freeze()
	n := c.start(sluice.Config{Name: "web-1", Workers: []routing.Worker{worker("work", attemptNumber)}})
	c.renews(2*time.Second, "web-1")
	want(t, "recovery while the twin's fate is open", n.Health().Recovery, recovery.Pending)

	process.Thaw()
	c.recoveryIs(n, recovery.Completed)
	want(t, "live processes", query[int](c, `select count(*) from sluice.nodes where live`), 2)
	c.hasHistory(id, "enqueued started")
}

func TestTwinWhoseLockIsFreeWhileItReconnectsIsLeftAlone(t *testing.T) {
	c := newCluster(t)
	const register = `select sluice.register('web-1', '6 hours', '[]', '[]', true, null, '{}', '[]')`
	twin, newcomer := query[int](c, register), query[int](c, register)
	c.exec(`select sluice.renew_lease($1, false, '{}')`, newcomer)
	c.exec(`update sluice.process set started_at = now() + interval '1 hour' where id = $1`, newcomer)
	const buries = `select buried is not null from sluice.renew_lease($1, false, '{}')`
	for range 2 {
		// The twin renews, says that it holds its lock, and goes quiet.
		c.exec(`select sluice.renew_lease($1, false, '{}')`, twin)
		c.exec(`update sluice.process set locked = true where id = $1`, twin)
		c.until(`select clock_timestamp() > $1`, c.now().Add(time.Second))
		want(t, "buried at the first sight of its free lock", query[bool](c, buries, newcomer), false)
	}
	c.until(buries, newcomer)
}

func TestHealthyJobOutlastsTheLeaseAndSoDoesADrain(t *testing.T) {
	c := newCluster(t)
	const lease = 6 * time.Second
	open := make(chan struct{})
	work := []routing.Worker{worker("work", until(open))}
	n := c.start(sluice.Config{Name: "busy", Workers: work, Lease: lease, ShutdownGrace: time.Minute})
	id := c.add("work")
	c.reach(id, "running")
	c.start(sluice.Config{Name: "judge", Workers: work, Lease: lease})
	c.renews(lease+time.Second, "busy", "judge")

	go n.stop()
	c.until(`select draining from sluice.nodes where name = 'busy'`)
	c.renews(lease+time.Second, "busy", "judge")
	close(open)
	c.ends(id, ranOnce)
}

func TestProcessDeclaredDeadStopsItsAttemptsAndRegistersAnew(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("victim", time.Second)
	id := c.begin("work")
	before := query[int](c, `select process from sluice.nodes`)
	process.Freeze()
	judge := c.start(sluice.Config{})
	c.until(`select exists (select from sluice.events where type = 'interrupted')`)
	judge.stop()

	process.Thaw()
	c.until(`select exists (select from note where what = 'stopped')`)
	c.until(`select exists (select from sluice.nodes where name = 'victim' and process <> $1 and 'work' = any(workers))`, before)
	c.reach(id, "succeeded")
	want(t, "the attempt whose result counts", c.output(id), "2")
}

func TestProcessThatKnowsItIsDeadClaimsNothingUntilItHasRegistered(t *testing.T) {
	c := newCluster(t)
	c.spawn("victim", forever)
	c.start(sluice.Config{Name: "clock"})
	c.begin("work")
	registrations := c.hold(`select from sluice.catalogue for no key update`)
	c.exec(`delete from sluice.process where node = 'victim'`)
	c.until(`select exists (select from pg_stat_activity
		where datname = current_database() and wait_event_type = 'Lock' and query like '%sluice.register%')`)

	id := c.add("work")
	ticket := query[int64](c, `select ticket from sluice.job where id = $1`, id)
	c.renews(500*time.Millisecond, "clock")
	want(t, "the ticket is untouched", query[bool](c, `select exists (select from sluice.due_tickets where id = $1)`, ticket), true)
	c.must(registrations.Rollback(t.Context()))
	c.reach(id, "running")
}

func TestOneDeathCountsOnceHoweverOftenTheDeadProcessClaimsAJob(t *testing.T) {
	c := newCluster(t)
	id := c.interrupted("work")[0]
	dead := query[int](c, `delete from sluice.process returning id`)
	for range 10 {
		c.exec(pgtest.ClaimSQL("$1", "true"), dead)
		want(t, "claims taken back", query[int](c, `select sluice.take_back(null, null, 'its node died')`), 1)
	}
	want(t, "deaths counted", query[int](c, `select cardinality(crashes) from sluice.any_job`), 1)
	c.start(serving(worker("work", attemptNumber)))
	c.ends(id, ranAgain)
}

func TestSuspectIsNotBlamedForDeathsWhileItWaitsItsTurn(t *testing.T) {
	c := newCluster(t)
	id := c.interrupted("work")[0]
	c.exec(`delete from sluice.process`)
	for dead := range 10 {
		c.exec(pgtest.ClaimSQL("$1", "true"), dead+100)
		want(t, "claims taken back", query[int](c, `select sluice.take_back(null, null, 'its node died')`), 1)
	}
	c.start(serving(worker("work", attemptNumber)))
	c.ends(id, ranAgain)
}

func TestLateResultNeverOverwritesASuccess(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("victim", time.Second)
	id := c.begin("work")
	process.Freeze()
	c.start(serving(worker("work", attemptNumber)))
	c.ends(id, ranAgain)

	process.Thaw()
	c.until(`select exists (select from sluice.events where type = 'stale' and attempt = 1 and detail = '{"output": 1}')`)
	c.hasHistory(id, ranAgain+" stale")
	want(t, "the output", c.output(id), "2")
}

func TestJobsThatFinishWhileBeingRecoveredHaveOneResult(t *testing.T) {
	c := newCluster(t)
	const jobs = 600
	open := make(chan struct{})
	// The results come in over the second in which the death is noticed, whether or not they are wanted.
	slow := worker("work", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt == 1 {
			<-open
			<-time.After(time.Duration(task.JobID) * time.Second / jobs)
		}
		return attemptNumber(ctx, task)
	})
	slow.Concurrency = jobs
	c.start(sluice.Config{Name: "slow", Workers: []routing.Worker{slow}})
	c.exec(`select sluice.enqueue('work') from generate_series(1, $1)`, jobs)
	c.until(`select bool_and(state = 'running') from sluice.jobs`)
	c.start(serving(slow))

	c.exec(`delete from sluice.process where node = 'slow'`)
	close(open)
	c.exec(`select sluice.take_back(null, null, 'its node died')`)
	c.drains()
	want(t, "jobs with one success, that of their last attempt", query[int](c, `
		select count(*) from sluice.jobs j
		where output = to_jsonb(attempts)
		  and array(select type from sluice.events where job_id = j.id and type <> 'stale' order by id) in (
		      string_to_array($1, ' '), string_to_array($2, ' '))`, ranOnce, ranAgain), jobs)
}

func TestGracefulHandBackSpendsNoRetryAndCountsNoCrash(t *testing.T) {
	c := newCluster(t)
	id := c.add("work")
	const deploys = 6
	for attempt := 1; attempt <= deploys; attempt++ {
		n := c.start(serving(worker("work", until(nil))))
		c.until(`select attempts = $2 from sluice.jobs where id = $1`, id, attempt)
		n.stop()
		want(t, "the state once the node has stopped", query[string](c, `select state from sluice.jobs`), "queued")
	}
	c.start(serving(worker("work", attemptNumber)))
	c.reach(id, "succeeded")
	want(t, "hand-backs", query[int](c, `select count(*) from sluice.events where type = 'interrupted' and reason = 'its node shut down'`), deploys)
	want(t, "errors and crashes", query[int](c, `select errors + coalesce(cardinality(crashes), 0) from sluice.any_job`), 0)
}

func TestHandBackWaitsForAJobThatATransactionHasLocked(t *testing.T) {
	c := newCluster(t)
	n := c.start(serving(worker("work", until(nil))))
	id := c.add("work")
	c.reach(id, "running")
	tx := c.hold(`select sluice.cancel($1)`, id)

	go n.stop()
	c.until(`select not exists (select from sluice.nodes where not draining)`)
	c.until(`select clock_timestamp() > $1`, c.now().Add(300*time.Millisecond))
	c.must(tx.Rollback(t.Context()))
	n.stop()
	c.hasHistory(id, "enqueued started interrupted")
}

func TestSIGTERMHandsWorkBackAndExitsCleanly(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("victim", forever)
	id := c.begin("work")
	process.Stop()
	want(t, "processes left", query[int](c, `select count(*) from sluice.nodes`), 0)
	c.start(serving(worker("work", attemptNumber)))
	c.reach(id, "succeeded")
	want(t, "the attempt whose result counts", c.output(id), "2")
}

func TestCrashLoopFaultsTheKillerAndSparesTheJobsBesideIt(t *testing.T) {
	c := newCluster(t)
	killer := query[int64](c, `select sluice.enqueue('deadly', 'true')`)
	c.exec(`select sluice.enqueue('deadly', 'false') from generate_series(1, 3)`)

	c.respawns()
	want(t, "the killer", query[string](c, `select split_part(reason, ':', 1) || ' after ' || attempts from sluice.jobs where id = $1`, killer), "crash_loop after 5")
	want(t, "jobs that died beside it three times and then succeeded",
		query[int](c, `select count(*) from sluice.jobs where state = 'succeeded' and attempts = 4`), 3)
}

func TestJobWhoseRecoveryKillsNodesIsFaultedToo(t *testing.T) {
	c := newCluster(t)
	id := c.interrupted("cursed")[0]
	c.respawns()
	c.hasHistory(id, "enqueued started interrupted faulted")
	want(t, "the reason", query[string](c, `select split_part(reason, ':', 1) from sluice.jobs`), "crash_loop")
}
