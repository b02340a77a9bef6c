// Package loop repeats a node's background tasks.
package loop

import (
	"context"
	"log/slog"
	"math/rand/v2"
	"time"
)

// Signal wakes a loop early. Signals that come while it is busy count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been sent.
func NewSignal() Signal { return make(Signal, 1) }

// Send never blocks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Loop is a task that is repeated until its context ends.
type Loop struct {
	// Name says in the log what the task is.
	Name string
	// Every is the pause between rounds, which after a failure is a second at most.
	Every time.Duration
	// Spread, if set, makes each pause longer or shorter by a random part of it.
	Spread time.Duration
	// Pause, if set, gives the pause after a round that worked, in place of Every.
	Pause func() time.Duration
	// Thrifty stretches the pause after a slow round, up to 15 seconds, so that the task takes a twentieth of the time.
	// It is for sweeps, which walk over dead rows while an old snapshot lasts.
	Thrifty bool
	// Urgent, if set, says when work waits for a thrifty task, whose pause is then not stretched.
	Urgent func() bool
	// Early, if set, cuts a pause short.
	Early Signal
	// Optional says that no work waits for the task, so that its failure is no stall.
	Optional bool
	// Do is one round. When it reports more, the next follows at once.
	Do func(ctx context.Context) (more bool, err error)
}

// Run logs the first error of a run of them, one a minute after that, and the return to health.
// A task that keeps failing is among the stalls of ctx.
func (l Loop) Run(ctx context.Context, logger *slog.Logger) {
	var logged time.Time
	task := StallsOf(ctx).Task(l.Name)
	defer task.Done()
	for {
		began := time.Now()
		more, err := l.Do(ctx)
		if !l.Optional {
			task.Note(began, err)
		}
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && time.Since(logged) > time.Minute:
			logged = time.Now()
			logger.WarnContext(ctx, "a background task is failing, and will be tried again", "task", l.Name, "error", err)
		case err == nil && !logged.IsZero():
			logged = time.Time{}
			logger.InfoContext(ctx, "a background task works again", "task", l.Name)
		}
		if more && err == nil {
			continue
		}
		pause := l.Every
		if err != nil {
			pause = max(min(pause, time.Second), l.Spread)
		} else if l.Pause != nil {
			pause = l.Pause()
		} else if l.Thrifty && (l.Urgent == nil || !l.Urgent()) {
			pause = max(pause, min(20*time.Since(began), 15*time.Second))
		}
		select {
		case <-ctx.Done():
			return
		case <-l.Early:
		case <-time.After(Scaled(ctx, pause-l.Spread+rand.N(2*l.Spread+1))):
		}
	}
}
