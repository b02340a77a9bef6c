package inspect

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/jobs"
)

// Periods are Count stretches of time, end to end from First, each a whole number of seconds long.
// Nothing counts before Since, which lies within the first.
type Periods struct {
	First, Since time.Time
	Each         time.Duration
	Count        int
}

// Scope narrows a history. A zero field matches all.
type Scope struct{ Capability, Worker string }

// Tally is how often one thing happened to one capability's jobs on one worker, within one period.
type Tally struct {
	Capability string
	// Worker is empty for a job that ended before any attempt.
	Worker string
	Period int
	What   jobs.EventType
	Count  int64
	// Durations are those of the attempts that succeeded.
	Durations Durations
}

// A success is in its job's row alone. All else is in the events, which a replay leaves as they are.
const historySQL = `
	with happened (capability, worker, what, at, class) as (
		select j.capability, j.worker, 'succeeded', j.finished_at,
		       floor(ln(greatest(date_part('epoch', j.finished_at - j.started_at) * 1e6, 1)) * $7::float8)::int
		from sluice.job j where j.ended_as = 'succeeded' and j.finished_at >= $2::timestamptz
		union all
		select (select j.capability from sluice.job j where j.id = e.job_id), e.worker, e.type, e.at, null
		from sluice.event e
		where e.at >= $2 and e.type in ('faulted', 'cancelled', 'declined', 'failed', 'expired', 'errored', 'interrupted')),
	counted as (
		select h.capability, coalesce(h.worker, '') as worker, floor(date_part('epoch', h.at - $1::timestamptz) / $3::int)::int as period,
		       h.what, h.class, count(*) as count
		from happened h where ($5::text = '' or h.capability = $5) and ($6::text = '' or h.worker = $6)
		group by 1, 2, 3, 4, 5)
	select capability, worker, period, what, sum(count)::bigint as count, jsonb_object_agg(class, count) filter (where class is not null) as durations
	from counted where period < $4::int and capability is not null group by 1, 2, 3, 4`

// History counts the ends of jobs and attempts. It reads what jobs leave behind in any case, so it costs
// them nothing, and reaches back only as far as they are kept. It needs the node's profile.
func History(ctx context.Context, db DB, p Periods, s Scope) ([]Tally, error) {
	return collect[Tally](ctx, db, historySQL, p.First, p.Since, int(p.Each.Seconds()), p.Count, s.Capability, s.Worker, classesPerE)
}

// classesPerE makes each class of durations 5% wider than the one before.
const classesPerE = 20

// Durations counts attempts by the logarithm of the microseconds that they took.
type Durations map[int]int64

// Quantile returns the duration that the given share of them did not pass, to within 3%. It is zero if there are none.
func (d Durations) Quantile(share float64) time.Duration {
	var all, seen int64
	for _, n := range d {
		all += n
	}
	for _, class := range slices.Sorted(maps.Keys(d)) {
		if seen += d[class]; float64(seen) >= share*float64(all) {
			return time.Duration(math.Exp((float64(class)+0.5)/classesPerE) * float64(time.Microsecond))
		}
	}
	return 0
}

// Outage is a time during which a worker's breaker was open.
type Outage struct {
	Worker       string
	Capabilities []string
	BeganAt      time.Time
	// EndedAt is nil while it lasts.
	EndedAt   *time.Time
	LastError string
}

// Outages lists those that reach past since, latest first. It needs the node's profile.
func Outages(ctx context.Context, db DB, since time.Time, s Scope, limit int) ([]Outage, error) {
	return collect[Outage](ctx, db, `
		select o.worker, c.capabilities, o.began_at at time zone 'UTC' as began_at, o.ended_at at time zone 'UTC' as ended_at,
		       coalesce(sluice.error_line(o.last_error), '') as last_error
		from (select h.worker, h.down_since as began_at, null as ended_at, h.last_error from sluice.worker_outage h
		      union all
		      select p.worker, p.began_at, p.ended_at, p.last_error from sluice.outage p where p.ended_at >= $1::timestamptz) o,
		     lateral (select array(select f.capability from sluice.offer f where f.worker = o.worker) as capabilities) c
		where ($2::text = '' or $2 = any(c.capabilities)) and ($3::text = '' or o.worker = $3)
		order by o.ended_at desc nulls first, o.worker limit $4`, since, s.Capability, s.Worker, limit)
}
