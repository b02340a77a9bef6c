package engine_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestRule7OutcomesAreReroutedAndErrorsRetried(t *testing.T) {
	const threeErrors = "started:a errored started:a errored started:a errored"
	broken := gives(nil, errors.New("refused"))
	for name, test := range map[string]struct {
		first, second   function
		policy          outcome.Policy
		history, reason string
	}{
		"declined":  {gives(outcome.Decline("no"), nil), succeed, outcome.Policy{}, "started:a declined started:b succeeded", ""},
		"failed":    {gives(outcome.Fail("no"), nil), succeed, outcome.Policy{}, "started:a failed started:b succeeded", ""},
		"by policy": {gives(outcome.Fail("no"), nil), succeed, outcome.Policy{OnFailure: outcome.Fault}, "started:a failed faulted", `policy: worker "a" failed: no`},
		"all tried": {gives(outcome.Fail("no"), nil), gives(outcome.Decline("nor I"), nil), outcome.Policy{}, "started:a failed started:b declined faulted", "reroutes_exhausted"},
		"at limit":  {gives(outcome.Fail("no"), nil), succeed, outcome.Policy{MaxRerouteAttempts: 1}, "started:a failed faulted", "reroutes_exhausted"},
		"error":     {broken, succeed, outcome.Policy{}, threeErrors + " faulted", `retries_exhausted: worker "a" errored: refused`},
		"on_error":  {broken, succeed, outcome.Policy{OnError: outcome.Reroute}, threeErrors + " started:b succeeded", ""},
		"panic": {
			func(context.Context, routing.Task) (outcome.Outcome, error) { panic("boom") },
			succeed, outcome.Policy{}, threeErrors + " faulted", "retries_exhausted",
		},
		"rule 8: no outcome":     {gives(nil, nil), succeed, outcome.Policy{}, threeErrors + " faulted", "retries_exhausted"},
		"rule 6: inner deadline": {gives(nil, context.DeadlineExceeded), succeed, outcome.Policy{}, threeErrors + " faulted", "retries_exhausted"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.start(sluice.Config{
				Workers:      []routing.Worker{worker("a", test.first), worker("b", test.second)},
				Capabilities: []sluice.Capability{{Name: "work", Policy: test.policy}},
			})
			id := c.add(jobs.Request{})
			if test.reason == "" {
				c.succeeds(id)
			} else {
				c.reach(id, jobs.Faulted, test.reason)
			}
			c.wantHistory(id, "enqueued "+test.history)
			c.drains()
		})
	}
}

func TestRule6FunctionThatIgnoresItsContextExpiresAndItsResultIsStale(t *testing.T) {
	c := newCluster(t)
	release := make(chan struct{})
	deaf := worker("a", func(context.Context, routing.Task) (outcome.Outcome, error) {
		<-release
		return outcome.Succeed("late"), nil
	})
	deaf.Timeout = 3 * time.Second
	c.serve(deaf, worker("b", gives(outcome.Succeed("in time"), nil)))
	id := c.add(jobs.Request{})
	c.succeeds(id)

	close(release)
	c.until(`select exists (select from sluice.events where type = 'stale' and detail ->> 'output' = 'late')`)
	c.wantHistory(id, "enqueued started:a expired started:b succeeded stale")
	want(t, "output", string(c.job(id).Output), `"in time"`)
}

func TestRule10ResultOfASupersededAttemptChangesNothing(t *testing.T) {
	c := newCluster(t)
	entered, release := make(chan int, 2), []chan struct{}{make(chan struct{}), make(chan struct{})}
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		entered <- task.Attempt
		<-release[task.Attempt-1]
		return outcome.Succeed(task.Attempt), nil
	}))
	id := c.add(jobs.Request{})
	receive(t, entered)

	// The job goes on under a new ticket, while the node is left to believe in the old one.
	c.exec(`update sluice.job set ticket = null; select sluice.interrupt(array(select id from sluice.job), 'taken back', null)`)
	want(t, "attempt", receive(t, entered), 2)
	close(release[0])
	c.until(`select exists (select from sluice.events where type = 'stale' and attempt = 1)`)
	want(t, "state", c.job(id).State, jobs.Running)

	close(release[1])
	want(t, "output", string(c.succeeds(id).Output), "2")
	c.drains()
}

