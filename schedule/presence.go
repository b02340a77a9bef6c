package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

const (
	// A runner counts as live for liveFor after each announcement.
	announceEvery = 2 * time.Second
	liveFor       = 10 * time.Second
	// leaveLimit bounds the goodbye, which only spares others the wait for liveFor.
	leaveLimit = time.Second
)

// presence tells the other runners which conditions this one knows and which schedules it declares.
type presence struct {
	pool       *pgxpool.Pool
	log        *slog.Logger
	id         string
	conditions []string
	lineage    []string

	pending   []Schedule // declared, and not stored yet
	stored    []int64
	startedAt *time.Time // by the database's clock, from the first announcement
}

func (p *presence) plan(declared []Schedule, lineage []string) error {
	if len(lineage) == 0 {
		lineage = []string{""}
	}
	for _, name := range lineage {
		p.lineage = append(p.lineage, "name "+name)
	}
	seen := map[string]bool{}
	for _, s := range declared {
		if err := s.Validate(); err != nil {
			return err
		}
		s.Tenant = cmp.Or(s.Tenant, defaultTenant)
		mark := fmt.Sprintf("schedule %q %q", s.Tenant, s.Name)
		if seen[mark] {
			return fmt.Errorf("%w %q: it is declared twice for tenant %q: rename one", ErrInvalid, s.Name, s.Tenant)
		}
		seen[mark] = true
		p.lineage, p.pending = append(p.lineage, mark), append(p.pending, s)
	}
	return nil
}

const announceSQL = `
	select since, retired_names
	from sluice.announce_novel_runner($1, $2::timestamptz, make_interval(secs => $3), $4::text[], $5::bigint[], $6::text[])`

// announce stores the pending declarations and renews the runner's record,
// which also retires the schedules that have left its lineage's configuration.
func (p *presence) announce(ctx context.Context) error {
	for range len(p.pending) {
		s := p.pending[0]
		id, err := p.declare(ctx, s)
		switch {
		case err == nil:
			p.stored = append(p.stored, id)
		case errors.Is(err, ErrInvalid):
			p.log.ErrorContext(ctx, "a declared schedule was refused", "error", err)
		case sqlstate.Of(err) == "55P03": // lock_not_available: next time
			p.pending = append(p.pending, s)
		default:
			return err
		}
		p.pending = p.pending[1:]
	}

	var retired []string
	err := briefly(ctx, p.pool, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, announceSQL, p.id, p.startedAt, liveFor.Seconds(), p.conditions, p.stored, p.lineage).
			Scan(&p.startedAt, &retired)
	})
	for _, name := range retired {
		p.log.InfoContext(ctx, "a schedule has left the configuration and stops firing", "schedule", name)
	}
	return err
}

// declare puts a schedule and marks it as declared. A batch is one transaction in one round trip.
func (p *presence) declare(ctx context.Context, s Schedule) (id int64, err error) {
	args, err := putArgs(s)
	if err != nil {
		return 0, err
	}
	var batch pgx.Batch
	batch.Queue(`select set_config('lock_timeout', '100ms', true)`)
	batch.Queue(putSQL, args...)
	batch.Queue(`select sluice.mark_declared($1, $2, $3::text[])`, s.Name, s.Tenant, p.lineage).
		QueryRow(func(row pgx.Row) error { return row.Scan(&id) })

	err = briefly(ctx, p.pool, func(ctx context.Context, conn *pgx.Conn) error { return conn.SendBatch(ctx, &batch).Close() })
	return id, explain(s.Name, err)
}

func (p *presence) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveLimit)
	defer cancel()
	if _, err := p.pool.Exec(ctx, `delete from sluice.schedule_runner where id = $1`, p.id); err != nil {
		p.log.DebugContext(ctx, "the schedule runner's record is left to lapse", "error", err)
	}
}
