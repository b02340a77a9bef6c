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
	// Every is the pause between rounds.
	Every time.Duration
	// Spread, if set, makes each pause longer or shorter by a random part of it.
	Spread time.Duration
	// Early, if set, cuts a pause short.
	Early Signal
	// Do is one round. When it reports more, the next follows at once.
	Do func(ctx context.Context) (more bool, err error)
}

// Run logs the first error of a run of them, one a minute after that, and the return to health.
func (l Loop) Run(ctx context.Context, logger *slog.Logger) {
	var logged time.Time
	for {
		more, err := l.Do(ctx)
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
		select {
		case <-ctx.Done():
			return
		case <-l.Early:
		case <-time.After(l.Every - l.Spread + rand.N(2*l.Spread+1)):
		}
	}
}
