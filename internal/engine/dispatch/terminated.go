package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/executor"
)

// terminatedError is the error of a child process that was sent SIGTERM.
type terminatedError interface {
	error
	Terminated()
}

// ownSignalWithin is how long after its child a node may begin to drain, if one signal was for both.
const ownSignalWithin = 3 * time.Second

// stoppedWithNode returns [executor.ErrStopped] in place of the error of a child process that was
// terminated along with the node, as a service manager does it, so that its attempt is handed back.
func (d *Dispatcher) stoppedWithNode(ctx context.Context, err error) error {
	if _, terminated := errors.AsType[terminatedError](err); !terminated {
		return err
	}
	select {
	case <-d.draining:
	case <-ctx.Done():
	case <-time.After(ownSignalWithin):
		return err
	}
	return executor.ErrStopped
}
