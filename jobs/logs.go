package jobs

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
)

const linesPerPage = 1000

// LogLine is a line of a job's log. Where lines were dropped, one says how many.
type LogLine struct {
	// ID rises through the job's log, in the order in which the lines were stored.
	ID      int64     `json:"id"`
	Attempt int       `json:"attempt"`
	At      time.Time `json:"at"`
	// Level is debug, info, warn or error.
	Level   string `json:"level"`
	Message string `json:"message"`
}

// Logs returns a page of a job's log in order, and whether more follows, or [ErrNotFound]. After is the ID of the last
// line that was read, or 0: to follow a log, ask again with it. A page has up to limit lines, and at most 1,000, which 0 stands for.
func (c *Client) Logs(ctx context.Context, id, after int64, limit int) (lines []LogLine, more bool, err error) {
	if limit < 1 || limit > linesPerPage {
		limit = linesPerPage
	}
	rows, _ := c.pool.Query(ctx, `
		select id, attempt, at at time zone 'UTC', level, message from sluice.logs
		where job_id = $1 and id > $2 order by id limit $3`, id, after, limit+1)
	if lines, err = pgx.CollectRows(rows, pgx.RowToStructByPos[LogLine]); err != nil {
		return nil, false, explain("logs", err)
	}
	if len(lines) == 0 {
		_, err = queryValue[int64](ctx, c.pool, "logs", `select id from sluice.jobs where id = $1`, id)
	}
	return lines[:min(len(lines), limit)], len(lines) > limit, found(id, err)
}
