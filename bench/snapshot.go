package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

const (
	colBehind       = "backlog at the end"
	colBlocksBefore = "blocks/job before"
	colBlocksLast   = "blocks/job at the end"
	colBlocksGrowth = "end ÷ before"
)

// stream is a steady supply of jobs to one system.
type stream struct {
	label, note string
	system      *system
	spec        spec
	rate        float64
	add         batcher
}

// stretch is what a stream did in one window.
type stretch struct{ rate, blocks, behind float64 }

func inOneLine(ctx context.Context, db *database, n int) error {
	_, err := jobs.NewClient(db.Pool).EnqueueMany(ctx, slices.Repeat([]jobs.Request{{Capability: capability, OrderKey: "line"}}, n))
	return err
}

func (b *bench) snapshot() measure {
	const limited, ordered = "limited", "ordered"
	lasts, rate := b.lasting(10*time.Minute), b.pace(1000)
	streams := []stream{
		{"Sluice", "", sluiceSystem, b.tuned(), rate, sluiceSystem.batch},
		{"River", "", riverSystem, b.tuned(), rate, riverSystem.batch},
		{"Graphile Worker", "", graphileSystem, spec{}, rate, graphileSystem.batch},
		{limited, "; Sluice under a limit of 1,000 at once", sluiceSystem, b.under(concurrencyLimit), rate / 5, sluiceSystem.batch},
		{ordered, "; Sluice on one order key", sluiceSystem, b.tuned(), rate / 50, inOneLine},
	}
	var timelines sync.Map
	m := measure{
		name: "snapshot", once: true, onRequest: true, extra: 2 * lasts,
		about: fmt.Sprintf("A steady rate for %s while one transaction keeps its snapshot, so that no dead row can be removed. "+
			"Blocks are all that the database reads, from its cache or not, to enqueue and run the jobs. "+
			"They are compared with a window before the snapshot was taken.", lasts),
		columns: []string{colOffered, colRate, colBehind, colBlocksBefore, colBlocksLast, colBlocksGrowth},
		targets: []target{
			{column: colBlocksGrowth, of: "Sluice", atMost: 2}, {column: colBlocksGrowth, of: limited, atMost: 5}, {column: colBlocksGrowth, of: ordered, atMost: 5},
		},
		detail: func() string {
			var rows [][]string
			for _, s := range streams {
				if timeline, ran := timelines.Load(s.label); ran {
					row := []string{s.label}
					for _, w := range timeline.([]stretch) {
						row = append(row, number(w.blocks))
					}
					rows = append(rows, row)
				}
			}
			head := []string{"blocks/job", "before"}
			for i := range windows {
				head = append(head, (time.Duration(i+1) * lasts / windows).String())
			}
			return table(head, rows)
		},
	}
	for _, s := range streams {
		m.trials = append(m.trials, trial{s.label, s.system, s.system.settings(s.spec) + s.note, func(ctx context.Context) (figures, error) {
			return b.in(ctx, s.system.empty(), func(db *database) (figures, error) {
				var timeline []stretch
				err := b.withCrew(ctx, s.system, db, s.spec, 1, func(workers crew) (err error) {
					timeline, err = s.underSnapshot(ctx, db, workers, lasts/windows)
					return err
				})
				if err != nil {
					return nil, err
				}
				timelines.Store(s.label, timeline)
				before, last := timeline[0], timeline[windows]
				return figures{
					colOffered: s.rate, colRate: last.rate, colBehind: last.behind,
					colBlocksBefore: before.blocks, colBlocksLast: last.blocks, colBlocksGrowth: last.blocks / before.blocks,
				}, nil
			})
		}})
	}
	return m
}

// lateCounts outlasts the ten seconds by which a connection that goes idle is late with its counts.
const lateCounts = 12 * time.Second

// underSnapshot returns a short window from before the snapshot, and then each window under it.
func (s stream) underSnapshot(ctx context.Context, db *database, workers crew, window time.Duration) ([]stretch, error) {
	if err := workers.start(); err != nil {
		return nil, err
	}
	f, short := flowing{stream: s, db: db, workers: workers}, min(window, lateCounts)
	before, err := f.settled(ctx, short, short)
	if err != nil {
		return nil, err
	}
	timeline := []stretch{before}
	err = db.withSnapshot(ctx, func() (err error) {
		for i := 0; i < windows && err == nil; i++ {
			var w stretch
			w, err = f.next(ctx, window)
			timeline = append(timeline, w)
			fmt.Fprintf(os.Stderr, "%s %d/%d: %s jobs/s; %s blocks/job; %s behind\n", s.label, i+1, windows, number(w.rate), number(w.blocks), number(w.behind))
		}
		return err
	})
	return timeline, err
}

// flowing is a stream under way, with its totals so far.
type flowing struct {
	stream
	db          *database
	workers     crew
	added, done int
	read        float64
}

// next supplies jobs for one window.
func (f *flowing) next(ctx context.Context, window time.Duration) (stretch, error) {
	began, before := time.Now(), *f
	n, err := supply(ctx, f.rate, window, func(ctx context.Context, n int, _ time.Time) error { return f.add(ctx, f.db, n) })
	if f.added += n; err != nil {
		return stretch{}, err
	}
	if f.done, err = f.workers.calls(); err != nil {
		return stretch{}, err
	}
	f.read, err = queryValue[float64](ctx, f.db, `select blks_hit + blks_read from pg_stat_database where datname = current_database()`)
	ran := float64(f.done - before.done)
	return stretch{rate: ran / time.Since(began).Seconds(), blocks: (f.read - before.read) / max(ran, 1), behind: float64(f.added - f.done)}, err
}

// settled returns the window that follows a warm-up.
func (f *flowing) settled(ctx context.Context, warmUp, window time.Duration) (stretch, error) {
	if _, err := f.next(ctx, warmUp); err != nil {
		return stretch{}, err
	}
	return f.next(ctx, window)
}

// rush adds n jobs as fast as it can, and waits for them.
func (f *flowing) rush(ctx context.Context, n int) error {
	const batch = 1000
	for left := n; left > 0; left -= batch {
		if err := f.add(ctx, f.db, min(left, batch)); err != nil {
			return err
		}
	}
	f.added += n
	return f.workers.await(ctx, f.added)
}

// withSnapshot keeps a snapshot for the length of run, so that no dead row can be removed.
func (db *database) withSnapshot(ctx context.Context, run func() error) error {
	return pgx.BeginTxFunc(ctx, db, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `select from pg_class limit 1`); err != nil {
			return err
		}
		return run()
	})
}
