package engine_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// alwaysBookmark makes every search of the release pass count as slow, as under an old snapshot.
func (c *cluster) alwaysBookmark() {
	c.exec(`create or replace function sluice.slow_search() returns interval language sql immutable return interval '-2 ms'`)
}

// slowHeads makes the search of every lane from its beginning so slow that a node does it once in ten seconds, unless it must.
func (c *cluster) slowHeads() {
	heads := strings.TrimSuffix(query[string](c, `select pg_get_viewdef('sluice.due_heads')`), ";")
	c.exec(`create or replace view sluice.due_heads as select * from (` + heads + `) h
		union all select '', 0::smallint, now(), 0 from pg_sleep(0.06) s where s is null`)
}

// startsWithinASecond requires it of the job that commit returns, counted from then. A busy machine can
// delay any one try, but it cannot hurry one. Luck can, so it takes two tries in a row.
func (c *cluster) startsWithinASecond(commit func() int64) {
	c.t.Helper()
	var delays []time.Duration
	for len(delays) < 2 || slices.Max(delays[len(delays)-2:]) >= time.Second {
		if len(delays) == 12 {
			c.t.Fatalf("the jobs started %s after their commits", delays)
		}
		id := commit()
		committed := query[time.Time](c, `select now()`)
		c.succeeds(id)
		delays = append(delays, query[time.Time](c, `select at from sluice.events where job_id = $1 and type = 'started'`, id).Sub(committed))
	}
}

func TestJobThatNoNotificationTellsOfStartsWithinASecond(t *testing.T) {
	c := newCluster(t)
	c.slowHeads()
	c.start(sluice.Config{Workers: []routing.Worker{worker("w", succeed)}})
	c.succeeds(c.add(jobs.Request{}))
	for _, due := range []string{"-1 hour", "400 milliseconds"} {
		c.startsWithinASecond(func() int64 {
			return query[int64](c, `select sluice.enqueue('work', run_at => now() + $1::text::interval) from set_config('sluice.notify', 'off', true)`, due)
		})
	}
}

func TestJobThatCommitsBehindTheCursorStartsWithinASecond(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]sluice.Config{
		"plain":   {Workers: []routing.Worker{worker("w", succeed)}},
		"limited": limited(flow.Limit{Concurrency: 5}, worker("w", succeed)),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.alwaysBookmark()
			c.slowHeads()
			c.start(config)
			c.startsWithinASecond(func() (late int64) {
				producer := c.begin(pgx.ReadCommitted)
				must(t, producer.QueryRow(t.Context(), `select sluice.enqueue('work') from set_config('sluice.notify', 'off', true)`).Scan(&late))
				for began := time.Now(); time.Since(began) < 500*time.Millisecond; {
					c.succeeds(c.add(jobs.Request{}))
				}
				must(t, producer.Commit(t.Context()))
				return late
			})
		})
	}
}

func TestJobThatFellDueWhileNoNodeRanStartsWithinASecond(t *testing.T) {
	c := newCluster(t)
	c.slowHeads()
	far := c.addMany(12, jobs.Request{RunAt: time.Now().Add(time.Hour)})
	c.serve(worker("w", succeed))
	c.startsWithinASecond(func() (overdue int64) {
		c.succeeds(c.add(jobs.Request{})) // This moves the cursor to the present.
		overdue, far = far[0], far[1:]
		c.exec(`
			with j as (update sluice.job set run_at = run_at - interval '2 hours', due_at = due_at - interval '2 hours' where id = $1 returning *)
			update sluice.river_job r set scheduled_at = j.due_at from j where r.id = j.ticket`, overdue)
		c.exec(`select sluice.promote_tickets()`)
		return overdue
	})
}

func TestLimitHoldsAndKeepsOneListOfItsTurns(t *testing.T) {
	c := newCluster(t)
	d := newDoor()
	config := limited(flow.Limit{Concurrency: 5}, worker("w", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if _, err := d.run(ctx, task); err != nil {
			return nil, err
		}
		return errsOnce(ctx, task)
	}))
	c.start(config)
	c.start(config)
	c.until(`select adopted_to is null from sluice.capability`)
	c.addMany(40, jobs.Request{Priority: 3})
	c.count(jobs.Running, 5)
	c.until(`select exists (select from sluice.limit_turn where cardinality(jobs) = 5)`)
	urgent := c.add(jobs.Request{Priority: 1})
	for range 5 {
		receive(t, d.entered)
	}
	d.leave <- outcome.Success{}
	want(t, "the next to start", receive(t, d.entered).JobID, urgent)

	d.open()
	c.drains()
	want(t, "peak", c.peak(false), 5)
	want(t, "lists", query[int](c, `select count(*) from sluice.limit_turn`), 1)
}

func TestLineWithABookmarkTakesLateCommitsAndReplays(t *testing.T) {
	c := newCluster(t)
	c.alwaysBookmark()
	d := newDoor()
	c.serve(worker("a", d.run))
	producer := c.begin(pgx.ReadCommitted)
	late, err := c.EnqueueTx(t.Context(), producer, jobs.Request{Capability: "work", OrderKey: "k"})
	must(t, err)
	ids := c.addMany(3, jobs.Request{OrderKey: "k"})
	want(t, "first", receive(t, d.entered).JobID, ids[0])
	d.leave <- outcome.Fail("no")
	want(t, "second", receive(t, d.entered).JobID, ids[1])
	want(t, "the bookmark", query[int64](c, `select from_job from sluice.line_bookmark`), ids[1])

	c.exec(`select sluice.replay($1)`, ids[0])
	must(t, producer.Commit(t.Context()))
	for _, next := range []int64{late, ids[0], ids[2]} {
		d.leave <- outcome.Success{}
		want(t, "next", receive(t, d.entered).JobID, next)
	}
	d.open()
	c.drains()
	pgtest.Eventually(t, "the bookmark of changes to pass the late one", func() bool {
		c.succeeds(c.add(jobs.Request{OrderKey: "other"}))
		return query[int64](c, `select sluice.first_change()`) > 1
	})
	c.exec(`update sluice.line_bookmark set at = now() - interval '1 hour'; select sluice.drop_old_bookmarks()`)
	want(t, "old bookmarks", query[int](c, `select count(*) from sluice.line_bookmark where at < now() - interval '1 minute'`), 0)
}
