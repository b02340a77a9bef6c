package engine_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// unready is a backend that cannot stop its work yet.
type unready struct{ *outside }

func (u unready) Abandon(ctx context.Context, task routing.Task) error {
	return errors.Join(u.outside.Abandon(ctx, task), errors.New("not queued yet"))
}

func TestRequestToStopOutsideWorkOutlastsRefusalsAndItsNode(t *testing.T) {
	for name, timeout := range map[string]time.Duration{"cancelled": time.Hour, "expired": 500 * time.Millisecond} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			b, w := newOutside("a")
			w.Timeout = timeout
			b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
				return routing.Pending{Handle: "run 7"}, nil
			}
			stop := c.serveOutside(unready{b}, w)
			id := c.add(jobs.Request{})
			if name == "cancelled" {
				c.reach(id, jobs.Awaiting, "")
				c.exec(`select sluice.cancel($1)`, id)
			}
			c.until(`select exists (select from sluice.river_job where args -> 'tries' >= '1')`)
			stop()

			next, _ := newOutside("a")
			c.serveOutside(next, w)
			want(t, "abandoned", receive(t, next.abandoned), "run 7")
			c.drains()
		})
	}
}

// finder never gets to say what it has started, and finds that by its key.
type finder struct{ mute }

func (finder) Find(_ context.Context, task routing.Task) (string, error) {
	return "run " + task.IdempotencyKey, nil
}

func TestWorkWhoseHandleWasNeverStoredIsStoppedHoweverItsJobEnds(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	b.execute = func(ctx context.Context, _ routing.Task) (routing.Reply, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	// This one cannot find its work, so it is not told.
	plain, other := newOutside("b")
	plain.execute, other.Capabilities = b.execute, []string{"other"}
	config := sluice.Config{Workers: []routing.Worker{w, other}, Backends: []routing.Backend{finder{mute{b}}, mute{plain}}}
	stop := c.start(config)
	c.add(jobs.Request{Capability: "other"})
	receive(t, plain.tasks)
	endings := []string{
		`select sluice.cancel(%d)`,
		`select sluice.cancel(%[1]d); delete from sluice.job where id = %[1]d`,
		`update sluice.job set state = 'running', crashes = '{a,b,c,d}' where id = %[1]d; select sluice.interrupt('{%[1]d}', 'died', '{e}')`,
		`update sluice.job set started_at = now() - interval '2 hours' where id = %[1]d;
		 update sluice.event set at = now() - interval '2 hours' where job_id = %[1]d`, // Its recovery is never answered.
	}
	c.addMany(len(endings)+1, jobs.Request{})
	running, unstopped := receive(t, b.tasks), map[string]bool{}
	unstopped["run "+running.IdempotencyKey] = true
	for i, ending := range endings {
		task := receive(t, b.tasks)
		endings[i], unstopped["run "+task.IdempotencyKey] = fmt.Sprintf(ending, task.JobID), true
	}
	c.exec(`select sluice.cancel($1)`, running.JobID)
	stop()
	for _, ending := range endings {
		c.exec(ending)
	}
	c.exec(`select sluice.cancel(id) from sluice.jobs where capability = 'other'`)

	c.start(config)
	for len(unstopped) > 0 {
		delete(unstopped, receive(t, b.abandoned))
	}
	c.drains()
	want(t, "requests to a backend that needs a handle", len(plain.abandoned), 0)
}

func TestWorkOfARetiredWorkerIsStoppedIfItsBackendRemains(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	b.execute = func(context.Context, routing.Task) (routing.Reply, error) {
		return routing.Pending{Handle: "run 7"}, nil
	}
	stop := c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Awaiting, "")
	stop()
	c.exec(`select sluice.retire('a'); update sluice.job set due_at = now(); select sluice.issue(array(select id from sluice.job))`)
	c.serveOutside(b, worker("b", succeed))
	c.succeeds(id)
	want(t, "abandoned", receive(t, b.abandoned), "run 7")
}

func TestACancelThatIsReplayedAtOnceStopsOnlyTheCancelledWork(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	b.execute = func(ctx context.Context, task routing.Task) (routing.Reply, error) {
		switch task.Attempt {
		case 1:
			return routing.Pending{Handle: "earlier", PollAfter: time.Millisecond}, nil
		case 2:
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return routing.Pending{Handle: "later"}, nil
	}
	b.poll = func(context.Context, routing.Task) (routing.Reply, error) {
		return nil, &routing.WorkError{Err: errors.New("evicted")}
	}
	c.serveOutside(finder{mute{b}}, w)
	id := c.add(jobs.Request{})
	receive(t, b.tasks)
	cancelled := receive(t, b.tasks)

	// The stored handle is an earlier attempt's, so this one's work may be starting just now.
	tx, waits := c.begin(pgx.ReadCommitted), false
	_, err := tx.Exec(t.Context(), `select sluice.cancel($1), sluice.replay($1)`, id)
	must(t, err)
	must(t, tx.QueryRow(t.Context(), `select scheduled_at >= now() + '5 seconds' from sluice.river_job where args ->> 'step' = 'abandon'`).Scan(&waits))
	must(t, tx.Commit(t.Context()))
	want(t, "the request waits", waits, true)

	want(t, "the replay has the same key", receive(t, b.tasks).IdempotencyKey == cancelled.IdempotencyKey, false)
	want(t, "abandoned", receive(t, b.abandoned), "run "+cancelled.IdempotencyKey)
	c.reach(id, jobs.Awaiting, "")
}

// releaser says what the history had of each attempt when its work was released.
type releaser struct {
	*outside
	c        *cluster
	released chan string
}

func (r releaser) Release(ctx context.Context, task routing.Task) error {
	var last string
	err := r.c.pool.QueryRow(ctx, `select type from sluice.events where job_id = $1 and attempt = $2 order by id desc limit 1`,
		task.JobID, task.Attempt).Scan(&last)
	r.released <- fmt.Sprint(task.Attempt, " ", last)
	return err
}

func TestWorkIsReleasedOnceItsEndIsStored(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	b.execute = func(_ context.Context, task routing.Task) (routing.Reply, error) {
		if task.Attempt == 1 {
			return routing.Pending{Handle: "polled", PollAfter: time.Millisecond}, nil
		}
		return routing.Pending{Handle: "unpolled"}, nil
	}
	b.poll = func(context.Context, routing.Task) (routing.Reply, error) {
		return nil, &routing.WorkError{Err: errors.New("evicted")}
	}
	r := releaser{b, c, make(chan string, 10)}
	c.serveOutside(r, w)
	id := c.add(jobs.Request{})
	receive(t, b.tasks)
	want(t, "released after a poll", receive(t, r.released), "1 errored")

	for _, ending := range []struct{ call, released string }{
		{`select sluice.report($1, 'error')`, "2 errored"},
		{`select sluice.complete($1)`, "3 succeeded"},
	} {
		task := receive(t, b.tasks)
		c.reach(id, jobs.Awaiting, "")
		c.exec(ending.call, task.AttemptToken)
		want(t, "released after "+ending.call, receive(t, r.released), ending.released)
	}
	c.drains()
	want(t, "further requests", len(r.released)+len(b.abandoned), 0)
}
