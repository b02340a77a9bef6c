package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

var errDown = outcome.Unavailable(errors.New("connection refused"))

// service is a function that gives an error for as long as a test says so.
type service struct {
	failure atomic.Pointer[error]

	mu    sync.Mutex
	calls []int64
}

func failing(err error) *service {
	s := &service{}
	s.failure.Store(&err)
	return s
}

func (s *service) mend() { s.failure.Store(nil) }

func (s *service) run(_ context.Context, task routing.Task) (outcome.Outcome, error) {
	s.mu.Lock()
	s.calls = append(s.calls, task.JobID)
	s.mu.Unlock()
	if err := s.failure.Load(); err != nil {
		return nil, *err
	}
	return outcome.Success{}, nil
}

// called returns the jobs of the calls so far, after the first skip.
func (s *service) called(skip int) []int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return append([]int64{}, s.calls[skip:]...)
}

// opens waits until a worker's breaker is open and no attempt is under way.
func (c *cluster) opens(worker string) {
	c.t.Helper()
	c.until(`select down_since is not null and not exists (select from sluice.claims) from sluice.workers where name = $1`, worker)
}

// probed asks for a probe, and waits until the service has had another call.
func (c *cluster) probed(worker string, s *service) {
	c.t.Helper()
	before := len(s.called(0))
	c.exec(`select sluice.probe($1)`, worker)
	pgtest.Eventually(c.t, "a probe", func() bool { return len(s.called(before)) > 0 })
}

func (c *cluster) jobsWhere(where string) int {
	c.t.Helper()
	return query[int](c, `select count(*) from sluice.jobs where `+where)
}

func TestRule12OutageIsTheWorkersAndCostsItsJobsNothing(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	w := worker("a", s.run)
	w.Concurrency = 5
	stop := c.serve(w)
	c.addMany(20, jobs.Request{})
	c.opens("a")
	// A node hears of the breaker a little later. One that probes has heard, and so has one that starts now.
	c.probed("a", s)
	c.start(sluice.Config{Name: "other", Workers: []routing.Worker{w}})

	waiting := c.addMany(500, jobs.Request{})
	const versions = `select array_agg(j.xmin::text || ' ' || r.xmin::text order by j.id) from sluice.job j join sluice.river_job r on r.id = j.ticket where j.id = any($1)`
	before, calls := query[[]string](c, versions, waiting), len(s.called(0))
	// The breaker is in the database, so a node that starts anew respects it.
	stop()
	c.serve(w)
	for range 3 {
		c.probed("a", s)
	}
	written := 0
	for i, version := range query[[]string](c, versions, waiting) {
		if i >= len(before) || version != before[i] {
			written++
		}
	}
	probes := s.called(calls)
	if len(probes) > 20 || written > 2*len(probes)+5 {
		t.Errorf("%d calls, and %d waiting jobs were written to", len(probes), written)
	}
	want(t, "the probes are of different jobs", probes[0] != probes[1] && probes[1] != probes[2] && probes[0] != probes[2], true)
	job := c.job(waiting[250])
	want(t, "the cause", job.Cause, "unavailable")
	for _, part := range []string{`worker "a" is down since 2`, "next tried at 2", "connection refused"} {
		want(t, job.Reason+" has "+part, strings.Contains(job.Reason, part), true)
	}
	want(t, "the view", query[bool](c, `select last_error = 'connection refused' and next_probe_at > down_since and cooling_until > down_since
		and waits_until = down_since + interval '6 hours' from sluice.workers`), true)

	s.mend()
	c.exec(`select sluice.probe('a')`)
	c.drains()
	want(t, "jobs that did not succeed", c.jobsWhere(`state <> 'succeeded'`), 0)
	want(t, "retries spent", query[int](c, `select sum(errors) from sluice.any_job`), 0)
	want(t, "the breaker is closed", query[bool](c, `select num_nonnulls(down_since, last_error, cooling_until) = 0 and not sluice.probe('a') from sluice.workers`), true)
}

