package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// A Lane is the tickets of one queue and priority, in order of time and id, from a cursor on.
type Lane struct {
	Queue    string
	Priority int
	Cursor
}

// Cursor is a place in a lane.
type Cursor struct {
	// DueAt counts microseconds of the database's clock, from the Unix epoch.
	DueAt int64
	ID    int64
}

// Head lies before every ticket.
var Head = Cursor{DueAt: time.Date(-1000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()}

// Compare orders cursors as their tickets are.
func (c Cursor) Compare(other Cursor) int {
	return cmp.Or(cmp.Compare(c.DueAt, other.DueAt), cmp.Compare(c.ID, other.ID))
}

// ParseLane reads a notification's topic that says where in a lane tickets were added.
func ParseLane(topic string) (Lane, bool) {
	parts := strings.Split(topic, " ")
	if len(parts) != 3 {
		return Lane{}, false
	}
	priority, priorityErr := strconv.Atoi(parts[1])
	dueAt, timeErr := strconv.ParseInt(parts[2], 10, 64)
	return Lane{parts[0], priority, Cursor{DueAt: dueAt}}, priorityErr == nil && timeErr == nil
}

// laneColumns returns lanes as the SQL functions take them.
func laneColumns(lanes []Lane) (queues []string, priorities []int16, times []time.Time, ids []int64) {
	for _, l := range lanes {
		queues, priorities = append(queues, l.Queue), append(priorities, int16(l.Priority))
		times, ids = append(times, time.UnixMicro(l.DueAt).UTC()), append(ids, l.ID)
	}
	return queues, priorities, times, ids
}

// Starter says which jobs start in the claim that takes their tickets, and where.
type Starter struct {
	Runner
	// Tenants has, for each capability, those whose jobs go to the runner.
	Tenants map[string][]string
}

// Claimed is the answer to a claim.
type Claimed struct {
	// Tickets are in the order in which they were due.
	Tickets []*Ticket
	// Next has, for each lane, where to begin the next claim, and Due whether a ticket is due there.
	Next []Cursor
	Due  []bool
}

// Claim takes up to most due tickets from the lanes, in the order given. If the reply is lost, the sweep for lost
// claims takes the tickets back. If the database refuses, it claims again without starting any, so that a bad row fails alone.
func (s *Store) Claim(ctx context.Context, process int32, lanes []Lane, most int, starter *Starter) (Claimed, error) {
	claimed, err := s.claim(ctx, process, lanes, most, starter)
	if starter != nil && (sqlstate.Of(err) != "" || errors.Is(err, context.DeadlineExceeded)) {
		return s.claim(ctx, process, lanes, most, nil)
	}
	return claimed, err
}

func (s *Store) claim(ctx context.Context, process int32, lanes []Lane, most int, starter *Starter) (Claimed, error) {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	queues, priorities, times, ids := laneColumns(lanes)
	var (
		runner    Runner
		terms     int32
		startable = "{}"
		err       error
	)
	if starter != nil {
		runner, startable = starter.Runner, encode(starter.Tenants)
		if terms, err = s.termsID(ctx, runner.Terms); err != nil {
			return Claimed{}, err
		}
	}

	var (
		claimed Claimed
		batch   pgx.Batch
	)
	batch.Queue(`select `+attemptColumns+`, ticket, priority, due_at, capability, tenant, tried, queue, args
		from sluice.claim_tickets($1, $2::text[], $3::smallint[], $4::timestamptz[], $5::bigint[], $6, $7, $8, $9, $10::text::jsonb)`,
		process, queues, priorities, times, ids, most, runner.Worker, runner.Backend, terms, startable,
	).Query(func(rows pgx.Rows) (err error) {
		claimed.Tickets, err = scanTickets(rows, runner)
		return err
	})
	batch.Queue(`select due_at, id, due from sluice.next_cursors($1::text[], $2::smallint[], $3::timestamptz[], $4::bigint[])`,
		queues, priorities, times, ids,
	).Query(func(rows pgx.Rows) error {
		var (
			dueAt time.Time
			id    int64
			due   bool
		)
		_, err := pgx.ForEachRow(rows, []any{&dueAt, &id, &due}, func() error {
			claimed.Next, claimed.Due = append(claimed.Next, Cursor{dueAt.UnixMicro(), id}), append(claimed.Due, due)
			return nil
		})
		return err
	})
	// Nothing counts until both have committed.
	if err := connect.To(s.ClaimPool).SendBatch(ctx, &batch).Close(); err != nil {
		return Claimed{}, err
	}
	slices.SortFunc(claimed.Tickets, (*Ticket).Compare)
	return claimed, nil
}

func scanTickets(rows pgx.Rows, r Runner) (tickets []*Ticket, err error) {
	var (
		started = attemptRow{runner: r}
		row     Ticket
		dueAt   time.Time
		queue   *string
		args    []byte
	)
	columns := append(started.columns(), &row.ID, &row.Priority, &dueAt, &row.Capability, &row.Tenant, &row.Tried, &queue, &args)
	_, err = pgx.ForEachRow(rows, columns, func() (err error) {
		t := row
		t.DueAt = dueAt.UnixMicro()
		if args == nil {
			t.Started, err = started.attempt()
			t.Job, t.Step = started.Job, StepRun
		} else if t.Queue = *queue; json.Unmarshal(args, &t) != nil {
			return nil // It stays claimed, until the sweep for lost claims takes it back.
		}
		tickets = append(tickets, &t)
		return err
	})
	return tickets, err
}

// Claims returns the tickets that are claimed in a process's name, and forgets those that are spent.
func (s *Store) Claims(ctx context.Context, process int32) ([]int64, error) {
	for after := new(int64(0)); after != nil; {
		var err error
		if after, err = value[*int64](ctx, s, CallTimeout, `select sluice.prune_claims($1, $2)`, process, *after); err != nil {
			return nil, err
		}
	}
	return value[[]int64](ctx, s, CallTimeout, `select array(select ticket from sluice.claims where process = $1)`, process)
}
