package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func limited(limit flow.Limit, workers ...routing.Worker) sluice.Config {
	return sluice.Config{Workers: workers, Capabilities: []sluice.Capability{{Name: "work", Limit: &limit}}}
}

// peak is the most attempts that the history shows under way at once, in any one partition.
func (c *cluster) peak(perTenant bool) int {
	c.t.Helper()
	return query[int](c, `
		select max(n) from (
			select sum(case when e.type = 'started' then 1 else -1 end) over (partition by case when $1 then j.tenant end order by e.id) as n
			from sluice.events e join sluice.jobs j on j.id = e.job_id
			where e.type in ('started', 'succeeded', 'errored', 'declined')) running`, perTenant)
}

func (c *cluster) count(state jobs.State, n int) {
	c.t.Helper()
	c.until(`select count(*) = $2 from sluice.jobs where state = $1`, string(state), n)
}

func errsOnce(_ context.Context, task routing.Task) (outcome.Outcome, error) {
	if task.Attempt == 1 && task.JobID%3 == 0 {
		return nil, errors.New("once")
	}
	return outcome.Success{}, nil
}

func TestConcurrencyHoldsAcrossNodesForAnEarlierBacklog(t *testing.T) {
	c := newCluster(t)
	for _, tenant := range []string{"a", "b", "c"} {
		c.addMany(40, jobs.Request{Tenant: tenant})
	}
	d := newDoor()
	config := limited(flow.Limit{Concurrency: 5, PerTenant: 2}, worker("w", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if _, err := d.run(ctx, task); err != nil {
			return nil, err
		}
		return errsOnce(ctx, task)
	}))
	c.start(config)
	c.start(config)
	c.count(jobs.Running, 5)
	c.reach(120, jobs.Held, "limit: waiting under concurrency 5, per_tenant 2")

	d.open()
	c.drains()
	want(t, "peak", c.peak(false), 5)
	want(t, "peak of a tenant", c.peak(true), 2)
}

func TestLimitCountsAwaitedWorkFromBeforeItAndFollowsChanges(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	c.serveOutside(b, w)
	c.addMany(3, jobs.Request{})
	c.count(jobs.Awaiting, 3)

	stopStrict := c.start(limited(flow.Limit{Concurrency: 4}))
	c.addMany(7, jobs.Request{})
	c.count(jobs.Awaiting, 4)
	c.count(jobs.Held, 6)
	must(t, c.Report(t.Context(), receive(t, b.tasks).CallbackToken, outcome.Success{}))
	c.count(jobs.Held, 5)

	stopLoose := c.start(limited(flow.Limit{Concurrency: 6}))
	stopStrict()
	c.count(jobs.Awaiting, 6)
	want(t, "peak", c.peak(false), 6)
	c.start(limited(flow.Limit{}))
	stopLoose()
	c.count(jobs.Awaiting, 9)
}

func TestJobThatWaitsToRetryHoldsNoSlot(t *testing.T) {
	c := newCluster(t)
	w := worker("a", errsOnce)
	w.Retry.Delay = time.Hour
	c.start(limited(flow.Limit{Concurrency: 1}, w))
	c.addMany(5, jobs.Request{})
	c.count(jobs.Succeeded, 4)
	c.reach(3, jobs.Queued, "retry")
}

func TestRateHoldsInEveryWindow(t *testing.T) {
	c := newCluster(t)
	c.addMany(30, jobs.Request{})
	config := limited(flow.Limit{Rate: flow.Rate{Starts: 10, Per: 400 * time.Millisecond}}, worker("a", errsOnce))
	c.start(config)
	c.start(config)
	c.drains()
	most := query[int](c, `
		select max(n) from (
			select count(*) over (order by at range interval '399.999 ms' preceding) as n from sluice.events where type = 'started') windows`)
	want(t, fmt.Sprintf("%d starts in a window is within the rate", most), most <= 10, true)
}

func TestPauseHoldsJobsUntilResume(t *testing.T) {
	c := newCluster(t)
	client := flow.NewClient(c.pool)
	before := c.add(jobs.Request{GroupKey: "g"})
	paused, err := client.Pause(t.Context(), "work")
	must(t, err)
	want(t, "paused", paused, true)
	after := c.add(jobs.Request{GroupKey: "g"})
	c.serve(worker("a", succeed))
	c.reach(before, jobs.Held, "paused")
	c.reach(after, jobs.Held, "paused")
	progress, err := client.Progress(t.Context(), "g", "")
	must(t, err)
	want(t, "progress", progress, flow.Progress{Jobs: 2, Held: 2})

	_, err = client.Resume(t.Context(), "work")
	must(t, err)
	c.drains()
	c.wantHistory(before, "enqueued started:a succeeded")
}