func TestJobsFlowAgainByThemselvesUnderACapabilitysLimit(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	c.start(sluice.Config{Workers: []routing.Worker{worker("a", s.run)}, Capabilities: []sluice.Capability{{Name: "work", Limit: limitOf(2)}}})
	ids := c.addMany(20, jobs.Request{})
	c.opens("a")
	c.reach(ids[19], jobs.Held, "unavailable")
	s.mend()
	c.drains()
	want(t, "jobs that did not succeed", c.jobsWhere(`state <> 'succeeded'`), 0)
}

func TestUnstartedJobsGoToAnotherWorkerAndStartedOnesOnlyByPolicy(t *testing.T) {
	for name, capability := range map[string]sluice.Capability{
		"by default":      {Name: "work"},
		"under a limit":   {Name: "work", Limit: limitOf(3)},
		"told to reroute": {Name: "work", Policy: outcome.Policy{OnError: outcome.Reroute}},
	} {
		t.Run(name, func(t *testing.T) {
			c, s := newCluster(t), failing(errDown)
			a := worker("a", s.run)
			a.Concurrency = 2
			c.start(sluice.Config{Workers: []routing.Worker{a, worker("b", succeed)}, Capabilities: []sluice.Capability{capability}})
			c.addMany(200, jobs.Request{})
			c.until(`select not exists (select from sluice.jobs where attempts = 0)`)
			const moved = `worker = 'b' and attempts > 1`
			if capability.Policy.OnError == outcome.Reroute {
				c.drains()
				want(t, "some started jobs moved", c.jobsWhere(moved) > 0, true)
				want(t, "workers counted as tried", query[int](c, `select count(tried) from sluice.any_job`), 0)
			} else {
				s.mend()
				c.drains()
				want(t, "started jobs that moved", c.jobsWhere(moved), 0)
			}
			want(t, "most went to b", c.jobsWhere(`worker = 'b'`) > 100, true)
			want(t, "jobs that did not succeed", c.jobsWhere(`state <> 'succeeded'`), 0)
		})
	}
}

func TestPreferredWorkerGetsNewJobsAgainAfterItsOutage(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	c.start(sluice.Config{
		Workers:      []routing.Worker{worker("a", s.run), worker("b", succeed)},
		Capabilities: []sluice.Capability{{Name: "work", Policy: outcome.Policy{OnError: outcome.Reroute}}},
	})
	c.addMany(10, jobs.Request{})
	c.drains()
	s.mend()
	pgtest.Eventually(t, "a job to go to a", func() bool { return c.succeeds(c.add(jobs.Request{})).Worker == "a" })
	c.until(`select down_since is null from sluice.workers where name = 'a'`)
}

func TestJobThatAloneBreaksASoundWorkerFaultsAndHoldsNobodyUp(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.JobID == 1 {
			return nil, errDown
		}
		return outcome.Success{}, nil
	}))
	poison := c.add(jobs.Request{})
	c.opens("a")
	// However far off the next probe is, another job goes at once.
	c.exec(`update sluice.health set next_probe_at = now() + interval '59 seconds'`)
	want(t, "the attempts of another job", c.succeeds(c.add(jobs.Request{})).Attempts, 1)
	pgtest.Eventually(t, "the job to fault", func() bool {
		c.succeeds(c.add(jobs.Request{}))
		return c.job(poison).State.Final()
	})
	c.reach(poison, jobs.Faulted, "retries_exhausted")
}

func TestErrorsCountAgainAfterTheOutagesWait(t *testing.T) {
	c := newCluster(t)
	w := worker("a", failing(errDown).run)
	w.Outage = &routing.Outage{Wait: 1500 * time.Millisecond}
	c.serve(w)
	c.addMany(50, jobs.Request{})
	c.drains()
	want(t, "jobs that ran out of retries, and not before the wait was over", c.jobsWhere(`cause = 'retries_exhausted' and finished_at > created_at + interval '1.5 seconds'`), 50)
}

func TestOutageWaitOfZeroCountsEveryErrorAndOpensNothing(t *testing.T) {
	c := newCluster(t)
	w := worker("a", failing(errDown).run)
	w.Outage = &routing.Outage{}
	c.serve(w)
	c.addMany(20, jobs.Request{})
	c.drains()
	want(t, "jobs with three attempts", c.jobsWhere(`cause = 'retries_exhausted' and attempts = 3`), 20)
	want(t, "workers with a miss on record", query[int](c, `select count(missed_at) from sluice.health`), 0)
}

