package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"time"
)

// A system is a job queue under measurement. Its jobs do nothing but count themselves.
type system struct {
	// key is its name in --systems, and label its name in tables.
	key, label string
	// command returns the program that works its jobs, which speaks the protocol of [serve].
	command func(context.Context) (*exec.Cmd, error)
	// tuning, if set, returns the settings that a program in peers/ is given.
	tuning func(spec) json.RawMessage
	// install creates its schema.
	install func(context.Context, *system, *database) error
	// seed adds n jobs that are due.
	seed func(ctx context.Context, s *system, db *database, n int) error
	// batch adds jobs as an application would. Only the systems that are measured with producers have one.
	batch batcher
	// unfinished asks cheaply whether some job has no stored result yet.
	unfinished string
	// succeeded counts the jobs stored as a success. It is empty for a system that
	// deletes them, and there unfinished finds a failed job as well.
	succeeded string
	// settings says how it is set up for a spec.
	settings func(spec) string
}

var systems = []*system{sluiceSystem, riverSystem, dbosSystem, graphileSystem, quartzSystem, storeSystem, pythonSystem, procrastinateSystem, celerySystem}

// self is the command of the systems that are written in Go.
func self(ctx context.Context) (*exec.Cmd, error) {
	program, err := os.Executable()
	return exec.CommandContext(ctx, program), err
}

// empty is the schema alone.
func (s *system) empty() fixture {
	return fixture{s.key, func(ctx context.Context, db *database) error { return s.install(ctx, s, db) }}
}

// backlog is the schema with n due jobs, vacuumed and with current statistics.
func (s *system) backlog(n int) fixture {
	return fixture{fmt.Sprint(s.key, " backlog ", n), func(ctx context.Context, db *database) error {
		if err := s.install(ctx, s, db); err != nil {
			return err
		}
		if err := s.seed(ctx, s, db, n); err != nil {
			return err
		}
		return db.exec(ctx, "vacuum analyze")
	}}
}

// finish waits until the workers have made calls calls and every result is stored.
// It leaves the database alone until the workers say that they are done.
func (s *system) finish(ctx context.Context, db *database, workers crew, calls int) error {
	if err := workers.await(ctx, calls); err != nil {
		return err
	}
	return poll(ctx, func() (bool, error) {
		unfinished, err := queryValue[bool](ctx, db, s.unfinished)
		return !unfinished, err
	})
}

// verify checks that the workers made exactly calls calls, and that jobs jobs are stored as a success.
func (s *system) verify(ctx context.Context, db *database, workers crew, calls, jobs int) error {
	made, err := workers.calls()
	if err != nil {
		return err
	}
	if made != calls {
		return fmt.Errorf("the workers were called %d times, and should have been %d times", made, calls)
	}
	if s.succeeded == "" {
		return nil
	}
	succeeded, err := queryValue[int](ctx, db, s.succeeded)
	if err == nil && succeeded != jobs {
		return fmt.Errorf("%d of %d jobs are stored as a success", succeeded, jobs)
	}
	return err
}

// poll asks until done says yes.
func poll(ctx context.Context, done func() (bool, error)) error {
	for {
		ok, err := done()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if ok || err != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// sleep waits for d, or until ctx ends.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(d):
		return nil
	}
}
