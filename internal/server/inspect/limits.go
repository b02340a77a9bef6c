package inspect

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/cli/render"
)

// keyBudget is how many of one limit's keys, or of its waiting jobs, a reading looks at.
const keyBudget = 1_000_000

// Limit is how one key of a limit stands.
type Limit struct {
	Name string
	// Key is nil for each key that has no setting of its own.
	Key               *string
	Concurrency, Rate int
	RatePeriodSeconds float64
	// Spent is the cost that has started in the latest rate period.
	InUse, Spent, Waiting int64
	PausedUntil           *time.Time
	// Source is set or declared, and empty for an unknown limit. Own says that it was set for this very key.
	Source string
	Own    bool
	// Fullness is the greater of the shares of its concurrency and its rate that are used.
	Fullness float64
}

const limitColumns = `
	l.name, l.key, coalesce(l.concurrency, 0) as concurrency, coalesce(l.rate, 0) as rate,
	coalesce(extract(epoch from l.rate_period)::float8, 0) as rate_period_seconds, l.in_use, l.spent, l.waiting,
	case when l.paused_until is not null then least(l.paused_until, sluice.never()) at time zone 'UTC' end as paused_until,
	coalesce(l.source, '') as source, (select true from sluice.limit_rule r where (r.name, r.key, r.source) = (l.name, l.key, 'key')) is true as own,
	coalesce(greatest(l.in_use::float8 / l.concurrency, l.spent::float8 / l.rate), 0) as fullness`

// limitNames hops along indexes to the name of each limit that has a setting, a busy key or a paused one, up to 1,000 of them.
const limitNames = `
	with recursive hop (name, n) as (
		select '', 0
		union all
		select least((select min(r.name) from sluice.limit_rule r where r.name > h.name), (select min(s.name) from sluice.limit_state s where s.name > h.name),
		             (select min(p.name) from sluice.limit_pause p where p.name > h.name)), h.n + 1
		from hop h where h.name is not null and h.n < 1000),
	names as (select name from hop where name <> '')`

// BuiltIn reports whether it is the limit of a capability, a tenant or a worker.
func (l Limit) BuiltIn() bool { return strings.HasPrefix(l.Name, "sluice:") }

// Unknown reports whether jobs name it, and nobody has declared or set it.
func (l Limit) Unknown() bool { return l.Source == "" }

