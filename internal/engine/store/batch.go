package store

import (
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

const (
	batchBytes = 4 << 20
	// batchWriters is how many commits may be under way in a lane. Another begins only for a full batch.
	batchWriters = 2
	// overtakeAfter is how long a commit in the first lane keeps later calls waiting.
	overtakeAfter = time.Second
)

// lanes split a batch that times out. Each of its calls is tried again in the next lane, among
// fewer others, so a slow row soon has only itself to delay, and the first lane never sees it again.
var lanes = [...]struct {
	calls   int
	timeout time.Duration
}{{500, CallTimeout}, {32, time.Second}, {4, time.Second}, {1, CallTimeout}}

type laneKey struct{}

func laneOf(ctx context.Context) int {
	n, _ := ctx.Value(laneKey{}).(int)
	return n
}

func inNextLane(ctx context.Context) context.Context {
	if next := laneOf(ctx) + 1; next < len(lanes) {
		return context.WithValue(ctx, laneKey{}, next)
	}
	return ctx
}

// batcher is a group commit: calls that arrive while one batch is being written
// go together in the next. Nothing waits for company, so a lone call is written at once.
type batcher[In, Out any] struct {
	write func(context.Context, []In) ([]Out, error)
	size  func(In) int

	mu      sync.Mutex
	waiting [len(lanes)][]*call[In, Out]
	writers [len(lanes)]int
}

type call[In, Out any] struct {
	in   In
	out  Out
	err  error
	done chan struct{}
}

func newBatcher[In, Out any](write func(context.Context, []In) ([]Out, error), size func(In) int) *batcher[In, Out] {
	return &batcher[In, Out]{write: write, size: size}
}

// do returns once in's batch has committed. If ctx ends first, it may still commit.
func (b *batcher[In, Out]) do(ctx context.Context, in In) (Out, error) {
	c, lane := &call[In, Out]{in: in, done: make(chan struct{})}, laneOf(ctx)
	b.mu.Lock()
	b.waiting[lane] = append(b.waiting[lane], c)
	if b.writers[lane] == 0 || b.writers[lane] < batchWriters && len(b.waiting[lane]) >= lanes[lane].calls {
		b.writers[lane]++
		go b.drain(lane)
	}
	b.mu.Unlock()

	select {
	case <-c.done:
		return c.out, c.err
	case <-ctx.Done():
		var zero Out
		return zero, ctx.Err()
	}
}

// drain writes batches until none is waiting, or until one is so slow that another writer has taken its place.
func (b *batcher[In, Out]) drain(lane int) {
	for {
		// Tickets that were claimed together get the chance to be written together.
		runtime.Gosched()
		batch := b.take(lane)
		if len(batch) == 0 {
			return
		} else if lane > 0 {
			b.commit(lane, batch)
			continue
		}
		successor := time.AfterFunc(overtakeAfter, func() { b.drain(lane) })
		b.commit(lane, batch)
		if !successor.Stop() {
			return
		}
	}
}

func (b *batcher[In, Out]) take(lane int) []*call[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	waiting, n := b.waiting[lane], 0
	for bytes := 0; n < min(len(waiting), lanes[lane].calls) && bytes < batchBytes; n++ {
		bytes += b.size(waiting[n].in)
	}
	if b.waiting[lane] = waiting[n:]; n == 0 {
		b.waiting[lane] = nil
		b.writers[lane]--
	}
	return waiting[:n:n]
}

// commit halves a batch that the database refuses, so that a bad row fails alone.
func (b *batcher[In, Out]) commit(lane int, batch []*call[In, Out]) {
	ins := make([]In, len(batch))
	for i, c := range batch {
		ins[i] = c.in
	}
	ctx, cancel := context.WithTimeout(context.Background(), lanes[lane].timeout)
	outs, err := b.write(ctx, ins)
	cancel()
	if sqlstate.Of(err) != "" && !Transient(err) && len(batch) > 1 {
		b.commit(lane, batch[:len(batch)/2])
		b.commit(lane, batch[len(batch)/2:])
		return
	}
	for i, c := range batch {
		if c.err = err; err == nil {
			c.out = outs[i]
		}
		close(c.done)
	}
}
