package inspect

import (
	"context"
	"encoding/json"
	"time"
)

// Act is a row of the view sluice.audit: something that an operator did.
type Act struct {
	ID      int64           `json:"id" doc:"It rises with each act."`
	At      time.Time       `json:"at" doc:"When it was done."`
	Actor   string          `json:"actor" doc:"The token's name, the mounted application's caller, or the database role."`
	Role    string          `json:"role" doc:"The database role that had logged in."`
	Action  string          `json:"action" doc:"The SQL function that did it, like cancel or pause_worker."`
	Kind    string          `json:"kind" enum:"job,group,schedule,capability,worker,limit,node,tenant,role" doc:"What the subject is."`
	Subject string          `json:"subject" doc:"A job's id, or a name."`
	Tenant  string          `json:"tenant,omitempty" doc:"Absent for what belongs to the whole cluster."`
	JobID   int64           `json:"job_id,omitempty" doc:"The job that was acted on, or that a schedule was fired as."`
	Detail  json.RawMessage `json:"detail,omitempty" doc:"Names and counts, such as a signal's name."`
}

// ActFilter picks acts. A zero field matches all.
type ActFilter struct {
	Actor, Action, Subject, Tenant string
	JobID                          int64
	Since, Until                   time.Time
	// Within are the tenants to which the reader is confined. Such a reader sees no act on the whole cluster.
	Within []string
	// Before is the id below which the page starts.
	Before int64
}

// Acts returns up to limit acts, newest first, and the Before of the next page, which is 0 after the last.
func Acts(ctx context.Context, db DB, f ActFilter, limit int) (acts []Act, next int64, err error) {
	acts, err = collect[Act](ctx, db, `
		select id, at at time zone 'UTC' as at, actor, role, action, kind, subject, coalesce(tenant, '') as tenant, coalesce(job_id, 0) as job_id, detail
		from sluice.audit a
		where ($1::text = '' or actor = $1) and ($2::text = '' or action = $2) and ($3::text = '' or subject = $3) and ($4::text = '' or tenant = $4)
		  and ($5::bigint = 0 or job_id = $5) and (not $6::boolean or a.at >= $7::timestamptz) and (not $8::boolean or a.at < $9::timestamptz)
		  and (coalesce(cardinality($10::text[]), 0) = 0 or tenant = any($10)) and ($11::bigint = 0 or id < $11)
		order by id desc limit $12::int`,
		f.Actor, f.Action, f.Subject, f.Tenant, f.JobID, !f.Since.IsZero(), f.Since, !f.Until.IsZero(), f.Until, f.Within, f.Before, limit+1)
	if len(acts) > limit {
		return acts[:limit], acts[limit-1].ID, err
	}
	return acts, 0, err
}
