package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// A provider knows no idempotency keys: it does whatever it is asked, and remembers that.
type provider struct {
	mu      sync.Mutex
	effects []string
}

// step does an effect as the step of that name, whose result is the effect's number.
func (p *provider) step(ctx context.Context, name string) error {
	_, err := job.Step(ctx, name, func(context.Context) (int, error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.effects = append(p.effects, name)
		return len(p.effects), nil
	})
	return err
}

func (p *provider) String() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.effects, " ")
}

// order reserves, takes an approval, imports up to a checkpoint, ships, and fails at its e-mail until the mailer is up.
func order(p *provider, mailerIsUp *atomic.Bool) function {
	return func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		if err := p.step(ctx, "reserve"); err != nil {
			return nil, err
		}
		approver, err := job.WaitFor[string](ctx, "approved", 0)
		if err != nil {
			return nil, err
		}
		if err := errors.Join(job.Checkpoint(ctx, "packed"), p.step(ctx, "ship")); err != nil {
			return nil, err
		}
		if !mailerIsUp.Load() {
			return outcome.Fail("no mail"), nil
		}
		return outcome.Succeed(approver), p.step(ctx, "mail")
	}
}

// faultedOrder returns an order that has faulted at its e-mail, whose mailer is up since.
func faultedOrder(t *testing.T) (c *cluster, p *provider, id int64) {
	c, p = newCluster(t), new(provider)
	var mailerIsUp atomic.Bool
	c.serve(worker("a", order(p, &mailerIsUp)))
	id = c.add(jobs.Request{})
	c.signal(id, "approved", "Ada")
	c.reach(id, jobs.Faulted, "")
	mailerIsUp.Store(true)
	return c, p, id
}

func (c *cluster) replay(id int64, options ...jobs.ReplayOption) {
	c.t.Helper()
	replayed, err := c.Replay(c.t.Context(), id, options...)
	must(c.t, err)
	want(c.t, "it is replayed", replayed, true)
}

func (c *cluster) wantPlan(id int64, words string, options ...jobs.ReplayOption) {
	c.t.Helper()
	plan, err := c.PlanReplay(c.t.Context(), []int64{id}, options...)
	must(c.t, err)
	want(c.t, "the plan", strings.Join(plan.Describe(), " "), words)
}

func TestRule16FinishedWorkStaysFinished(t *testing.T) {
	c, p, id := faultedOrder(t)
	c.wantPlan(id, `Kept, and not done again: "reserve", "approved", "ship". The checkpoint is kept. Everything else runs.`)
	c.replay(id)
	c.wantOutput(id, `"Ada"`)
	want(t, "the effects", p.String(), "reserve ship mail")
}

func TestReplayFromAStepRedoesItAndKeepsWhatCameBefore(t *testing.T) {
	c, p, id := faultedOrder(t)
	c.wantPlan(id, `Done again: "ship". Kept, and not done again: "reserve", "approved". The checkpoint is kept. Everything else runs.`, jobs.FromStep("ship"))
	c.replay(id, jobs.FromStep("ship"))
	c.wantOutput(id, `"Ada"`)
	want(t, "the effects", p.String(), "reserve ship ship mail")
	const results = `select string_agg(name || '=' || result::text, ' ' order by place) from sluice.`
	want(t, "the steps", query[string](c, results+`steps`), `reserve=1 approved="Ada" ship=3 mail=4`)
	want(t, "the earlier ones", query[string](c, results+`earlier_steps`), "ship=2")
}

func TestRedoneWaitNeedsANewSignalAndALaterCheckpointGoes(t *testing.T) {
	for effects, option := range map[string]jobs.ReplayOption{"reserve ship ship mail": jobs.FromStep("approved"), "reserve ship reserve ship mail": jobs.Afresh()} {
		t.Run(effects, func(t *testing.T) {
			c, p, id := faultedOrder(t)
			c.replay(id, option)
			c.reach(id, jobs.Queued, "signal")
			want(t, "checkpoints", query[int](c, `select count(*) from sluice.checkpoint`), 0)
			want(t, "the one in its history", query[string](c, `select detail ->> 'checkpoint' from sluice.events where type = 'replayed'`), "packed")
			c.signal(id, "approved", "Grace")
			c.wantOutput(id, `"Grace"`)
			want(t, "the effects", p.String(), effects)
		})
	}
}

