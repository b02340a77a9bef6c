package inspect

import (
	"context"
	"time"
)

// FaultFilter picks faulted jobs. A zero field matches all.
type FaultFilter struct {
	Capability, Tenant string
	// Error is a [Fault.Error].
	Error string
}

// Fault is the faulted jobs of one capability whose reasons differ only in ids, amounts and the like.
type Fault struct {
	Capability string
	Cause      Why
	// Error is a digest of what the reasons share.
	Error         string
	Jobs          int64
	First, Latest time.Time
	// Reason, without a traceback's frames, and BlockedBy are those of the job Newest.
	Newest, BlockedBy int64
	Reason            string
}

// Faults lists the largest groups. Those that faulted on account of other jobs come last. It needs the node's profile.
func Faults(ctx context.Context, db DB, f FaultFilter, limit int) ([]Fault, error) {
	const alike = `from sluice.fault f where f.kind = g.kind and f.capability = g.capability and ($2::text = '' or f.tenant = $2)`
	return collect[Fault](ctx, db, `
		select g.capability, g.kind as error, g.jobs, (select min(f.at) `+alike+`) at time zone 'UTC' as first,
		       n.at at time zone 'UTC' as latest, n.job_id as newest, v.cause, coalesce(v.blocked_by, 0) as blocked_by, sluice.error_text(v.reason) as reason
		from (select * from sluice.fault_counts($2) c
		      where c.jobs > 0 and $1::text in ('', c.capability) and $3::text in ('', c.kind) order by c.jobs desc, c.kind limit $4) g,
		     lateral (select f.at, f.job_id `+alike+` order by f.at desc, f.job_id desc limit 1) n,
		     lateral (select v.cause, v.blocked_by, v.reason from sluice.jobs v where v.id = n.job_id limit 1) v
		order by v.cause = 'dependency', g.jobs desc, g.capability, g.kind`, f.Capability, f.Tenant, f.Error, limit)
}

// FaultCount is how many of a capability's jobs are faulted.
type FaultCount struct {
	Capability string
	Jobs       int64
	Latest     time.Time
}

// FaultCounts lists them, with the most first. It needs the node's profile.
func FaultCounts(ctx context.Context, db DB) ([]FaultCount, error) {
	return collect[FaultCount](ctx, db, `
		select c.capability, sum(c.jobs)::bigint as jobs,
		       (select max(f.at) from sluice.fault f where f.capability = c.capability) at time zone 'UTC' as latest
		from sluice.fault_counts('') c where c.jobs > 0 group by 1 order by jobs desc, c.capability`)
}

// Ending is a job's place in the order in which jobs ended. The zero value comes before all.
type Ending struct {
	At time.Time
	ID int64
}

// FaultedJobs returns the next page of those that had faulted by until, oldest first. It needs the node's profile.
func FaultedJobs(ctx context.Context, db DB, f FaultFilter, after Ending, until time.Time, limit int) ([]Ending, error) {
	return collect[Ending](ctx, db, `
		select f.at, f.job_id as id from sluice.fault f
		where ($1::text = '' or f.capability = $1) and ($2::text = '' or f.tenant = $2) and ($3::text = '' or f.kind = $3)
		  and f.at between $4::timestamptz and $6::timestamptz and (f.at, f.job_id) > ($4, $5::bigint)
		order by f.at, f.job_id limit $7`, f.Capability, f.Tenant, f.Error, after.At, after.ID, until, limit)
}
