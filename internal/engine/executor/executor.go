// Package executor makes every call to a backend, and alone turns a missed
// deadline into Expired.
//
// It decides from the cause of its own deadline, never from the type of an
// error: a function's inner context.DeadlineExceeded stays an error, and any
// error that our deadline caused is Expired. It also contains panics, applies a
// worker's jq mappings, and fails an output that could not be stored. It knows
// nothing of queues or SQL.
package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/internal/plumbing/expiry"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// ErrStopped is returned when the caller's context ended first, as on shutdown
// or cancellation. The attempt neither expired nor erred.
var ErrStopped = errors.New("the attempt was stopped")

// inquiryTimeout bounds a call that only asks about work: a poll, a recovery or an abandonment.
const inquiryTimeout = 30 * time.Second

// Executor runs one worker's attempts. It is safe for concurrent use.
type Executor struct {
	function      routing.Function
	input, output *mapping

	// Late, if set before the first call, is told of a reply that came after its
	// attempt had expired or been stopped.
	Late func(routing.Backend, routing.Task, routing.Reply)
	// AdvancedAt, if set before the first call, returns when an attempt last kept a new step or checkpoint, or the zero time.
	// Beside an error, the time is the latest that the node itself has seen.
	AdvancedAt func(context.Context, routing.Task) (time.Time, error)
	// Middleware, if set before the first call, runs around each Execute, the first outermost.
	Middleware []routing.Middleware
}

// New returns w's executor, or an error if one of its mappings does not compile.
func New(w routing.Worker) (*Executor, error) {
	input, err := compile("map_input", w.MapInput)
	if err != nil {
		return nil, err
	}
	output, err := compile("map_output", w.MapOutput)
	if err != nil {
		return nil, err
	}
	return &Executor{function: w.Function, input: input, output: output}, nil
}

// Execute makes one attempt on b. It returns once the attempt has gone for its
// timeout without progress, or when ctx ends, even if the backend does not.
func (e *Executor) Execute(ctx context.Context, b routing.Backend, task routing.Task) (routing.Reply, error) {
	reply, err := call(ctx, e.deadlineOf(&task), func(ctx context.Context) (routing.Reply, error) {
		return e.wrapped(ctx, b, task)
	}, func(reply routing.Reply) {
		if e.Late != nil {
			e.Late(b, task, reply)
		}
	})
	if errors.Is(err, expiry.ErrPassed) {
		return expired(task), nil
	}
	return reply, redactError(err, task)
}

func (e *Executor) attempt(ctx context.Context, b routing.Backend, task routing.Task) (routing.Reply, error) {
	mapped, err := e.mapInput(ctx, task)
	if broken, ok := errors.AsType[*mappingError](err); ok {
		return routing.Done{Outcome: outcome.Fail(broken.Error())}, nil
	} else if err != nil {
		return nil, err
	}
	reply, err := concluded(journal.Conduct(ctx, func(ctx context.Context) (routing.Reply, error) {
		return b.Execute(ctx, e.function, mapped)
	}))
	if err != nil {
		return nil, err
	}
	return e.finish(ctx, task, reply)
}

// Check looks in on awaited work. It polls b if b is a [routing.Watcher]; if
// that concludes nothing and the task was overdue, the work is abandoned and is
// Expired. The caller says what is overdue, since it has the database's clock.
// An error comes with a reply, unless it is [ErrStopped]: it says that a poll or
// an abandonment did not work, which changes nothing. A [routing.WorkError] has no reply either, and is the attempt's.
func (e *Executor) Check(ctx context.Context, b routing.Backend, task routing.Task, overdue bool) (routing.Reply, error) {
	var reply routing.Reply = routing.Pending{}
	var err error
	if watcher, ok := b.(routing.Watcher); ok {
		reply, err = inquire(ctx, patience(task, overdue), func(ctx context.Context) (routing.Reply, error) {
			reply, err := watcher.Poll(ctx, task)
			if err != nil {
				return nil, err
			}
			return e.finish(ctx, task, reply)
		})
		if errors.Is(err, ErrStopped) {
			return nil, err
		} else if _, ended := errors.AsType[*routing.WorkError](err); ended {
			return nil, redactError(err, task)
		} else if err != nil {
			reply = routing.Pending{PollAfter: max(outcome.RequestedDelay(err), pollAgain)}
		}
	}
	if latest, pending := reply.(routing.Pending); pending && overdue {
		work := task // A poll that gave no answer may still be reading task.
		work.Handle = cmp.Or(latest.Handle, task.Handle)
		return expired(task), errors.Join(err, abandon(ctx, b, work, lastLook))
	}
	return reply, err
}

