package store

import (
	"context"
	"encoding/json"

	"github.com/sluice/sluice/internal/engine/memory"
)

// Input reads a job's input, or returns [ErrGone]. A large one is measured first, waits for room
// in memory, and keeps that until ctx ends, so ctx must end with the attempt. It outlasts outages.
func (s *Store) Input(ctx context.Context, job int64) (json.RawMessage, error) {
	return s.document(ctx, memory.Inputs, `select input::text from sluice.any_job where id = $1`, job)
}

// document reads the text that query selects for a job. If that is large, it takes room first, and keeps it until ctx ends.
func (s *Store) document(ctx context.Context, room *memory.Budget, query string, job int64) (text []byte, err error) {
	var size int64
	err = s.read(ctx, func(ctx context.Context) error {
		return s.Pool.QueryRow(ctx, `
			select coalesce(octet_length(d.text), 0), case when octet_length(d.text) <= $2 then d.text end
			from (`+query+` offset 0) d (text)`, job, room.Small).Scan(&size, &text)
	})
	if err != nil || size <= room.Small {
		return text, err
	}
	if _, err := room.Take(memory.Hold(ctx), size); err != nil {
		return nil, err
	}
	err = s.read(ctx, func(ctx context.Context) error { return s.Pool.QueryRow(ctx, query, job).Scan(&text) })
	return text, err
}

// read runs a query whose result may be large, on one of the few connections that those may take. It outlasts outages.
func (s *Store) read(ctx context.Context, query func(context.Context) error) error {
	return s.limited(ctx, "reading inputs", query)
}

// limited is read for any query that must leave the pool to transitions.
func (s *Store) limited(ctx context.Context, doing string, query func(context.Context) error) error {
	_, err := persist(ctx, s, doing, func(ctx context.Context) (none struct{}, _ error) {
		select {
		case s.reading <- struct{}{}:
			defer func() { <-s.reading }()
		case <-ctx.Done():
			return none, ctx.Err()
		}
		ctx, cancel := context.WithTimeout(ctx, sweepTimeout)
		defer cancel()
		return none, goneIfMissing(query(ctx))
	})
	return err
}