func TestReplayFromAnUnknownStepNamesTheKnownOnesAndChangesNothing(t *testing.T) {
	c, _, id := faultedOrder(t)
	bare := c.add(jobs.Request{Capability: "unserved"})
	c.exec(`select sluice.cancel($1)`, bare)
	c.wantRefusal(`no step "mail": give one of "reserve", "approved", "ship"`, `select sluice.replay($1, 'mail')`, id)
	c.wantRefusal(`no step ""`, `select sluice.replay($1, '')`, id)
	c.wantRefusal("both given", `select sluice.replay($1, 'ship', true)`, id)
	c.wantRefusal("it has kept none", `select sluice.replay($1, 'ship')`, bare)
	if _, err := c.ReplayAll(t.Context(), jobs.Selection{Filter: jobs.Filter{State: jobs.Faulted}}, jobs.FromStep("Ship")); !errors.Is(err, jobs.ErrInvalid) {
		t.Errorf("got %v, want ErrInvalid", err)
	}
	want(t, "replays", query[int](c, `select count(*) from sluice.events where type = 'replayed'`), 0)
	want(t, "steps", query[int](c, `select count(*) from sluice.steps`), 3)
}

func TestReplayGoesOnWithTheLastAssignmentOfSchema13ThatKeptSomething(t *testing.T) {
	c, p, id := faultedOrder(t)
	c.exec(`select sluice.retrieve(sluice.lock_jobs('{1}', true)); update sluice.job set assignment = 2`) // A second worker declined.
	c.replay(id)
	c.wantOutput(id, `"Ada"`)
	want(t, "the effects", p.String(), "reserve ship mail")
}

func TestReplayWaitsAnewOnlyIfTheJobStoppedAtTheTimeout(t *testing.T) {
	c := newCluster(t)
	var p provider
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		timeout := time.Millisecond
		if c.hasBeenReplayed(ctx, task.JobID) {
			timeout = time.Hour
		}
		_, err := job.WaitFor[bool](ctx, "approved", timeout)
		if !errors.Is(err, job.ErrTimedOut) {
			return outcome.Success{}, err
		} else if string(task.Input) == `"escalates"` {
			return outcome.Fail("escalated"), p.step(ctx, "escalate")
		}
		return outcome.Fail("nobody approved"), nil
	}))
	stopped, escalated := c.add(jobs.Request{}), c.add(jobs.Request{Input: "escalates"})
	c.reach(stopped, jobs.Faulted, "")
	c.reach(escalated, jobs.Faulted, "")
	c.wantPlan(stopped, `Goes on at: "approved". Everything else runs.`)
	c.replay(stopped)
	c.reach(stopped, jobs.Queued, "signal")
	c.signal(stopped, "approved", true)
	c.succeeds(stopped)
	c.replay(escalated)
	c.reach(escalated, jobs.Faulted, "")
	want(t, "the effects", p.String(), "escalate")
}

func (c *cluster) hasBeenReplayed(ctx context.Context, id int64) (is bool) {
	_ = c.pool.QueryRow(ctx, `select exists (select from sluice.events where job_id = $1 and type = 'replayed')`, id).Scan(&is)
	return is
}

func TestSleepingJobGoesOnUnderItsWorkersNewName(t *testing.T) {
	c := newCluster(t)
	var p provider
	fn := func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		if err := p.step(ctx, "welcome"); err != nil {
			return nil, err
		} else if err := job.Sleep(ctx, "trial", time.Hour); err != nil {
			return nil, err
		}
		return outcome.Success{}, p.step(ctx, "bill")
	}
	stop := c.serve(worker("old", fn))
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Queued, "sleep")
	stop()
	c.serve(worker("new", fn))
	c.exec(`select sluice.retire('old')`)
	c.exec(`select sluice.run_now($1)`, id)
	want(t, "its worker", c.succeeds(id).Worker, "new")
	want(t, "the effects", p.String(), "welcome bill")
}

