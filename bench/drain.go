package main

import (
	"cmp"
	"context"
	"time"
)

// The columns that several measures have.
const (
	colJobs   = "jobs"
	colRate   = "jobs/s"
	colMemory = "peak MB"
	colP50    = "p50 ms"
	colP99    = "p99 ms"

	colWorkerCost = "worker's CPU, µs/job"
	colServerCost = "PostgreSQL's CPU, µs/job"
)

// A drain is a trial that times how long a backlog takes, from the word to start
// until the last result is stored.
type drain struct {
	system *system
	// label defaults to the system's, and note is added to its settings.
	label, note string
	spec        spec
	jobs        int
	// nodes defaults to one.
	nodes int
	// fixture defaults to the system's backlog.
	fixture fixture
}

func (b *bench) tuned() spec { return spec{Workers: b.workers} }

func (b *bench) drain(d drain) trial {
	if d.fixture.fill == nil {
		d.fixture = d.system.backlog(d.jobs)
	}
	settings := d.system.settings(d.spec)
	if d.note != "" {
		settings += "; " + d.note
	}
	return trial{cmp.Or(d.label, d.system.label), d.system, settings, func(ctx context.Context) (figures, error) {
		return b.in(ctx, d.fixture, func(db *database) (figures, error) { return b.empty(ctx, db, d) })
	}}
}

// empty works off the backlog in db.
func (b *bench) empty(ctx context.Context, db *database, d drain) (figures, error) {
	calls, got := d.jobs, figures{colJobs: float64(d.jobs)}
	if d.spec.Decline {
		calls *= 2
	}
	return got, b.withCrew(ctx, d.system, db, d.spec, max(d.nodes, 1), func(workers crew) error {
		before, err := b.processorTime(ctx, db, workers)
		if err != nil {
			return err
		}
		began := time.Now()
		if err := workers.start(); err != nil {
			return err
		}
		if err := d.system.finish(ctx, db, workers, calls); err != nil {
			return err
		}
		got[colRate] = float64(d.jobs) / time.Since(began).Seconds()
		after, err := b.processorTime(ctx, db, workers)
		if err != nil {
			return err
		}
		for column, total := range after {
			got[column] = (total - before[column]) * 1e4 / float64(d.jobs)
		}
		if got[colMemory], err = workers.memory(ctx); err != nil {
			return err
		}
		return d.system.verify(ctx, db, workers, calls, d.jobs)
	})
}

// processorTime returns the centiseconds that the workers have used, and on the throw-away server those of db's open connections.
func (b *bench) processorTime(ctx context.Context, db *database, workers crew) (used figures, err error) {
	var pids []int32
	for _, c := range workers {
		pids = append(pids, c.process.Pid)
	}
	used = figures{}
	if used[colWorkerCost], err = centiseconds(ctx, pids...); err != nil || b.server.own == nil {
		return used, err
	}
	pids, err = queryValue[[]int32](ctx, db, `select array(select pid from pg_stat_activity where datname = current_database() and backend_type = 'client backend')`)
	if err == nil {
		used[colServerCost], err = centiseconds(ctx, pids...)
	}
	return used, err
}
