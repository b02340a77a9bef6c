package main

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	sluiceserver "github.com/sluice/sluice/server"
)

var pythonSystem = &system{
	key: "python", label: "Sluice", command: pythonWorker,
	install: sluiceSystem.install, seed: sluiceSystem.seed, unfinished: sluiceSystem.unfinished, succeeded: sluiceSystem.succeeded,
	settings: func(s spec) string { return processes(s) + "; one node" },
}

var procrastinateSystem = &system{
	key: "procrastinate", label: "Procrastinate", command: pythonWorker,
	install: installByWorker,
	seed: func(ctx context.Context, s *system, db *database, n int) error {
		return s.runOnce(ctx, db, spec{Seed: n})
	},
	unfinished: `select exists (select from procrastinate_jobs where status in ('todo', 'doing'))`,
	succeeded:  `select count(*) from procrastinate_jobs where status = 'succeeded'`,
	settings:   func(s spec) string { return "3.10.0; " + processes(s) },
}

// celerySystem keeps nothing in PostgreSQL. Its worker process fills a Redis of its
// own with the spec's Seed, and counts a job only once its result is stored.
var celerySystem = &system{
	key: "celery", label: "Celery",
	command: func(ctx context.Context) (*exec.Cmd, error) {
		if _, err := exec.LookPath("redis-server"); err != nil {
			return nil, fmt.Errorf("%w: install Redis, or leave celery out of --systems", err)
		}
		return pythonWorker(ctx)
	},
	install:    func(context.Context, *system, *database) error { return nil },
	seed:       func(context.Context, *system, *database, int) error { return nil },
	unfinished: `select false`,
	settings: func(s spec) string {
		return "5.7.0; " + processes(s) + "; late acks, results in Redis, nothing on disk"
	},
}

func processes(s spec) string {
	if s.Async {
		return fmt.Sprintf("1 process, %d coroutines", s.Workers)
	}
	return fmt.Sprintf("%d processes, a job at a time in each", s.Workers)
}

// pythonPeers returns the directory of peers/python, whose venv has this clone's client too.
var pythonPeers = sync.OnceValues(func() (string, error) {
	ctx, pip := context.Background(), filepath.Join("venv", "bin", "pip")
	dir, err := build(ctx, "python", []string{"python3", "-m", "venv", "venv"}, []string{pip, "install", "-q", "-r", "requirements.txt"})
	if err != nil {
		return "", err
	}
	client := filepath.Join("..", "clients", "python")
	cmd := exec.CommandContext(ctx, filepath.Join(dir, pip), "install", "-q", client)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("installing %s: %w: run this in bench/", client, err)
	}
	return dir, nil
})

func pythonWorker(ctx context.Context) (*exec.Cmd, error) {
	dir, err := pythonPeers()
	cmd := exec.CommandContext(ctx, filepath.Join(dir, "venv", "bin", "python"), filepath.Join(dir, "worker.py"))
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // It then ends the processes that it started.
	return cmd, err
}

func (b *bench) python() measure {
	const async = ", async"
	plain, coroutines := spec{Workers: 4}, spec{Workers: 100, Async: true}
	return measure{
		name: "python", onRequest: true,
		about: "A backlog of Python jobs that do nothing, with the same number of processes running them in each system. " +
			"The clock starts after a tenth of the jobs, once the processes have loaded, and stops when the last result is stored.",
		columns: []string{colJobs, colRate},
		trials: []trial{
			b.inPython(pythonSystem, "", plain), b.inPython(procrastinateSystem, "", plain), b.inPython(celerySystem, "", plain),
			b.inPython(pythonSystem, async, coroutines), b.inPython(procrastinateSystem, async, coroutines),
		},
		targets: []target{
			{column: colRate, of: "Sluice", against: "Procrastinate", atLeast: 1.5},
			{column: colRate, of: "Sluice" + async, against: "Procrastinate" + async, atLeast: 1.5},
			{column: colRate, of: "Sluice", against: "Celery"},
		},
	}
}

func (b *bench) inPython(s *system, suffix string, config spec) trial {
	jobs := b.count(5000)
	if s == celerySystem {
		config.Seed = jobs
	}
	return trial{s.label + suffix, s, s.settings(config), func(ctx context.Context) (figures, error) {
		return b.in(ctx, s.backlog(jobs), func(db *database) (figures, error) {
			got := figures{colJobs: float64(jobs)}
			work := func(nodeURL string) error {
				config.Service = nodeURL
				return b.withCrew(ctx, s, db, config, 1, func(workers crew) (err error) {
					got[colRate], err = s.warmRate(ctx, db, workers, jobs)
					return err
				})
			}
			if s == pythonSystem {
				return got, withOpenNode(ctx, db, work)
			}
			return got, work("")
		})
	}}
}

// warmRate works off a backlog, and returns the jobs each second after its first tenth.
func (s *system) warmRate(ctx context.Context, db *database, workers crew, jobs int) (float64, error) {
	if err := workers.start(); err != nil {
		return 0, err
	}
	if err := workers.await(ctx, jobs/10); err != nil {
		return 0, err
	}
	early, err := workers.calls()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := s.finish(ctx, db, workers, jobs); err != nil {
		return 0, err
	}
	return float64(jobs-early) / time.Since(began).Seconds(), s.verify(ctx, db, workers, jobs, jobs)
}

// withOpenNode gives use the URL of a node in this process, which has no workers of its own.
func withOpenNode(ctx context.Context, db *database, use func(url string) error) error {
	node, err := sluice.New(db.Pool, sluice.Config{})
	if err != nil {
		return err
	}
	web := httptest.NewServer(sluiceserver.Handler(node, sluiceserver.Options{Open: true}))
	defer web.Close()
	ctx, stop := context.WithCancel(ctx)
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return node.Run(ctx) })
	select {
	case <-node.Started():
		err = use(web.URL)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	stop()
	return errors.Join(err, running.Wait())
}
