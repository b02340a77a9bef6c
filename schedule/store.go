package schedule

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

const (
	// A batch holds at most batchSchedules due and as many new schedules, and ends early at batchJobs.
	batchSchedules = 500
	batchJobs      = 1000
	// claimMargin is the time to record a condition's answer in.
	claimMargin = 2 * time.Second
)

const (
	selectEntry = `
		select id, version, name, tenant, case when asks > 0 then input end,
		       cron, (extract(epoch from every) * 1e9)::bigint, at, zone, start_at, end_at, to_jsonb(except_on),
		       misfire, timed_from, plan_after, next_fire_at, asks, now(), rules `
	dueSQL   = selectEntry + `from sluice.read_timetable($1, true)`
	claimSQL = selectEntry + `from sluice.claim_from_timetable($1, make_interval(secs => $2), true)`
)

// briefly lends use a connection for at most statementLimit.
func briefly(ctx context.Context, pool *pgxpool.Pool, use func(context.Context, *pgx.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, statementLimit)
	defer cancel()
	conn, err := pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	err = use(ctx, conn.Conn())
	if conn.Conn().IsClosed() || sqlstate.Of(err) == "25006" { // read_only_sql_transaction: a failover
		// Left in the pool, a silent connection would keep its place for 15 seconds more.
		_ = conn.Hijack().Close(ctx)
	}
	return err
}

// look returns the time until an unconditional schedule needs attention, and
// which of this runner's conditions have a schedule due.
func (r *Runner) look(ctx context.Context) (wait time.Duration, conditions []string, err error) {
	var seconds float64
	err = briefly(ctx, r.pool, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, `select seconds, due from sluice.look_at_timetable($1::text[], true)`, r.present.conditions).
			Scan(&seconds, &conditions)
	})
	return time.Duration(max(seconds, 0) * float64(time.Second)), conditions, err
}

// read returns entries and keeps no lock on them. Their versions fence what is decided from them.
func (r *Runner) read(ctx context.Context, sql string, args ...any) (entries []entry, err error) {
	err = briefly(ctx, r.pool, func(ctx context.Context, conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, sql, args...)
		entries, err = pgx.CollectRows(rows, scanEntry)
		return err
	})
	return entries, err
}

func scanEntry(row pgx.CollectableRow) (entry, error) {
	var (
		e      entry
		stored []byte
	)
	err := row.Scan(&e.id, &e.version, &e.Name, &e.Tenant, (*[]byte)(&e.input),
		text(&e.Cron), (*zeronull.Int8)(&e.Every), moment(&e.At), &e.Zone, moment(&e.StartAt), moment(&e.EndAt), &e.ExceptOn,
		&e.Misfire, &e.timedFrom, &e.planAfter, moment(&e.nextFireAt), &e.asks, &e.now, &stored)
	e.unreadable = e.readRules(stored)
	return e, err
}

// decideBatch decides about as many entries as fit one transaction. The rest stay due.
func decideBatch(entries []entry) []step {
	steps, jobs := make([]step, 0, len(entries)), 0
	for _, e := range entries {
		s := decide(e)
		steps = append(steps, s)
		if jobs += len(s.Slots); jobs >= batchJobs {
			break
		}
	}
	return steps
}

// advance commits steps. If the database refuses them or takes too long, it halves the batch
// until the schedule at fault is alone, and puts that one off with the reason.
func (r *Runner) advance(ctx context.Context, steps []step) error {
	err := r.commit(ctx, steps)
	var why string
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && !concernsServer(err) {
		why = refusal.Message
	} else if errors.Is(err, errSlow) && ctx.Err() == nil {
		why = errSlow.Error()
	} else {
		return err
	}
	if half := len(steps) / 2; half > 0 {
		if err := r.advance(ctx, steps[:half]); err != nil {
			return err
		}
		return r.advance(ctx, steps[half:])
	}
	s := steps[0].refused(verdictRetry, fmt.Errorf("its job was refused: %s", why))
	r.log.WarnContext(ctx, "a schedule could not fire; trying again", "error", s.Reason)
	return r.commit(ctx, []step{s})
}

// concernsServer reports whether a refusal is about the connection, the
// transaction's state, resources or a shutdown, and so about no one schedule.
func concernsServer(err error) bool {
	return connect.Failed(err) || sqlstate.Is(err, "08", "25", "53", "57P")
}

var errSlow = fmt.Errorf("the database gave no answer within %v", statementLimit)

// commit is one statement, so that no lock outlives a lost connection.
func (r *Runner) commit(ctx context.Context, steps []step) error {
	encoded, err := json.Marshal(steps)
	if err != nil {
		return err
	}
	return briefly(ctx, r.pool, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx, `select sluice.advance_schedules($1::text::jsonb)`, string(encoded))
		if errors.Is(err, context.DeadlineExceeded) {
			return errSlow
		}
		return err
	})
}
