package sluicetest

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

func (a *attempt) Sleep(_ context.Context, name string, d time.Duration, until time.Time) error {
	return a.do(func() error {
		s, err := a.open(name, journal.KindSleep)
		if err != nil {
			return err
		}
		if !until.IsZero() {
			d = time.Until(until) - a.slept
		}
		if s.due == never {
			s.due = a.slept + min(d, never-1-a.slept)
		}
		if s.due > a.slept {
			return journal.ErrWaiting
		}
		a.finish(s)
		return nil
	})
}

func (a *attempt) Snooze(_ context.Context, d time.Duration) error {
	return a.do(func() error {
		a.slept += max(d, 0)
		a.current, a.suspended = nil, true
		return journal.ErrSuspended
	})
}

func (a *attempt) WaitFor(_ context.Context, name string, signals []string, timeout time.Duration) (string, json.RawMessage, error) {
	var taken sentSignal
	err := a.do(func() error {
		s, err := a.open(name, journal.KindSignal, signals...)
		if err != nil {
			return err
		}
		i := slices.IndexFunc(a.signals, func(sent sentSignal) bool { return slices.Contains(signals, sent.name) })
		if i < 0 {
			return a.await(s, timeout)
		}
		taken, a.signals = a.signals[i], slices.Concat(a.signals[:i], a.signals[i+1:])
		s.Signal, s.Result = taken.name, taken.payload
		a.finish(s)
		return nil
	})
	return taken.name, taken.payload, err
}

func (a *attempt) Join(_ context.Context, name string, timeout time.Duration) error {
	return a.do(func() error {
		s, err := a.group(name)
		switch {
		case err != nil:
			return err
		case s.TimedOut:
			return journal.ErrTimedOut
		case s.finished == 0 && slices.ContainsFunc(s.children, func(c child) bool { return !c.State.Final() }):
			return a.await(s, timeout)
		}
		a.finish(s)
		return nil
	})
}

// await has a wait go on, unless the timeout is so short that the database would find it over at once.
func (a *attempt) await(s *step, timeout time.Duration) error {
	if timeout > 0 && timeout <= time.Microsecond {
		s.TimedOut = true
		a.finish(s)
		return journal.ErrTimedOut
	} else if timeout > 0 && s.due == never {
		s.due = a.slept + min(timeout, never-1-a.slept)
	}
	return journal.ErrWaiting
}

// Suspend skips to the end of a sleep if that is due first, as [Drain] does.
func (a *attempt) Suspend(_ context.Context, names []string) error {
	return a.do(func() error {
		var open []*step
		for _, name := range names {
			open = append(open, a.named[name])
		}
		slices.SortFunc(open, func(x, y *step) int { return cmp.Or(cmp.Compare(x.due, y.due), cmp.Compare(x.name, y.name)) })
		if first := open[0]; first.Kind == journal.KindSleep {
			a.slept = first.due
		} else {
			a.awaited = slices.DeleteFunc(open, func(s *step) bool { return s.Kind == journal.KindSleep })
		}
		a.current, a.suspended = nil, true
		return journal.ErrSuspended
	})
}
