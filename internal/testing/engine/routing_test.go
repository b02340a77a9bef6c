package engine_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestJobRunsAndLeavesItsHistory(t *testing.T) {
	c := newCluster(t)
	c.start(sluice.Config{Name: "north", Workers: []routing.Worker{worker("a", echo)}})
	id := query[int64](c, `select sluice.enqueue('work', '{"cents": 123456789012345678901234567890.10}')`)

	job := c.succeeds(id)
	want(t, "output", string(job.Output), `{"cents": 123456789012345678901234567890.10}`)
	want(t, "attempts", job.Attempts, 1)
	c.wantHistory(id, "enqueued started:a succeeded")
	want(t, "where it ran", query[string](c, `select concat_ws(' ', attempt, worker, backend, node) from sluice.events where type = 'succeeded'`), "1 a local north")
	c.drains()
}

func TestRule1BackendGetsWorkOnlyWhenBothPredicatesHold(t *testing.T) {
	c := newCluster(t)
	b, remote := newOutside("remote")
	b.Tenants = []string{routing.DefaultTenant}
	b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
		return routing.Done{Outcome: outcome.Success{}}, nil
	}
	remote.Backend = ""
	inProcess := worker("in-process", succeed)
	inProcess.Capabilities = []string{"other"}
	c.serveOutside(b, remote, inProcess)

	unsupported := c.add(jobs.Request{Tenant: "acme"})
	c.succeeds(c.add(jobs.Request{}))
	c.succeeds(c.add(jobs.Request{Capability: "other"}))
	want(t, "backends", query[string](c, `select string_agg(backend, ' ' order by job_id) from sluice.events where type = 'started'`), "remote local")
	want(t, "attempts for a tenant that is not supported", c.reach(unsupported, jobs.Held, "unserved").Attempts, 0)
}

type unknownFunction struct{}

func (unknownFunction) FunctionType() string { return "unknown" }

type unknownHandler struct{}

func (unknownHandler) Accepts(fn routing.Function) bool { return fn == unknownFunction{} }

func (unknownHandler) Run(context.Context, routing.Function, routing.Task) (outcome.Outcome, error) {
	return outcome.Success{}, nil
}

func TestRule3UnknownFunctionTypeIsNeverClaimed(t *testing.T) {
	for name, fn := range map[string]routing.Function{"unknown": unknownFunction{}, "none": routing.None{}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			strange, sound := worker("strange", nil), worker("sound", succeed)
			strange.Function, sound.Capabilities = fn, []string{"other"}
			id := c.add(jobs.Request{})
			c.serve(strange, sound)
			c.succeeds(c.add(jobs.Request{Capability: "other"}))

			want(t, "claims", query[int](c, `select attempt from sluice.river_job where id = 1`), 0)
			want(t, "catalogued", query[string](c, `select string_agg(name, ' ') from sluice.workers`), "sound")
			want(t, "unserved", query[int](c, `select jobs from sluice.unserved where capability = 'work'`), 1)

			strange.Function = unknownFunction{}
			c.start(withHandler(strange))
			c.succeeds(id)
			c.wantHistory(id, "enqueued started:strange succeeded")
		})
	}
}

func withHandler(w routing.Worker) sluice.Config {
	config := sluice.Config{Workers: []routing.Worker{w}}
	config.Handlers = append(config.Handlers, unknownHandler{})
	return config
}

func TestRule2NothingRunsInPlaceOfAServerThatIsDown(t *testing.T) {
	c := newCluster(t)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			_ = conn.Close()
		}
	}()
	b, err := http.New(routing.External{BackendName: "remote"}, http.Config{URL: "http://" + listener.Addr().String()})
	must(t, err)
	_, w := newOutside("remote")
	w.Outage = &routing.Outage{}
	c.serveOutside(b, w)

	id := c.add(jobs.Request{})
	c.reach(id, jobs.Faulted, "retries_exhausted")
	c.wantHistory(id, "enqueued started:remote errored started:remote errored started:remote errored faulted")
	want(t, "backends", query[string](c, `select string_agg(distinct backend, ' ') from sluice.events`), "remote")
}

func TestJobForAnotherTenantWaitsUntilAWorkerAppears(t *testing.T) {
	c := newCluster(t)
	acme, globex := worker("acme", succeed), worker("globex", succeed)
	acme.Tenants, globex.Tenants = []string{"acme"}, []string{"glöbex\n"}
	c.serve(acme)
	id := c.add(jobs.Request{Tenant: "glöbex\n"})
	c.reach(id, jobs.Held, "unserved")
	want(t, "unserved", query[string](c, `select tenant from sluice.unserved`), "glöbex\n")

	c.serve(globex)
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:globex succeeded")
}

func TestRerouteCrossesNodesAndWaitsForAnAbsentWorker(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", gives(outcome.Decline("no"), nil)))
	c.serve(worker("b", succeed))()

	id := c.add(jobs.Request{})
	c.reach(id, jobs.Held, "unserved")
	c.serve(worker("b", succeed))
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a declined started:b succeeded")
}

