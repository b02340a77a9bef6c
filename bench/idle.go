package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

const (
	colStatements = "statements/s"
	colCPU        = "% of a core"
	colServerCPU  = "PostgreSQL's % of a core"

	idleFor = 20 * time.Second
)

func (b *bench) idle() measure {
	return measure{
		name: "idle",
		about: fmt.Sprintf("One worker process with 100 capabilities or queues and no jobs, for %s. "+
			"PostgreSQL's share is that of the process's connections, counting included, and is known only on the throw-away server.", b.span(idleFor)),
		columns: []string{colStatements, colCPU, colServerCPU},
		trials:  []trial{b.idling(sluiceSystem), b.idling(riverSystem)},
		targets: []target{{column: colStatements, of: "Sluice", atMost: 100}, {column: colCPU, of: "Sluice", atMost: 2}},
	}
}

func (b *bench) idling(s *system) trial {
	config := spec{Workers: 100, Defaults: true, Others: 99}
	return trial{s.label, s, s.settings(config), func(ctx context.Context) (figures, error) {
		return b.in(ctx, s.empty(), func(db *database) (figures, error) {
			if err := db.trackStatements(ctx); err != nil {
				return nil, err
			}
			got := figures{}
			return got, b.withCrew(ctx, s, db, config, 1, func(workers crew) error {
				if err := workers.start(); err != nil {
					return err
				}
				if err := sleep(ctx, b.span(5*time.Second)); err != nil {
					return err
				}
				before, err := b.usage(ctx, db, workers[0])
				if err != nil {
					return err
				}
				began := time.Now()
				if err := sleep(ctx, b.span(idleFor)); err != nil {
					return err
				}
				after, err := b.usage(ctx, db, workers[0])
				for column, total := range after {
					got[column] = (total - before[column]) / time.Since(began).Seconds()
				}
				return err
			})
		})
	}}
}

// usage returns the totals that the idle figures are the rates of.
func (b *bench) usage(ctx context.Context, db *database, c *child) (figures, error) {
	var (
		statements float64
		backends   []int32
	)
	err := db.QueryRow(ctx, `
		select coalesce(sum(calls), 0),
		       array(select pid from pg_stat_activity where datname = current_database() and backend_type = 'client backend' and pid <> pg_backend_pid())
		from pg_stat_statements
		where toplevel and query not like '%pg_stat_statements%' and dbid = (select oid from pg_database where datname = current_database())`,
	).Scan(&statements, &backends)
	if err != nil {
		return nil, err
	}
	totals := figures{colStatements: statements}
	if totals[colCPU], err = centiseconds(ctx, c.process.Pid); err != nil {
		return nil, err
	}
	if b.server.own != nil {
		totals[colServerCPU], err = centiseconds(ctx, backends...)
	}
	return totals, err
}

// centiseconds returns the CPU time that processes have used.
func centiseconds(ctx context.Context, pids ...int32) (float64, error) {
	var sum float64
	for _, pid := range pids {
		times, err := (&process.Process{Pid: pid}).TimesWithContext(ctx)
		if errors.Is(err, fs.ErrNotExist) {
			continue // A connection has closed since it was listed.
		} else if err != nil {
			return 0, err
		}
		sum += 100 * (times.User + times.System)
	}
	return sum, nil
}
