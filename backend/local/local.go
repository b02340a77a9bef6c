// Package local is the backend that runs functions in the node's own process.
//
// It supports every capability, and can execute a function only when one of its
// handlers accepts it. [Func] makes a typed Go function and [SQL] a SQL
// statement; a [Handler] adds a type of your own.
package local

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Name is the name of the local backend.
const Name = "local"

// Handler runs the function types that it accepts.
type Handler interface {
	// Accepts reports whether the handler knows how to run fn.
	Accepts(fn routing.Function) bool
	// Run makes one attempt with a function that Accepts said yes to.
	Run(ctx context.Context, fn routing.Function, task routing.Task) (outcome.Outcome, error)
}

// New returns a backend that asks the given handlers in order, and then those
// for [Func] and [SQL].
func New(handlers ...Handler) routing.Backend {
	return append(append(chain{}, handlers...), funcHandler{}, sqlHandler{})
}

type chain []Handler

func (chain) Name() string { return Name }

func (chain) Supports(_, _ string) bool { return true }

func (c chain) CanExecute(fn routing.Function) bool { return c.handlerFor(fn) != nil }

func (c chain) handlerFor(fn routing.Function) Handler {
	for _, h := range c {
		if h.Accepts(fn) {
			return h
		}
	}
	return nil
}

func (c chain) Execute(ctx context.Context, fn routing.Function, task routing.Task) (routing.Reply, error) {
	h := c.handlerFor(fn)
	if h == nil {
		return nil, fmt.Errorf("no handler accepts a function of type %T", fn)
	}
	o, err := h.Run(ctx, fn, task)
	if err != nil {
		return nil, err
	}
	return routing.Done{Outcome: o}, nil
}

// Recover asks for another attempt: in-process work ends with its process.
func (chain) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}
