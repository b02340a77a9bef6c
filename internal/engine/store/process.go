package store

import (
	"context"
	"time"

	"github.com/sluice/sluice/routing"
)

// NoProcess stands for the id of a process that holds no lease.
const NoProcess int32 = 0

// Registration is what a process publishes about itself.
type Registration struct {
	Lease  time.Duration
	Serves []Serving
	Declarations
}

// Serving is a capability of a worker that the process accepted.
type Serving struct {
	Worker      string   `json:"worker"`
	Capability  string   `json:"capability"`
	Backend     string   `json:"backend"`
	Tenants     []string `json:"tenants"`
	Priority    int      `json:"priority"`
	Concurrency int      `json:"concurrency"`
	Terms       Terms    `json:"terms"`
	Weight      int      `json:"weight"`
	// Limit and OutageMicroseconds are the worker's, and the same for each of its capabilities.
	Limit              *Limit `json:"limit,omitempty"`
	OutageMicroseconds int64  `json:"outage_wait"`
	// Diverted has the backend of each listed tenant whose jobs do not go to Backend.
	Diverted map[string]string `json:"diverted"`
}

// LimitOf returns a worker's limit in its stored form, which is nil for none.
func LimitOf(l routing.Limit) *Limit {
	if l == (routing.Limit{}) {
		return nil
	}
	return &Limit{Concurrency: l.Concurrency, Rate: l.Rate.Starts, RateMicroseconds: l.Rate.Per.Microseconds()}
}

// Register adds a process and returns its id. Fresh is false for one that was declared dead and begins again.
// It uses the connection that brought that news, since others may have gone silent.
func (s *Store) Register(ctx context.Context, r Registration, fresh bool) (process int32, err error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	err = s.lease.QueryRow(ctx,
		`select sluice.register($1, $2::bigint * interval '1 microsecond', $3::text::jsonb, $4::text::jsonb, $5,
		                        nullif($6::bigint, 0), $7::text::jsonb, $8::text::jsonb, coalesce(nullif($9::text::jsonb, 'null'), '{}'))`,
		s.config.Node, r.Lease.Microseconds(), encode(append([]Serving{}, r.Serves...)), encode(append([]Capability{}, r.Capabilities...)), fresh,
		r.Declarer, encode(r.Retention), encode(append([]ScheduleName{}, r.Schedules...)), encode(r.Limits),
	).Scan(&process)
	return process, err
}

// Withdraw stops routing to a process.
func (s *Store) Withdraw(ctx context.Context, process int32) error {
	return s.exec(ctx, `select sluice.withdraw($1)`, process)
}

// Deregister ends a process's lease.
func (s *Store) Deregister(ctx context.Context, process int32) error {
	return s.exec(ctx, `select sluice.deregister($1)`, process)
}
