package operations_test

import (
	"context"
	"encoding/json"
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// A tour takes jobs down every path of two nodes, to show that all of them work in some setting.
type tour struct {
	// Each party has its own way in. The owner's is used only to stage accidents.
	owner, node, producer, reporter, operator *db
	// base holds the nodes' settings for the database.
	base sluice.Config
}

func tourAs(d *db) tour { return tour{owner: d, node: d, producer: d, reporter: d, operator: d} }

func (r tour) take() {
	r.node.t.Helper()
	backend, awaited := newOutside()
	fussy := worker("pick", func(context.Context, routing.Task) (outcome.Outcome, error) { return outcome.Decline("not mine"), nil })
	willing := worker("pick", echo)
	fussy.Name, fussy.Priority, willing.Name = "fussy", 1, "willing"
	flaky := worker("flaky", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt == 1 {
			return nil, errors.New("not yet")
		}
		return echo(ctx, task)
	})
	began, stopped := make(chan struct{}, 1), make(chan struct{}, 1)
	hanging := worker("hang", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.Attempt > 1 {
			return echo(ctx, task)
		}
		began <- struct{}{}
		defer func() { stopped <- struct{}{} }()
		return hang(ctx, task)
	})

	first, second := r.base, r.base
	first.Name, first.Backends = "first", []routing.Backend{backend}
	first.Workers = []routing.Worker{worker("echo", echo), worker("limited", echo), worker("child", countParents), fussy, flaky, awaited}
	first.Capabilities = []sluice.Capability{{Name: "limited", Limit: &flow.Limit{Concurrency: 1, Fair: true, Rate: flow.Rate{Starts: 1000, Per: time.Second}}}}
	first.Retention.Succeeded, second.Retention.Succeeded = time.Hour, time.Hour
	var asked atomic.Bool
	first.Conditions = []schedule.Condition{
		{Name: "open", SQL: `select ($1 ->> 'open')::boolean`},
		{Name: "always", Func: func(context.Context, json.RawMessage) (bool, error) { asked.Store(true); return true, nil }},
	}
	first.Schedules = []schedule.Schedule{{Name: "declared", Capability: "echo", Every: 20 * time.Millisecond, MaxFires: 2, Condition: "always"}}
	second.Name, second.Workers = "second", []routing.Worker{worker("echo", echo), worker("limited", echo), willing, hanging}
	r.node.start(first)
	stopSecond := r.node.start(second)

	r.outcomes()
	r.awaitedWork(backend)
	r.cancelAndReplay(began, stopped)
	r.flowControl()
	r.schedules()
	want(r.node.t, "the declared schedule's condition was asked", asked.Load(), true)
	r.upkeep(stopSecond, second)
}

func (r tour) outcomes() {
	p, t := r.producer, r.producer.t
	const input = `{"name": "Zoë \"Z\" O'Neil \\ $1", "lines": [1, 2.50, null]}`
	for _, id := range []int64{
		p.add(jobs.Request{Capability: "echo", Input: json.RawMessage(input), Key: "once", RunAt: time.Now().Add(-time.Hour)}),
		query[int64](p, `select sluice.enqueue('echo', $1)`, json.RawMessage(input)),
	} {
		want(t, "the output is the input", query[bool](p, `select $1::text::jsonb = $2::text::jsonb`, string(p.reach(id, jobs.Succeeded).Output), input), true)
	}
	p.add(jobs.Request{Capability: "echo", Key: "once"})
	listed, err := p.List(t.Context(), jobs.Filter{Key: "once"})
	must(t, err)
	want(t, "jobs with one key", len(listed), 1)

	rerouted, retried := p.add(jobs.Request{Capability: "pick"}), p.add(jobs.Request{Capability: "flaky"})
	want(t, "the last worker", p.reach(rerouted, jobs.Succeeded).Worker, "willing")
	want(t, "a reroute", p.history(rerouted), "enqueued started declined started succeeded")
	p.reach(retried, jobs.Succeeded)
	want(t, "a retry", p.history(retried), "enqueued started errored started succeeded")
}

func (r tour) awaitedWork(backend *outside) {
	p, t := r.producer, r.producer.t
	id := p.add(jobs.Request{Capability: "outside"})
	token := receive(t, backend.tasks).CallbackToken
	p.reach(id, jobs.Awaiting)
	must(t, r.reporter.Report(t.Context(), token, outcome.Succeed([]int{7})))
	want(t, "the reported output", string(p.reach(id, jobs.Succeeded).Output), "[7]")
	want(t, "a repeated report", query[bool](r.reporter, `select sluice.report($1, 'success', '[7]')`, token), true)
}

