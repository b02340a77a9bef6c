package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

func (b *bench) throughput() measure {
	n := b.count(100_000)
	return measure{
		name: "throughput",
		about: "A backlog of jobs that do nothing, on one tuned worker process, from its start until the last result is stored. " +
			"DBOS and Quartz get fewer jobs, to keep the run short. Graphile Worker and Quartz keep no record of a finished job.",
		columns: []string{colJobs, colRate, colMemory, colWorkerCost, colServerCost},
		trials: []trial{
			b.drain(drain{system: sluiceSystem, spec: b.tuned(), jobs: n}),
			b.drain(drain{system: riverSystem, spec: b.tuned(), jobs: n}),
			b.drain(drain{system: dbosSystem, jobs: b.count(8000)}),
			b.drain(drain{system: graphileSystem, jobs: n}),
			b.drain(drain{system: quartzSystem, jobs: b.count(3000)}),
		},
		targets: []target{
			{column: colRate, of: "Sluice", against: "River", atLeast: 1.2},
			{column: colRate, of: "Sluice", against: "DBOS", atLeast: 5},
			{column: colRate, of: "Sluice", against: "Quartz", atLeast: 10},
			{column: colRate, of: "Sluice", against: "Graphile Worker", atLeast: 0.95},
		},
	}
}

func (b *bench) defaults() measure {
	shipped := spec{Workers: 100, Defaults: true}
	return measure{
		name:    "defaults",
		about:   "A backlog with 100 jobs at once and every other setting as it ships. River gets fewer jobs, since its rate is set by a timer.",
		columns: []string{colJobs, colRate},
		trials: []trial{
			b.drain(drain{system: sluiceSystem, spec: shipped, jobs: b.count(30_000)}),
			b.drain(drain{system: riverSystem, spec: shipped, jobs: b.count(5000)}),
		},
		targets: []target{{column: colRate, of: "Sluice", against: "River", atLeast: 5}},
	}
}

func (b *bench) latency() measure {
	return measure{
		name: "latency",
		about: "From just before the call that enqueues a job to the first line of its function, at 100 jobs/s, after a warm-up. " +
			"The worker process enqueues, through the system's own client. The systems that have no target get fewer jobs.",
		columns: []string{colJobs, colRate, colP50, colP99},
		trials: []trial{
			b.paced(sluiceSystem, spec{Workers: 100}, 700),
			b.paced(riverSystem, spec{Workers: 100}, 150),
			b.paced(dbosSystem, spec{}, 150),
			b.paced(graphileSystem, spec{}, 700),
			b.paced(quartzSystem, spec{}, 150),
		},
		targets: []target{
			{column: colP50, of: "Sluice", against: "Graphile Worker", atMost: 1},
			{column: colP99, of: "Sluice", against: "Graphile Worker", atMost: 2},
		},
	}
}

func (b *bench) paced(s *system, config spec, jobs int) trial {
	config.Prompt = true
	warmUp, jobs := b.count(100), b.count(jobs)
	return trial{s.label, s, s.settings(config), func(ctx context.Context) (figures, error) {
		return b.in(ctx, s.empty(), func(db *database) (figures, error) {
			got := figures{colJobs: float64(jobs)}
			return got, b.withCrew(ctx, s, db, config, 1, func(workers crew) error {
				if err := workers.start(); err != nil {
					return err
				}
				if _, err := pace(ctx, workers, warmUp, warmUp); err != nil {
					return err
				}
				began := time.Now()
				delays, err := pace(ctx, workers, jobs, warmUp+jobs)
				if err != nil {
					return err
				}
				got[colRate] = float64(jobs) / time.Since(began).Seconds()
				got[colP50], got[colP99] = percentile(delays, 50), percentile(delays, 99)
				if err := s.finish(ctx, db, workers, warmUp+jobs); err != nil {
					return err
				}
				return s.verify(ctx, db, workers, warmUp+jobs, warmUp+jobs)
			})
		})
	}}
}

