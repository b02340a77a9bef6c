package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// selectJob has the columns of scanJob, but for the last three. Times are read in UTC, whatever the session's zone.
const selectJob = `
	select id, capability, tenant, state, reason, worker, attempts, priority, key, group_key, order_key, schedule,
	       coalesce(after_mode, ''), debounce_key, coalesce(fault_of, 0), coalesce(parent_id, 0),
	       cause, coalesce(blocked_by, 0), coalesce(progress, '{}'), start_by at time zone 'UTC', coalesce(timeout_seconds, 0), limits, tags,
	       run_at at time zone 'UTC', created_at at time zone 'UTC', next_at at time zone 'UTC', finished_at at time zone 'UTC', `

func scanJob(row pgx.CollectableRow) (j Job, err error) {
	err = row.Scan(&j.ID, &j.Capability, &j.Tenant, &j.State, text(&j.Reason), text(&j.Worker), &j.Attempts, &j.Priority,
		text(&j.Key), text(&j.GroupKey), text(&j.OrderKey), text(&j.Schedule),
		&j.AfterMode, text(&j.DebounceKey), &j.FaultOf, &j.ParentID,
		text(&j.Cause), &j.BlockedBy, &j.Progress, moment(&j.StartBy), &j.TimeoutSeconds, &j.Limits, &j.Tags,
		&j.RunAt, &j.CreatedAt, moment(&j.NextAt), moment(&j.FinishedAt), document(&j.Input), document(&j.Output), &j.After)
	return j, err
}

// These scan NULL as the zero value.
func text(s *string) *zeronull.Text           { return (*zeronull.Text)(s) }
func moment(t *time.Time) *zeronull.Timestamp { return (*zeronull.Timestamp)(t) }
func document(d *json.RawMessage) *[]byte     { return (*[]byte)(d) }

// Get returns a job, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, id int64) (Job, error) {
	rows, _ := c.pool.Query(ctx, selectJob+`input, output, after from sluice.jobs where id = $1`, id)
	job, err := pgx.CollectOneRow(rows, scanJob)
	return job, found(id, explain("get", err))
}

func found(id int64, err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return fmt.Errorf("job %d: %w", id, ErrNotFound)
	}
	return err
}

// Wait returns a job once it is final, whichever way it ended: look at its State.
// It polls, at first often and then four times a second, and holds no connection in between.
// It waits on while the database is out of reach. If ctx ends first, the error is ctx's.
func (c *Client) Wait(ctx context.Context, id int64) (Job, error) {
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		state, err := queryValue[State](ctx, c.pool, "wait", `select state from sluice.jobs where id = $1`, id)
		if err == nil && state.Final() {
			var job Job
			// A replay may have come in between.
			if job, err = c.Get(ctx, id); err == nil && job.State.Final() {
				return job, nil
			}
		}
		if err != nil && ctx.Err() == nil && !passes(err) {
			return Job{}, found(id, err)
		}
		select {
		case <-ctx.Done():
			return Job{}, ctx.Err()
		case <-time.After(pause):
		}
	}
}

// passes reports whether a read that failed may succeed later as it is: the connection
// was cut or refused, or the server is restarting, full, or busy with a migration.
func passes(err error) bool {
	if sqlstate.Of(err) != "" {
		return sqlstate.Is(err, "08", "40", "53", "55P03", "57")
	}
	_, network := errors.AsType[net.Error](err)
	return network || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, pgconn.ErrConnClosed)
}
