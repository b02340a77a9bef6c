package engine_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestRule9ReportIsSettledLikeAnyOtherResult(t *testing.T) {
	for reported, history := range map[string]string{
		"success":  "succeeded",
		"Declined": "declined started:b succeeded",
		"failed":   "failed started:b succeeded",
		"expired":  "expired started:b succeeded",
	} {
		t.Run(reported, func(t *testing.T) {
			c := newCluster(t)
			b, w := newOutside("a")
			w.MapOutput = ".total"
			c.serveOutside(b, w, worker("b", gives(outcome.Succeed(7), nil)))
			id := c.add(jobs.Request{})
			token := receive(t, b.tasks).CallbackToken
			c.reach(id, jobs.Awaiting, "")

			const report = `select sluice.report($1, $2, '{"total": 7}', 'because')`
			want(t, "first report", query[bool](c, report, token, reported), true)
			want(t, "output", string(c.succeeds(id).Output), "7")
			want(t, "repeat", query[bool](c, report, token, reported), true)
			c.wantHistory(id, "enqueued started:a awaiting "+history)
			want(t, "another report", query[bool](c, `select sluice.report($1, 'failed')`, token), false)
			want(t, "tokens in the history", query[int](c, `select count(*) from sluice.events e where strpos(e::text, $1) > 0`, token), 0)
			c.drains()
		})
	}
}

func TestReportThatOutrunsItsDispatchWins(t *testing.T) {
	for name, then := range map[string]func(context.Context) (routing.Reply, error){
		"awaiting": func(context.Context) (routing.Reply, error) { return routing.Pending{}, nil },
		"an error": func(context.Context) (routing.Reply, error) { return nil, errors.New("reset") },
		"expiry": func(ctx context.Context) (routing.Reply, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			b, w := newOutside("a")
			if name == "expiry" {
				w.Timeout = 8 * time.Second
			}
			b.execute = func(ctx context.Context, task routing.Task) (routing.Reply, error) {
				if err := c.Report(t.Context(), task.CallbackToken, outcome.Succeed("reported")); err != nil {
					t.Error(err)
				}
				return then(ctx)
			}
			c.serveOutside(b, w)
			id := c.add(jobs.Request{})
			want(t, "output", string(c.succeeds(id).Output), `"reported"`)
			c.wantHistory(id, "enqueued started:a succeeded")
		})
	}
}

func TestReportEndsTheWaitForARetry(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	w.Retry.Delay = time.Hour
	b.execute = func(context.Context, routing.Task) (routing.Reply, error) { return nil, errors.New("reset") }
	c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Queued, "retry")
	must(t, c.Report(t.Context(), receive(t, b.tasks).CallbackToken, outcome.Success{}))
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a errored succeeded")
}

func TestWrongTokenDoesNotHarmTheRightOne(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	task := receive(t, b.tasks)
	for _, wrong := range []string{
		"", "1.1", "1.1." + strings.Repeat("0", 64), "1.1." + task.IdempotencyKey + task.IdempotencyKey, strings.Replace(task.CallbackToken, ".1.1.1.", ".1.1.2.", 1),
		task.CallbackToken + "\n", strings.Repeat("9", 30) + task.CallbackToken,
	} {
		want(t, "report with "+wrong, errors.Is(c.Report(t.Context(), wrong, outcome.Fail("forged")), jobs.ErrUnknownToken), true)
	}
	must(t, c.Report(t.Context(), task.CallbackToken, outcome.Success{}))
	c.succeeds(id)
}

func TestMissedDeadlineIsExpiredAbandonedAndRerouted(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	w.Timeout = 3 * time.Second
	b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
		return routing.Pending{Handle: "run 7"}, nil
	}
	c.serveOutside(b, w, worker("b", succeed))
	id := c.add(jobs.Request{})
	c.succeeds(id)
	want(t, "abandoned", receive(t, b.abandoned), "run 7")

	err := c.Report(t.Context(), receive(t, b.tasks).CallbackToken, outcome.Success{})
	want(t, "a late report is refused", errors.Is(err, jobs.ErrAssignmentOver), true)
	c.wantHistory(id, "enqueued started:a awaiting expired started:b succeeded stale")
}

func TestPolledWorkHoldsNoSlotAndOutlastsErrors(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	w.Concurrency = 1
	b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
		return routing.Pending{Handle: "started", PollAfter: time.Millisecond}, nil
	}
	finish, refusals := make(chan struct{}), make(chan error, 1)
	refusals <- errors.New("unavailable")
	b.poll = func(_ context.Context, task routing.Task) (routing.Reply, error) {
		select {
		case err := <-refusals:
			return nil, err
		case <-finish:
			return routing.Done{Outcome: outcome.Succeed(task.Handle)}, nil
		default:
			return routing.Pending{PollAfter: 50 * time.Millisecond}, nil
		}
	}
	c.serveOutside(b, w)
	ids := c.addMany(5, jobs.Request{})
	c.until(`select bool_and(state = 'awaiting') from sluice.jobs`)
	close(finish)
	for _, id := range ids {
		want(t, "output", string(c.succeeds(id).Output), `"started"`)
		c.wantHistory(id, "enqueued started:a awaiting succeeded")
	}
}

func TestCancelStopsOutsideWork(t *testing.T) {
	for name, state := range map[string]jobs.State{"once awaited": jobs.Awaiting, "during the dispatch": jobs.Running} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			b, w := newOutside("a")
			cancelled := make(chan struct{})
			b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
				if state == jobs.Running {
					<-cancelled
				}
				return routing.Pending{Handle: "run 7"}, nil
			}
			c.serveOutside(b, w)
			id := c.add(jobs.Request{})
			receive(t, b.tasks)
			c.reach(id, state, "")
			c.exec(`select sluice.cancel($1)`, id)
			close(cancelled)
			want(t, "abandoned", receive(t, b.abandoned), "run 7")
			c.drains()
		})
	}
}
