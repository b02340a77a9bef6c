package engine_test

import (
	"context"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func limitOf(concurrency int) *flow.Limit { return &flow.Limit{Concurrency: concurrency} }

// mostAtOnce is the most jobs that a worker has had between their start and their end.
const mostAtOnce = `
	select max(n) from (select sum(case type when 'started' then 1 else -1 end) over (order by id) as n
	                    from sluice.events where worker = $1 and type in ('started', 'succeeded')) e`

func TestWorkersConcurrencyHoldsOverAllNodesAndCapabilities(t *testing.T) {
	c, d := newCluster(t), newDoor()
	w := worker("a", d.run)
	w.Capabilities, w.Limit.Concurrency = []string{"work", "more"}, 3
	for _, name := range []string{"one", "two", "three"} {
		c.start(sluice.Config{Name: name, Workers: []routing.Worker{w}})
	}
	c.addMany(40, jobs.Request{})
	last := c.addMany(40, jobs.Request{Capability: "more", Priority: 4})[39]
	c.until(`select count(*) = 3 from sluice.jobs where state = 'running'`)
	c.reach(last, jobs.Queued, `worker_limit: waiting under worker "a"'s concurrency 3`)
	d.open()
	c.drains()
	want(t, "the most at once", query[int](c, mostAtOnce, "a"), 3)
}

func TestWorkersLimitCountsAwaitedWorkFromBeforeIt(t *testing.T) {
	c := newCluster(t)
	backend, w := newOutside("a")
	stop := c.serveOutside(backend, w)
	c.addMany(2, jobs.Request{})
	c.until(`select bool_and(state = 'awaiting') from sluice.jobs`)
	stop()
	w.Limit.Concurrency = 2
	c.serveOutside(backend, w)
	c.addMany(3, jobs.Request{})
	c.until(`select count(*) = 3 from sluice.job where step = 'run' and attempts = 0`)
	for range 5 {
		must(t, c.Report(t.Context(), receive(t, backend.tasks).CallbackToken, outcome.Success{}))
	}
	c.drains()
	want(t, "the most at once", query[int](c, mostAtOnce, "a"), 2)
}

func TestWorkersRateHoldsOverAllNodes(t *testing.T) {
	c := newCluster(t)
	w := worker("a", succeed)
	w.Limit.Rate = routing.Rate{Starts: 10, Per: 200 * time.Millisecond}
	c.serve(w)
	c.start(sluice.Config{Name: "other", Workers: []routing.Worker{w}})
	c.addMany(50, jobs.Request{})
	c.drains()
	want(t, "eleven starts take the period", query[bool](c, `
		select min(took) >= interval '200 milliseconds' from (select at - lag(at, 10) over (order by at) as took from sluice.events where type = 'started') e`), true)
}

func TestOverflowPassesAFullWorkerForTheNext(t *testing.T) {
	for name, bound := range map[string]func(*routing.Worker){
		"out of slots": func(w *routing.Worker) { w.Concurrency = 2 },
		"at its limit": func(w *routing.Worker) { w.Limit.Concurrency = 2 },
	} {
		t.Run(name, func(t *testing.T) {
			c, d := newCluster(t), newDoor()
			a := worker("a", d.run)
			bound(&a)
			c.start(sluice.Config{Workers: []routing.Worker{a, worker("b", succeed)}, Capabilities: []sluice.Capability{{Name: "work", Overflow: true}}})
			c.addMany(30, jobs.Request{})
			c.until(`select count(*) = 28 from sluice.jobs where worker = 'b' and state = 'succeeded'`)
			d.open()
			c.drains()
			want(t, "the preferred worker's jobs", c.jobsWhere(`worker = 'a'`), 2)
		})
	}
}

func TestOverflowSeesThatAWorkerOnAnotherNodeIsFull(t *testing.T) {
	c, d := newCluster(t), newDoor()
	a := worker("a", d.run)
	a.Concurrency = 2
	c.start(sluice.Config{Name: "one", Workers: []routing.Worker{a}, Capabilities: []sluice.Capability{{Name: "work", Overflow: true}}})
	c.addMany(2, jobs.Request{})
	c.until(`select exists (select from sluice.worker_load where running = 2)`)
	c.start(sluice.Config{Name: "two", Workers: []routing.Worker{worker("b", succeed)}})
	c.addMany(30, jobs.Request{})
	c.until(`select count(*) >= 28 from sluice.jobs where worker = 'b' and state = 'succeeded'`)
}

func TestWeightedSharesJobsByWeightAmongTheHighestPriority(t *testing.T) {
	c := newCluster(t)
	a, b, low := worker("a", succeed), worker("b", succeed), worker("low", succeed)
	b.Weight, low.Weight, low.Priority = 4, 100, -1
	c.start(sluice.Config{Workers: []routing.Worker{a, b, low}, Capabilities: []sluice.Capability{{Name: "work", Strategy: routing.Weighted}}})
	c.addMany(600, jobs.Request{})
	c.drains()
	// 120 are expected, and the bounds are six standard deviations off.
	if got := c.jobsWhere(`worker = 'a'`); got < 60 || got > 180 || c.jobsWhere(`worker = 'low'`) > 0 {
		t.Errorf("a got %d of 600", got)
	}
	want(t, "the view", query[string](c, `select strategy from sluice.capabilities`), "weighted")
}

func TestLeastBusyAndFastestLeaveAStuckWorkerAlone(t *testing.T) {
	for _, strategy := range []routing.StrategyName{routing.LeastBusy, routing.Fastest} {
		t.Run(string(strategy), func(t *testing.T) {
			c := newCluster(t)
			c.start(sluice.Config{
				Workers: []routing.Worker{worker("a", hang), worker("b", succeed)}, Capabilities: []sluice.Capability{{Name: "work", Strategy: strategy}},
			})
			for range 20 {
				c.until(`select state = 'succeeded' or worker = 'a' is true from sluice.jobs where id = $1`, c.add(jobs.Request{}))
			}
			want(t, "jobs of the stuck worker", c.jobsWhere(`worker = 'a'`), 1)
		})
	}
}

func TestCustomStrategySeesLoadLatencyAndFailures(t *testing.T) {
	c, d := newCluster(t), newDoor()
	var seen atomic.Pointer[routing.Candidate]
	c.start(sluice.Config{Workers: []routing.Worker{worker("a", d.run)}, Strategy: func(_ routing.Job, cs []routing.Candidate) routing.Candidate {
		seen.Store(&cs[0])
		return cs[0]
	}})
	c.addMany(3, jobs.Request{})
	c.until(`select bool_and(state = 'running') from sluice.jobs`)
	pgtest.Eventually(t, "the strategy to see a failure and two jobs", func() bool {
		d.leave <- outcome.Fail("no")
		c.until(`select count(*) = 2 from sluice.jobs where finished_at is null`)
		c.reach(c.add(jobs.Request{}), jobs.Running, "")
		a := seen.Load()
		return a.Load == 2 && a.Slots == 100 && a.Latency > 0 && a.FailureRate > 0.9
	})
}

// lines is a log that a test reads.
type lines chan string

func (l lines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestStrategyThatPanicsIsLogged(t *testing.T) {
	c, log := newCluster(t), make(lines, 100)
	c.start(sluice.Config{
		Workers: []routing.Worker{worker("a", succeed)}, Logger: slog.New(slog.NewTextHandler(log, nil)),
		Strategy: func(routing.Job, []routing.Candidate) routing.Candidate { panic("no idea") },
	})
	c.succeeds(c.add(jobs.Request{}))
	for !strings.Contains(receive(t, log), `panic="no idea"`) {
	}
}

func TestJobKeyOutlastsRerouteAndReplay(t *testing.T) {
	c, tasks := newCluster(t), make(chan routing.Task, 10)
	fail := func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		tasks <- task
		return outcome.Fail("no"), nil
	}
	c.serve(worker("a", fail), worker("b", fail))
	c.exec(`select sluice.schedule('once', 'work', at => '2020-02-02 02:02Z')`)
	first := receive(t, tasks)
	c.reach(first.JobID, jobs.Faulted, "")
	c.exec(`select sluice.replay($1)`, first.JobID)
	for range 3 {
		task := receive(t, tasks)
		want(t, "the job key", task.JobKey, first.JobKey)
		want(t, "the idempotency key is another", task.IdempotencyKey != first.IdempotencyKey && task.IdempotencyKey != task.JobKey, true)
		want(t, "the slot and schedule", task.RunAt.Format(time.RFC3339)+" "+task.Schedule, "2020-02-02T02:02:00Z once")
	}
	c.add(jobs.Request{})
	other := receive(t, tasks)
	want(t, "another job's key is another", other.JobKey != first.JobKey && len(other.JobKey) == 32, true)
	want(t, "an untraced job's trace context", other.TraceParent, "")
	parents, err := other.Parents(t.Context())
	want(t, "no parents are an empty list", err == nil && parents != nil && len(parents) == 0, true)
}

func TestCancelReachesTheOwnerOfEachAwaitedJobAsOnExpiry(t *testing.T) {
	c := newCluster(t)
	backends := map[string]*watched{}
	for _, tenant := range []string{"east", "west"} {
		backend, w := newOutside("a")
		backend.Tenants, w.Tenants = []string{tenant}, []string{tenant}
		backends[tenant] = &watched{backend, make(chan routing.Task, 100)}
		c.start(sluice.Config{Name: tenant, Workers: []routing.Worker{w}, Backends: []routing.Backend{backends[tenant]}})
		c.addMany(10, jobs.Request{Tenant: tenant})
	}
	c.until(`select bool_and(state = 'awaiting') from sluice.jobs`)
	c.exec(`select sluice.cancel(id) from sluice.jobs`)
	for _, backend := range backends {
		given := map[int64]routing.Task{}
		for range 10 {
			task := receive(t, backend.tasks)
			given[task.JobID] = task
		}
		for range 10 {
			got := receive(t, backend.stopped)
			was := given[got.JobID]
			want(t, "the task", [...]any{got.IdempotencyKey, got.JobKey, got.CallbackToken, got.Attempt}, [...]any{was.IdempotencyKey, was.JobKey, was.CallbackToken, 1})
			delete(given, got.JobID)
		}
	}
	c.drains()
}

// watched is an outside backend that tells of the whole task that it is to stop.
type watched struct {
	*outside
	stopped chan routing.Task
}

func (w *watched) Abandon(_ context.Context, task routing.Task) error {
	w.stopped <- task
	return nil
}
