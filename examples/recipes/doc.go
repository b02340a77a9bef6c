// Package recipes is the code of the pages in docs/how-to. Copy what you need.
package recipes

import (
	"context"
	_ "embed"
	"iter"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
)

// Schema creates the application's tables.
//
//go:embed schema.sql
var Schema string

// App is an application whose tables are in the same database as Sluice's.
type App struct {
	Pool *pgxpool.Pool

	// Charge calls a payment provider, which charges once for each key.
	Charge func(ctx context.Context, key string, cents int) (chargeID string, err error)
	// ReadEmails returns up to limit addresses of a file, from offset on, and how many the file has.
	ReadEmails func(ctx context.Context, file string, offset, limit int) (emails []string, total int, err error)
	// Index stores a document in a search index.
	Index func(ctx context.Context, id int, text string) error
	// Notify sends a message to a team.
	Notify func(ctx context.Context, team, message string) error
	Shop   Shop
	// Model asks a language model, and says how many tokens that took.
	Model func(ctx context.Context, q Question) (answer string, tokens int, err error)
	// Compose has a language model write about a topic, a piece at a time.
	Compose func(ctx context.Context, topic string) iter.Seq2[string, error]
	// SluiceURL is where browsers reach a node.
	SluiceURL string
	// Export writes out a customer's data.
	Export func(ctx context.Context, customer string) (struct{}, error)
	// Fetch reads a page.
	Fetch func(ctx context.Context, page string) (struct{}, error)
}

// ThrottledError is a provider's 429.
type ThrottledError struct{ RetryAfter time.Duration }

func (e *ThrottledError) Error() string { return "too many requests: wait " + e.RetryAfter.String() }

// Shop is the warehouse and the till. Release and Refund do nothing for an order that is not reserved or charged.
type Shop struct {
	Reserve, Release, Charge, Refund, Ship func(ctx context.Context, order Order) (struct{}, error)
}
