package store

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/jackc/pgx/v5/pgconn"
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
				if Unstorable(err) != (n == bad) || err == nil && out != n {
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
