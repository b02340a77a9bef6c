// Package firing turns the due slots of schedules into jobs. Every node does so, and none leads.
//
// A node reads what is due, decides without a lock, and commits its decisions, of
// which the database takes only those about a schedule that has not changed since.
package firing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/timing"
	"github.com/sluice/sluice/schedule"
)

const (
	// lookEvery is the longest that a new or changed schedule goes unnoticed. A node wakes on time for a slot that it knows of.
	lookEvery = 125 * time.Millisecond
	// A batch holds at most batchSchedules due and as many new schedules, and ends early at batchJobs.
	batchSchedules = 500
	batchJobs      = 1000
	// batchFormer is how many former timings are read at once. Each may take as long as a batch.
	batchFormer = 20
	// watchEvery is the longest that a slot which has not succeeded in time goes unraised.
	watchEvery = time.Second
	// claimMargin is the time to record a condition's answer in.
	claimMargin = 2 * time.Second
)

// Config is what a node knows of schedules.
type Config struct {
	// Conditions are those that this node can ask. It leaves a schedule with any other to the nodes that know it.
	Conditions []schedule.Condition
	// ConditionPool runs the SQL conditions that have no pool of their own.
	ConditionPool *pgxpool.Pool

	// Declared schedules are put when Run starts.
	Declared []schedule.Schedule

	Logger *slog.Logger
}

// Runner fires due schedules for one node.
type Runner struct {
	store      *store.Store
	logger     *slog.Logger
	conditions map[string]condition
	known      []string // the names of conditions
	declared   []store.ScheduleName
	pending    []schedule.Schedule // declared, and not stored yet
}

// New checks config and returns a runner. It does not use the database.
func New(config Config) (*Runner, error) {
	r := &Runner{logger: config.Logger, conditions: map[string]condition{}}
	for _, c := range config.Conditions {
		if err := c.Validate(); err != nil {
			return nil, err
		}
		if _, taken := r.conditions[c.Name]; taken {
			return nil, fmt.Errorf("condition %q is declared twice: rename one", c.Name)
		}
		c.Pool, c.Timeout = cmp.Or(c.Pool, config.ConditionPool), cmp.Or(c.Timeout, defaultConditionTimeout)
		r.conditions[c.Name] = condition{Condition: c, due: loop.NewSignal()}
	}
	r.known = slices.Sorted(maps.Keys(r.conditions))
	if err := r.declare(config.Declared); err != nil {
		return nil, err
	}
	return r, nil
}

// Run fires schedules until ctx ends, as the process that holds the node's lease at each moment. Call it once.
func (r *Runner) Run(ctx context.Context, s *store.Store, process func() int32) {
	r.store = s
	var running sync.WaitGroup
	defer running.Wait()

	// Declarations come first, or a schedule just dropped from them could fire once more.
	announced := make(chan struct{})
	first := sync.OnceFunc(func() { close(announced) })
	running.Go(func() {
		loop.Loop{Name: "announcing conditions and declared schedules", Every: announceEvery, Do: func(ctx context.Context) (bool, error) {
			err := r.announce(ctx, process())
			if err == nil {
				first()
			}
			return false, err
		}}.Run(ctx, r.logger)
	})
	select {
	case <-announced:
	case <-ctx.Done():
		return
	}

	for _, c := range r.conditions {
		for range c.concurrency() {
			running.Go(func() { r.serve(ctx, c) })
		}
	}
	running.Go(func() { loop.Loop{Name: "watching schedules", Every: watchEvery, Do: s.JudgeSlots}.Run(ctx, r.logger) })
	running.Go(func() {
		loop.Loop{Name: "deleting old missed slots", Every: 5 * watchEvery, Do: s.PurgeSlots}.Run(ctx, r.logger)
	})
	running.Go(func() {
		loop.Loop{Name: "recording the slots of former timings", Every: watchEvery, Do: r.recordFormer}.Run(ctx, r.logger)
	})
	var wait time.Duration
	loop.Loop{
		Name: "firing schedules", Every: 4 * lookEvery, Pause: func() time.Duration { return wait },
		Do: func(ctx context.Context) (_ bool, err error) {
			wait, err = r.pass(ctx)
			return false, err
		},
	}.Run(ctx, r.logger)
}

// pass does one round of whatever is due, and returns how long to wait for the next.
func (r *Runner) pass(ctx context.Context) (time.Duration, error) {
	wait, conditions, err := r.store.LookAtSchedules(ctx, r.known)
	if err != nil {
		return 0, err
	}
	for _, name := range conditions {
		r.conditions[name].due.Send()
	}
	if wait > 0 {
		return min(wait, lookEvery), nil
	}
	due, err := r.store.DueSchedules(ctx, batchSchedules)
	if err != nil || len(due) == 0 {
		return lookEvery, err // whatever is due is locked, by another node or an application
	}
	return 0, r.store.Fire(ctx, decideBatch(due))
}

// recordFormer records the overdue slots of a page of former timings as missed, and reports whether there may be more.
func (r *Runner) recordFormer(ctx context.Context) (more bool, err error) {
	former, err := r.store.FormerTimings(ctx, batchFormer)
	if err != nil {
		return false, err
	}
	for _, e := range former {
		if err := r.store.RecordFormerTiming(ctx, e.ID, overdue(e)); err != nil {
			return false, err
		}
	}
	return len(former) == batchFormer, nil
}

// serve fires the schedules that depend on one condition, apart from all others.
func (r *Runner) serve(ctx context.Context, c condition) {
	task := loop.StallsOf(ctx).Occasional("firing conditional schedules")
	defer task.Done()
	for {
		select {
		case <-c.due:
		case <-ctx.Done():
			return
		}
		began := time.Now()
		err := r.fireIf(ctx, c)
		task.Note(began, err)
		if err != nil && ctx.Err() == nil {
			r.logger.WarnContext(ctx, "firing a conditional schedule is held up; trying again", "condition", c.Name, "error", err)
		}
	}
}

// fireIf asks c about one of its schedules that is due.
func (r *Runner) fireIf(ctx context.Context, c condition) error {
	due, err := r.store.ClaimSchedule(ctx, c.Name, c.Timeout+claimMargin)
	if err != nil || due == nil {
		return err
	}
	c.due.Send() // there may be more
	f := decide(*due)
	if len(f.Slots) > 0 {
		switch holds, err := c.evaluate(ctx, due.Input); {
		case ctx.Err() != nil:
			return ctx.Err()
		case err != nil:
			f = f.Refused(store.PutOff, fmt.Errorf("condition %q: %w", c.Name, err))
			r.logger.WarnContext(ctx, "a condition gave no answer; asking again", "schedule", due.Name, "tenant", due.Tenant, "error", f.Reason)
		case !holds:
			f.Missed = append(f.Missed, gaps(timing.Pack(f.Slots), causeCondition)...)
			f = skipped(f, fmt.Sprintf("condition %q was false", c.Name))
		}
	}
	return r.store.Fire(ctx, []store.Firing{f})
}