func (r tour) cancelAndReplay(began, stopped <-chan struct{}) {
	p, t := r.producer, r.producer.t
	id := p.add(jobs.Request{Capability: "hang"})
	receive(t, began)
	cancelled, err := p.Cancel(t.Context(), id)
	must(t, err)
	receive(t, stopped)
	replayed, err := r.operator.Replay(t.Context(), id)
	must(t, err)
	want(t, "cancelled and replayed", cancelled && replayed, true)
	want(t, "attempts", p.reach(id, jobs.Succeeded).Attempts, 2)
}

func (r tour) flowControl() {
	p, t := r.producer, r.producer.t
	valve := flow.NewClient(r.operator.pool)
	_, err := valve.Pause(t.Context(), "limited")
	must(t, err)
	var requests []jobs.Request
	for range 5 {
		requests = append(requests, jobs.Request{Capability: "limited", GroupKey: "limited"}, jobs.Request{Capability: "echo", GroupKey: "ordered", OrderKey: "line"})
	}
	ids, err := p.EnqueueMany(t.Context(), requests)
	must(t, err)
	child := p.add(jobs.Request{Capability: "child", After: ids})
	p.reach(ids[len(ids)-1], jobs.Succeeded)
	progress, err := flow.NewClient(p.pool).Progress(t.Context(), "limited", "")
	must(t, err)
	want(t, "paused jobs", progress, flow.Progress{Jobs: 5, Held: 5})

	_, err = valve.Resume(t.Context(), "limited")
	must(t, err)
	want(t, "parents read", string(p.reach(child, jobs.Succeeded).Output), "10")
	const steps = `select string_agg(e.type, ' ' order by e.id) from sluice.events e join sluice.jobs j on j.id = e.job_id
		where j.group_key = $1 and e.type <> 'enqueued'`
	for _, group := range []string{"limited", "ordered"} {
		want(t, "steps of "+group, query[string](p, steps, group), "started succeeded started succeeded started succeeded started succeeded started succeeded")
	}
	want(t, "in order", query[bool](p, `select array_agg(id order by id) = array_agg(id order by finished_at) from sluice.jobs where group_key = 'ordered'`), true)
}

func (r tour) schedules() {
	p, t := r.producer, r.producer.t
	client := schedule.NewClient(p.pool)
	must(t, client.Put(t.Context(), schedule.Schedule{
		Name: "put", Capability: "echo", Input: map[string]bool{"open": true}, Every: 20 * time.Millisecond, MaxFires: 2,
		Zone: "Europe/Berlin", ExceptOn: []string{"2001-01-01"}, Condition: "open", Overlap: schedule.OverlapQueue,
	}))
	p.until(`select count(*) = 4 from sluice.jobs where schedule in ('put', 'declared') and state = 'succeeded'`)
	page, err := client.List(t.Context(), schedule.Filter{State: schedule.StateDone})
	must(t, err)
	want(t, "schedules that are done", len(page.Schedules), 2)
	fired, err := schedule.NewClient(r.operator.pool).Fire(t.Context(), "", "put")
	must(t, err)
	want(t, "a fired job's output", string(p.reach(fired, jobs.Succeeded).Output), `{"open": true}`)
	must(t, client.Delete(t.Context(), "", "put"))
}

// upkeep has the nodes hand work back, bury a dead process, repair a job and delete old ones.
func (r tour) upkeep(stopSecond func(), second sluice.Config) {
	p, t := r.producer, r.producer.t
	interrupted := p.add(jobs.Request{Capability: "hang"})
	p.reach(interrupted, jobs.Running)
	stopSecond()
	want(t, "retired", query[bool](r.operator, `select sluice.retire('willing')`), true)

	repaired := p.add(jobs.Request{Capability: "echo", RunAt: time.Now().Add(time.Hour)})
	r.owner.exec(`select sluice.register('dead', '1 second', '[]', '[]', true, null, '{"succeeded": 3600000000}', '[]');
		update sluice.history set finished_at = finished_at - interval '2 hours' where key = 'once';
		update sluice.job set due_at = now() where capability = 'echo' and finished_at is null;
		delete from sluice.river_job where state = 'scheduled'`)
	r.node.start(second)
	p.reach(repaired, jobs.Succeeded)
	p.reach(interrupted, jobs.Succeeded)
	want(t, "a hand-back", p.history(interrupted), "enqueued started interrupted recovered started succeeded")
	r.operator.until(`select not exists (select from sluice.nodes where name = 'dead') and not exists (select from sluice.jobs where key = 'once')`)
}