func TestOutageSpendsNoRetryWhateverTheWorkerSaysOfRetries(t *testing.T) {
	for name, attempts := range map[string]int{"nothing": 0, "one attempt": 1, "three attempts": 3} {
		t.Run(name, func(t *testing.T) {
			c, s := newCluster(t), failing(errDown)
			w := worker("a", s.run)
			w.Retry.MaxAttempts = attempts
			c.serve(w)
			id := c.add(jobs.Request{})
			c.until(`select attempts > 3 or finished_at is not null from sluice.jobs where id = $1`, id)
			s.mend()
			c.succeeds(id)
			want(t, "retries spent", query[int](c, `select errors from sluice.any_job`), 0)
		})
	}
}

func TestRetryAfterDelaysItsOwnJobInFullAndRunNowEndsIt(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.JobID == 1 && task.Attempt <= 4 {
			return nil, outcome.RetryAfter(errDown, time.Hour)
		}
		return outcome.Success{}, nil
	}))
	id := c.add(jobs.Request{})
	for range 4 {
		job := c.reach(id, jobs.Queued, "unavailable")
		want(t, "it waits the hour", job.NextAt.Sub(job.CreatedAt) >= time.Hour, true)
		c.succeeds(c.add(jobs.Request{}))
		want(t, "run_now", query[bool](c, `select sluice.run_now($1)`, id), true)
	}
	c.succeeds(id)
	want(t, "run_now on a final job", query[bool](c, `select sluice.run_now($1)`, id), false)
	later := c.add(jobs.Request{RunAt: time.Now().Add(time.Hour)})
	c.exec(`select sluice.run_now($1)`, later)
	c.succeeds(later)
}

func TestOnlyTenantsRevokedKeyIsAnOutageButOneRefusalIsAFailure(t *testing.T) {
	c, s := newCluster(t), failing(outcome.Unauthorized(errors.New("401 Unauthorized")))
	c.serve(worker("a", s.run))
	alone := c.add(jobs.Request{})
	c.reach(alone, jobs.Faulted, `reroutes_exhausted: worker "a" failed: 401`)
	c.wantHistory(alone, "enqueued started:a failed faulted")

	c.addMany(50, jobs.Request{})
	c.opens("a")
	s.mend()
	c.drains()
	// On a machine that stalls for a second, the three before the fifth miss can be Failed too.
	want(t, "nearly all succeeded", c.jobsWhere(`state = 'succeeded'`) >= 47, true)
}

func TestAttemptInProgressIsTriedAgainOnItsWorkerAtNoCost(t *testing.T) {
	c := newCluster(t)
	tasks := make(chan routing.Task, 100)
	c.start(sluice.Config{
		Capabilities: []sluice.Capability{{Name: "work", Policy: outcome.Policy{OnError: outcome.Reroute}}},
		Workers: []routing.Worker{worker("b", succeed), worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
			if tasks <- task; task.Attempt < 7 {
				return nil, outcome.InProgress(errors.New("409 Conflict"))
			}
			return outcome.Success{}, nil
		})},
	})
	job := c.succeeds(c.add(jobs.Request{}))
	want(t, "the worker", job.Worker, "a")
	first, second := receive(t, tasks), receive(t, tasks)
	want(t, "only the second is a repeat", !first.Repeated && second.Repeated && first.IdempotencyKey == second.IdempotencyKey, true)
}

func TestCallbackMaySayErrorOrUnavailable(t *testing.T) {
	c := newCluster(t)
	backend, w := newOutside("a")
	c.serveOutside(backend, w)
	id := c.add(jobs.Request{})
	for _, report := range []string{"error", "Unavailable", "error", "success"} {
		token := receive(t, backend.tasks).CallbackToken
		c.reach(id, jobs.Awaiting, "")
		want(t, report+" is taken", query[bool](c, `select sluice.report($1, $2, reason => 'no paper')`, token, report), true)
	}
	want(t, "attempts", c.succeeds(id).Attempts, 4)
	want(t, "retries spent", query[int](c, `select errors from sluice.any_job`), 2)
	want(t, "errors with the reason", query[int](c, `select count(*) from sluice.events where type = 'errored' and reason = 'no paper'`), 3)
}

