package jobs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// Filter picks jobs. A zero field matches every job.
type Filter struct {
	State                                               State
	Capability, Tenant, Worker, Key, GroupKey, Schedule string
	// Tenants, unless it is empty, keeps to the jobs of these, for a caller that may see no others. Text
	// then passes over the reason of a job whose worker is down, which may quote another tenant's error.
	Tenants []string
	// ParentID picks the children that a job has spawned.
	ParentID int64
	// Cause is a [Job.Cause].
	Cause string
	// Text is a part of a job's key, group key, order key, input or reason, in any letter case.
	// No index serves it, so on a large table give another field too.
	Text string
	// Since and Until bound [Job.CreatedAt]. A job that was created at Until is left out.
	Since, Until time.Time
	// Before is the cursor: only jobs with a lower id. For the next page, pass the last id of this one.
	Before int64
	// Limit is the size of a page, up to 1,000. Default: 100.
	Limit int
}

// List returns a page of jobs, newest first, without their input, output and parents.
func (c *Client) List(ctx context.Context, f Filter) ([]Job, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if f.Limit < 0 || f.Limit > 1000 {
		return nil, invalidError{fmt.Errorf("limit is %d: use 1 to 1000", f.Limit)}
	}
	sql := selectJob + `null::jsonb, null::jsonb, null::bigint[]` + fromMatching + `order by id desc limit $15`
	page, err := search(ctx, c.pool, scanJob, sql, f.args(cmp.Or(f.Limit, 100)))
	return page, explain("list", err)
}

// noJIT keeps PostgreSQL from compiling the expressions behind a job's reason, which can take seconds.
const noJIT = `set local jit = off`

// search returns the rows of a query that has fromMatching in it.
func search[T any](ctx context.Context, pool connect.Pool, scan pgx.RowToFunc[T], sql string, args []any) (page []T, err error) {
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: `begin; ` + noJIT}, func(tx pgx.Tx) (err error) {
		rows, _ := tx.Query(ctx, sql, args...)
		page, err = pgx.CollectRows(rows, scan)
		return err
	})
	return page, err
}

func (f Filter) check() error {
	if !f.Until.IsZero() && f.Since.After(f.Until) {
		return invalidError{errors.New("since is later than until, so nothing can match: swap them")}
	}
	switch f.State {
	case "", Queued, Held, Running, Awaiting, Succeeded, Faulted, Cancelled:
		return nil
	default:
		return invalidError{fmt.Errorf("state is %.40q: use queued, held, running, awaiting, succeeded, faulted or cancelled", f.State)}
	}
}

// args returns the fourteen arguments of fromMatching, and then more.
// The statement is not prepared, so that it is planned for the filters that are set.
func (f Filter) args(more ...any) []any {
	return append([]any{
		pgx.QueryExecModeExec, string(f.State), f.Capability, f.Tenant, f.Worker, f.Key, f.GroupKey, f.Schedule, f.Cause, f.Before,
		zeronull.Timestamptz(f.Since), zeronull.Timestamptz(f.Until), f.Text, f.ParentID, f.Tenants,
	}, more...)
}

// The column state has no index, so a state is asked for in the terms of those that have.
// A text that has a quote or a backslash is also looked for as JSON writes it.
const fromMatching = `
	from sluice.jobs
	where case when $1::text = '' then true
	           when $1 in ('succeeded', 'faulted', 'cancelled') then final_state = $1
	           else state = $1 and finished_at is null end
	  and ($2::text = '' or capability = $2) and ($3::text = '' or tenant = $3) and ($4::text = '' or worker = $4)
	  and ($5::text = '' or key = $5) and ($6::text = '' or group_key = $6) and ($7::text = '' or schedule = $7)
	  and ($8::text = '' or cause = $8) and ($9::bigint = 0 or id < $9)
	  and ($10::timestamptz is null or created_at >= $10) and ($11::timestamptz is null or created_at < $11)
	  and (coalesce(cardinality($14::text[]), 0) = 0 or tenant = any($14))
	  and ($13::bigint = 0 or id = any(array(select c.child from sluice.own_child c where c.parent = $13)))
	  and ($12::text = '' or strpos(lower(concat_ws(E'\n', key, group_key, order_key, input)), lower($12)) > 0
	       or $12 ~ '["\\[:cntrl:]]' and strpos(lower(input::text), lower(left(substr(to_jsonb($12)::text, 2), -1))) > 0
	       or strpos(lower(reason), lower($12)) > 0 and (coalesce(cardinality($14), 0) = 0 or finished_at is not null or cause <> 'unavailable'))
	`
