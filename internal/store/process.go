package store

import (
	"context"
	"time"
)

// NoProcess stands for the id of a process that holds no lease.
const NoProcess int32 = 0

// Registration is what a process publishes about itself.
type Registration struct {
	Lease        time.Duration
	Serves       []Serving
	Declarations []Declaration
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
	// Diverted has the backend of each listed tenant whose jobs do not go to Backend.
	Diverted map[string]string `json:"diverted"`
}

// Declaration is a capability's policy and limit. One that is nil stays as it is.
type Declaration struct {
	Name   string  `json:"name"`
	Policy *Policy `json:"policy,omitempty"`
	Limit  *Limit  `json:"limit,omitempty"`
}

// Limit is a capability's limit, in which zero means none.
type Limit struct {
	Concurrency      int   `json:"concurrency,omitempty"`
	PerTenant        int   `json:"per_tenant,omitempty"`
	Rate             int   `json:"rate,omitempty"`
	RateMicroseconds int64 `json:"rate_period,omitempty"`
	Fair             bool  `json:"fair,omitempty"`
}

// Register adds a process and returns its id. Fresh is false for one that was declared dead and begins again.
// It uses the connection that brought that news, since others may have gone silent.
func (s *Store) Register(ctx context.Context, r Registration, fresh bool) (process int32, err error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	err = s.lease.QueryRow(ctx,
		`select sluice.register($1, $2::bigint * interval '1 microsecond', $3::text::jsonb, $4::text::jsonb, $5)`,
		s.config.Node, r.Lease.Microseconds(), encode(append([]Serving{}, r.Serves...)), encode(append([]Declaration{}, r.Declarations...)), fresh,
	).Scan(&process)
	return process, err
}

// Renewal is the answer to a renewal. sluice.renew describes it.
type Renewal struct {
	Alive    bool
	Buried   []string
	Doubtful bool
}

// Renew renews a lease, on a connection that is kept for the lease, within ctx's deadline.
func (s *Store) Renew(ctx context.Context, process int32) (Renewal, error) {
	var r Renewal
	err := s.lease.QueryRow(ctx, `select * from sluice.renew($1, $2)`, process, !s.config.Pooler).Scan(&r.Alive, &r.Buried, &r.Doubtful)
	return r, err
}

// Withdraw stops routing to a process.
func (s *Store) Withdraw(ctx context.Context, process int32) error {
	return s.exec(ctx, `select sluice.withdraw($1)`, process)
}

// Deregister ends a process's lease.
func (s *Store) Deregister(ctx context.Context, process int32) error {
	return s.exec(ctx, `delete from sluice.process where id = $1 and (select true from sluice.change_catalogue())`, process)
}
