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
// They are the bars of a span in sluice.tally_width, since older tallies are too wide for narrower ones.
type Periods struct {
	First time.Time
	Each  time.Duration
	Count int
}

// Scope narrows a history. A zero field matches all.
type Scope struct{ Capability, Worker string }

// Tally is how often one thing happened to one capability's jobs on one worker, within one period. Several may be of the same.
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

// History counts the ends of jobs and attempts, whether or not the jobs are still kept. It needs the node's profile.
func History(ctx context.Context, db DB, p Periods, s Scope) ([]Tally, error) {
	return collect[Tally](ctx, db, `
		select t.capability, t.worker, period::int, t.what, t.count, t.durations
		from sluice.tallies($1) t, floor(date_part('epoch', t.at - $1::timestamptz) / $2::int) period
		where period < $3::int and $4::text in ('', t.capability) and $5::text in ('', t.worker)`,
		p.First, int(p.Each.Seconds()), p.Count, s.Capability, s.Worker)
}

// Uncounted reports whether the counts still lack some jobs from before an upgrade. It needs the node's profile.
func Uncounted(ctx context.Context, db DB) (bool, error) {
	row, err := collectOne[struct{ Exists bool }](ctx, db, `select exists (select from sluice.uncounted)`)
	return row.Exists, err
}

// classesPerE is that of sluice.duration_class.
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
