package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/sift"
)

// A Selection picks the jobs to cancel or replay.
type Selection struct {
	// Filter must have some field other than Tenants, Before and Limit. Limit here picks the newest so many, and by default there is none.
	// A Key, GroupKey or Schedule is a name within one tenant, which is "default" unless Tenant names it.
	Filter
	// DryRun only counts the jobs, and plans their replay.
	DryRun bool
}

// A Tally says how far a change of many jobs came, also when it ends in an error.
type Tally struct {
	// Matched counts the jobs that the selection picked at the start.
	Matched int `json:"matched"`
	// Changed leaves out those that no longer matched when their turn came, such as a child that was replayed with its parent.
	Changed int `json:"changed"`
	// Plan is that of a dry run of a replay.
	Plan *ReplayPlan `json:"plan,omitempty"`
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
	return c.changeAll(ctx, s, "cancel", bulkChange{call: `cancel(id)`, eligible: `finished_at is null and created_at <= @began`})
}

func (s Selection) check() error {
	if len(s.Tags) == 0 {
		s.Tags = nil
	}
	switch {
	case reflect.DeepEqual(s.Filter, Filter{Tenants: s.Tenants, Before: s.Before, Limit: s.Limit}):
		return invalidError{errors.New("the filter is empty, and would match every job: give a state, capability, tenant, worker, key, group key, tag, parent, schedule, cause, text or time")}
	case s.Limit < 0:
		return invalidError{fmt.Errorf("limit is %d: use 1 or more, or leave it out", s.Limit)}
	}
	return s.Filter.check()
}

type bulkChange struct {
	// call is that of the SQL function that changes one job, and args are those that it names.
	call string
	args pgx.NamedArgs
	// plan, if there is one, may refuse the change before it begins.
	plan func(ids []int64) (*ReplayPlan, error)
	// eligible is a further condition on a job, in which @began is the time at which the change began.
	eligible    string
	oldestFirst bool
}

func (c *Client) changeAll(ctx context.Context, s Selection, doing string, change bulkChange) (Tally, error) {
	if s.Key != "" || s.GroupKey != "" || s.Schedule != "" {
		s.Tenant = cmp.Or(s.Tenant, "default")
	}
	began, err := queryValue[time.Time](ctx, c.pool, doing, `select clock_timestamp()`)
	if err != nil {
		return Tally{}, err
	}
	q := s.query()
	q.Pick(change.eligible, pgx.NamedArgs{"began": began})
	ids, err := c.matching(ctx, q, s.Before, s.Limit)
	if err != nil {
		return Tally{}, explain(doing, err)
	}
	tally := Tally{Matched: len(ids)}
	if change.oldestFirst {
		slices.Reverse(ids)
	}
	var plan *ReplayPlan
	if change.plan != nil {
		if plan, err = change.plan(ids); err != nil {
			return tally, err
		}
	}
	if s.DryRun {
		tally.Plan = plan
		return tally, nil
	}
	sql := `select count(*) filter (where sluice.` + change.call + `)
		from (select id from sluice.jobs v where ` + q.Where() + ` and id = any(@page::bigint[]) order by id) page`
	line := locks.NewLine(c.pool)
	for page := range slices.Chunk(ids, 100) {
		var changed int
		args := pgx.NamedArgs{"page": page}
		maps.Copy(args, change.args)
		// A page gives way to a transaction that holds one of its jobs, since the nodes wait meanwhile for the others.
		err := line.Run(ctx, locks.Patience, func(tx pgx.Tx) (err error) {
			if _, err := tx.Exec(ctx, noJIT); err != nil {
				return err
			}
			changed, err = queryValue[int](ctx, tx, doing, sql, q.Args(args)...)
			return err
		})
		if err != nil {
			return tally, err
		}
		tally.Changed += changed
	}
	return tally, nil
}

// matching returns the ids of the newest jobs below before. Either bound may be 0, for none.
func (c *Client) matching(ctx context.Context, q *sift.Query, before int64, limit int) (ids []int64, err error) {
	before, limit = cmp.Or(before, math.MaxInt64), cmp.Or(limit, math.MaxInt)
	for err == nil && before != 0 && len(ids) < limit {
		err = c.reading(ctx, func(tx pgx.Tx) error {
			found, next, err := q.Find(ctx, tx, before, min(searchBudget, limit-len(ids)), searchBudget)
			ids, before = append(ids, found...), next
			return err
		})
	}
	return ids, err
}
