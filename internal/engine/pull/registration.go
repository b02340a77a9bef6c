package pull

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// A registration is a pull worker with one set of settings, as this node knows it.
type registration struct {
	worker      routing.Worker
	terms       store.Terms
	confinement store.Confinement
	overrides   map[string]Override
	schedules   []schedule.Schedule
	// registering is held while the database is asked, by one claim for all.
	registering turn
	// supply is set once it has been registered. Its sources rest while there is no claim.
	supply atomic.Pointer[Supply]

	// The service's lock guards the rest. claimedAt is when the last claim ended.
	claims    int
	claimedAt time.Time
	active    bool
	// lost is closed when the catalogue no longer has the registration.
	lost chan struct{}
}

// enter returns the registration for a claim's settings, which stays until exit.
func (s *Service) enter(c Claim) *registration {
	w := c.Worker
	w.Capabilities, w.Tenants = sortedSet(w.Capabilities), sortedSet(w.Tenants)
	w = w.WithDefaults(Backend)
	terms := store.TermsOf(w, Backend)
	terms.Pull = store.PullTerms{Heartbeat: c.Heartbeat, OutageWait: w.Outage.Wait, Caller: c.Caller, Confined: len(c.Confinement.Tenants) > 0}
	terms.Pull.Digest = digest(w, terms.Pull, c)

	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.registrations[terms.Pull.Digest]
	if r == nil {
		r = &registration{
			worker: w, terms: terms, confinement: c.Confinement, overrides: c.Overrides, schedules: c.Schedules,
			registering: make(turn, 1), lost: make(chan struct{}),
		}
		s.registrations[terms.Pull.Digest] = r
	}
	if !r.active {
		r.active, s.active[w.Name] = true, append(s.active[w.Name], r)
	}
	if r.claims++; r.claims == 1 && r.supply.Load() != nil {
		r.supply.Load().Sources.Resume()
	}
	return r
}

func (s *Service) exit(r *registration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.claims, r.claimedAt = r.claims-1, time.Now(); r.claims > 0 {
		return
	}
	if supply := r.supply.Load(); supply != nil {
		supply.Sources.Rest()
	} else {
		delete(s.registrations, r.terms.Pull.Digest) // It was refused.
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func digest(w routing.Worker, terms store.PullTerms, c Claim) string {
	sum := sha256.New()
	// Neither a hash nor these types can fail.
	_ = json.NewEncoder(sum).Encode(w)
	_ = json.NewEncoder(sum).Encode(terms)
	_ = json.NewEncoder(sum).Encode(c.Confinement)
	if len(c.Overrides)+len(c.Schedules) > 0 {
		_ = json.NewEncoder(sum).Encode(c.Overrides)
		_ = json.NewEncoder(sum).Encode(c.Schedules)
	}
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

func (s *Service) catalogued(r *registration) bool {
	return s.config.Node.Catalogue().HasRegistration(r.worker.Name, r.terms.Pull.Digest)
}

// register publishes the worker, unless some node has, and has this node claim for it.
func (s *Service) register(ctx context.Context, r *registration) error {
	if r.supply.Load() != nil && s.catalogued(r) {
		return nil
	}
	if err := r.registering.take(ctx); err != nil {
		return err
	}
	defer r.registering.end()
	for !s.catalogued(r) {
		err := s.publish(ctx, r)
		// The first reading may have begun too early.
		for reads := 0; reads < 2 && err == nil && !s.catalogued(r); reads++ {
			err = s.config.Node.Reread(ctx)
		}
		if err != nil {
			return err
		}
	}
	if r.supply.Load() != nil {
		return nil
	}
	supply, err := s.config.Node.Supply(ctx, r.worker, store.Runner{Worker: r.worker.Name, Backend: store.PullBackend, Terms: r.terms})
	r.supply.Store(supply)
	return err
}

func (s *Service) publish(ctx context.Context, r *registration) error {
	w := r.worker
	var serves []store.Serving
	for _, capability := range w.Capabilities {
		serves = append(serves, store.Serving{
			Worker: w.Name, Capability: capability, Backend: store.PullBackend, Tenants: w.Tenants, Priority: w.Priority, Weight: w.Weight,
			Terms: r.terms, Limit: store.LimitOf(w.Limit), OutageMicroseconds: w.Outage.Wait.Microseconds(), Diverted: map[string]string{},
		})
	}
	declared, err := r.declared()
	if err != nil {
		return err
	}
	if err := s.publishing.take(ctx); err != nil {
		return err
	}
	defer s.publishing.end()
	// The second is for the nodes to pass on what they have heard.
	admission, err := s.config.Store.RegisterPullWorker(ctx, serves, max(r.terms.Pull.Heartbeat, 2*time.Second)+time.Second, r.confinement, declared)
	switch admission {
	case store.Configured:
		return ErrConfigured
	case store.Full:
		return ErrTooMany
	default:
		return err
	}
}

func (r *registration) declared() (store.PullDeclared, error) {
	declared := store.PullDeclared{Terms: map[string]store.Terms{}, Schedules: r.schedules}
	for capability, o := range r.overrides {
		w := r.worker
		w.Timeout, w.Retry = o.Timeout, o.Retry
		terms := store.TermsOf(w, Backend)
		terms.Pull = r.terms.Pull
		declared.Terms[capability] = terms
	}
	for _, s := range r.schedules {
		if err := s.Validate(); err != nil {
			return declared, err
		}
	}
	return declared, nil
}

// A turn is a lock that a claim stops waiting for when it is cut.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) end() { <-t }

// room returns how many attempts the polls would take now, and how many more are expected in a moment.
func (r *registration) room() (now, soon int) {
	if supply := r.supply.Load(); supply != nil {
		return supply.Lobby.Room()
	}
	return 0, 0
}
