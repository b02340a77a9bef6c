package pgtest

import (
	"context"
	"sync"
	"testing"

	"github.com/sluice/sluice/internal/engine/loop"
)

// Node is what [Run] needs of a node. The packages that a node is made of use this one in their tests, so it cannot import sluice.
type Node interface {
	Run(context.Context) error
	Started() <-chan struct{}
}

// hurried holds the tests that have called [Hurry].
var hurried sync.Map

// Hurry has the nodes that [Run] starts for t sweep, purge and report stalls five times as soon: see [loop.Hurry].
// It is for a test that waits on those, and says nothing of how long they take. For any other it only costs processor time.
func Hurry(t testing.TB) {
	hurried.Store(t, nil)
	t.Cleanup(func() { hurried.Delete(t) })
}

// Run returns once a node has started. The node runs until stop is called or the test ends.
func Run(t testing.TB, node Node) (stop func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	if _, ok := hurried.Load(t); ok {
		ctx = loop.Hurry(ctx)
	}
	ended := make(chan error, 1)
	go func() { ended <- node.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	select {
	case <-node.Started():
		t.Cleanup(stop)
	case err := <-ended:
		cancel()
		t.Fatal(err)
	}
	return stop
}
