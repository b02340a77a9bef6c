package engine_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// awaited waits until a job's next attempt is with its outside worker, and returns its token.
func (c *cluster) awaited(b *outside) string {
	c.t.Helper()
	task := receive(c.t, b.tasks)
	c.reach(task.JobID, jobs.Awaiting, "")
	want(c.t, "the callback token", task.CallbackToken, task.AttemptToken)
	return task.CallbackToken
}

func (c *cluster) wantAnswer(token, report, answer string) {
	c.t.Helper()
	want(c.t, "the answer to "+report, query[string](c, `select sluice.take_report($1, $2, null, 'as ' || $1)`, token, report), answer)
}

func TestAnErrorCountsForItsOwnAttemptAndAnOutcomeForTheAssignment(t *testing.T) {
	// The token that schemas 12 and 13 gave to every attempt of an assignment, as if the upgrade had just been made.
	const beforeTheUpgrade = `
		with upgraded as (update sluice.assignment_tokens set given_until = clock_timestamp())
		select concat_ws('.', id, assignment, encode(sha256('token'::bytea || uuid_send(secret) || int4send(assignment)), 'hex')) from sluice.any_job`
	for name, old := range map[string]bool{"a token of this schema": false, "a token from before the upgrade": true} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			b, w := newOutside("a")
			c.serveOutside(b, w)
			id := c.add(jobs.Request{})
			first := c.awaited(b)
			if old {
				first = query[string](c, beforeTheUpgrade)
				c.wantRefusal("SL401", `select sluice.spawn($1, 'a', '[]')`, first)
			}
			c.wantAnswer(first, "error", "taken")
			c.wantAnswer(first, "error", "taken")
			second := c.awaited(b)
			c.wantAnswer(first, "error", "taken")
			c.wantAnswer(first, "unavailable", "taken")
			want(t, "the second attempt goes on", query[bool](c, `select sluice.heartbeat($1)`, second), true)

			c.wantAnswer(first, "success", "taken")
			c.succeeds(id)
			c.wantHistory(id, "enqueued started:a awaiting errored started:a awaiting succeeded")
			c.wantAnswer(second, "failed", "over")
			want(t, "events without the token", query[int](c, `select count(*) from sluice.events e where e::text like '%as [redacted]%'`), 2)
		})
	}
}

func TestAnErrorThatIsNotYetSettledIsNotInAnOutcomesWay(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	token, tx := c.awaited(b), c.begin(pgx.ReadCommitted)
	for _, reason := range []string{"no paper", "no paper, again"} {
		must(t, c.ReportErrorTx(t.Context(), tx, token, errors.New(reason)))
	}
	must(t, c.ReportTx(t.Context(), tx, token, outcome.Succeed(7)))
	must(t, tx.Commit(t.Context()))
	c.wantOutput(id, "7")
	c.wantHistory(id, "enqueued started:a awaiting errored succeeded")
}

func TestATokenOfAnEarlierAssignmentReportsNothing(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	other := w
	other.Name = "b"
	c.serveOutside(b, w, other)
	id := c.add(jobs.Request{})
	first := c.awaited(b)
	c.wantAnswer(first, "declined", "taken")
	second := c.awaited(b)
	c.wantAnswer(first, "success", "over")
	c.wantAnswer(first, "error", "over")
	c.wantAnswer(strings.Replace(first, ".1.1.1.", ".1.1.2.", 1), "success", "unknown")
	c.wantAnswer(second, "success", "taken")
	want(t, "the worker", c.succeeds(id).Worker, "b")
}

func TestACompletionThatWaitsForMapOutputIsNeverUndoneOrDoneAgain(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	w.MapOutput = ".total"
	c.serveOutside(b, w, worker("b", succeed))

	id := c.add(jobs.Request{})
	token, tx := c.awaited(b), c.begin(pgx.ReadCommitted)
	var cancelled, displaced bool
	_, err := tx.Exec(t.Context(), `select sluice.complete($1, '{"total": 7}')`, token)
	must(t, errors.Join(err, tx.QueryRow(t.Context(), `select sluice.cancel($1), sluice.report($2, 'failed')`, id, token).Scan(&cancelled, &displaced)))
	must(t, tx.Commit(t.Context()))
	want(t, "cancelled or displaced", cancelled || displaced, false)
	c.wantOutput(id, "7")

	id = c.add(jobs.Request{})
	c.exec(`select sluice.complete($1, '[7]')`, c.awaited(b))
	c.reach(id, jobs.Faulted, `policy: worker "a" failed: map_output`)
	want(t, "the output in the history", query[string](c, `select detail ->> 'output' from sluice.events where type = 'failed'`), "[7]")
}

func TestACompletionIsMappedThoughItsAssignmentBeganWithoutTheMapping(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	stop := c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	token := c.awaited(b)
	stop()
	w.MapOutput = ".total"
	c.serveOutside(b, w)
	c.until(`select live_nodes = 1 from sluice.workers`)
	c.exec(`select sluice.complete($1, '{"total": 7}')`, token)
	c.wantOutput(id, "7")
}

func TestANoticeWaitsForANodeThatHasItsWorkerButNotForEver(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	stop := c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	token := c.awaited(b)
	stop()
	tx := c.begin(pgx.ReadCommitted)
	_, err := tx.Exec(t.Context(), `select sluice.complete($1)`, token)
	must(t, err)
	var taken int
	must(t, tx.QueryRow(t.Context(), `select count(*) from sluice.take_notices(0, '{other}')`).Scan(&taken))
	want(t, "notices that another node took", taken, 0)
	must(t, tx.Commit(t.Context()))

	c.exec(`update sluice.notice set at = at - interval '1 minute'`)
	observed := make(chan jobs.Result, 1)
	c.start(sluice.Config{Workers: []routing.Worker{workerOf("other", succeed)}, Observe: func(r jobs.Result) { observed <- r }})
	want(t, "the job that is observed", receive(t, observed).JobID, id)
}
