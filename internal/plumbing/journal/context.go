package journal

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/jobs"
)

// Run is what package job remembers during one attempt. It is also the context that carries it.
type Run struct {
	context.Context //nolint:containedctx // It is a context, so that an attempt pays for one allocation.
	Journal         Journal
	// stop ends the context of the function.
	stop     context.CancelCauseFunc
	ended    atomic.Pointer[error]
	branches branches
	Costs    Costs

	// Mu guards the rest.
	Mu sync.Mutex
	// Kept is nil until it is needed.
	Kept *Kept
	// Used has the names that this attempt has taken, and Added counts those that Kept lacks.
	Used     map[string]Kind
	Added    int
	Progress jobs.Progress
}

type key struct{}

// With returns the context for one attempt.
func With(ctx context.Context, j Journal) context.Context { return &Run{Context: ctx, Journal: j} }

// From returns the attempt that ctx belongs to, or nil.
func From(ctx context.Context) *Run {
	run, _ := ctx.Value(key{}).(*Run)
	return run
}

// Value implements [context.Context].
func (r *Run) Value(k any) any {
	switch k.(type) {
	case key:
		return r
	case joblog.Key:
		return r.Journal
	}
	return r.Context.Value(k)
}
