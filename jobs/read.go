package jobs

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
)

// Get returns a job, or [ErrNotFound].
func (c *Client) Get(ctx context.Context, id int64) (Job, error) {
	job, err := ask[Job](ctx, c.pool, "get", `
		select json_object_agg(f.key, f.value)
		from sluice.jobs j, json_each(to_json(j)) f
		where j.id = $1 and (f.key <> 'output' or j.output is not null)
		group by j.id`, id)
	return job, found(id, err)
}

func found(id int64, err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return fmt.Errorf("job %d: %w", id, ErrNotFound)
	}
	return err
}

// Events returns a job's history in order, or [ErrNotFound].
func (c *Client) Events(ctx context.Context, id int64) ([]Event, error) {
	events, err := ask[[]Event](ctx, c.pool, "events", `
		select json_agg(to_jsonb(e) - case when e.detail is null then 'detail' else '' end order by e.id)
		from sluice.events e where e.job_id = $1 having count(*) > 0`, id)
	return events, found(id, err)
}

// Wait returns a job once it is final, whichever way it ended: look at its State.
// It polls, at first often and then four times a second, and holds no connection in between.
// If ctx ends first, the error is ctx's.
func (c *Client) Wait(ctx context.Context, id int64) (Job, error) {
	for pause := 2 * time.Millisecond; ; pause = min(pause*3/2, 250*time.Millisecond) {
		state, err := ask[State](ctx, c.pool, "wait", `select state from sluice.jobs where id = $1`, id)
		if err == nil && state.Final() {
			var job Job
			// A replay may have come in between.
			if job, err = c.Get(ctx, id); err == nil && job.State.Final() {
				return job, nil
			}
		}
		if err != nil && ctx.Err() == nil {
			return Job{}, found(id, err)
		}
		select {
		case <-ctx.Done():
			return Job{}, ctx.Err()
		case <-time.After(pause):
		}
	}
}
