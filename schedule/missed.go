package schedule

import (
	"cmp"
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// Span is a stretch of a schedule's slots that made no job. It has both its ends.
type Span struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Slots is 0 if there were too many to count.
	Slots int64 `json:"slots"`
	// Cause is down, paused, overlap or condition, or various for old spans that are summed up.
	Cause string `json:"cause"`
}

// Miss is the input of the job that [Schedule.OnMiss] gets.
type Miss struct {
	Schedule string    `json:"schedule"`
	Tenant   string    `json:"tenant"`
	Slot     time.Time `json:"slot"`
	// Cause is the state of the slot's job, or late if that has succeeded since. For a slot
	// without a job it is a [Span.Cause], or held if the slot is still trying to fire.
	Cause string `json:"cause"`
	// JobID is 0 if the slot has no job.
	JobID int64 `json:"job_id"`
}

// Missed returns the slots that made no job and have not been dealt with, oldest first.
func (c *Client) Missed(ctx context.Context, tenant, name string) ([]Span, error) {
	if err := change(ctx, c.pool, `select sluice.schedule_exists($1, $2)`, tenant, name); err != nil {
		return nil, err
	}
	rows, _ := c.pool.Query(ctx, `
		select since at time zone 'UTC', until at time zone 'UTC', coalesce(slots, 0), cause
		from sluice.missed_slots where schedule = $1 and tenant = $2 order by since`, name, cmp.Or(tenant, defaultTenant))
	spans, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Span])
	return spans, explain(name, err)
}

// Backfill makes a job for each missed slot from since to until, both included, and returns how many.
// No slot gets two. It does not ask the schedule's condition, and refuses a span of more than 10,000.
func (c *Client) Backfill(ctx context.Context, tenant, name string, since, until time.Time) (int64, error) {
	return c.onSpan(ctx, `select sluice.backfill($1, $2, $3, $4)`, tenant, name, since, until)
}

// PlanBackfill returns how many missed slots [Client.Backfill] would find, and changes nothing.
func (c *Client) PlanBackfill(ctx context.Context, tenant, name string, since, until time.Time) (int64, error) {
	return c.onSpan(ctx, `select sluice.backfill($1, $2, $3, $4, dry_run => true)`, tenant, name, since, until)
}

// Dismiss forgets the missed and late slots from since to until, both included, and returns how many.
func (c *Client) Dismiss(ctx context.Context, tenant, name string, since, until time.Time) (int64, error) {
	return c.onSpan(ctx, `select sluice.dismiss_slots($1, $2, $3, $4)`, tenant, name, since, until)
}

func (c *Client) onSpan(ctx context.Context, sql, tenant, name string, since, until time.Time) (slots int64, err error) {
	err = c.pool.QueryRow(ctx, sql, name, zeronull.Timestamptz(since), zeronull.Timestamptz(until), cmp.Or(tenant, defaultTenant)).Scan(&slots)
	if sqlstate.Is(err, pgerrcode.NoDataFound) {
		return 0, notFound(tenant, name)
	}
	return slots, explain(name, err)
}
