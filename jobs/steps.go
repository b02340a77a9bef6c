package jobs

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"
)

// Step is a row of the view sluice.steps: a step, sleep, wait or group of children. What is null there is zero here.
type Step struct {
	// Place counts a job's steps from 1.
	Place int    `json:"place"`
	Name  string `json:"name"`
	// Kind is step, sleep, signal or children.
	Kind string `json:"kind"`
	// Attempt is the one that first came to it.
	Attempt int `json:"attempt"`
	// Result is a step's, or the payload of the signal that a wait took.
	Result   json.RawMessage `json:"result,omitempty"`
	TimedOut bool            `json:"timed_out,omitempty"`
	// Signal is the one that a wait is for. A wait for any of several has Signals, and as its Signal the one that came.
	Signal  string   `json:"signal,omitempty"`
	Signals []string `json:"signals,omitempty"`
	// Children is the size of a group.
	Children  int       `json:"children,omitempty"`
	CreatedAt time.Time `json:"created_at"`
	// DueAt is when a sleep ends, or a wait times out.
	DueAt      time.Time `json:"due_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
}

// Steps returns a job's latest steps in order, up to limit. They are those of its open assignment, or of its last once it is final.
func (c *Client) Steps(ctx context.Context, id int64, limit int) ([]Step, error) {
	rows, _ := c.pool.Query(ctx, `
		select place, name, kind, attempt, result, timed_out, signal, signals, coalesce(children, 0),
		       created_at at time zone 'UTC', due_at at time zone 'UTC', finished_at at time zone 'UTC'
		from (select * from sluice.steps where job_id = $1 order by place desc limit $2) s order by place`, id, limit)
	steps, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (s Step, err error) {
		err = row.Scan(&s.Place, &s.Name, &s.Kind, &s.Attempt, document(&s.Result), &s.TimedOut, text(&s.Signal), &s.Signals, &s.Children,
			&s.CreatedAt, moment(&s.DueAt), moment(&s.FinishedAt))
		return s, err
	})
	return steps, explain("steps", err)
}
