package jobs

import (
	"context"
	"encoding/json"
	"iter"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/watch"
)

// UpdateType says what an [Update] tells.
type UpdateType string

// The types of updates, named as the events of the stream over HTTP are.
const (
	UpdateProgress UpdateType = watch.Progress
	UpdateMessage  UpdateType = watch.Message
	UpdateEnd      UpdateType = watch.End
)

// An Update is an event of a job's stream.
type Update struct {
	// ID is what [Client.Watch] takes, to go on after this update.
	ID   string     `json:"id"`
	Type UpdateType `json:"event"`
	// Attempt never goes back within a stream.
	Attempt int `json:"attempt"`

	Progress Progress `json:"progress,omitzero"`
	// Data is what the job has emitted. It is null in a message that stands for as many as were Dropped.
	Data    json.RawMessage `json:"data,omitempty"`
	Dropped int64           `json:"dropped,omitempty"`
	// State is how the job has ended.
	State State `json:"state,omitempty"`
}

// Watch yields a job's messages, each once and in order, its latest progress whenever that changes, and last its end.
// After is the ID of the last update that was read, or empty to read from the start.
//
// All of a client's watches share one query at a time, and wait on while the database is out of reach.
// An error is the last thing yielded: [ErrNotFound] if the job is not kept, or ctx's own.
func (c *Client) Watch(ctx context.Context, id int64, after string) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		at := watch.Position{Job: id, After: after}
		if err := at.Check(); err != nil {
			yield(Update{}, invalidError{explain("watch", err)})
			return
		}
		for next := c.streams.Read; ; next = c.streams.Wait {
			events, err := next(ctx, at)
			if ctx.Err() != nil {
				yield(Update{}, ctx.Err())
				return
			} else if err != nil && !passes(err) {
				yield(Update{}, explain("watch", err))
				return
			}
			for _, event := range events {
				if event.Type == watch.End && event.ID == at.After {
					return
				}
				update, err := updateOf(id, event)
				if !yield(update, err) || err != nil || update.Type == UpdateEnd {
					return
				}
				at.After = event.ID
			}
		}
	}
}

func updateOf(id int64, event watch.Event) (Update, error) {
	if event.Type == watch.Gone {
		return Update{}, found(id, pgx.ErrNoRows)
	}
	update := Update{ID: event.ID, Type: UpdateType(event.Type)}
	err := json.Unmarshal(event.Data, &update)
	return update, explain("watch", err)
}

// A StreamToken reads one job's stream over HTTP, from any node and any site's page, and nothing else.
type StreamToken struct {
	Token     string    `json:"token"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Token returns a token for a job's stream, or [ErrNotFound]. It lasts from a second to 24 hours; zero means an hour.
func (c *Client) Token(ctx context.Context, id int64, expiresIn time.Duration) (StreamToken, error) {
	var t StreamToken
	err := c.pool.QueryRow(ctx, `select token, expires_at at time zone 'UTC' from sluice.job_token($1, make_interval(secs => nullif($2::float8, 0)))`,
		id, expiresIn.Seconds()).Scan(&t.Token, &t.ExpiresAt)
	return t, found(id, explain("token", err))
}
