package schedule

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	// lookEvery is the longest that a new or changed schedule goes unnoticed.
	// The runner wakes on time for a slot that it knows of.
	lookEvery = 125 * time.Millisecond
	// retryEvery is the pause after a database error.
	retryEvery = 500 * time.Millisecond
	// statementLimit ends the wait on a connection that has gone silent.
	statementLimit = 5 * time.Second
)

// RunnerConfig configures a [Runner].
type RunnerConfig struct {
	// Pool runs the runner's own statements, which are short. It is required.
	Pool *pgxpool.Pool
	// ConditionPool runs the SQL conditions that have no pool of their own.
	ConditionPool *pgxpool.Pool
	// Conditions are those that this node can ask. It leaves a schedule with
	// any other condition to the nodes that know it.
	Conditions []Condition

	// Declared schedules are put when Run starts. One stops firing when no live
	// runner declares it and a later runner of the same Lineage has left it out.
	Declared []Schedule
	// Lineage tells a new version of this configuration from another service's
	// on the same database: runners are of one lineage if they share any of
	// these names, or declare a schedule in common. A node gives the names of
	// its workers or, if it has none, its own. Runners that give none are of one lineage.
	Lineage []string

	// Logger defaults to [slog.Default].
	Logger *slog.Logger
}

// Runner fires due schedules. Any number may share a database; none leads.
type Runner struct {
	pool    *pgxpool.Pool
	log     *slog.Logger
	askers  map[string]asker
	present *presence
}

// NewRunner checks config and returns a runner. It does not use the database.
func NewRunner(config RunnerConfig) (*Runner, error) {
	if config.Pool == nil {
		return nil, errors.New("a schedule runner needs a pool: set RunnerConfig.Pool")
	}
	r := &Runner{pool: config.Pool, log: cmp.Or(config.Logger, slog.Default()), askers: map[string]asker{}}
	r.present = &presence{pool: r.pool, log: r.log, id: rand.Text()}
	for _, c := range config.Conditions {
		if err := c.Validate(); err != nil {
			return nil, err
		}
		if _, taken := r.askers[c.Name]; taken {
			return nil, fmt.Errorf("condition %q is declared twice: rename one", c.Name)
		}
		c.Pool, c.Timeout = cmp.Or(c.Pool, config.ConditionPool), cmp.Or(c.Timeout, defaultConditionTimeout)
		if c.SQL != "" && c.Pool == nil {
			return nil, fmt.Errorf("condition %q has no pool for its SQL: set its Pool or RunnerConfig.ConditionPool", c.Name)
		}
		r.askers[c.Name] = asker{Condition: c, due: make(chan struct{}, 1)}
		r.present.conditions = append(r.present.conditions, c.Name)
	}
	if err := r.present.plan(config.Declared, config.Lineage); err != nil {
		return nil, err
	}
	return r, nil
}

// Run fires schedules until ctx ends, and returns only then. It logs database
// errors and tries again. Call it once.
func (r *Runner) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()

	// Declarations come first, or a schedule just dropped from them could fire once more.
	announced := make(chan struct{})
	running.Go(func() {
		defer r.present.leave(ctx)
		first := sync.OnceFunc(func() { close(announced) })
		r.repeat(ctx, "announcing conditions and declared schedules", func() (time.Duration, error) {
			err := r.present.announce(ctx)
			if err == nil {
				first()
			}
			return announceEvery, err
		})
	})
	select {
	case <-announced:
	case <-ctx.Done():
		return
	}

	for _, a := range r.askers {
		for range a.askers() {
			running.Go(func() { r.serve(ctx, a) })
		}
	}
	r.repeat(ctx, "firing schedules", func() (time.Duration, error) { return r.pass(ctx) })
}

// repeat calls task until ctx ends, pausing for as long as it asks. It logs an outage once.
func (r *Runner) repeat(ctx context.Context, what string, task func() (time.Duration, error)) {
	failing := false
	for {
		pause, err := task()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !failing:
			r.log.WarnContext(ctx, what+" is held up; trying again", "error", err)
		case err == nil && failing:
			r.log.InfoContext(ctx, what+" has resumed")
		}
		if failing = err != nil; failing {
			pause = retryEvery
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// pass does one round of whatever is due, and returns how long to wait for the next.
func (r *Runner) pass(ctx context.Context) (time.Duration, error) {
	wait, conditions, err := r.look(ctx)
	if err != nil {
		return 0, err
	}
	for _, name := range conditions {
		r.askers[name].wake()
	}
	if wait > 0 {
		return min(wait, lookEvery), nil
	}
	entries, err := r.read(ctx, dueSQL, batchSchedules)
	if err != nil || len(entries) == 0 {
		return lookEvery, err // whatever is due is locked, by another node or an application
	}
	return 0, r.advance(ctx, decideBatch(entries))
}

// asker is a condition, and the signal that one of its schedules is due.
type asker struct {
	Condition
	due chan struct{}
}

func (a asker) wake() {
	select {
	case a.due <- struct{}{}:
	default:
	}
}

// serve fires the schedules that depend on one condition, apart from all others.
func (r *Runner) serve(ctx context.Context, a asker) {
	for {
		select {
		case <-a.due:
		case <-ctx.Done():
			return
		}
		if err := r.askOne(ctx, a); err != nil && ctx.Err() == nil {
			r.log.WarnContext(ctx, "firing a conditional schedule is held up; trying again", "condition", a.Name, "error", err)
		}
	}
}

func (r *Runner) askOne(ctx context.Context, a asker) error {
	// The claim lapses by itself, so a node that dies here leaves nothing blocked.
	entries, err := r.read(ctx, claimSQL, a.Name, (a.Timeout + claimMargin).Seconds())
	if err != nil || len(entries) == 0 {
		return err
	}
	a.wake() // there may be more
	e := entries[0]
	s := decide(e)
	if len(s.Slots) > 0 {
		switch holds, err := a.ask(ctx, e.input); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			s = s.refused(verdictRetry, fmt.Errorf("condition %q: %w", a.Name, err))
			r.log.WarnContext(ctx, "a condition gave no answer; asking again", "schedule", e.Name, "tenant", e.Tenant, "error", s.Reason)
		case !holds:
			s = s.skipped(fmt.Sprintf("condition %q was false", a.Name))
		}
	}
	return r.advance(ctx, []step{s})
}
