//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// The spells that orders meet: "deputy" errs, or "clerk" hangs. Routing would pass over a clerk that erred too.
const erring, hanging = "erring", "hanging"

// orderWorkers run orders, which keep steps and spawn children, and then change hands. An "order" goes first to "clerk".
// A "rush order" goes first to "temp", which only the first node has, and which sits on it until it is retired.
// What they leave, "deputy" finishes. All have the default number of retries.
func (r resumer) orderWorkers(spec Spec) []routing.Worker {
	worker := func(name string, priority int, timeout time.Duration, capabilities ...string) routing.Worker {
		return routing.Worker{
			Name: name, Capabilities: capabilities, Priority: priority, Concurrency: 200, Timeout: timeout, Function: local.Func(r.order),
			Retry: outcome.Retry{Delay: 10 * time.Millisecond, MaxDelay: time.Second},
		}
	}
	workers := []routing.Worker{worker("clerk", 1, time.Second, "order"), worker("deputy", 0, time.Hour, "order", "rush order")}
	if spec.Name == "one" {
		workers = append(workers, worker("temp", 1, time.Hour, "rush order"))
	}
	return workers
}

func (r resumer) order(ctx context.Context, p plan) (outcome.Outcome, error) {
	task := local.TaskFrom(ctx)
	r.note("execute", local.Name, task)
	if err := r.step(ctx, "reserve", p.Takes); err != nil {
		return nil, err
	}
	if err := job.Spawn(ctx, "parts", parts(task.JobID, p)); err != nil {
		return nil, err
	}
	if verdict, err := r.meetTrouble(ctx, p); verdict != nil || err != nil {
		return verdict, err
	}
	if err := job.Join(ctx, "parts", 0); err != nil {
		return nil, err
	}
	if err := r.step(ctx, "ship", p.Takes); err != nil {
		return nil, err
	}
	return outcome.Succeed(output{Job: task.JobID, Worker: task.Worker, Attempt: task.Attempt}), nil
}

// parts are an order's two children. The parts of one that is "endless" end only if its cancel reaches them.
func parts(parent int64, p plan) []jobs.Request {
	leaf := jobs.Request{Capability: "plain", Input: plan{Takes: p.Takes}, GroupKey: fmt.Sprint("of ", parent)}
	branch, below := leaf, plan{Takes: p.Takes}
	switch p.Trouble {
	case "endless":
		leaf.Input, below.Trouble = plan{Takes: time.Hour}, p.Trouble
	case "second thoughts":
		leaf.Input, below.Takes = plan{Takes: 10 * p.Takes}, 5*p.Takes
	}
	if p.Nested {
		branch.Capability, branch.Input = "order", below
	}
	return []jobs.Request{leaf, branch}
}

// meetTrouble is what befalls an order once it has a step and children to lose. With none, it returns two nils.
func (r resumer) meetTrouble(ctx context.Context, p plan) (verdict outcome.Outcome, err error) {
	task := local.TaskFrom(ctx)
	switch {
	case task.Worker == "deputy" && r.isDown(erring):
		err = errors.New("500")
	case task.Worker == "temp", task.Worker == "clerk" && r.isDown(hanging):
		<-ctx.Done()
		err = ctx.Err()
	case (p.Trouble == "fail" || p.Trouble == "stumble") && task.Worker != "deputy":
		verdict = outcome.Fail("as planned")
	case p.Trouble == "stumble":
		err = r.stumble(ctx)
	case p.Trouble == "second thoughts":
		_, err = job.WaitFor[int64](ctx, "go", 0)
	case p.Trouble == "bug":
		var mended bool
		err = r.pool.QueryRow(ctx, `select exists (select from sluice.events where job_id = $1 and type = 'replayed')`, task.JobID).Scan(&mended)
		if err == nil && !mended {
			verdict = outcome.Fail("as planned")
		}
	}
	return verdict, err
}

// stumble errs three times after each of seven steps, which is more often than the retries allow unless steps renew them.
func (r resumer) stumble(ctx context.Context) error {
	var erred int
	err := r.pool.QueryRow(ctx, `select count(*) from sluice.event where job_id = $1 and type = 'errored'`, local.TaskFrom(ctx).JobID).Scan(&erred)
	if err != nil {
		return err
	}
	for i := range 7 {
		before, err := job.Step(ctx, fmt.Sprint("page ", i), func(context.Context) (int, error) { return erred, nil })
		if err != nil {
			return err
		} else if erred < before+3 {
			return errors.New("as planned")
		}
	}
	return nil
}

