package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"

	"github.com/sluice/sluice/routing"
)

// Quota is what a named limit grants to one key, across all nodes and capabilities. A zero field sets no bound.
type Quota struct {
	// Concurrency is the cost that may be running or awaiting at once.
	Concurrency int
	// Rate is the cost that may start in any period of its length.
	Rate Rate
	// Exempt tells a quota without any bound from the zero Quota, which [Client.SetLimit] takes for a removal.
	Exempt bool
}

// Validate reports the first field that holds an impossible value.
func (q Quota) Validate() error {
	if q.Exempt && q != (Quota{Exempt: true}) {
		return errors.New("the quota is exempt and has a bound: keep one")
	}
	return routing.Limit{Concurrency: q.Concurrency, Rate: routing.Rate(q.Rate)}.Validate()
}

// SetLimit gives q to each key that has no setting of its own. It takes the place of what nodes declare, and outlasts restarts.
// The zero Quota removes the setting, so that what nodes declare holds again.
func (c *Client) SetLimit(ctx context.Context, name string, q Quota) error {
	return c.setLimit(ctx, name, nil, q)
}

// SetKeyLimit is [Client.SetLimit] for one key. With the zero Quota, the key is again treated as any other.
func (c *Client) SetKeyLimit(ctx context.Context, name, key string, q Quota) error {
	return c.setLimit(ctx, name, &key, q)
}

func (c *Client) setLimit(ctx context.Context, name string, key *string, q Quota) error {
	if err := q.Validate(); err != nil {
		return fmt.Errorf("setting limit %q: %w", name, err)
	}
	if q == (Quota{}) {
		return c.onLimit(ctx, "removing", `select sluice.set_limit($1, $2)`, name, key)
	}
	var rate zeronull.Text
	if q.Rate != (Rate{}) {
		rate = zeronull.Text(fmt.Sprintf("%d/%s", q.Rate.Starts, q.Rate.Per))
	}
	return c.onLimit(ctx, "setting", `select sluice.set_limit($1, $2, $3, $4)`, name, key, q.Concurrency, rate)
}

// PauseLimit starts no attempt under one key before a time. Those under way go on.
func (c *Client) PauseLimit(ctx context.Context, name, key string, until time.Time) error {
	if until.IsZero() {
		return fmt.Errorf("pausing limit %q: until is zero: say when the pause ends", name)
	}
	return c.onLimit(ctx, "pausing", `select sluice.pause_limit($1, $2, $3)`, name, key, until)
}

// PauseLimitFor is [Client.PauseLimit] for d from now, by the database's clock.
func (c *Client) PauseLimitFor(ctx context.Context, name, key string, d time.Duration) error {
	return c.onLimit(ctx, "pausing", `select sluice.pause_limit($1, $2, now() + $3::bigint * interval '1 microsecond')`, name, key, d.Microseconds())
}

// ResumeLimit ends a key's pause, if it has one.
func (c *Client) ResumeLimit(ctx context.Context, name, key string) error {
	return c.onLimit(ctx, "resuming", `select sluice.pause_limit($1, $2, null)`, name, key)
}

func (c *Client) onLimit(ctx context.Context, doing, sql, name string, args ...any) error {
	if _, err := c.pool.Exec(ctx, sql, append([]any{name}, args...)...); err != nil {
		return fmt.Errorf("%s limit %q: %w", doing, name, err)
	}
	return nil
}

// Usage is a row of the view sluice.limits: how one key of a limit stands.
type Usage struct {
	Name string `json:"name"`
	// Key is nil in the row that stands for each key without a setting of its own.
	Key               *string `json:"key"`
	Concurrency       int     `json:"concurrency,omitempty"`
	Rate              int     `json:"rate,omitempty"`
	RatePeriodSeconds float64 `json:"rate_period_seconds,omitempty"`
	// InUse is the cost under way, and Spent that which has started in the latest period of the rate.
	InUse int64 `json:"in_use"`
	Spent int64 `json:"spent"`
	// Waiting counts jobs.
	Waiting     int64     `json:"waiting"`
	PausedUntil time.Time `json:"paused_until,omitzero"`
	// Source is "set" or "declared". It is empty for a limit that jobs name and nobody has defined.
	Source string `json:"source,omitempty"`
}

// Quota returns the bounds that are in force.
func (u Usage) Quota() Quota {
	return Quota{
		Concurrency: u.Concurrency, Rate: Rate{u.Rate, time.Duration(u.RatePeriodSeconds * float64(time.Second)).Round(time.Microsecond)},
		Exempt: u.Source != "" && u.Concurrency == 0 && u.Rate == 0,
	}
}

// Filter narrows [Client.Limits]. A zero field matches all.
type Filter struct {
	Name string
	Key  *string
	// Tenants keeps to the keys that are their own: a tenant's name, or that followed by a colon and anything.
	Tenants []string
	// After is the last of the page before. Only its Name and Key count.
	After Usage
	// Most is the size of the page. Default: 100.
	Most int
}

// Limits lists limits by name, each followed by those of its keys that are set, paused, in use or waited for.
func (c *Client) Limits(ctx context.Context, f Filter) ([]Usage, error) {
	rows, _ := c.pool.Query(ctx, `
		select name, key, coalesce(concurrency, 0), coalesce(rate, 0), coalesce(extract(epoch from rate_period)::float8, 0),
		       coalesce(in_use, 0), coalesce(spent, 0), coalesce(waiting, 0),
		       case when paused_until > now() then least(paused_until, '9999-12-31Z') at time zone 'UTC' end, coalesce(source, '')
		from sluice.limits
		where ($1 = '' or name = $1) and ($2::text is null or key = $2)
		  and (coalesce($3::text[], '{}') = '{}' or not starts_with(name, 'sluice:')
		       and exists (select from unnest($3) t where key = t or starts_with(key, t || ':')))
		  and (name collate "C" > $4 or name = $4 and coalesce(key collate "C" > $5, key is not null))
		order by name collate "C", key collate "C" nulls first limit $6`,
		f.Name, f.Key, f.Tenants, f.After.Name, f.After.Key, cmp.Or(f.Most, 100))
	page, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (u Usage, err error) {
		err = row.Scan(&u.Name, &u.Key, &u.Concurrency, &u.Rate, &u.RatePeriodSeconds, &u.InUse, &u.Spent, &u.Waiting,
			(*zeronull.Timestamp)(&u.PausedUntil), &u.Source)
		return u, err
	})
	if err != nil {
		return nil, fmt.Errorf("listing limits: %w", err)
	}
	return page, nil
}