// pace enqueues n jobs 10 ms apart, and returns their delays once total jobs have run in all.
func pace(ctx context.Context, workers crew, n, total int) ([]float64, error) {
	ticker := time.NewTicker(10 * time.Millisecond)
	defer ticker.Stop()
	for range n {
		<-ticker.C
		if _, err := workers.tell("enqueue"); err != nil {
			return nil, err
		}
	}
	if err := workers.await(ctx, total); err != nil {
		return nil, err
	}
	return workers.tell("delays")
}

// producers is how many connections enqueue at once.
const producers = 16

func (b *bench) enqueue() measure {
	const bare = "bare insert"
	return measure{
		name:    "enqueue",
		about:   fmt.Sprintf("One job in each transaction, from %d connections for %s, with no worker running.", producers, b.span(3*time.Second)),
		columns: []string{colRate},
		trials: []trial{
			b.producing("Sluice", sluiceSystem, `select sluice.enqueue('noop', '{}')`, `select count(*) from sluice.jobs`),
			b.producing(bare, riverSystem, `insert into river_job (kind, args, max_attempts) values ('noop', '{}', 25)`, `select count(*) from river_job`),
		},
		targets: []target{{column: colRate, of: "Sluice", against: bare, atLeast: 0.6}},
	}
}

func (b *bench) producing(label string, s *system, statement, count string) trial {
	return trial{label, s, "`" + statement + "`", func(ctx context.Context) (figures, error) {
		return b.in(ctx, s.empty(), func(db *database) (figures, error) {
			// The first part opens the connections and fills their caches.
			warmUp, _, err := produce(ctx, db, statement, 500*time.Millisecond)
			if err != nil {
				return nil, err
			}
			added, took, err := produce(ctx, db, statement, b.span(3*time.Second))
			if err != nil {
				return nil, err
			}
			stored, err := queryValue[int64](ctx, db, count)
			if err == nil && stored != warmUp+added {
				err = fmt.Errorf("%d of %d jobs are stored", stored, warmUp+added)
			}
			return figures{colRate: float64(added) / took.Seconds()}, err
		})
	}}
}

func produce(ctx context.Context, db *database, statement string, d time.Duration) (int64, time.Duration, error) {
	var added atomic.Int64
	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for range producers {
		group.Go(func() error {
			for time.Since(began) < d {
				if _, err := db.Exec(ctx, statement); err != nil {
					return err
				}
				added.Add(1)
			}
			return nil
		})
	}
	err := group.Wait()
	return added.Load(), time.Since(began), err
}

const (
	colWAL        = "bytes/job"
	colEnqueueWAL = "of which enqueue"
)

func (b *bench) wal() measure {
	return measure{
		name:    "wal",
		about:   "The write-ahead log that a job causes from its enqueue, in a batch, to its stored result. Neither system's later deletion of the job counts.",
		columns: []string{colJobs, colWAL, colEnqueueWAL},
		trials:  []trial{b.logging(sluiceSystem), b.logging(riverSystem)},
		targets: []target{{column: colWAL, of: "Sluice", against: "River", atMost: 1}},
	}
}

func (b *bench) logging(s *system) trial {
	d := drain{system: s, spec: b.tuned(), jobs: b.count(20_000)}
	return trial{s.label, s, s.settings(d.spec), func(ctx context.Context) (figures, error) {
		return b.in(ctx, s.empty(), func(db *database) (figures, error) {
			const position = `select (pg_current_wal_insert_lsn() - '0/0')::float8`
			began, err := queryValue[float64](ctx, db, position)
			if err != nil {
				return nil, err
			}
			if err := s.seed(ctx, s, db, d.jobs); err != nil {
				return nil, err
			}
			enqueued, err := queryValue[float64](ctx, db, position)
			if err != nil {
				return nil, err
			}
			if err := db.exec(ctx, "analyze"); err != nil {
				return nil, err
			}
			analyzed, err := queryValue[float64](ctx, db, position)
			if err != nil {
				return nil, err
			}
			got, err := b.empty(ctx, db, d)
			if err != nil {
				return nil, err
			}
			ended, err := queryValue[float64](ctx, db, position)
			got[colEnqueueWAL] = (enqueued - began) / float64(d.jobs)
			got[colWAL] = got[colEnqueueWAL] + (ended-analyzed)/float64(d.jobs)
			return got, err
		})
	}}
}
