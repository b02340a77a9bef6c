package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/sluice/sluice/migrations"
)

// storeTuning has the threads, batches and connections of quartzTuning.
const storeTuning = `{"jobStore.class": "sluice.quartz.SluiceJobStore", "threadPool.threadCount": 25, ` +
	`"scheduler.batchTriggerAcquisitionMaxCount": 25, "dataSource.db.maxConnections": 28}`

// storeSystem is the program of quartzSystem, with another job store.
var storeSystem = &system{
	key: "store", label: "SluiceJobStore",
	command: func(ctx context.Context) (*exec.Cmd, error) {
		classes, err := javaClient()
		if err != nil {
			return nil, err
		}
		return quartzWorker(ctx, classes)
	},
	tuning: func(spec) json.RawMessage { return json.RawMessage(storeTuning) },
	install: func(ctx context.Context, s *system, db *database) error {
		if err := migrations.Up(ctx, db.Pool); err != nil {
			return err
		}
		return installByWorker(ctx, s, db)
	},
	seed:       quartzSystem.seed,
	unfinished: `select exists (select from sluice.quartz_trigger) or exists (select from sluice.quartz_firing)`,
	succeeded:  sluiceSystem.succeeded,
	settings:   func(spec) string { return "Quartz 2.5.2; one node; HikariCP, " + plain([]byte(storeTuning)) },
}

// javaClient compiles this clone's Java library, and returns the directory of its classes.
var javaClient = sync.OnceValues(func() (string, error) {
	dir := filepath.Join("..", "clients", "java")
	cmd := exec.CommandContext(context.Background(), "mvn", "-q", "-B", "compile")
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("compiling %s: %w: run this in bench/ with a JDK and Maven, or leave store out of --systems", dir, err)
	}
	return filepath.Abs(filepath.Join(dir, "target", "classes"))
})

func (b *bench) quartzRuns() measure {
	n := b.count(10_000)
	onStore := drain{system: storeSystem, jobs: n}
	return measure{
		name: "quartz-runs",
		about: "A backlog of one-shot triggers whose job does nothing, in one JVM, from Scheduler.start until the last result is stored. " +
			"The program is the same, and only its job store differs. Quartz's keeps no record of a run.",
		columns: []string{colJobs, colRate, colWorkerCost, colServerCost},
		trials: []trial{
			{storeSystem.label, storeSystem, storeSystem.settings(spec{}), func(ctx context.Context) (figures, error) {
				return b.in(ctx, storeSystem.backlog(n), func(db *database) (got figures, err error) {
					err = withNode(ctx, db, spec{}, func(crew) (err error) {
						got, err = b.empty(ctx, db, onStore)
						return err
					})
					return got, err
				})
			}},
			b.drain(drain{system: quartzSystem, jobs: n}),
		},
		targets:   []target{{column: colRate, of: storeSystem.label, against: quartzSystem.label, atLeast: 10}},
		onRequest: true,
	}
}

func (b *bench) quartzTriggers() measure {
	const few, many = "few triggers", "many triggers"
	const colStored = "stored"
	scheduling := func(label string, stored int) trial {
		return trial{label, storeSystem, storeSystem.settings(spec{}), func(ctx context.Context) (figures, error) {
			return b.in(ctx, reminders(stored), func(db *database) (figures, error) {
				delays, err := b.timeScheduling(ctx, db)
				return figures{colStored: float64(stored), colP50: percentile(delays, 50), colP99: percentile(delays, 99)}, err
			})
		}}
	}
	return measure{
		name:      "quartz-triggers",
		about:     "How long Scheduler.scheduleJob takes for a new job and its trigger, in a started scheduler that holds others which are not due.",
		columns:   []string{colStored, colP50, colP99},
		trials:    []trial{scheduling(few, b.count(1000)), scheduling(many, b.count(1_000_000))},
		targets:   []target{{column: colP50, of: many, against: few, atMost: 2}, {column: colP99, of: many, against: few}},
		onRequest: true,
	}
}

// timeScheduling returns the milliseconds of each call, after as many to warm up.
func (b *bench) timeScheduling(ctx context.Context, db *database) (delays []float64, err error) {
	calls := b.count(2000)
	err = b.withCrew(ctx, storeSystem, db, spec{}, 1, func(workers crew) error {
		if err := workers.start(); err != nil {
			return err
		}
		for i := range 2 * calls {
			took, err := workers.tell("schedule")
			if err != nil {
				return err
			} else if i >= calls {
				delays = append(delays, took...)
			}
		}
		return nil
	})
	return delays, err
}

// reminders holds n jobs, each with a one-shot in the coming month. They are copies of one that the Scheduler stored.
func reminders(n int) fixture {
	const copies = `
		with names as materialized (select gen_random_uuid()::text as name, i from generate_series(2, $1::integer) i),
		jobs as (
			insert into sluice.quartz_job_detail
			select c.* from names n, sluice.quartz_job_detail d, jsonb_populate_record(d, jsonb_build_object('job_name', n.name, 'durable', false)) c)
		insert into sluice.quartz_trigger
		select c.* from names n, sluice.quartz_trigger t, lateral (select t.start_time + n.i * 2500::bigint) l (due),
			jsonb_populate_record(t, jsonb_build_object('trigger_name', n.name, 'job_name', n.name, 'start_time', l.due, 'next_fire_time', l.due)) c`
	return fixture{fmt.Sprint("reminders ", n), func(ctx context.Context, db *database) error {
		if err := storeSystem.backlog(1).fill(ctx, db); err != nil {
			return err
		}
		if err := db.exec(ctx, `update sluice.quartz_trigger set start_time = start_time + 86400000, next_fire_time = next_fire_time + 86400000`); err != nil {
			return err
		}
		if _, err := db.Exec(ctx, copies, n); err != nil {
			return err
		}
		return vacuumed(ctx, db)
	}}
}
