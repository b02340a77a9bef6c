package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	colSchedules = "due"
	colLast      = "latest ms"
	colStartP99  = "to start, p99 ms"
)

func (b *bench) schedules() measure {
	const steady, burst = "steady", "burst"
	idle := b.count(100_000)
	f := sluiceFixture(fmt.Sprint("schedules ", idle), func(ctx context.Context, db *database) error {
		_, err := db.Exec(ctx, `
			select count(sluice.schedule('idle-' || i, 'noop', every => interval '1 day' + i * interval '1 second'))
			from generate_series(1, $1::integer) i`, idle)
		return err
	}, vacuumed)
	return measure{
		name: "schedules",
		about: fmt.Sprintf("How long after its slot a one-shot schedule's job is created, and starts, by the database's clock, "+
			"with %s other schedules that are not due.", whole(idle)),
		columns: []string{colSchedules, colP50, colP99, colLast, colStartP99},
		trials: []trial{
			b.firing(steady, "slots 7 ms apart", f, b.count(400), 7*time.Millisecond),
			b.firing(burst, "all slots at one instant", f, b.count(10_000), 0),
		},
		targets: []target{{column: colP99, of: steady, atMost: 250}, {column: colLast, of: burst, atMost: 2000}},
	}
}

func (b *bench) firing(label, note string, f fixture, n int, apart time.Duration) trial {
	config := b.tuned()
	return trial{label, sluiceSystem, sluiceSystem.settings(config) + "; " + note, func(ctx context.Context) (figures, error) {
		return b.in(ctx, f, func(db *database) (figures, error) {
			err := b.withCrew(ctx, sluiceSystem, db, config, 1, func(node crew) error {
				if err := node.start(); err != nil {
					return err
				}
				if err := plan(ctx, db, n, apart); err != nil {
					return err
				}
				if err := sluiceSystem.finish(ctx, db, node, n); err != nil {
					return err
				}
				return sluiceSystem.verify(ctx, db, node, n, n)
			})
			if err != nil {
				return nil, err
			}
			var created, started []float64
			err = db.QueryRow(ctx, `
				select array_agg(1000 * date_part('epoch', j.created_at - j.run_at)), array_agg(1000 * date_part('epoch', e.at - j.run_at))
				from sluice.jobs j join sluice.events e on e.job_id = j.id and e.type = 'started'`).Scan(&created, &started)
			if err != nil {
				return nil, err
			}
			return figures{
				colSchedules: float64(n), colP50: percentile(created, 50), colP99: percentile(created, 99),
				colLast: slices.Max(created), colStartP99: percentile(started, 99),
			}, nil
		})
	}}
}

// plan adds n one-shot schedules that all commit well before the first is due.
// When they take too long to add, it rolls back and allows them longer.
func plan(ctx context.Context, db *database, n int, apart time.Duration) error {
	errLate := errors.New("the first slot is too near")
	for lead := time.Second + time.Duration(n)*150*time.Microsecond; ; lead *= 2 {
		err := pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
			began := time.Now()
			_, err := tx.Exec(ctx, `
				select count(sluice.schedule('due-' || i, 'noop', at => now() + $2::interval + i * $3::interval))
				from generate_series(1, $1::integer) i`, n, lead, apart)
			if err == nil && time.Since(began) > lead-500*time.Millisecond {
				return errLate
			}
			return err
		})
		if !errors.Is(err, errLate) {
			return err
		}
	}
}
