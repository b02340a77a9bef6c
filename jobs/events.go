package jobs

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
)

// A page of a history ends with the event that brings it to either of these.
const (
	eventsPerPage     = 1000
	eventBytesPerPage = 16 << 20
)

const selectEvent = `
	select id, job_id, type, coalesce(attempt, 0), worker, backend, node, reason, detail, at at time zone 'UTC', actor
	from sluice.events where job_id = $1 `

// Events returns a job's history in order, or [ErrNotFound]. Of one with over 1,000 events or 16 MiB it returns
// the latest page, which does not start with [EventEnqueued]. [Client.EventsAfter] reads all of such a history.
func (c *Client) Events(ctx context.Context, id int64) ([]Event, error) {
	events, _, err := c.eventPage(ctx, eventsPerPage, selectEvent+`order by id desc limit $2`, id, eventsPerPage)
	if err == nil && len(events) == 0 {
		return nil, found(id, pgx.ErrNoRows)
	}
	slices.Reverse(events)
	return events, err
}

// EventsAfter returns a page of a job's history in order, and whether more follows, or [ErrNotFound]. After is the ID of the
// last event of the page before, or 0. A page has up to limit events, and at most 1,000, which a limit of 0 stands for.
func (c *Client) EventsAfter(ctx context.Context, id, after int64, limit int) (events []Event, more bool, err error) {
	if limit < 1 || limit > eventsPerPage {
		limit = eventsPerPage
	}
	events, more, err = c.eventPage(ctx, limit, selectEvent+`and id > $2 order by id limit $3`, id, after, limit+1)
	if err == nil && len(events) == 0 {
		_, err = queryValue[int64](ctx, c.pool, "events", `select id from sluice.jobs where id = $1`, id)
	}
	return events, more, found(id, err)
}

func (c *Client) eventPage(ctx context.Context, limit int, sql string, args ...any) (events []Event, more bool, err error) {
	rows, _ := c.pool.Query(ctx, sql, args...)
	defer rows.Close()
	events = []Event{}
	for size := 0; rows.Next(); {
		if len(events) == limit || size >= eventBytesPerPage {
			return events, true, nil
		}
		var e Event
		if err := rows.Scan(&e.ID, &e.JobID, &e.Type, &e.Attempt, text(&e.Worker), text(&e.Backend), text(&e.Node), text(&e.Reason),
			document(&e.Detail), &e.At, text(&e.Actor)); err != nil {
			return nil, false, explain("events", err)
		}
		events, size = append(events, e), size+len(e.Reason)+len(e.Detail)
	}
	return events, false, explain("events", rows.Err())
}
