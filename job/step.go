package job

import (
	"context"
	"strconv"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// Step returns the result that is kept under name, or else runs fn and keeps its result as JSON. The result
// always comes back through JSON, so the first attempt sees what later ones will. An error of fn is returned and
// not kept, and the step may be tried again under its name.
//
// A crash after fn's effect and before its record repeats fn, so give a provider the job key.
// Steps may run in parallel. They do not nest, and cannot sleep or wait.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	var none T
	what := "the result of step " + strconv.Quote(name)
	run, kept, err := begin(ctx, name, journal.KindStep)
	if err != nil {
		return none, err
	} else if kept != nil {
		return decode[T](what, kept.Result)
	} else if err := stopped(ctx, run); err != nil {
		return none, err
	}

	value, err := fn(context.WithValue(ctx, inStep{}, name))
	if err != nil {
		free(run, name)
		return none, err
	}
	result, err := encode(what, value)
	if err == nil {
		result, err = run.Journal.RecordStep(ctx, name, result)
	}
	if err != nil {
		return none, note(run, err)
	}
	return decode[T](what, result)
}
