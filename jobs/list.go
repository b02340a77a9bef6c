package jobs

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Filter picks jobs. A zero field matches every job.
type Filter struct {
	State                                               State
	Capability, Tenant, Worker, Key, GroupKey, Schedule string
	// Before is the cursor: only jobs with a lower id. For the next page, pass the last id of this one.
	Before int64
	// Limit is the size of a page, up to 1,000. Default: 100.
	Limit int
}

// List returns a page of jobs, newest first, without their input, output and parents.
func (c *Client) List(ctx context.Context, f Filter) ([]Job, error) {
	switch f.State {
	case "", Queued, Held, Running, Awaiting, Succeeded, Faulted, Cancelled:
	default:
		return nil, invalidError{fmt.Errorf("state is %.40q: use queued, held, running, awaiting, succeeded, faulted or cancelled", f.State)}
	}
	if f.Limit < 0 || f.Limit > 1000 {
		return nil, invalidError{fmt.Errorf("limit is %d: use 1 to 1000", f.Limit)}
	}
	// The statement is not prepared, so that it is planned for the filters that are set.
	rows, _ := c.pool.Query(ctx, listSQL, pgx.QueryExecModeExec,
		string(f.State), f.Capability, f.Tenant, f.Worker, f.Key, f.GroupKey, f.Schedule, f.Before, cmp.Or(f.Limit, 100))
	page, err := pgx.CollectRows(rows, scanJob)
	return page, explain("list", err)
}

// The column state has no index, so a state is asked for in the terms of those that have.
const listSQL = selectJob + `null::jsonb, null::jsonb, null::bigint[]
	from sluice.jobs
	where case when $1::text = '' then true
	           when $1 in ('succeeded', 'faulted', 'cancelled') then final_state = $1
	           else state = $1 and finished_at is null end
	  and ($2::text = '' or capability = $2) and ($3::text = '' or tenant = $3) and ($4::text = '' or worker = $4)
	  and ($5::text = '' or key = $5) and ($6::text = '' or group_key = $6) and ($7::text = '' or schedule = $7)
	  and ($8::bigint = 0 or id < $8)
	order by id desc limit $9`