// placeOrders enqueues an order with each of the troubles, and has clients cancel and replay those that call for it.
func (w *workload) placeOrders(ctx context.Context, r *rand.Rand, capability string, troubles ...string) {
	var requests []jobs.Request
	for _, trouble := range troubles {
		p := plan{Trouble: trouble, Takes: time.Duration(r.IntN(100)) * time.Millisecond, Nested: r.IntN(2) == 0}
		requests = append(requests, jobs.Request{Capability: capability, Input: p})
	}
	for i, id := range w.enqueue(ctx, requests...) {
		delay := time.Duration(r.IntN(300)) * time.Millisecond
		w.background.Go(func() {
			switch troubles[i] {
			case "endless":
				w.cancelParent(ctx, id, delay)
			case "second thoughts":
				w.cancelParent(ctx, id, delay)
				pause(ctx, delay/10)
				w.replay(ctx, id)
				w.send(ctx, id)
			case "bug":
				w.insist(ctx, func() error { _, err := w.client.Wait(ctx, id); return err })
				w.replay(ctx, id)
			}
		})
	}
}

// cancelParent cancels a job a while after it has spawned, however slow the machine.
func (w *workload) cancelParent(ctx context.Context, id int64, delay time.Duration) {
	for ready := false; !ready; pause(ctx, delay/2+50*time.Millisecond) {
		if !w.insist(ctx, func() error {
			return w.pool.QueryRow(ctx, `
				select finished_at is not null or exists (select from sluice.children where parent_id = $1) from sluice.jobs where id = $1`, id).Scan(&ready)
		}) {
			return
		}
	}
	w.cancel(ctx, id)
}

func (w *workload) replay(ctx context.Context, id int64) {
	w.insist(ctx, func() error {
		replayed, err := w.client.Replay(ctx, id)
		if replayed && err == nil {
			w.promise(id, "replayed", nil)
		}
		return err
	})
}

// orderSpells are the bad days of the orders' workers. Each brings orders of its own, so that it never passes unmet.
func (w weather) orderSpells() []func(context.Context) {
	spell := func(name string, troubles ...string) func(context.Context) {
		return func(ctx context.Context) {
			w.down(ctx, name, w.between(1500*time.Millisecond, 2500*time.Millisecond), func() { w.placeOrders(ctx, w.random, "order", troubles...) })
			w.exec(ctx, `select sluice.probe($1)`)
		}
	}
	return []func(context.Context){spell(hanging, make([]string, 6)...), spell(erring, "fail", "fail", "bug")}
}

// retireTemp retires the worker "temp" unless a live node serves it, and reports whether it is gone.
func (c *cluster) retireTemp() bool {
	_, err := c.pool.Exec(c.t.Context(), `select sluice.retire('temp')`)
	const objectInUse = "55006"
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && refusal.Code == objectInUse {
		return false
	}
	must(c.t, err)
	return true
}

// ordersMetEverything fails a run in which no order went on from a kept step after one of the things that could have lost it.
func (c *cluster) ordersMetEverything() {
	for what, event := range map[string]string{
		"a replay of a fault":     `e.type = 'faulted'`,
		"a replay of a cancel":    `e.type = 'cancelled'`,
		"a reroute":               `e.type = 'failed' and j.input ->> 'trouble' = 'fail'`,
		"its worker's retirement": `e.type = 'expired' and e.worker = 'temp'`,
		"a hang":                  `e.type = 'expired' and e.worker = 'clerk'`,
		"a 500":                   `e.type = 'errored' and e.reason = '500'`,
		"21 errors":               `j.id in (select job_id from sluice.event where type = 'errored' group by 1 having count(*) > 20)`,
	} {
		if !pgtest.Value[bool](c.t, c.pool, `
			select exists (select from sluice.jobs j join sluice.event e on e.job_id = j.id join call k on k.job_id = j.id
			               where j.state = 'succeeded' and k.method = 'kept reserve' and k.attempt <= e.attempt and `+event+`)`) {
			c.t.Errorf("no order kept a step and succeeded after %s", what)
		}
	}
	if !pgtest.Value[bool](c.t, c.pool, `select exists (select from sluice.jobs where cause = 'parent')`) {
		c.t.Error("no child was cancelled with its parent")
	}
}
