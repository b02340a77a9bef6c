package store

import (
	"context"
	"time"

	"github.com/sluice/sluice/outcome"
)

// Catalogue is what routing knows, at one moment.
type Catalogue struct {
	Version   int64
	MaxOutput int
	Policies  map[string]Policy
	Offers    []Offer
}

// Offer is one catalogued capability of a worker.
type Offer struct {
	Worker, Capability string
	Priority           int
	Tenants            []string
	// CoolingFor is what is left of a cool-down, or less than zero when a probe is due. It is nil for a sound worker.
	CoolingFor *time.Duration
	Servers    []Server
}

// Server is a process that serves an offer.
type Server struct {
	Process int32
	Backend string
	Tenants []string
	// Diverted is as in [Serving].
	Diverted map[string]string
}

// Policy is an [outcome.Policy] in its stored form.
type Policy struct {
	OnDecline          outcome.Action `json:"on_decline"`
	OnFailure          outcome.Action `json:"on_failure"`
	OnExpired          outcome.Action `json:"on_expired"`
	OnError            outcome.Action `json:"on_error"`
	MaxRerouteAttempts int            `json:"max_reroute_attempts"`
}

// Catalogue reads the catalogue.
func (s *Store) Catalogue(ctx context.Context) (Catalogue, error) {
	var c Catalogue
	err := s.row(ctx, CallTimeout, `
		select (select version from sluice.catalogue),
		       (select max_output_bytes from sluice.setting),
		       (select jsonb_object_agg(name, policy) from sluice.capability where policy is not null),
		       (select jsonb_agg(jsonb_build_object(
		            'worker', o.worker, 'capability', o.capability, 'priority', o.priority, 'tenants', o.tenants,
		            'coolingFor', (extract(epoch from o.cooling_until - now()) * 1e9)::bigint,
		            'servers', (select jsonb_agg(jsonb_build_object(
		                            'process', s.process, 'backend', s.backend, 'tenants', s.tenants, 'diverted', s.diverted))
		                        from sluice.serving s where s.capability = o.capability and s.worker = o.worker)))
		        from sluice.offer o)`, nil, &c.Version, &c.MaxOutput, &c.Policies, &c.Offers)
	return c, err
}

// Cool has routing pass a worker over for a period. Zero ends the cool-down.
func (s *Store) Cool(ctx context.Context, worker string, period time.Duration) error {
	return s.exec(ctx, `select sluice.cool($1, nullif($2::bigint, 0) * interval '1 microsecond')`, worker, period.Microseconds())
}

// Release does a page of the pass that releases held jobs, and reports whether anything moved.
func (s *Store) Release(ctx context.Context) (bool, error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.release()`)
}