func TestFairLetsASmallTenantPastABacklog(t *testing.T) {
	for name, limit := range map[string]flow.Limit{"alone": {Fair: true}, "with a limit": {Fair: true, Concurrency: 2}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addMany(2500, jobs.Request{Tenant: "big", Priority: 1})
			early := c.add(jobs.Request{Tenant: "small", Priority: 4})
			d := newDoor()
			w := worker("a", d.run)
			w.Concurrency = 2
			c.start(limited(limit, w))
			want(t, "the small tenant is among the first two", max(receive(t, d.entered).JobID, receive(t, d.entered).JobID), early)

			late := c.add(jobs.Request{Tenant: "tiny", Priority: 4})
			for turns := 1; ; turns++ {
				d.leave <- outcome.Success{}
				if receive(t, d.entered).JobID == late {
					break
				} else if turns == 4 {
					t.Fatal("a newcomer waits behind the backlog")
				}
			}
		})
	}
}

func TestFairCountsTheSlotOfATenantWithNothingMoreHeld(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.register('idle', '1 hour', '[{"worker": "a", "capability": "work", "backend": "local",
		"priority": 0, "concurrency": 4, "terms": {}}]', '[{"name": "work", "limit": {"fair": true}}]', true, null, '{}', '[]')`)
	c.addMany(20, jobs.Request{Tenant: "big"})
	c.add(jobs.Request{Tenant: "small"})
	c.until(`select not sluice.release()`)
	want(t, "the four slots are offered to", query[string](c, `select string_agg(tenant, ' ' order by tenant) from sluice.job where slot = 'offered'`),
		"big big big small")
}

func TestFairKeepsEachTenantsPriorities(t *testing.T) {
	c := newCluster(t)
	for _, tenant := range []string{"a", "b"} {
		for _, priority := range []int{3, 1, 2} {
			c.add(jobs.Request{Tenant: tenant, Priority: priority})
		}
	}
	c.start(limited(flow.Limit{Fair: true, Concurrency: 1}, worker("w", succeed)))
	c.drains()
	want(t, "order", query[string](c, `
		select string_agg(j.tenant || j.priority, ' ' order by e.id)
		from sluice.events e join sluice.jobs j on j.id = e.job_id where e.type = 'started'`), "a1 b1 a2 b2 a3 b3")
}

func TestOrderKeyRunsOneAtATimeThroughRetriesAndReroutes(t *testing.T) {
	c := newCluster(t)
	first := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.JobID%4 == 0 {
			return outcome.Decline("no"), nil
		}
		return errsOnce(ctx, task)
	})
	c.serve(first, worker("b", succeed))
	c.serve(first)
	for i := range 24 {
		c.add(jobs.Request{OrderKey: "account", Tenant: []string{"x", "y"}[i%2], Priority: 4 - i%4})
	}
	c.drains()
	want(t, "starts before the previous job's end", query[int](c, `
		select count(*) from sluice.jobs a join sluice.jobs b on a.tenant = b.tenant and a.id < b.id
		join sluice.events e on e.job_id = b.id and e.type = 'started' and e.at < a.finished_at`), 0)
}

func TestOrderKeyIsFreedByAnyFinalStateAndKeptFromALateCommit(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", d.run))
	tx := c.begin(pgx.ReadCommitted)
	slow, err := c.EnqueueTx(t.Context(), tx, jobs.Request{Capability: "work", OrderKey: "k"})
	must(t, err)
	ids := c.addMany(2, jobs.Request{OrderKey: "k"})
	want(t, "first", receive(t, d.entered).JobID, ids[0])
	must(t, tx.Commit(t.Context()))
	c.reach(slow, jobs.Held, fmt.Sprint("order_key: behind job ", ids[0]))

	d.leave <- outcome.Fail("no")
	want(t, "after a fault", receive(t, d.entered).JobID, slow)
	c.exec(`select sluice.cancel($1)`, slow)
	want(t, "after a cancel", receive(t, d.entered).JobID, ids[1])
}

func TestChildStartsAfterItsParentsAndReadsTheirOutputs(t *testing.T) {
	c := newCluster(t)
	parents := c.addMany(1200, jobs.Request{Input: 2})
	sum := c.add(jobs.Request{Capability: "sum", After: append(parents, parents[0])})
	children := c.addMany(1200, jobs.Request{After: []int64{sum}})
	c.reach(sum, jobs.Held, "after: waiting for job")
	adder := worker("adder", echo)
	adder.Capabilities, adder.MapInput = []string{"sum"}, "[$parents[].output] | add"
	c.serve(worker("a", echo), adder)

	want(t, "sum", string(c.succeeds(sum).Output), "2400")
	c.drains()
	want(t, "children that started early", query[int](c, `
		select count(*) from sluice.events where type = 'started' and job_id >= $1
		  and at < (select finished_at from sluice.jobs where id = $2)`, children[0], sum), 0)
}

