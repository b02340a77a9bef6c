package inspect

import (
	"context"
	"time"
)

// FaultFilter picks faulted jobs. A zero field matches all.
type FaultFilter struct {
	Capability, Tenant, Cause string
	// Error is a [Fault.Error].
	Error string
}

const fromFaulted = `
	from sluice.job j
	where j.ended_as = 'faulted' and ($1::text = '' or j.capability = $1) and ($2::text = '' or j.tenant = $2)
	  and ($3::text = '' or (select v.cause from sluice.jobs v where v.id = j.id) = $3) and ($4::text = '' or sluice.error_kind(j.reason) = $4)`

func (f FaultFilter) args(more ...any) []any {
	return append([]any{f.Capability, f.Tenant, f.Cause, f.Error}, more...)
}

// Fault is the faulted jobs of one capability whose reasons differ only in ids, amounts and the like.
type Fault struct {
	Capability string
	Cause      Why
	// Error is a digest of what the reasons share.
	Error         string
	Jobs          int64
	First, Latest time.Time
	// Reason, on one line, and BlockedBy are those of the job Newest.
	Newest, BlockedBy int64
	Reason            string
}

// Faults lists the largest groups. Those that faulted on account of other jobs come last. It needs the node's profile.
func Faults(ctx context.Context, db DB, f FaultFilter, limit int) ([]Fault, error) {
	return collect[Fault](ctx, db, `
		with same as materialized (
			select j.capability, j.reason, count(*) as jobs, min(j.finished_at) as first, max(j.finished_at) as latest, max(j.id) as newest`+fromFaulted+`
			group by 1, 2),
		alike as (
			select s.capability, sluice.error_kind(s.reason) as error, sum(s.jobs)::bigint as jobs,
			       min(s.first) at time zone 'UTC' as first, max(s.latest) at time zone 'UTC' as latest, max(s.newest) as newest
			from same s group by 1, 2 order by jobs desc, latest desc limit $5)
		select a.*, v.cause, coalesce(v.blocked_by, 0) as blocked_by, sluice.error_line(v.reason) as reason
		from alike a join sluice.jobs v on v.id = a.newest
		order by v.cause = 'dependency', a.jobs desc, a.capability, a.error`, f.args(limit)...)
}

// FaultCount is how many of a capability's jobs are faulted.
type FaultCount struct {
	Capability string
	Jobs       int64
	Latest     time.Time
}

// FaultCounts lists them, with the most first.
func FaultCounts(ctx context.Context, db DB) ([]FaultCount, error) {
	return collect[FaultCount](ctx, db, `
		select j.capability, count(*) as jobs, max(j.finished_at) at time zone 'UTC' as latest
		from sluice.jobs j where j.final_state = 'faulted' group by 1 order by jobs desc, j.capability`)
}

// Ending is a job's place in the order in which jobs ended. The zero value comes before all.
type Ending struct {
	At time.Time
	ID int64
}

// FaultedJobs returns the next page of those that had faulted by until, oldest first. It needs the node's profile.
func FaultedJobs(ctx context.Context, db DB, f FaultFilter, after Ending, until time.Time, limit int) ([]Ending, error) {
	return collect[Ending](ctx, db, `
		select j.finished_at as at, j.id`+fromFaulted+`
		  and j.finished_at between $5::timestamptz and $7::timestamptz and (j.finished_at, j.id) > ($5, $6::bigint)
		order by j.finished_at, j.id limit $8`, f.args(after.At, after.ID, until, limit)...)
}
