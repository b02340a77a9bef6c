package engine_test

import (
	"context"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// The budget is the process's, so this test must not be parallel with others while it holds all of it.
func TestLargeInputWaitsForRoomAndOthersPassIt(t *testing.T) {
	pool := pgtest.Pool(t)
	c := &cluster{jobs.NewClient(pool), t, pool}
	c.exec(`update sluice.setting set max_input_bytes = 2 << 20`)
	giveBack, err := memory.Inputs.Take(t.Context(), math.MaxInt64)
	must(t, err)
	giveBack = sync.OnceFunc(giveBack)
	defer giveBack()

	c.serve(worker("measures", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		return outcome.Succeed(len(task.Input)), nil
	}))
	large := c.add(jobs.Request{Input: strings.Repeat("x", 1<<20)})
	c.reach(large, jobs.Running, "")
	want(t, "the size of an input at the default limit", string(c.succeeds(c.add(jobs.Request{Input: strings.Repeat("x", 1<<20-2)})).Output), "1048576")
	want(t, "the large job's state", c.job(large).State, jobs.Running)

	giveBack()
	want(t, "the size of the large input", string(c.succeeds(large).Output), "1048578")
	// All of the room comes back with the end of the attempt.
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	done, err := memory.Inputs.Take(ctx, math.MaxInt64)
	must(t, err)
	done()
}

// asked is a backend that passes on the interruptions that it is asked about.
type asked struct {
	*outside
	about chan routing.Interruption
}

func (a asked) Recover(_ context.Context, event routing.Interruption) (routing.Verdict, error) {
	a.about <- event
	return routing.Done{Outcome: outcome.Success{}}, nil
}

func TestInterruptionComesWithAnInputOfAnySize(t *testing.T) {
	c := newCluster(t)
	o, w := newOutside("remote")
	o.execute = func(ctx context.Context, _ routing.Task) (routing.Reply, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	b := asked{o, make(chan routing.Interruption, 2)}
	stop := c.serveOutside(b, w)
	sizes := map[int64]int{}
	for _, size := range []int{10, 100_000} {
		sizes[c.add(jobs.Request{Input: strings.Repeat("x", size-2)})] = size
		receive(t, o.tasks)
	}
	stop()
	c.serveOutside(b, w)
	for range sizes {
		task := receive(t, b.about).Task
		want(t, "the size of the input", len(task.Input), sizes[task.JobID])
	}
}
