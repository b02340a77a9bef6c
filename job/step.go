package job

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/sluice/sluice/internal/plumbing/journal"
)

// Step returns the result that is kept under name, or else runs fn and keeps its result as JSON. The result
// always comes back through JSON, so the first attempt sees what later ones will. An error of fn is returned and
// not kept, and the step may be tried again under its name.
//
// A crash after fn's effect and before its record repeats fn, so give a provider the step's [Key].
// A result that cannot be encoded or stored makes the attempt Failed.
//
// Steps may run in parallel, and one that is under way is kept before another goroutine's sleep or wait suspends the job.
// They do not nest, and cannot sleep or wait.
func Step[T any](ctx context.Context, name string, fn func(context.Context) (T, error)) (T, error) {
	var none T
	what := "the result of step " + strconv.Quote(name)
	run, kept, err := begin(ctx, name, journal.KindStep)
	if err != nil {
		return none, err
	} else if kept != nil {
		return decode[T](run, what, kept.Result)
	} else if err := ctx.Err(); err != nil {
		return none, err
	}

	var result json.RawMessage
	err = run.Work(func() error {
		value, err := fn(context.WithValue(ctx, inStep{}, name))
		if err != nil {
			free(run, name)
			if ctx.Err() == nil {
				Logger(ctx).ErrorContext(ctx, fmt.Sprintf("step %q failed: %v", name, err))
			}
			return err
		}
		if result, err = encode(what, value); err == nil {
			result, err = run.Journal.RecordStep(ctx, name, result)
		}
		return run.Fail(err)
	})
	if err != nil {
		return none, err
	}
	return decode[T](run, what, result)
}
