package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	batchSize = 1000
	colPerJob = "µs/job"
	colKept   = "finished jobs kept"
)

// A batcher adds n due jobs in one transaction.
type batcher func(ctx context.Context, db *database, n int) error

func (b *bench) batches() measure {
	const submit, many, perRow, insertMany = "sluice.submit", "EnqueueMany", "sluice.enqueue", "InsertMany"
	batches := max(1, b.count(50_000)/batchSize)
	adding := func(label, settings string, s *system, count string, add batcher) trial {
		return trial{label, s, settings, func(ctx context.Context) (figures, error) {
			return b.in(ctx, s.empty(), func(db *database) (figures, error) { return timeBatches(ctx, db, add, batches, count) })
		}}
	}
	const inSluice, inRiver = `select count(*) from sluice.jobs`, `select count(*) from river_job`
	return measure{
		name:    "batches",
		about:   fmt.Sprintf("Batches of %s jobs, one after another on one connection, with no worker running.", whole(batchSize)),
		columns: []string{colJobs, colRate, colPerJob},
		trials: []trial{
			adding(submit, "a JSON array", sluiceSystem, inSluice, func(ctx context.Context, db *database, n int) error {
				_, err := db.Exec(ctx, `select * from sluice.submit($1)`, slices.Repeat([]json.RawMessage{[]byte(`{"capability":"noop","input":{}}`)}, n))
				return err
			}),
			adding(many, "Sluice's Go client", sluiceSystem, inSluice, sluiceSystem.batch),
			adding(perRow, "once for each row of one statement", sluiceSystem, inSluice, func(ctx context.Context, db *database, n int) error {
				return seedSluice(ctx, db, n, 1)
			}),
			adding(insertMany, "River's Go client", riverSystem, inRiver, riverSystem.batch),
			adding("InsertManyFast", "the same by `COPY`, which returns no ids", riverSystem, inRiver, func(ctx context.Context, db *database, n int) error {
				return riverSystem.seed(ctx, riverSystem, db, n)
			}),
		},
		targets: []target{
			{column: colRate, of: submit, against: perRow},
			{column: colPerJob, of: submit, atMost: 39},
			{column: colPerJob, of: many, atMost: 39},
			{column: colRate, of: many, against: insertMany, atLeast: 0.75},
		},
	}
}

func timeBatches(ctx context.Context, db *database, add batcher, batches int, count string) (figures, error) {
	var began time.Time
	for i := range 1 + batches {
		// The first batch opens the connection and fills its caches.
		if i == 1 {
			began = time.Now()
		}
		if err := add(ctx, db, batchSize); err != nil {
			return nil, err
		}
	}
	n := float64(batches * batchSize)
	rate := n / time.Since(began).Seconds()
	stored, err := queryValue[float64](ctx, db, count)
	if err == nil && stored != n+batchSize {
		err = fmt.Errorf("%g of %g jobs are stored", stored, n+batchSize)
	}
	return figures{colJobs: n, colRate: rate, colPerJob: 1e6 / rate}, err
}

// mostWaiting is how far the producers of a sustained run may get ahead of the workers.
const mostWaiting = 10 * batchSize

func (b *bench) sustained() measure {
	lasts := b.lasting(70 * time.Second)
	config := spec{Workers: b.workers, Retention: max(time.Second, lasts/14)}
	m := measure{
		name: "sustained", onRequest: true, extra: lasts,
		about: fmt.Sprintf("For %s, two producers add batches of %s whenever fewer than %s jobs wait, while one tuned worker process runs them. "+
			"Finished jobs are deleted after %s: by River every 30 s, and by Graphile Worker at once.", lasts, whole(batchSize), whole(mostWaiting), config.Retention),
		columns: []string{colJobs, colRate, colKept, colMemory},
		targets: []target{
			{column: colRate, of: "Sluice", against: "River", atLeast: 1.05},
			{column: colRate, of: "Sluice", against: "Graphile Worker", atLeast: 0.9},
		},
	}
	for _, s := range []*system{sluiceSystem, riverSystem, graphileSystem} {
		m.trials = append(m.trials, trial{s.label, s, s.settings(config), func(ctx context.Context) (figures, error) {
			return b.in(ctx, s.empty(), func(db *database) (figures, error) {
				got := figures{}
				return got, b.withCrew(ctx, s, db, config, 1, func(workers crew) error { return keepBusy(ctx, s, db, workers, lasts, got) })
			})
		}})
	}
	return m
}

// keepBusy feeds the workers for d, and times them until the last result is stored.
func keepBusy(ctx context.Context, s *system, db *database, workers crew, d time.Duration, got figures) (err error) {
	if err := workers.start(); err != nil {
		return err
	}
	total, began := 0, time.Now()
	group, producing := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for time.Since(began) < d && err == nil {
		if err = workers.await(producing, total+batchSize-mostWaiting); err == nil {
			total += batchSize
			group.Go(func() error { return s.batch(producing, db, batchSize) })
		}
	}
	if err := cmp.Or(group.Wait(), err); err != nil {
		return err
	}
	if err := s.finish(ctx, db, workers, total); err != nil {
		return err
	}
	got[colJobs], got[colRate], got[colKept] = float64(total), float64(total)/time.Since(began).Seconds(), 0
	if got[colMemory], err = workers.memory(ctx); err != nil {
		return err
	}
	if calls, err := workers.calls(); err != nil || calls != total {
		return cmp.Or(err, fmt.Errorf("the workers were called %d times, and should have been %d times", calls, total))
	}
	if s.succeeded != "" {
		got[colKept], err = queryValue[float64](ctx, db, s.succeeded)
	}
	return err
}