const (
	// pollAgain is the least wait after a poll that did not work.
	pollAgain = 2 * time.Second
	// lastLook bounds each call that stands between a deadline and Expired.
	lastLook = 5 * time.Second
)

func patience(task routing.Task, overdue bool) time.Duration {
	if overdue {
		return lastLook
	}
	return min(inquiryTimeout, max(time.Until(task.Deadline), lastLook))
}

// Abandon tells b, if it is a [routing.Watcher], to stop awaited work: for a [routing.Finder], the work that it finds.
func Abandon(ctx context.Context, b routing.Backend, task routing.Task) error {
	return abandon(ctx, b, task, inquiryTimeout)
}

func abandon(ctx context.Context, b routing.Backend, task routing.Task, limit time.Duration) error {
	watcher, ok := b.(routing.Watcher)
	if !ok {
		return nil
	}
	_, err := inquire(ctx, limit, func(ctx context.Context) (none struct{}, err error) {
		if finder, ok := b.(routing.Finder); ok {
			if task.Handle, err = finder.Find(ctx, task); err != nil || task.Handle == "" {
				return none, err
			}
		}
		return none, watcher.Abandon(ctx, task)
	})
	return err
}

// Release tells a backend that the end of awaited work has been stored.
func Release(ctx context.Context, releaser routing.Releaser, task routing.Task) error {
	_, err := inquire(ctx, inquiryTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, releaser.Release(ctx, task) })
	return err
}

// Recover gives an interruption to its owner, and returns the verdict.
func (e *Executor) Recover(ctx context.Context, owner routing.Backend, event routing.Interruption) (routing.Verdict, error) {
	return inquire(ctx, inquiryTimeout, func(ctx context.Context) (routing.Verdict, error) {
		task, err := e.mapInput(ctx, event.Task)
		if broken, ok := errors.AsType[*mappingError](err); ok {
			return routing.Done{Outcome: outcome.Fail(broken.Error())}, nil
		} else if err != nil {
			return nil, err
		}
		event.Task = task
		verdict, err := owner.Recover(ctx, event)
		if err != nil {
			return nil, err
		}
		if _, again := verdict.(routing.RunAgain); again {
			return verdict, nil
		}
		reply, _ := verdict.(routing.Reply)
		return e.finish(ctx, task, reply)
	})
}

// Conclude treats an outcome that an outside party reported exactly as one that Execute got.
func (e *Executor) Conclude(ctx context.Context, task routing.Task, reported outcome.Outcome) (routing.Reply, error) {
	reply, err := call(ctx, deadline{at: time.Now().Add(inquiryTimeout)}, func(ctx context.Context) (routing.Reply, error) {
		return e.finish(ctx, task, routing.Done{Outcome: reported})
	}, func(routing.Reply) {})
	if errors.Is(err, expiry.ErrPassed) {
		return routing.Done{Outcome: outcome.Expired{Reason: "map_output gave no result within " + inquiryTimeout.String()}}, nil
	}
	return reply, err
}

// finish makes a backend's reply fit to be settled.
func (e *Executor) finish(ctx context.Context, task routing.Task, reply routing.Reply) (routing.Reply, error) {
	switch reply := reply.(type) {
	case routing.Pending:
		return reply, nil
	case routing.Done:
		if err := outcome.Validate(reply.Outcome); err != nil {
			return nil, err
		}
		o, err := redactOutcome(reply.Outcome, task)
		if err == nil {
			o, err = e.mapOutput(ctx, o, task.MaxOutput)
		}
		if err != nil {
			return nil, err
		}
		return routing.Done{Outcome: o}, nil
	default:
		return nil, fmt.Errorf("the backend returned %T and no error: return routing.Done or routing.Pending by value", reply)
	}
}
