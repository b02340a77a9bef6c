package loop

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// Patience is how long a task may fail before it counts as stalled.
	Patience = 5 * time.Second
	// lapse is how long a failure that nobody tries to mend is remembered for. Lost claims come round well within it.
	lapse = 6 * time.Second
	// longestTry bounds how much longer a failure is remembered because its try was slow, as the next may be too.
	longestTry = time.Minute
	// longestError is how many characters of an error are shown.
	longestError = 300
)

// Stalls knows which of a node's tasks are failing, and since when. The zero value is ready, and a nil one forgets all.
type Stalls struct {
	mu      sync.Mutex
	failing map[*Task]failure
	hurry   hurry
}

type failure struct {
	since, last time.Time
	// expires is when an occasional task is no longer taken to be failing.
	expires time.Time
	err     error
}

// Task is something that is tried until it works. Many may have one name, and each fails by itself.
type Task struct {
	stalls *Stalls
	name   string
	lapses bool
}

// Task returns a task that, once it has failed, is failing until it is done. Name completes "the node is ...".
func (s *Stalls) Task(name string) *Task { return &Task{stalls: s, name: name} }

// Occasional returns a task whose next try may fall to another node, and which is failing only while it keeps failing here.
func (s *Stalls) Occasional(name string) *Task { return &Task{stalls: s, name: name, lapses: true} }

// Note records how a try went that began at the given time.
func (t *Task) Note(began time.Time, err error) {
	s := t.stalls
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil {
		delete(s.failing, t)
		return
	}
	f, failing := s.failing[t]
	if !failing || began.Before(f.since) || t.lapses && began.After(f.expires) {
		f.since = began
	}
	f.last, f.err = time.Now(), err
	if expires := f.last.Add(s.hurry.scaled(lapse) + min(f.last.Sub(began), longestTry)); expires.After(f.expires) {
		f.expires = expires
	}
	if s.failing == nil {
		s.failing = map[*Task]failure{}
	}
	s.failing[t] = f
}

// Done says that the task has worked, or is no longer tried.
func (t *Task) Done() { t.Note(time.Time{}, nil) }

// stalled returns the oldest failure under each name that has lasted too long.
func (s *Stalls) stalled() map[string]failure {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	oldest := map[string]failure{}
	for t, f := range s.failing {
		until := time.Now()
		if t.lapses {
			if until.After(f.expires) {
				continue
			}
			until = f.last
		}
		if other, found := oldest[t.name]; until.Sub(f.since) >= s.hurry.scaled(Patience) && (!found || f.since.Before(other.since)) {
			oldest[t.name] = f
		}
	}
	return oldest
}

// List returns each stalled task's name and error as one line, in order.
func (s *Stalls) List() []string {
	var list []string
	stalled := s.stalled()
	for _, name := range slices.Sorted(maps.Keys(stalled)) {
		message := []rune(strings.Join(strings.Fields(stalled[name].err.Error()), " "))
		list = append(list, name+": "+string(message[:min(len(message), longestError)]))
	}
	return list
}

// Reports returns the loop that logs each stall when it begins, once a minute while it lasts, and when it ends.
func (s *Stalls) Reports(logger *slog.Logger) Loop {
	logged := map[string]time.Time{}
	return Loop{Name: "reporting stalls", Every: 250 * time.Millisecond, Do: func(ctx context.Context) (bool, error) {
		stalled := s.stalled()
		for name, f := range stalled {
			if time.Since(logged[name]) > time.Minute {
				logged[name] = time.Now()
				logger.ErrorContext(ctx, "work is stalled, and the node is not ready", "task", name, "for", time.Since(f.since).Round(time.Second), "error", f.err)
			}
		}
		for name := range logged {
			if _, still := stalled[name]; !still {
				delete(logged, name)
				logger.InfoContext(ctx, "stalled work moves again", "task", name)
			}
		}
		return false, nil
	}}
}

type stallsKey struct{}

// WithStalls has every loop that runs under the context tell s how it fares.
func WithStalls(ctx context.Context, s *Stalls) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hurry = hurried(ctx)
	return context.WithValue(ctx, stallsKey{}, s)
}

// StallsOf returns what [WithStalls] put in ctx, or nil.
func StallsOf(ctx context.Context) *Stalls {
	s, _ := ctx.Value(stallsKey{}).(*Stalls)
	return s
}
