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

// announceEvery is the longest that a schedule outlasts the last node that declares it.
const announceEvery = 2 * time.Second

// declarations are the schedules of a node's configuration.
type declarations struct {
	lineage []string
	pending []schedule.Schedule // not stored yet
	stored  []int64
	since   time.Time // by the database's clock, from the first announcement
}

func (d *declarations) plan(declared []schedule.Schedule, lineage []string) error {
	for _, name := range lineage {
		d.lineage = append(d.lineage, "name "+name)
	}
	seen := map[string]bool{}
	for _, s := range declared {
		if err := s.Validate(); err != nil {
			return err
		}
		s.Tenant = cmp.Or(s.Tenant, "default")
		mark := fmt.Sprintf("schedule %q %q", s.Tenant, s.Name)
		if seen[mark] {
			return fmt.Errorf("%w %q: it is declared twice for tenant %q: rename one", schedule.ErrInvalid, s.Name, s.Tenant)
		}
		seen[mark] = true
		d.lineage, d.pending = append(d.lineage, mark), append(d.pending, s)
	}
	return nil
}

// announce stores the pending declarations, records them and the node's conditions with
// its lease, and retires the schedules that have left its lineage's configuration.
func (r *Runner) announce(ctx context.Context, process int32) error {
	d := &r.declarations
	for range len(d.pending) {
		s := d.pending[0]
		switch id, err := r.store.DeclareSchedule(ctx, s, d.lineage); {
		case err == nil:
			d.stored = append(d.stored, id)
		case errors.Is(err, schedule.ErrInvalid):
			r.logger.ErrorContext(ctx, "a declared schedule was refused", "error", err)
		case errors.Is(err, locks.ErrBusy): // next time
			d.pending = append(d.pending, s)
		default:
			return err
		}
		d.pending = d.pending[1:]
	}

	since, retired, err := r.store.AnnounceSchedules(ctx, store.Announcement{
		Process: process, Since: d.since, Conditions: r.known, Schedules: d.stored, Lineage: d.lineage,
	})
	if err != nil {
		return err
	}
	d.since = since
	for _, name := range retired {
		r.logger.InfoContext(ctx, "a schedule has left the configuration and stops firing", "schedule", name)
	}
	return nil
}