func TestRetiringTheLastUntriedWorkerFaultsTheJob(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", gives(outcome.Decline("no"), nil)))
	stop := c.serve(worker("b", succeed))
	if _, err := c.pool.Exec(t.Context(), `select sluice.retire('b')`); err == nil {
		t.Error("a live worker was retired")
	}
	stop()

	id := c.add(jobs.Request{})
	c.reach(id, jobs.Held, `unserved: waiting for a worker that has not tried it: "b"; start it, or retire it`)
	want(t, "retired", query[bool](c, `select sluice.retire('b')`), true)
	c.reach(id, jobs.Faulted, "reroutes_exhausted")
}

func TestWorkerIsRetiredAfterAnHourInWhichOthersRan(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("gone", succeed), worker("new", succeed))()
	c.exec(`update sluice.offer set noticed_at = now() - interval '1 week', absent_for = case worker when 'gone' then interval '59:50' else '0' end`)
	c.exec(`select sluice.retire_absent()`)
	c.exec(`update sluice.offer set noticed_at = now() - interval '1 week' where worker = 'new'`)
	c.serve(worker("here", succeed))
	c.until(`select string_agg(name, ' ' order by name) = 'here new' from sluice.workers`)
}

func TestStartedAssignmentWaitsForItsWorkerAndExpiresWhenThatIsRetired(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	stop := c.serve(worker("a", d.run))
	c.serve(worker("b", succeed))
	id := c.add(jobs.Request{})
	receive(t, d.entered)
	stop()
	c.reach(id, jobs.Queued, "unserved")

	c.exec(`select sluice.retire('a')`)
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a interrupted expired started:b succeeded")
}

func TestJobThatNeverStartedIsRoutedAfreshWhenItsWorkerLeaves(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	busy := worker("a", d.run)
	busy.Concurrency = 1
	stop := c.serve(busy)
	c.serve(worker("b", succeed))
	c.add(jobs.Request{})
	receive(t, d.entered)
	id := c.add(jobs.Request{})
	c.until(`select step = 'run' from sluice.job where id = $1`, id)

	stop()
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:b succeeded")
}

func TestRoutingDoesNotWaitBehindRunningJobs(t *testing.T) {
	c := newCluster(t)
	slow, quick := worker("slow", hang), worker("quick", succeed)
	slow.Tenants, slow.Concurrency, quick.Tenants = []string{"big"}, 2, []string{"small"}
	c.addMany(500, jobs.Request{Tenant: "big"})
	id := c.add(jobs.Request{Tenant: "small"})
	c.serve(slow, quick)

	c.succeeds(id)
	c.until(`select count(*) >= 2 from sluice.jobs where state = 'running'`)
	want(t, "running on a worker with two slots", query[int](c, `select count(*) from sluice.jobs where state = 'running'`), 2)
}

func TestJobsStartByPriorityAndThenInOrder(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	w := worker("a", d.run)
	w.Concurrency = 1
	c.serve(w)
	c.add(jobs.Request{})
	receive(t, d.entered)
	for _, priority := range []int{4, 2, 1, 3, 2, 1} {
		c.add(jobs.Request{Priority: priority})
	}
	c.until(`select count(*) = 6 from sluice.job where step = 'run' and state = 'queued'`)

	d.open()
	c.drains()
	want(t, "order", query[string](c, `select string_agg(job_id::text, ' ' order by id) from sluice.events where type = 'started'`), "1 4 7 3 6 5 2")
}

func TestStrategyCanBeReplaced(t *testing.T) {
	c := newCluster(t)
	c.start(sluice.Config{
		Workers:  []routing.Worker{worker("a", succeed), worker("b", succeed)},
		Strategy: func(_ routing.Job, among []routing.Candidate) routing.Candidate { return among[len(among)-1] },
	})
	want(t, "worker", c.succeeds(c.add(jobs.Request{})).Worker, "b")
}

func TestJobForTheFarFutureWaitsUntilItsTicketIsPromoted(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", succeed))
	far := c.add(jobs.Request{RunAt: time.Now().Add(time.Hour)})
	c.succeeds(c.add(jobs.Request{}))
	want(t, "the far job", c.job(far).State, jobs.Queued)

	// The hour passes.
	c.exec(`update sluice.river_job set scheduled_at = now() where state = 'scheduled'`)
	c.succeeds(far)
}

func TestWorkerThatKeepsExpiringIsPassedOverAndThenTried(t *testing.T) {
	c := newCluster(t)
	flaky := worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if string(task.Input) == `"bad"` {
			return outcome.Expired{}, nil
		}
		return outcome.Success{}, nil
	})
	flaky.Capabilities = append(flaky.Capabilities, "only-a")
	c.serve(flaky, worker("b", succeed))
	c.addMany(5, jobs.Request{Input: "bad"})
	c.until(`select bool_and(cooling_until is not null) from sluice.workers where name = 'a'`)
	c.until(`select worker = 'b' from sluice.jobs where id = $1`, c.succeeds(c.add(jobs.Request{Input: "bad"})).ID)
	c.drains()
	want(t, "worker during the cool-down", c.succeeds(c.add(jobs.Request{})).Worker, "b")

	c.exec(`select sluice.avoid('a', '-1 second')`)
	pgtest.Eventually(t, "a job to go to a", func() bool { return c.succeeds(c.add(jobs.Request{})).Worker == "a" })
	c.until(`select bool_and(cooling_until is null) from sluice.workers`)

	c.exec(`select sluice.avoid('a', '59 seconds')`)
	want(t, "worker when no other can serve", c.succeeds(c.add(jobs.Request{Capability: "only-a"})).Worker, "a")
}
