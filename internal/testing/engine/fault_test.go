package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func workerOf(capability string, fn function) routing.Worker {
	w := worker(capability, fn)
	w.Capabilities = []string{capability}
	return w
}

var fail = gives(outcome.Fail("no"), nil)

func TestEveryCauseOfFaultGetsAJobALineAndAnObservation(t *testing.T) {
	c := newCluster(t)
	declared := []sluice.Capability{{Name: "policy", Policy: outcome.Policy{OnFailure: outcome.Fault}}}
	for _, cause := range []string{"reroutes_exhausted", "retries_exhausted", "dependency", "start_by", "crash_loop"} {
		declared = append(declared, sluice.Capability{Name: cause})
	}
	ids := map[string]int64{}
	for i := range declared {
		declared[i].OnFault = new("alert")
		r := jobs.Request{Capability: declared[i].Name, Tenant: "acme", Key: "k"}
		switch r.Capability {
		case "dependency":
			r.After = []int64{ids["policy"]}
		case "start_by":
			r.StartBy = time.Unix(1e9, 0)
		}
		ids[r.Capability] = c.add(r)
	}
	var log bytes.Buffer
	observed := make(chan jobs.Result, 100)
	stop := c.start(sluice.Config{
		Capabilities: declared, Logger: slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Workers: []routing.Worker{
			workerOf("policy", fail), workerOf("reroutes_exhausted", fail), workerOf("retries_exhausted", gives(nil, errors.New("no"))),
			workerOf("crash_loop", hang), workerOf("alert", echo),
		},
		Observe: func(r jobs.Result) {
			if r.Faulted {
				observed <- r
			}
		},
	})
	c.reach(ids["crash_loop"], jobs.Running, "")
	c.exec(fmt.Sprintf(`update sluice.job set crashes = '{a,b,c,d}' where id = %[1]d; select sluice.interrupt('{%[1]d}', 'died', '{e}')`, ids["crash_loop"]))

	told := map[int64]string{}
	for range ids {
		r := receive(t, observed)
		told[r.JobID] = r.Reason
	}
	c.drains()
	stop()
	want(t, "further observations", len(observed), 0)
	want(t, "alerts", query[int](c, `select count(*) from sluice.jobs where capability = 'alert'`), len(ids))
	for cause, id := range ids {
		reason := c.reach(id, jobs.Faulted, cause).Reason
		var got jobs.Fault
		must(t, json.Unmarshal(query[[]byte](c, `select output from sluice.jobs where fault_of = $1 and tenant = 'acme'`, id), &got))
		want(t, "the alert", got, jobs.Fault{ID: id, Capability: cause, Tenant: "acme", Key: "k", Cause: cause, Reason: reason})
		want(t, "the observation", told[id], reason)
		want(t, cause+" in the log", strings.Count(log.String(), "cause="+cause), 1)
	}
}

func TestAFaultJobsOwnFaultGetsNoJob(t *testing.T) {
	c := newCluster(t)
	c.start(sluice.Config{
		Workers:      []routing.Worker{workerOf("work", fail), workerOf("alert", fail)},
		Capabilities: []sluice.Capability{{Name: "work", OnFault: new("alert")}, {Name: "alert", OnFault: new("work")}},
	})
	id := c.add(jobs.Request{})
	c.drains()
	const all = `select string_agg(capability || ':' || state, ' ' order by id) from sluice.jobs`
	want(t, "the jobs", query[string](c, all), "work:faulted alert:faulted")

	c.exec(`select sluice.replay(id) from sluice.jobs`)
	c.drains()
	want(t, "after replays", query[string](c, all), "work:faulted alert:faulted alert:faulted")
	want(t, "the alerts of the first job", query[int](c, `select count(*) from sluice.jobs where fault_of = $1`, id), 2)
}

func TestOnFaultLastsWhileItIsDeclared(t *testing.T) {
	c := newCluster(t)
	c.exec(`update sluice.setting set max_input_bytes = 2`) // It must not keep a fault from being recorded.
	for _, step := range []struct {
		onFault *string
		alerts  int
	}{{new("alert"), 1}, {nil, 1}, {new("alert"), 2}, {new(""), 2}} {
		stop := c.start(sluice.Config{Workers: []routing.Worker{worker("a", fail)}, Capabilities: []sluice.Capability{{Name: "work", OnFault: step.onFault}}})
		c.reach(c.add(jobs.Request{}), jobs.Faulted, "")
		c.exec(`select sluice.cancel($1)`, c.add(jobs.Request{RunAt: time.Now().Add(time.Hour)}))
		want(t, "alerts", query[int](c, `select count(*) from sluice.jobs where capability = 'alert'`), step.alerts)
		stop()
	}
}

func TestAJobAfterEndedParentsRunsAndSeesHowTheyEnded(t *testing.T) {
	c := newCluster(t)
	tidy := workerOf("tidy", echo)
	tidy.MapInput = `[$parents[] | [.state, .reason[:8], .output]]`
	parents := []int64{c.add(jobs.Request{Input: 7}), c.add(jobs.Request{Capability: "bad"}), c.add(jobs.Request{Capability: "never"})}
	strict := c.add(jobs.Request{After: parents})
	id := c.add(jobs.Request{Capability: "tidy", After: append(parents, strict), AfterMode: jobs.AfterEnded})
	c.serve(worker("a", echo), workerOf("bad", fail), tidy)

	c.reach(strict, jobs.Faulted, "dependency")
	c.reach(id, jobs.Held, fmt.Sprintf("after: waiting for job %d", parents[2]))
	c.exec(`select sluice.cancel($1)`, parents[2])
	job := c.succeeds(id)
	want(t, "the parents", string(job.Output), `[["succeeded", "", 7], ["faulted", "reroutes", null], ["cancelled", "", null], ["faulted", "dependen", null]]`)
	want(t, "the mode", job.AfterMode, jobs.AfterEnded)
	c.succeeds(c.add(jobs.Request{After: parents[1:], AfterMode: jobs.AfterEnded}))
}

func TestAJobAfterEndedParentsWaitsAgainForOneThatIsReplayed(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", succeed))
	parents := c.addMany(40, jobs.Request{Capability: "never"})
	first, last := parents[0], parents[39]
	id := c.add(jobs.Request{After: parents, AfterMode: jobs.AfterEnded})
	c.exec(`select sluice.cancel(id) from unnest($1::bigint[]) id`, parents[:39])
	c.reach(id, jobs.Held, fmt.Sprintf("after: waiting for job %d", last))

	c.exec(`select sluice.replay($1), sluice.cancel($2)`, first, last)
	c.reach(id, jobs.Held, fmt.Sprintf("after: waiting for job %d", first))
	c.exec(`select sluice.cancel($1)`, first)
	c.succeeds(id)
	c.exec(`select sluice.replay($1)`, first)
	c.until(`select not exists (select from sluice.changed_parent)`)
	c.wantHistory(id, "enqueued started:a succeeded")
}