func TestEachEffectOfAnOrderHappensOnceWhereverAndHoweverItFails(t *testing.T) {
	c := newCluster(t)
	steps := []string{"check", "reserve", "charge", "pack", "ship", "mail"}
	type trial struct {
		provider
		at, by string
		id     int64
		mended atomic.Bool
	}
	var (
		trials  []*trial
		workers []routing.Worker
	)
	for _, at := range steps {
		byInput := map[string]*trial{}
		for _, by := range []string{"error", "timeout", "fault"} {
			one := &trial{at: at, by: by}
			trials, byInput[fmt.Sprintf("%q", by)] = append(trials, one), one
		}
		fn := func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
			one := byInput[string(task.Input)]
			for _, name := range steps {
				switch {
				case name != one.at:
				case one.by == "fault" && !one.mended.Load():
					return outcome.Fail("refused"), nil
				case one.by == "error" && !one.mended.Swap(true):
					return nil, errors.New("reset by peer")
				case one.by == "timeout" && !one.mended.Swap(true):
					return hang(ctx, task)
				}
				if err := one.step(ctx, name); err != nil {
					return nil, err
				}
			}
			return outcome.Success{}, nil
		}
		for _, name := range []string{"first ", "second "} {
			w := worker(name+at, fn)
			w.Capabilities = []string{at}
			workers = append(workers, w)
		}
	}
	c.serve(workers...)
	for _, one := range trials {
		request := jobs.Request{Capability: one.at, Input: one.by}
		if one.by == "timeout" {
			request.Timeout = 3 * time.Second
		}
		one.id = c.add(request)
	}
	for _, one := range trials {
		if one.by == "fault" {
			c.reach(one.id, jobs.Faulted, "")
			one.mended.Store(true)
			c.replay(one.id)
		}
		if ended := c.succeeds(one.id); ended.Attempts < 2 {
			t.Errorf("the %s at %s never came", one.by, one.at)
		}
		want(t, fmt.Sprintf("the effects after the %s at %s", one.by, one.at), one.String(), strings.Join(steps, " "))
	}
}

func TestImportGoesOnFromItsCheckpointAfterAReplay(t *testing.T) {
	c := newCluster(t)
	var rows atomic.Int32
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		next, _, err := job.LastCheckpoint[int](ctx)
		for ; err == nil && next < 10; next++ {
			if next == 6 && task.Attempt == 1 {
				return outcome.Fail("a bad row"), nil
			}
			rows.Add(1)
			err = job.Checkpoint(ctx, next+1)
		}
		return outcome.Success{}, err
	}))
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Faulted, "")
	c.wantPlan(id, "The checkpoint is dropped, so the work up to it is done again. No step or checkpoint is kept, so all of the work runs.", jobs.Afresh())
	c.replay(id)
	c.succeeds(id)
	want(t, "rows", rows.Load(), 10)
}

func TestStepKeepsItsKeyUntilItIsRedone(t *testing.T) {
	c := newCluster(t)
	keys := make(chan string, 10)
	c.serve(worker("a", func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
		if _, err := job.Step(ctx, "ship", func(ctx context.Context) (bool, error) { keys <- job.Key(ctx); return true, nil }); err != nil {
			return nil, err
		}
		_, err := job.Step(ctx, "mail", func(ctx context.Context) (bool, error) { keys <- job.Key(ctx); return false, errors.New("no answer") })
		return outcome.Fail(err.Error()), nil
	}))
	id := c.add(jobs.Request{})
	ship, mail := receive(t, keys), receive(t, keys)
	want(t, "two steps share a key", ship == mail, false)
	for _, option := range []jobs.ReplayOption{jobs.FromStep("ship"), jobs.Afresh()} {
		c.reach(id, jobs.Faulted, "")
		c.replay(id, option)
		redone := receive(t, keys)
		want(t, "the redone step has its last key", redone == ship, false)
		want(t, "the key of the step that never finished", receive(t, keys), mail)
		ship = redone
	}
}
