package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/locks"
)

// A Selection picks the jobs to cancel or replay.
type Selection struct {
	// Filter must have some field other than Before and Limit. Limit here picks the newest so many, and by default there is none.
	Filter
	// DryRun only counts the jobs.
	DryRun bool
}

// A Tally says how far a change of many jobs came, also when it ends in an error.
type Tally struct {
	// Matched counts the jobs that the selection picked at the start.
	Matched int `json:"matched"`
	// Changed leaves out those that no longer matched when their turn came, such as a child that was replayed with its parent.
	Changed int `json:"changed"`
}

// CancelAll cancels the unfinished jobs that match now, a page to a transaction. It leaves schedules alone.
// It works from the newest back, so that the end of one job neither faults nor starts another that is to be cancelled.
func (c *Client) CancelAll(ctx context.Context, s Selection) (Tally, error) {
	if err := s.check(); err != nil {
		return Tally{}, err
	}
	if s.State.Final() {
		return Tally{}, invalidError{fmt.Errorf("state is %s, and only an unfinished job can be cancelled: use queued, held, running or awaiting", s.State)}
	}
	return c.changeAll(ctx, s, bulkChange{function: "cancel", eligible: `finished_at is null and created_at <= $13`})
}

// ReplayAll replays the faulted jobs that match now, or the cancelled ones if that is the selection's State. It works
// from the oldest on, a page to a transaction, and replays a job at most once, however soon it faults again.
func (c *Client) ReplayAll(ctx context.Context, s Selection) (Tally, error) {
	if err := s.check(); err != nil {
		return Tally{}, err
	}
	if s.State = cmp.Or(s.State, Faulted); s.State != Faulted && s.State != Cancelled {
		return Tally{}, invalidError{fmt.Errorf("state is %s, and only a faulted or cancelled job can be replayed: use one of those", s.State)}
	}
	return c.changeAll(ctx, s, bulkChange{function: "replay", eligible: `finished_at <= $13`, oldestFirst: true})
}

func (s Selection) check() error {
	switch {
	case s.Filter == Filter{Before: s.Before, Limit: s.Limit}:
		return invalidError{errors.New("the filter is empty, and would match every job: give a state, capability, tenant, worker, key, group key, schedule, cause, text or time")}
	case s.Limit < 0:
		return invalidError{fmt.Errorf("limit is %d: use 1 or more, or leave it out", s.Limit)}
	}
	return s.Filter.check()
}

type bulkChange struct {
	// function is the SQL function that changes one job.
	function string
	// eligible is a further condition on a job, in which $13 is the time at which the change began.
	eligible    string
	oldestFirst bool
}

func (c *Client) changeAll(ctx context.Context, s Selection, change bulkChange) (Tally, error) {
	began, err := queryValue[time.Time](ctx, c.pool, change.function, `select clock_timestamp()`)
	if err != nil {
		return Tally{}, err
	}
	ids, err := c.matching(ctx, s.Filter, change.eligible, began)
	if err != nil {
		return Tally{}, explain(change.function, err)
	}
	tally := Tally{Matched: len(ids)}
	if s.DryRun {
		return tally, nil
	}
	if change.oldestFirst {
		slices.Reverse(ids)
	}
	sql := `select count(*) filter (where sluice.` + change.function + `(id))
		from (select id` + fromMatching + `and ` + change.eligible + ` and id = any($14::bigint[]) order by id) page`
	line := locks.NewLine(c.pool)
	for page := range slices.Chunk(ids, 100) {
		var changed int
		// A page gives way to a transaction that holds one of its jobs, since the nodes wait meanwhile for the others.
		err := line.Run(ctx, locks.Patience, func(tx pgx.Tx) (err error) {
			if _, err := tx.Exec(ctx, noJIT); err != nil {
				return err
			}
			changed, err = queryValue[int](ctx, tx, change.function, sql, s.args(began, page)...)
			return err
		})
		if err != nil {
			return tally, err
		}
		tally.Changed += changed
	}
	return tally, nil
}

// matching returns the ids of the eligible jobs, newest first.
func (c *Client) matching(ctx context.Context, f Filter, eligible string, began time.Time) (ids []int64, err error) {
	for limit := cmp.Or(f.Limit, math.MaxInt); len(ids) < limit; f.Before = ids[len(ids)-1] {
		size := min(10_000, limit-len(ids))
		page, err := search(ctx, c.pool, pgx.RowTo[int64], `select id`+fromMatching+`and `+eligible+` order by id desc limit $14`, f.args(began, size))
		if ids = append(ids, page...); err != nil || len(page) < size {
			return ids, err
		}
	}
	return ids, nil
}
