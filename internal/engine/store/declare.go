package store

import "context"

// Declarations are what a node asks of the whole cluster, beside its workers' limits.
// migrations/sql/catalogue/declare.sql says how long they last.
type Declarations struct {
	// Declarer is from [Store.NextDeclarer], and the same for each of a node's processes.
	Declarer     int64
	Capabilities []Capability
	Limits       map[string]Limit
	Retention    Retention
	Schedules    []ScheduleName
}

// Capability is what is declared of one. A zero field declares nothing.
type Capability struct {
	Name   string  `json:"name"`
	Policy *Policy `json:"policy,omitempty"`
	Limit  *Limit  `json:"limit,omitempty"`
	// Strategy and Overflow are declared together.
	Strategy string  `json:"strategy,omitempty"`
	Overflow *bool   `json:"overflow,omitempty"`
	OnFault  *string `json:"on_fault,omitempty"`
	// The periods of retention are in microseconds, and each is declared by itself.
	KeepSucceeded int64 `json:"retention.succeeded,omitempty"`
	KeepFaulted   int64 `json:"retention.faulted,omitempty"`
	KeepCancelled int64 `json:"retention.cancelled,omitempty"`
}

// Limit is a capability's, a worker's or a named limit, in which zero means none.
type Limit struct {
	Concurrency      int   `json:"concurrency,omitempty"`
	PerTenant        int   `json:"per_tenant,omitempty"`
	Rate             int   `json:"rate,omitempty"`
	RateMicroseconds int64 `json:"rate_period,omitempty"`
	Fair             bool  `json:"fair,omitempty"`
}

// Retention is how many microseconds final jobs and operators' acts are kept. Zero stands for the default.
type Retention struct {
	Succeeded int64 `json:"succeeded,omitempty"`
	Faulted   int64 `json:"faulted,omitempty"`
	Cancelled int64 `json:"cancelled,omitempty"`
	Audit     int64 `json:"audit,omitempty"`
}

// ScheduleName names a schedule.
type ScheduleName struct {
	Tenant string `json:"tenant"`
	Name   string `json:"name"`
}

// NextDeclarer returns a node's place in the order in which nodes started.
func (s *Store) NextDeclarer(ctx context.Context) (int64, error) {
	return value[int64](ctx, s, CallTimeout, `select nextval('sluice.declarer_id_seq')`)
}

// EndDeclarations ends a page of the declarations that are spent, and reports whether there may be more.
func (s *Store) EndDeclarations(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, CallTimeout, `select sluice.end_declarations()`)
}
