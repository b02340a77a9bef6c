package store

import (
	"context"
	"runtime"
	"sync"
)

const (
	batchCalls = 500
	batchBytes = 4 << 20
	// batchWriters is how many commits may be under way. Another begins only for a full batch.
	batchWriters = 2
)

// batcher is a group commit: calls that arrive while one batch is being written
// go together in the next. It has no timer, so a lone call is written at once.
type batcher[In, Out any] struct {
	write func(context.Context, []In) ([]Out, error)
	size  func(In) int

	mu      sync.Mutex
	waiting []*call[In, Out]
	writers int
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
	c := &call[In, Out]{in: in, done: make(chan struct{})}
	b.mu.Lock()
	b.waiting = append(b.waiting, c)
	if b.writers == 0 || b.writers < batchWriters && len(b.waiting) >= batchCalls {
		b.writers++
		go b.drain()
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

func (b *batcher[In, Out]) drain() {
	for {
		// Tickets that were claimed together get the chance to be written together.
		runtime.Gosched()
		batch := b.take()
		if len(batch) == 0 {
			return
		}
		b.commit(batch)
	}
}

func (b *batcher[In, Out]) take() []*call[In, Out] {
	b.mu.Lock()
	defer b.mu.Unlock()
	n := 0
	for bytes := 0; n < min(len(b.waiting), batchCalls) && bytes < batchBytes; n++ {
		bytes += b.size(b.waiting[n].in)
	}
	batch := b.waiting[:n:n]
	if b.waiting = b.waiting[n:]; n == 0 {
		b.waiting = nil
		b.writers--
	}
	return batch
}

// commit halves a batch that the database refuses, so that a bad row fails alone.
func (b *batcher[In, Out]) commit(batch []*call[In, Out]) {
	ins := make([]In, len(batch))
	for i, c := range batch {
		ins[i] = c.in
	}
	ctx, cancel := context.WithTimeout(context.Background(), CallTimeout)
	outs, err := b.write(ctx, ins)
	cancel()
	if err != nil && !Transient(err) && len(batch) > 1 {
		b.commit(batch[:len(batch)/2])
		b.commit(batch[len(batch)/2:])
		return
	}
	for i, c := range batch {
		if c.err = err; err == nil {
			c.out = outs[i]
		}
		close(c.done)
	}
}