func TestCallbacksThatSayUnavailableOpenTheBreaker(t *testing.T) {
	c := newCluster(t)
	backend, w := newOutside("a")
	c.serveOutside(backend, w)
	id := c.add(jobs.Request{})
	for range 5 {
		token := receive(t, backend.tasks).CallbackToken
		c.reach(id, jobs.Awaiting, "")
		c.exec(`select sluice.report($1, 'unavailable')`, token)
	}
	c.until(`select down_since is not null from sluice.workers`)
	c.exec(`select sluice.report($1, 'success')`, receive(t, backend.tasks).CallbackToken)
	c.succeeds(id)
	c.until(`select down_since is null from sluice.workers`)
}

func TestPausedWorkersJobsWaitOrGoToAnother(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", succeed), worker("b", succeed))
	want(t, "pausing", query[[]bool](c, `select array[sluice.pause_worker('a'), sluice.pause_worker('a')]`)[1], false)
	want(t, "the worker", c.succeeds(c.add(jobs.Request{})).Worker, "b")
	c.exec(`select sluice.pause_worker('b')`)
	id := c.add(jobs.Request{})
	want(t, "attempts", c.reach(id, jobs.Queued, `worker_paused: worker "a" is out of service`).Attempts, 0)
	c.exec(`select sluice.resume_worker('b')`)
	want(t, "the worker", c.succeeds(id).Worker, "b")
	_, err := c.pool.Exec(t.Context(), `select sluice.pause_worker('c')`)
	want(t, "an unknown worker is refused", err != nil && strings.Contains(err.Error(), `there is no worker "c"`), true)
}

func TestStoppedWorkersJobsLeaveTheCapabilitysSlotsToOthers(t *testing.T) {
	c := newCluster(t)
	a, b := worker("a", succeed), worker("b", succeed)
	a.Tenants, b.Tenants = []string{"first"}, []string{"second"}
	a.Limit.Rate = routing.Rate{Starts: 1, Per: time.Hour}
	c.start(sluice.Config{Workers: []routing.Worker{a, b}, Capabilities: []sluice.Capability{{Name: "work", Limit: limitOf(2)}}})
	c.addMany(5, jobs.Request{Tenant: "first"})
	c.until(`select count(*) filter (where state = 'succeeded') = 1 and count(*) filter (where slot = 'offered' and step = 'run') = 2 from sluice.any_job`)
	c.exec(`select sluice.pause_worker('a')`)
	c.succeeds(c.add(jobs.Request{Tenant: "second"}))
	want(t, "jobs that wait for the paused worker", c.jobsWhere(`cause = 'worker_paused'`), 4)
}

func TestBreakerAndRatesGetOverAClockThatWasAhead(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	w, limit := worker("a", s.run), limitOf(0)
	w.Limit.Rate = routing.Rate{Starts: 100, Per: time.Second}
	limit.Rate.Starts, limit.Rate.Per = 100, time.Second
	c.start(sluice.Config{Workers: []routing.Worker{w}, Capabilities: []sluice.Capability{{Name: "work", Limit: limit}}})
	c.addMany(10, jobs.Request{})
	c.opens("a")
	c.exec(`select sluice.lock_limits(true), sluice.post_entries(array_agg((name, key, 0, 100, d, 0, null, false)::sluice.limit_entry), d)
		from (values ('sluice:capability', 'work'), ('sluice:worker', 'a')) k (name, key), (select now() + interval '1 day') t (d) group by d;
		update sluice.health set (down_since, next_probe_at, probing_until, missed_at) = (select d, d, d, d from (select now() + interval '1 day') t (d))`)
	s.mend()
	c.drains()
	want(t, "jobs that did not succeed", c.jobsWhere(`state <> 'succeeded'`), 0)
}