func TestFaultedParentFaultsItsDescendantsAndReplayRevivesThem(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.JobID == 1 && task.Attempt == 1 {
			return outcome.Fail("no"), nil
		}
		return outcome.Success{}, nil
	}))
	root := c.add(jobs.Request{})
	middle := c.add(jobs.Request{After: []int64{root}, OrderKey: "k"})
	leaf := c.add(jobs.Request{After: []int64{root, middle}})
	c.reach(middle, jobs.Faulted, "dependency: job 1 was faulted")
	c.reach(leaf, jobs.Faulted, "dependency")
	other := c.add(jobs.Request{RunAt: time.Now().Add(time.Hour)})
	both := c.add(jobs.Request{After: []int64{root, other}})
	c.exec(`select sluice.cancel($1)`, other)
	c.drains()

	c.exec(`select sluice.replay($1)`, root)
	c.succeeds(leaf)
	c.wantHistory(leaf, "enqueued faulted replayed started:a succeeded")
	c.reach(both, jobs.Faulted, "dependency")
}

func TestUnknownParentIsRefused(t *testing.T) {
	c := newCluster(t)
	known := c.add(jobs.Request{})
	// The next id would be the job's own.
	for _, unknown := range []int64{known + 1, 999} {
		_, err := c.Enqueue(t.Context(), jobs.Request{Capability: "work", After: []int64{known, unknown}})
		if !errors.Is(err, jobs.ErrInvalid) || !strings.Contains(err.Error(), fmt.Sprint("after names job ", unknown)) {
			t.Errorf("parent %d: got %v", unknown, err)
		}
	}
}

func TestChildFromAnOldSnapshotStillRuns(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", d.run))
	parent := c.add(jobs.Request{})
	receive(t, d.entered)
	tx := c.begin(pgx.RepeatableRead)
	request := jobs.Request{Capability: "work", After: []int64{parent}}
	before, err := c.EnqueueTx(t.Context(), tx, request)
	must(t, err)
	d.open()
	c.succeeds(parent)
	after, err := c.EnqueueTx(t.Context(), tx, request)
	must(t, err)
	must(t, tx.Commit(t.Context()))
	c.succeeds(before)
	c.succeeds(after)
}

func TestPriorityOrdersTenantsThatDoNotTakeTurns(t *testing.T) {
	c := newCluster(t)
	for _, r := range []jobs.Request{{Tenant: "a", Priority: 4}, {Tenant: "b", Priority: 1}, {Tenant: "b", Priority: 2}, {Tenant: "c", Priority: 3}} {
		c.add(r)
	}
	c.start(limited(flow.Limit{Concurrency: 1, PerTenant: 5}, worker("w", succeed)))
	c.drains()
	want(t, "order", query[string](c, `select string_agg(job_id::text, ' ' order by id) from sluice.events where type = 'started'`), "2 3 4 1")
}

func TestOpenReplayDoesNotDelayTheOtherParent(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", d.run))
	cancelled, going := c.add(jobs.Request{RunAt: time.Now().Add(time.Hour)}), c.add(jobs.Request{})
	child := c.add(jobs.Request{After: []int64{cancelled, going}})
	c.exec(`select sluice.cancel($1)`, cancelled)
	c.reach(child, jobs.Faulted, "dependency")
	c.until(`select status = 'waiting' from sluice.dependency where parent = $1`, going)

	_, err := c.ReplayTx(t.Context(), c.begin(pgx.ReadCommitted), cancelled)
	must(t, err)
	d.open()
	c.succeeds(going)
}

func TestReplayFromBeforeItsChildFaultedIsRefused(t *testing.T) {
	c := newCluster(t)
	parent := c.add(jobs.Request{})
	child := c.add(jobs.Request{After: []int64{parent}})
	c.exec(`select sluice.cancel($1)`, parent)
	tx := c.begin(pgx.RepeatableRead)
	_, err := tx.Exec(t.Context(), `select from sluice.jobs`)
	must(t, err)
	c.serve()
	c.reach(child, jobs.Faulted, "dependency")

	if _, err := c.ReplayTx(t.Context(), tx, parent); err == nil || !strings.Contains(err.Error(), "40001") {
		t.Errorf("got %v, want a serialization failure", err)
	}
}

func TestFaultReachesDescendantsThatThePassSeesAllAtOnce(t *testing.T) {
	c := newCluster(t)
	line := []int64{c.add(jobs.Request{})}
	for range 4 {
		line = append(line, c.add(jobs.Request{After: line[len(line)-1:]}))
	}
	c.exec(`select sluice.cancel($1)`, line[0])
	c.serve()
	c.reach(line[4], jobs.Faulted, "dependency")
}

func TestOneCapabilityAdmitsNoJobOfAnother(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.enqueue(name) from unnest('{wide,narrow}'::text[]) name`)
	c.exec(`insert into sluice.capability (name, concurrency) values ('wide', 10), ('narrow', 1); update sluice.job set slot = 'offered'`)
	want(t, "admitted", query[string](c, `
		select array(select jsonb_object_keys(sluice.grant_room(array(select ctid from sluice.job), '{wide}', null, null, now())))::text`), "{1}")
}
