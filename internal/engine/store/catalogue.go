package store

import (
	"context"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Catalogue is what routing knows, at one moment.
type Catalogue struct {
	Version     int64
	MaxOutput   int
	Policies    map[string]Policy
	Strategies  map[string]Strategy
	Offers      []Offer
	PullWorkers map[string]PullWorker
}

// Strategy is how a capability's workers are chosen among.
type Strategy struct {
	Name     routing.StrategyName
	Overflow bool
}

// Offer is one catalogued capability of a worker.
type Offer struct {
	Worker, Capability string
	Priority           int
	Tenants            []string
	Servers            []Server
}

// Server is a process that serves an offer.
type Server struct {
	Process             int32
	Backend             string
	Tenants             []string
	Concurrency, Weight int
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
	err := s.row(ctx, CallTimeout, `select version, max_output, policies, strategies, offers, pull_workers from sluice.read_catalogue()`,
		nil, &c.Version, &c.MaxOutput, &c.Policies, &c.Strategies, &c.Offers, &c.PullWorkers)
	return c, err
}
