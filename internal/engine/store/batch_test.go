package store

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

func TestCallsDuringACommitShareTheNextAndABadOneFailsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const bad = 13
		var sizes []int
		first := make(chan struct{})
		b := newBatcher(func(_ context.Context, ins []int) ([]int, error) {
			<-first
			sizes = append(sizes, len(ins))
			if slices.Contains(ins, bad) {
				return nil, &pgconn.PgError{Code: "22003"}
			}
			return ins, nil
		}, func(int) int { return 0 })

		var calls sync.WaitGroup
		for n := range 21 {
			calls.Go(func() {
				out, err := b.do(t.Context(), n)
				if sqlstate.BadData(err) != (n == bad) || err == nil && out != n {
					t.Errorf("call %d: got %d, %v", n, out, err)
				}
			})
			synctest.Wait()
		}
		close(first)
		calls.Wait()
		if sizes[0] != 1 || sizes[1] != 20 {
			t.Errorf("batches of %v, want a lone call and then all of the rest", sizes)
		}
	})
}

func TestBatchThatTimesOutIsSplitAndHoldsUpNoLaterCall(t *testing.T) {
	for name, timeOut := range map[string]func(context.Context) error{
		"the node's deadline": func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"statement_timeout":   func(context.Context) error { <-time.After(time.Second / 2); return &pgconn.PgError{Code: "57014"} },
		"lock_timeout":        func(context.Context) error { <-time.After(time.Second / 2); return &pgconn.PgError{Code: "55P03"} },
	} {
		synctest.Test(t, func(t *testing.T) {
			const slow, calls = 213, 400
			first := make(chan struct{})
			b := newBatcher(func(ctx context.Context, ins []int) ([]int, error) {
				if <-first; slices.Contains(ins, slow) {
					return nil, timeOut(ctx)
				}
				return ins, nil
			}, func(int) int { return 0 })
			s := &Store{Stalls: &loop.Stalls{}}
			ctx, cancel := context.WithCancel(t.Context())
			var written atomic.Int32
			write := func(n int) {
				if _, err := persist(ctx, s, "writing", func(ctx context.Context) (int, error) { return b.do(ctx, n) }); err == nil {
					written.Add(1)
				}
			}
			for n := range calls {
				go write(n)
			}
			synctest.Wait()
			close(first)
			synctest.Wait()

			// The clock is the test's own.
			began := time.Now()
			if write(calls); time.Since(began) > overtakeAfter {
				t.Errorf("%s: a later call waited %v", name, time.Since(began))
			}
			<-time.After(9*time.Second - time.Since(began))
			if stalled := s.Stalls.List(); written.Load() != calls || len(stalled) != 1 {
				t.Errorf("%s: %d of %d are written, and the stalls are %q", name, written.Load(), calls, stalled)
			}
			cancel()
			<-time.After(CallTimeout)
		})
	}
}
