package firing

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/schedule"
)

// announceEvery is the longest that a schedule outlasts its declaration.
const announceEvery = time.Second

// declare checks the schedules of the node's configuration, and has them wait to be stored.
func (r *Runner) declare(declared []schedule.Schedule) error {
	seen := map[store.ScheduleName]bool{}
	for _, s := range declared {
		if err := s.Validate(); err != nil {
			return err
		}
		s.Tenant = cmp.Or(s.Tenant, "default")
		name := store.ScheduleName{Tenant: s.Tenant, Name: s.Name}
		if seen[name] {
			return fmt.Errorf("%w %q: it is declared twice for tenant %q: rename one", schedule.ErrInvalid, s.Name, s.Tenant)
		}
		seen[name] = true
		r.declared, r.pending = append(r.declared, name), append(r.pending, s)
	}
	return nil
}

// Declared names the schedules that the node is to register as its own, before Run.
func (r *Runner) Declared() []store.ScheduleName { return r.declared }

// announce stores the pending schedules, records the node's conditions with its lease, and retires the schedules that nobody declares.
func (r *Runner) announce(ctx context.Context, process int32) error {
	for range len(r.pending) {
		s := r.pending[0]
		switch err := r.store.DeclareSchedule(ctx, s); {
		case errors.Is(err, schedule.ErrInvalid):
			r.logger.ErrorContext(ctx, "a declared schedule was refused", "error", err)
		case errors.Is(err, locks.ErrBusy): // next time
			r.pending = append(r.pending, s)
		case err != nil:
			return err
		}
		r.pending = r.pending[1:]
	}

	retired, err := r.store.AnnounceSchedules(ctx, process, r.known)
	for _, name := range retired {
		r.logger.InfoContext(ctx, "a schedule has left the configuration and stops firing", "schedule", name)
	}
	return err
}
