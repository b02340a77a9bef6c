// Package dial gives up on a connection before the attempt's deadline does. A host that has gone
// refuses nothing: it is silent. That is the worker's outage, and must not pass for the job's timeout.
package dial

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/plumbing/expiry"
)

const longest = 10 * time.Second

// Patience is how long work that ends with ctx waits for a connection.
func Patience(ctx context.Context) time.Duration {
	patience := longest
	if timeout, ok := expiry.Timeout(ctx); ok {
		patience = min(patience, timeout/4*3)
	}
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4*3)
	}
	return max(patience, time.Millisecond)
}