func TestAssignmentKeepsItsKeyAndTermsOverRetries(t *testing.T) {
	c := newCluster(t)
	tasks := make(chan routing.Task, 10)
	failing := func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		tasks <- task
		return nil, errors.New("refused")
	}
	config := sluice.Config{
		Workers:      []routing.Worker{worker("a", failing), worker("b", failing)},
		Capabilities: []sluice.Capability{{Name: "work", Policy: outcome.Policy{OnError: outcome.Reroute}}},
	}
	config.Workers[0].Retry = outcome.Retry{MaxAttempts: 2, Delay: time.Hour, Backoff: outcome.Fixed}
	config.Workers[1].Retry.MaxAttempts = 1
	stop := c.start(config)
	id := c.add(jobs.Request{})
	job := c.reach(id, jobs.Queued, "retry")
	want(t, "the retry is an hour off", job.NextAt.Sub(job.CreatedAt) >= time.Hour, true)
	stop()

	config.Workers[0].Retry.MaxAttempts, config.Workers[0].Timeout = 9, time.Minute
	c.start(config)
	c.exec(`update sluice.river_job set state = 'available', scheduled_at = now()`)
	c.reach(id, jobs.Faulted, "reroutes_exhausted")
	c.wantHistory(id, "enqueued started:a errored started:a errored started:b errored faulted")
	first, retried, rerouted := <-tasks, <-tasks, <-tasks
	want(t, "key of the retry", retried.IdempotencyKey, first.IdempotencyKey)
	want(t, "the retry has the first token", retried.CallbackToken == first.CallbackToken, false)
	want(t, "the retry has the first timeout", time.Until(retried.Deadline) > 30*time.Minute, true)
	want(t, "the reroute has the same key", rerouted.IdempotencyKey == first.IdempotencyKey, false)
}

func TestAwkwardTextSettlesWithItsBatch(t *testing.T) {
	c := newCluster(t)
	raw := func(s string) outcome.Outcome { return outcome.Success{Output: json.RawMessage(s)} }
	cases := []struct {
		gives outcome.Outcome
		err   error
		want  string
	}{
		{gives: outcome.Succeed(`\u0000`), want: `"\\u0000"`},
		{gives: outcome.Succeed("a\x00b"), want: "cannot be stored"},
		{gives: raw("\"\xff\""), want: "cannot be stored"},
		{gives: raw(`"\ud800"`), want: "cannot be stored"},
		{gives: raw(`1e200000`), want: "cannot be stored"},
		{gives: raw(`[` + strings.Repeat(`1e100000,`, 20) + `true]`), want: "over the limit"},
		{gives: raw(`{"unfinished`), want: "cannot be stored"},
		{gives: raw(nested(1000)), want: "[[]]"},
		{gives: raw(nested(1001)), want: "nested more than 1000"},
		{gives: outcome.Failed{Output: json.RawMessage(nested(10_000))}, want: "nested more than 1000"},
		{gives: outcome.Succeed(`"` + strings.Repeat("[", 2000)), want: "[[["},
		{gives: outcome.Succeed(strings.Repeat("x", 1<<20)), want: "over the limit"},
		{gives: outcome.Failed{Reason: "partly", Output: json.RawMessage(`1e200000`)}, want: "cannot be stored"},
		{gives: outcome.Fail("a\x00b\xff" + `\u0000`), want: "a\uFFFDb\uFFFD" + `\u0000`},
		{err: errors.New("c\x00d\xff" + strings.Repeat("é", 1<<20)), want: "c\uFFFDd\uFFFD"},
		{gives: outcome.Succeed(1), want: "1"},
	}
	gate := make(chan struct{})
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		<-gate
		return cases[task.JobID-1].gives, cases[task.JobID-1].err
	}))
	ids := c.addMany(len(cases), jobs.Request{})
	c.until(`select bool_and(state = 'running') from sluice.jobs`)
	close(gate)
	c.drains()
	for i, id := range ids {
		if job := c.job(id); !strings.Contains(string(job.Output)+job.Reason, cases[i].want) {
			t.Errorf("case %d: %s, output %.80s, reason %.200q; want %q", i, job.State, job.Output, job.Reason, cases[i].want)
		}
	}
}

func nested(levels int) string { return strings.Repeat("[", levels) + strings.Repeat("]", levels) }

func TestInputOrReportThatIsNestedTooDeeplyIsRefused(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	c.serveOutside(b, w)
	_, err := c.pool.Exec(t.Context(), `select sluice.enqueue('work', $1::text::jsonb)`, nested(1001))
	want(t, "the refusal names the limit", err != nil && strings.Contains(err.Error(), "input is nested more than 1000"), true)

	id := c.add(jobs.Request{Input: json.RawMessage(nested(1000))})
	c.exec(`select sluice.report($1, 'success', $2::text::jsonb)`, receive(t, b.tasks).CallbackToken, nested(1001))
	c.reach(id, jobs.Faulted, `reroutes_exhausted: worker "a" failed: the output cannot be stored: it is nested more than 1000`)
}

