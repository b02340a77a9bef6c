package githubactions_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sluice/sluice/backend/githubactions"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// limiter stands before a fake, and refuses what passes 900 points in any minute.
type limiter struct {
	fake *fake

	mu sync.Mutex
	// points holds the time of each point of the last minute.
	points  []time.Time
	refused int
}

func (l *limiter) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	cost := 1
	if r.Method == http.MethodPost {
		cost = 5
	}
	l.mu.Lock()
	for len(l.points) > 0 && time.Since(l.points[0]) >= time.Minute {
		l.points = l.points[1:]
	}
	handle := l.fake.ServeHTTP
	if len(l.points)+cost > 900 {
		l.refused++
		handle = refuse(http.StatusForbidden, "You have exceeded a secondary rate limit", "Retry-After", "60")
	} else {
		l.points = append(l.points, slices.Repeat([]time.Time{time.Now()}, cost)...)
	}
	l.mu.Unlock()
	handle(w, r)
}

func lasting(d time.Duration) workflow {
	return func(ctx context.Context, _ map[string]string) string {
		select {
		case <-time.After(d):
			return "success"
		case <-ctx.Done():
			return "cancelled"
		}
	}
}

// worker takes jobs through a backend as a node does, a hundred dispatches at a time.
type worker struct {
	t       *testing.T
	backend *githubactions.Backend
	timeout time.Duration
	slots   chan struct{}
	// sentAway counts the attempts that ended in a rate limit.
	sentAway atomic.Int32
}

func newWorker(t *testing.T, b *githubactions.Backend, timeout time.Duration) *worker {
	return &worker{t: t, backend: b, timeout: timeout, slots: make(chan struct{}, 100)}
}

func (w *worker) run() outcome.Kind {
	ctx, exec, job := w.t.Context(), new(executor.Executor), task(`{}`)
	var reply routing.Reply
	for reply == nil {
		w.slots <- struct{}{}
		job.Deadline = time.Now().Add(w.timeout)
		var err error
		reply, err = exec.Execute(ctx, w.backend, job)
		<-w.slots
		var unsent interface{ Unsent() }
		if err != nil && (outcome.ClassOf(err) != outcome.ClassThrottled || strings.Contains(err.Error(), "paced") != errors.As(err, &unsent)) {
			w.t.Errorf("the error %q would spend a retry", err)
			return ""
		} else if err != nil {
			w.sentAway.Add(1)
			job.Repeated = true
			<-time.After(outcome.RequestedDelay(err))
		}
	}
	for {
		switch r := reply.(type) {
		case routing.Done:
			return r.Outcome.Record().Kind
		case routing.Pending:
			if r.Handle != "" {
				job.Handle = r.Handle
			}
			<-time.After(min(r.PollAfter, time.Until(job.Deadline)))
		}
		reply, _ = exec.Check(ctx, w.backend, job, !time.Now().Before(job.Deadline))
	}
}

// runAll shares out jobs among workers, and wants each to end in that kind of outcome.
func runAll(t *testing.T, jobs int, want outcome.Kind, workers ...*worker) {
	t.Helper()
	var all sync.WaitGroup
	var wrong atomic.Int32
	for i := range jobs {
		all.Go(func() {
			if workers[i%len(workers)].run() != want {
				wrong.Add(1)
			}
		})
	}
	all.Wait()
	if wrong.Load() > 0 {
		t.Errorf("%d of %d jobs did not end as %s", wrong.Load(), jobs, want)
	}
}

func TestManyJobsAllRunWithinTheSecondaryLimit(t *testing.T) {
	for name, c := range map[string]struct {
		jobs, workers int
		timeout       time.Duration
		// sentAway says that the line for a turn is longer than a tenth of the timeout.
		sentAway bool
	}{
		"one worker":                 {600, 1, time.Hour, false},
		"two workers with one token": {200, 2, time.Hour, false},
		"a short timeout":            {200, 1, 80 * time.Second, true},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := inMemory(t, lasting(time.Minute))
				l := &limiter{fake: f}
				var workers []*worker
				for range c.workers {
					workers = append(workers, newWorker(t, f.node("a", l), c.timeout))
				}
				began := time.Now()
				runAll(t, c.jobs, outcome.KindSuccess, workers...)
				if took := time.Since(began); l.refused > 0 || len(f.started()) != c.jobs || took > 8*time.Minute {
					t.Errorf("GitHub refused %d requests and started %d runs, in %s", l.refused, len(f.started()), took)
				}
				if n := int(workers[0].sentAway.Load()); n > 0 != c.sentAway || n > 2*c.jobs {
					t.Errorf("jobs were sent away %d times", n)
				}
			})
		})
	}
}

func TestNodesThatShareATokenRunEveryJobOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, lasting(time.Minute))
		l := &limiter{fake: f}
		runAll(t, 300, outcome.KindSuccess,
			newWorker(t, f.node("a", l), time.Hour), newWorker(t, f.node("b", l), time.Hour), newWorker(t, f.node("c", l), time.Hour))
		if len(f.started()) != 300 {
			t.Errorf("GitHub refused %d requests and started %d runs", l.refused, len(f.started()))
		}
	})
}

func TestSecondaryLimitHalvesThePaceForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		b := f.node("a", f)
		// paceAfter spends the burst, and returns how far apart dispatches then are.
		paceAfter := func(pause time.Duration) time.Duration {
			<-time.After(pause)
			for range 20 {
				dispatched(t, b, `{}`)
			}
			began := time.Now()
			dispatched(t, b, `{}`)
			return time.Since(began)
		}
		full := paceAfter(0)
		f.next(refuse(http.StatusForbidden, "", "Retry-After", "60"))
		_, err := b.Execute(t.Context(), routing.None{}, task(`{}`))
		if slowed, regained := paceAfter(outcome.RequestedDelay(err)), paceAfter(15*time.Minute); slowed < full*3/2 || regained > full*11/10 {
			t.Errorf("dispatches were %s apart, then %s after the limit, and %s later", full, slowed, regained)
		}
	})
}

func TestRunsThatExpireTogetherAreAllCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		l := &limiter{fake: f}
		runAll(t, 100, outcome.KindExpired, newWorker(t, f.node("a", l), time.Minute))
		<-time.After(3 * time.Minute)
		if slices.ContainsFunc(f.started(), func(r *run) bool { return !r.ended() }) || l.refused > 0 {
			t.Errorf("a run goes on, or GitHub refused %d requests", l.refused)
		}
	})
}

func TestCancelsGoBeforeDispatchesAndDispatchesBeforePolls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		b := f.node("a", f)
		watched, unwanted := dispatched(t, b, `{}`), dispatched(t, b, `{}`)
		long := task(`{}`)
		long.Deadline = time.Now().Add(time.Hour)
		var all sync.WaitGroup
		for range 100 {
			all.Go(func() { _, _ = b.Execute(t.Context(), routing.None{}, long) })
		}
		synctest.Wait()

		began := time.Now()
		if err := b.Abandon(t.Context(), unwanted); err != nil || time.Since(began) > time.Second {
			t.Errorf("the cancellation took %s and gave the error %v", time.Since(began), err)
		}
		before := len(f.calls())
		for range 200 {
			wantPending(t, b, watched)
			<-time.After(50 * time.Millisecond)
		}
		var polls int
		for _, call := range f.calls()[before:] {
			if call.Method == http.MethodGet {
				polls++
			}
		}
		if dispatches := len(f.calls()) - before - polls; polls < 5 || polls > 11 || dispatches < 20 {
			t.Errorf("ten seconds had %d polls and %d dispatches, want about 10 and 22", polls, dispatches)
		}
		all.Wait()
	})
}

func TestEndOfTheQuotaIsKeptForWhatMattersMost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		remaining, reset := 500, time.Now().Add(30*time.Minute)
		b := f.node("a", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-RateLimit-Limit", "5000")
			w.Header().Set("X-RateLimit-Remaining", strconv.Itoa(remaining))
			w.Header().Set("X-RateLimit-Reset", strconv.FormatInt(reset.Unix(), 10))
			f.ServeHTTP(w, r)
		}))
		job := dispatched(t, b, `{}`)
		if _, err := b.Poll(t.Context(), job); outcome.RequestedDelay(err) != 30*time.Minute {
			t.Errorf("a poll with a tenth left gave the error %v, want a delay until the reset", err)
		}
		remaining = 250
		dispatched(t, b, `{}`)
		if _, err := b.Execute(t.Context(), routing.None{}, task(`{}`)); outcome.RequestedDelay(err) != 30*time.Minute {
			t.Errorf("a dispatch with a twentieth left gave the error %v, want a delay until the reset", err)
		}
		job.Deadline = time.Now()
		wantPending(t, b, job)
		if err := b.Abandon(t.Context(), job); err != nil || len(f.calls()) != 4 {
			t.Errorf("the cancellation gave the error %v, after %d calls in all", err, len(f.calls()))
		}
	})
}

func TestRunThatOutlastsItsCancellationIsForcedAfterTheGrace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		b := f.node("a", f)
		stubborn, obedient := dispatched(t, b, `{}`), dispatched(t, b, `{}`)
		f.started()[0].always = true
		for _, job := range []routing.Task{stubborn, stubborn, obedient} {
			if err := b.Abandon(t.Context(), job); err != nil {
				t.Fatal(err)
			}
		}
		if <-time.After(299 * time.Second); f.started()[0].ended() {
			t.Error("the run's always() jobs got no grace")
		}
		if <-time.After(2 * time.Second); !f.started()[0].ended() {
			t.Error("the run goes on")
		}
		forced := slices.DeleteFunc(slices.Clone(f.calls()), func(c call) bool { return !strings.HasSuffix(c.URL, "/force-cancel") })
		if len(forced) != 1 {
			t.Errorf("got the forced cancellations %+v, want one", forced)
		}
	})
}

func TestRunWhoseJobEndsDuringARateLimitIsCancelledAfterIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := inMemory(t, untilCancelled)
		b := f.node("a", f)
		job := dispatched(t, b, `{}`)
		f.next(refuse(http.StatusTooManyRequests, "", "Retry-After", "1800"))
		if err := b.Abandon(t.Context(), job); outcome.RequestedDelay(err) != 30*time.Minute {
			t.Errorf("got the error %v, want the rate limit", err)
		}
		if <-time.After(31 * time.Minute); !f.started()[0].ended() || len(f.calls()) != 3 {
			t.Errorf("the run goes on, or GitHub got %d calls in place of 3", len(f.calls()))
		}
	})
}
