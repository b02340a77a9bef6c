package store

import (
	"context"
	"time"
)

// Reach is how far a pulse searches for the lanes that have a ticket due.
type Reach string

// The reaches.
const (
	ReachNone   Reach = "none"
	ReachRecent Reach = "recent" // from the cursors on, and among the latest tickets
	ReachAll    Reach = "all"    // from the beginning of every lane
)

// Search is what a pulse is to search. Only [ReachRecent] needs more than its reach.
type Search struct {
	Reach       Reach
	Lanes       []Lane
	AfterTicket int64
}

// Pulse is what a node must know to keep moving when no notification arrives.
type Pulse struct {
	// Heads are the first due tickets that the search found in each lane. SearchTook is the database's time for it.
	Heads      []Lane
	SearchTook time.Duration
	// A ticket that the search could not see comes after LastTicket, or from one of the OpenTransactions.
	LastTicket       int64
	OpenTransactions []int64
	// Version is the catalogue's.
	Version int64
	// Release says that there may be held jobs to release.
	Release bool
	// Gone are the given tickets that are no longer their jobs'.
	Gone []int64
	// Workers has those that are not simply up.
	Workers map[string]WorkerState
}

// Pulse asks in one cheap statement. It reads the limits that nodes declare, and those of the given pull workers.
func (s *Store) Pulse(ctx context.Context, process int32, working []*Ticket, search Search, pullWorkers []string) (Pulse, error) {
	var (
		p             Pulse
		jobs, tickets []int64
	)
	for _, t := range working {
		if t.Step != StepAbandon {
			jobs, tickets = append(jobs, t.Job), append(tickets, t.ID)
		}
	}
	queues, priorities, times, ids := laneColumns(search.Lanes)
	err := s.row(ctx, CallTimeout/2, `
		select heads, search_took * 1000, last_ticket, open_transactions, version, release, gone, workers
		from sluice.read_pulse($1, $2::bigint[], $3::bigint[], $4, $5, $6::text[], $7::smallint[], $8::timestamptz[], $9::bigint[], $10::text[])`,
		[]any{process, jobs, tickets, string(search.Reach), search.AfterTicket, queues, priorities, times, ids, pullWorkers},
		&p.Heads, (*int64)(&p.SearchTook), &p.LastTicket, &p.OpenTransactions, &p.Version, &p.Release, &p.Gone, &p.Workers)
	return p, err
}