func TestLargeInputReachesTheWorkerWhole(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", echo))
	input := strings.Repeat("0123456789", 100_000)
	want(t, "output is the input", string(c.succeeds(c.add(jobs.Request{Input: input})).Output) == `"`+input+`"`, true)
}

func TestFunctionsThatUseUpThePoolDoNotStopLeasesOrSettling(t *testing.T) {
	c := newCluster(t)
	config := c.pool.Config()
	config.MaxConns = 4
	small, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(small.Close)
	d := newDoor()
	greedy, other := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		conn, err := small.Acquire(ctx)
		if err != nil {
			return nil, err
		}
		defer conn.Release()
		return d.run(ctx, task)
	}), worker("b", succeed)
	other.Capabilities = []string{"other"}
	(&cluster{c.Client, t, small}).serve(greedy, other)

	c.addMany(20, jobs.Request{})
	for range 4 {
		receive(t, d.entered)
	}
	c.until(`select renewed_at > $1 from sluice.nodes`, query[time.Time](c, `select now()`))
	c.succeeds(c.add(jobs.Request{Capability: "other"}))
	d.open()
	c.drains()
}

func TestJobLockedByAnOpenTransactionDelaysOnlyItself(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	c.serve(worker("a", d.run))
	ids := c.addMany(10, jobs.Request{})
	c.until(`select bool_and(state = 'running') from sluice.jobs`)
	tx := c.begin(pgx.ReadCommitted)
	_, err := c.CancelTx(t.Context(), tx, ids[0])
	must(t, err)

	d.open()
	c.until(`select count(*) = 9 from sluice.jobs where state = 'succeeded'`)
	must(t, tx.Rollback(t.Context()))
	c.succeeds(ids[0])
	c.wantHistory(ids[0], "enqueued started:a succeeded")
}

func TestCancelEndsARunningFunctionAndReplayStartsAfresh(t *testing.T) {
	c := newCluster(t)
	keys, ended := make(chan string, 2), make(chan struct{})
	c.serve(worker("a", gives(outcome.Decline("no"), nil)), worker("b", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		keys <- task.IdempotencyKey
		if task.Attempt > 2 {
			return outcome.Success{}, nil
		}
		defer close(ended)
		return hang(ctx, task)
	}))
	id := c.add(jobs.Request{GroupKey: "case"})
	first := receive(t, keys)
	want(t, "replay of a running job", query[bool](c, `select sluice.replay($1)`, id), false)
	want(t, "cancelled for another tenant", query[int](c, `select sluice.cancel_group('case', 'acme')`), 0)
	want(t, "cancelled", query[int](c, `select sluice.cancel_group('case')`), 1)
	receive(t, ended)
	want(t, "second cancel", query[bool](c, `select sluice.cancel($1)`, id), false)

	want(t, "replay", query[bool](c, `select sluice.replay($1)`, id), true)
	want(t, "attempts", c.succeeds(id).Attempts, 4)
	want(t, "the replay has the same key", receive(t, keys) == first, false)
	c.wantHistory(id, "enqueued started:a declined started:b cancelled replayed started:a declined started:b succeeded")
}

// Plans are cached while the tables are empty, and must still use their indexes once those fill.
func TestStatisticsFromEmptyTablesCauseNoScans(t *testing.T) {
	c := newCluster(t)
	c.exec(`alter table sluice.job set (autovacuum_enabled = off); alter table sluice.river_job set (autovacuum_enabled = off)`)
	c.exec(`vacuum analyze sluice.job, sluice.river_job`)
	w := worker("a", succeed)
	w.Concurrency = 10
	const n = 3000
	results, began := make(chan jobs.Result, n), time.Now()
	stop := c.start(sluice.Config{Workers: []routing.Worker{w}, Observe: func(r jobs.Result) { results <- r }})
	for range 10 {
		c.add(jobs.Request{})
		receive(t, results)
	}
	for range c.addMany(n, jobs.Request{}) {
		receive(t, results)
	}
	stop()
	// The sweep for missing tickets looks through 1,000 open jobs a second, however slowly they run.
	swept := 1000 * int(time.Since(began).Seconds())

	c.until(`select n_tup_del >= $1 from pg_stat_user_tables where relname = 'river_job'`, n)
	for _, table := range []string{"job", "river_job"} {
		read := query[int](c, `select seq_tup_read + idx_tup_fetch from pg_stat_user_tables where relname = $1`, table) - swept
		want(t, fmt.Sprintf("%d rows of %s read for each job is under 40", read/n, table), read/n < 40, true)
	}
}