// RateText is its exact rate as sluice.set_limit takes it, and empty without one.
func (l Limit) RateText() string {
	if l.Rate == 0 {
		return ""
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(fmt.Sprintf("%d/%s", l.Rate, rate(l.Rate, l.RatePeriodSeconds).Per))
}

// Describe puts its setting, and any pause, into one line.
func (l Limit) Describe() string {
	text := DescribeLimit(flow.Limit{Concurrency: l.Concurrency, Rate: rate(l.Rate, l.RatePeriodSeconds)})
	switch {
	case l.Unknown():
		text = "unknown"
	case text == "":
		text = "no bound"
	}
	switch {
	case l.PausedUntil == nil:
	case l.PausedUntil.Year() == 9999:
		text += ", paused"
	default:
		text += ", paused until " + render.Time(*l.PausedUntil)
	}
	return text
}

// LimitFilter narrows a list of limits. The zero value matches all.
type LimitFilter struct {
	Name string
	Key  *string
}

// The view is exact, and too dear to ask about every key. So the stored states, in which a spend may have aged, choose those to ask about.
const notableKeysSQL = limitNames + `,
	named as (select name from names where $1 in ('', name))
	select array_agg(distinct name) as names, array_agg(distinct key) as keys from (
		(select n.name, k.key from named n left join sluice.limit_of(n.name, null) usual on true cross join lateral (
			select s.key, s.head is not null as lined,
			       case when r.name is null then greatest(s.in_use::float8 / usual.concurrency, s.spent::float8 / usual.rate)
			            else greatest(s.in_use::float8 / r.concurrency, s.spent::float8 / r.rate) end as fullness
			from (select * from sluice.limit_state s where s.name = n.name and ($2::text is null or s.key = $2) limit $5) s
			left join sluice.limit_rule r on (r.name, r.key, r.source) = (n.name, s.key, 'key')
			order by 2 desc, 3 desc nulls last limit $3) k
		 order by k.lined desc, k.fullness desc nulls last limit $4)
		union all
		(select p.name, p.key from sluice.limit_pause p where $1 in ('', p.name) and ($2::text is null or p.key = $2) and p.until > now() limit $3)
		union all
		(select r.name, r.key from sluice.limit_rule r where $1 in ('', r.name) and ($2::text is null or r.key = $2) and r.source = 'key' limit $3)) k`

// Limits lists keys that are in use, paused or set: those with the most waiting jobs first, and then the fullest. It needs the node's profile.
func Limits(ctx context.Context, db DB, f LimitFilter, most int) ([]Limit, error) {
	return notableKeys(ctx, db, f, most, most)
}

func notableKeys(ctx context.Context, db DB, f LimitFilter, mostOfEach, most int) ([]Limit, error) {
	found, err := collectOne[struct{ Names, Keys []string }](ctx, db, notableKeysSQL, f.Name, f.Key, mostOfEach, most, keyBudget)
	if len(found.Keys) == 0 {
		return nil, err
	}
	return collect[Limit](ctx, db, `
		select * from (select `+limitColumns+` from sluice.limits l where name = any($1::text[]) and key = any($2::text[]) offset 0) l
		order by waiting desc, paused_until is null, fullness desc, name, key limit $3`, found.Names, found.Keys, most)
}

// LimitSettings lists what each named limit is for a key that has no setting of its own. It needs the node's profile.
func LimitSettings(ctx context.Context, db DB, most int) ([]Limit, error) {
	return collect[Limit](ctx, db, `select `+limitColumns+` from sluice.limits l where key is null order by name limit $1`, most)
}

// LimitOf says how a key stands, even an idle one, or for nil the limit itself. The limit may be unknown. It needs the node's profile.
func LimitOf(ctx context.Context, db DB, name string, key *string) (Limit, error) {
	rows, err := collect[Limit](ctx, db, `
		select `+limitColumns+`
		from (select * from sluice.limits where name = $1 and key = $2 union all select * from sluice.limits where name = $1 and key is null) l
		order by key nulls last`, name, key)
	if len(rows) == 0 {
		return Limit{Name: name, Key: key}, err
	}
	rows[0].Key = key
	return rows[0], nil
}

// LimitLoad sums up the keys of one named limit.
type LimitLoad struct {
	// Name is empty for the sum of all that are unknown.
	Name                             string
	Waiting, WaitingKeys, PausedKeys int64
	// Fullest is the [Limit.Fullness] of its fullest key.
	Fullest float64 `db:"-"`
}

// LimitLoads needs the node's profile.
func LimitLoads(ctx context.Context, db DB) ([]LimitLoad, error) {
	loads, err := collect[LimitLoad](ctx, db, limitNames+`
		select case when exists (select from sluice.limit_rule r where r.name = n.name) then n.name else '' end as name,
		       sum(w.jobs)::bigint as waiting, sum(w.keys)::bigint as waiting_keys,
		       sum((select count(*) from sluice.limit_pause p where p.name = n.name and p.until > now()))::bigint as paused_keys
		from names n cross join lateral (
			select count(*) as keys, coalesce(sum(k.jobs), 0) as jobs
			from (select count(*) as jobs from (select w.key from sluice.limit_line w where w.name = n.name order by w.key limit $1) w group by w.key) k) w
		where n.name not like 'sluice:%' group by 1`, keyBudget)
	if len(loads) == 0 {
		return nil, err
	}
	const mostOfEach = 10
	keys, err := notableKeys(ctx, db, LimitFilter{}, mostOfEach, 1000*mostOfEach)
	fullest := map[string]float64{}
	for _, k := range keys {
		fullest[k.Name] = max(fullest[k.Name], k.Fullness)
	}
	for i, l := range loads {
		loads[i].Fullest = fullest[l.Name]
	}
	return loads, err
}

// HeldTenant is one whose jobs wait for a worker that keeps missing them.
type HeldTenant struct {
	Worker, Tenant, LastError string
	HeldSince, NextProbeAt    time.Time
}

// HeldTenants lists those that have been held longest.
func HeldTenants(ctx context.Context, db DB, most int) ([]HeldTenant, error) {
	return collect[HeldTenant](ctx, db, `
		select worker, tenant, coalesce(last_error, '') as last_error, held_since at time zone 'UTC' as held_since,
		       greatest(next_probe_at, now()) at time zone 'UTC' as next_probe_at
		from sluice.held_tenants order by held_since, worker, tenant limit $1`, most)
}
