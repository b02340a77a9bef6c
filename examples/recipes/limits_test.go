package recipes_test

import (
	"context"
	"fmt"
	"net/url"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/examples/recipes"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// run keeps a node going until the test ends, so that jobs can be seen while they wait.
func (w *world) run() {
	config := w.Config()
	config.ShutdownGrace = time.Millisecond
	node, err := sluice.New(w.Pool, config)
	w.must(err)
	stopped := make(chan error, 1)
	go func() { stopped <- node.Run(w.t.Context()) }()
	select {
	case <-node.Started():
		w.t.Cleanup(func() { <-stopped })
	case err := <-stopped:
		w.t.Fatal(err)
	}
}

func (w *world) must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// awaitJobs waits until the jobs of a capability stand so, by the key of their first limit.
func (w *world) awaitJobs(capability, want string) {
	w.t.Helper()
	pgtest.Eventually(w.t, "the jobs to be "+want, func() bool {
		return want == pgtest.Value[string](w.t, w.Pool, `
			select string_agg(concat_ws(' ', key, n, state), ', ' order by key, state)
			from (select limits -> 0 ->> 'key' as key, state::text, count(*) as n from sluice.jobs where capability = $1 group by 1, 2) s`, capability)
	})
}

func TestCustomersQuotasCountTrueCostsAndPauseAlone(t *testing.T) {
	w := newWorld(t)
	w.Model = func(_ context.Context, q recipes.Question) (string, int, error) {
		w.call(q.Customer)
		switch q.Customer {
		case "throttled":
			return "", 0, &recipes.ThrottledError{RetryAfter: time.Hour}
		case "wordy":
			return "at length", 4000, nil
		}
		return "yes", 10, nil
	}
	submit := func(customer string, n int) {
		for range n {
			_, err := w.Submit(t.Context(), recipes.Question{Customer: customer, Text: "Why?"})
			w.must(err)
		}
	}
	w.run()
	submit("throttled", 1)
	pgtest.Eventually(t, "the key to be paused", func() bool {
		return pgtest.Value[bool](t, w.Pool, `
			select exists (select from sluice.limits where (name, key) = ('llm-requests', 'throttled') and paused_until > now() + '59 minutes')`)
	})
	submit("throttled", 5)
	submit("wordy", 5)
	// By their estimates, two of these would fit in a minute.
	submit("terse", 10)
	pgtest.Eventually(t, "the answers", func() bool {
		return pgtest.Value[int](t, w.Pool, `select count(*) from sluice.jobs where state = 'succeeded'`) >= 12
	})
	w.wantRow(`select sum(attempts) filter (where tenant = 'throttled'), sum(attempts) filter (where tenant = 'wordy'),
	                  sum(attempts) filter (where tenant = 'terse') from sluice.jobs`, "(1,2,10)")
}

func TestTiersAndHostsBoundWhatRunsAtOnce(t *testing.T) {
	w := newWorld(t)
	finish := make(chan struct{})
	w.Export = func(ctx context.Context, _ string) (struct{}, error) {
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return struct{}{}, ctx.Err()
	}
	w.Fetch = w.Export
	w.run()

	for i := range 10 {
		_, err := w.StartExport(t.Context(), []string{"acme", "zeta"}[i%2])
		w.must(err)
	}
	w.awaitJobs("export", "acme 4 held, acme 1 running, zeta 4 held, zeta 1 running")
	w.must(w.SetTier(t.Context(), "acme", "team"))
	w.awaitJobs("export", "acme 2 held, acme 3 running, zeta 4 held, zeta 1 running")

	for i, host := range []string{"a.example", "A.example", "a.example:8443", "a.example", "b.example"} {
		_, err := w.Visit(t.Context(), &url.URL{Scheme: "https", Host: host, Path: fmt.Sprint("/", i)})
		w.must(err)
	}
	w.awaitJobs("crawl", "a.example 2 held, a.example 2 running, b.example 1 running")

	w.must(w.SetTier(t.Context(), "acme", "free"))
	w.wantRow(`select concurrency, in_use from sluice.limits where (name, key) = ('exports', 'acme')`, "(1,3)")
	close(finish)
	w.awaitJobs("export", "acme 5 succeeded, zeta 5 succeeded")
	w.awaitJobs("crawl", "a.example 4 succeeded, b.example 1 succeeded")
}
