// Package wiring gives package server the parts of a node that are not public.
package wiring

import (
	"log/slog"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/jobs"
)

// Parts are what a server needs of a node.
type Parts struct {
	// Pool is the one that the node was given, and Pooler says that it goes through a pooler.
	Pool    *pgxpool.Pool
	Pooler  bool
	Logger  *slog.Logger
	Tracing trace.TracerProvider
	Secrets secret.Set
	// Pull returns what serves pull workers at the moment, and Listen says that they can reach the node.
	Pull   func() *pull.Service
	Listen func()
	// Observe adds an observer of the node's results.
	Observe func(func(jobs.Result))
}

// Holder is embedded in a node. It adds nothing to the node's API, since only [Of] can open it.
type Holder struct{ parts Parts }

// Hold returns a holder of parts.
func Hold(parts Parts) Holder { return Holder{parts} }

func (h Holder) held() Parts { return h.parts }

// Of returns the parts of a node.
func Of(node interface{ held() Parts }) Parts { return node.held() }
