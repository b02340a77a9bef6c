package engine_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// soon is a start_by that passes while a test waits.
func soon() time.Time { return time.Now().Add(500 * time.Millisecond) }

func TestStartByHoldsWhateverTheJobWaitsFor(t *testing.T) {
	c := newCluster(t)
	busy, down := worker("busy", hang), worker("down", failing(errDown).run)
	busy.Capabilities, busy.Concurrency, down.Capabilities = []string{"work", "paused"}, 1, []string{"down"}
	c.serve(busy, down)
	c.exec(`select sluice.pause('paused')`)
	blocker := c.add(jobs.Request{OrderKey: "line", StartBy: time.Now().Add(time.Hour)})
	c.reach(blocker, jobs.Running, "")
	// It has started, so the passing of its own start_by changes nothing.
	c.exec(`update sluice.job set start_by = now(); update sluice.start_deadline set start_by = now()`)

	var late []int64
	for _, r := range []jobs.Request{
		{}, {OrderKey: "line"}, {After: []int64{blocker}}, {Capability: "paused"}, {Capability: "nobody"}, {Capability: "down"},
	} {
		r.StartBy = soon()
		late = append(late, c.add(r))
	}
	child := c.add(jobs.Request{After: late[:1]})
	for _, id := range late {
		want(t, "the cause", c.reach(id, jobs.Faulted, "start_by").Cause, "start_by")
	}
	want(t, "what its child faulted after", c.reach(child, jobs.Faulted, "dependency").BlockedBy, late[0])
	c.until(`select not exists (select from sluice.start_deadline)`)
	want(t, "the job that started in time", c.job(blocker).State, jobs.Running)
}

func TestLateJobNeverStartsUntilItIsReplayed(t *testing.T) {
	c := newCluster(t)
	id := c.add(jobs.Request{StartBy: soon()})
	c.until(`select start_by < now() from sluice.jobs`)
	// With the sweep out of the way, the start itself must refuse it.
	c.exec(`delete from sluice.start_deadline`)
	c.serve(worker("a", succeed))
	c.reach(id, jobs.Faulted, "start_by")
	c.exec(`select sluice.replay($1)`, id)
	c.succeeds(id)
	c.wantHistory(id, "enqueued faulted replayed started:a succeeded")
}

func TestStartByHoldsOnANodeWithNoWorkers(t *testing.T) {
	c := newCluster(t)
	c.start(sluice.Config{})
	c.reach(c.add(jobs.Request{StartBy: soon()}), jobs.Faulted, "start_by")
}

func TestJobThatStartedInTimeMayBeReroutedLate(t *testing.T) {
	c, d := newCluster(t), newDoor()
	c.serve(worker("a", d.run), worker("b", succeed))
	id := c.add(jobs.Request{StartBy: time.Now().Add(time.Hour)})
	receive(t, d.entered)
	c.exec(`update sluice.job set start_by = now(); update sluice.start_deadline set start_by = now()`)
	d.leave <- outcome.Decline("no")
	want(t, "the worker", c.succeeds(id).Worker, "b")
}

func TestTraceStateOfTheEnqueueReachesTheWorker(t *testing.T) {
	c, d := newCluster(t), newDoor()
	c.serve(worker("a", d.run))
	const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	c.exec(`begin; set local sluice.traceparent = '` + parent + `'; set local sluice.tracestate = 'shop=7'; select sluice.enqueue('work'); commit`)
	task := receive(t, d.entered)
	want(t, "the trace context", task.TraceParent+" "+task.TraceState, parent+" shop=7")
}
