package store

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// Action is what a decision does with a job.
type Action string

// The actions. sluice.apply carries them out.
const (
	Succeed Action = "succeed"  // end with Output
	Fault   Action = "fault"    // end with Reason
	Retry   Action = "retry"    // count an error, and try the same worker after Delay
	Wait    Action = "wait"     // the same, and count none
	Reroute Action = "reroute"  // end the assignment, and go to Worker or wait for one
	Restart Action = "restart"  // end the assignment, and be routed as if the worker had not tried
	Await   Action = "await"    // store Handle, and look again after Delay or at the Timeout
	Rerun   Action = "rerun"    // try the same worker, as the owner of an interruption asked
	Move    Action = "move"     // go to Worker, or with none be held as unserved
	PutBack Action = "put_back" // take the same step again after Delay, on any node
)

// Event is an entry for a job's history.
type Event struct {
	Type   string          `json:"type"`
	Reason string          `json:"reason,omitempty"`
	Detail json.RawMessage `json:"detail,omitempty"`
}

// Decision is how a step ends.
type Decision struct {
	Ticket *Ticket
	Action Action
	Events []Event

	Output         json.RawMessage
	Reason         string
	Worker, Handle string
	Delay, Timeout time.Duration
	// MissedAt is set for a Wait after a miss, and not for one on an attempt that is still in progress.
	MissedAt time.Time

	// Version is that of the catalogue that the decision depends on, if any.
	Version int64
	// Errors is how many earlier ones the decision has counted.
	Errors int
	// SawReport says that the decision answers the assignment's outside report.
	SawReport bool
}

func (d Decision) size() int {
	size := len(d.Output) + len(d.Handle)
	for _, e := range d.Events {
		size += len(e.Detail)
	}
	return size
}

// Status is the answer to a decision. Only Done changed anything.
type Status string

// The answers. sluice.settle describes them.
const (
	Done      Status = "done"
	Stale     Status = "stale"
	Cancelled Status = "cancelled"
	Reported  Status = "reported"
	Outdated  Status = "outdated"
	Advanced  Status = "advanced"
	busy      Status = "busy"
	// Unsure is Stale after a lost reply: the ticket may be gone because this very decision committed.
	Unsure Status = "unsure"
)

// Settle commits a decision with its events and the job's next ticket, or not at
// all. It outlasts locks and outages.
func (s *Store) Settle(ctx context.Context, d Decision) (Status, error) {
	lostReply := false
	status, err := persist(ctx, s, "recording results", func(ctx context.Context) (Status, error) {
		status, err := s.trySettle(ctx, &d)
		lostReply = lostReply || err != nil
		if status == busy {
			return status, errBusy
		}
		return status, err
	})
	if lostReply && status == Stale {
		return Unsure, err
	}
	return status, err
}

// trySettle takes a short cut for the commonest decision. Where that does nothing, the long way says why.
func (s *Store) trySettle(ctx context.Context, d *Decision) (Status, error) {
	if d.Action == Succeed && len(d.Events) == 0 && !d.SawReport {
		if done, err := s.successes.do(ctx, success{fence{d.Ticket.Job, d.Ticket.ID}, d.Output}); err != nil {
			return "", err
		} else if done {
			return Done, nil
		}
	}
	return s.decisions.do(ctx, *d)
}

type success struct {
	fence
	output json.RawMessage
}

func (s *Store) succeed(ctx context.Context, batch []success) ([]bool, error) {
	fences := newFences(len(batch))
	outputs := []byte{'{'}
	for i, d := range batch {
		if !fences.add(d.fence, i) || len(d.output) == 0 {
			continue
		}
		if len(outputs) > 1 {
			outputs = append(outputs, ',')
		}
		outputs = append(strconv.AppendInt(append(outputs, '"'), d.job, 10), `":`...)
		outputs = append(outputs, d.output...)
	}
	ended, err := value[[]int64](ctx, s, CallTimeout, `select sluice.succeed($1::bigint[], $2::bigint[], $3::text::jsonb)`,
		fences.jobs, fences.tickets, string(append(outputs, '}')))
	done := make([]bool, len(batch))
	for _, job := range ended {
		done[fences.place[job]] = true
	}
	return done, err
}

func (s *Store) settle(ctx context.Context, batch []Decision) ([]Status, error) {
	type wire struct {
		Job       int64           `json:"job"`
		Ticket    int64           `json:"ticket"`
		Action    Action          `json:"action"`
		Events    []Event         `json:"events,omitempty"`
		Output    json.RawMessage `json:"output,omitempty"`
		Reason    string          `json:"reason,omitempty"`
		Worker    string          `json:"worker,omitempty"`
		Handle    string          `json:"handle,omitempty"`
		Delay     int64           `json:"delay,omitempty"`
		Timeout   int64           `json:"timeout"`
		Version   int64           `json:"version,omitempty"`
		SawReport bool            `json:"saw_report,omitempty"`
		MissedAt  time.Time       `json:"missed_at,omitzero"`
		Errors    int             `json:"errors,omitempty"`
	}
	wires := make([]wire, len(batch))
	for i, d := range batch {
		events := slices.Clone(d.Events)
		for i := range events {
			events[i].Reason = text(events[i].Reason)
		}
		wires[i] = wire{
			d.Ticket.Job, d.Ticket.ID, d.Action, events, d.Output, text(d.Reason), d.Worker, d.Handle,
			d.Delay.Microseconds(), d.Timeout.Microseconds(), d.Version, d.SawReport, d.MissedAt.UTC(), d.Errors,
		}
	}
	rows, err := s.Pool.Query(ctx, `select sluice.settle($1, $2::text::jsonb)`, s.config.Node, encode(wires))
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowTo[Status])
}

// RecordStale adds to a job's history that a result came too late to count. If
// unsure, it does so only if the result is not there already. It locks the job, or the event could outlast an erasure.
func (s *Store) RecordStale(ctx context.Context, a *Attempt, late Event, unsure bool) error {
	record := func(detail json.RawMessage) error {
		_, err := persist(ctx, s, "recording late results", func(ctx context.Context) (struct{}, error) {
			return struct{}{}, s.exec(ctx, `
				insert into sluice.event (job_id, type, attempt, worker, backend, node, reason, detail)
				select j.id, 'stale', $2, $3, $4, $5, $6, nullif($7::text, '')::jsonb
				from sluice.any_job j
				where j.id = $1 and j.id = any(sluice.keep_jobs(array[j.id])) and sluice.yielded_as($1, $2::integer) is null and not exists (
					select from sluice.events e
					where e.job_id = $1 and e.attempt = $2::integer
					  and (e.type = 'stale' and e.reason = $6::text or $8::boolean and e.type = $9::text))`,
				a.Job, a.Number, a.Worker, a.Backend, s.config.Node,
				text("came too late: "+late.Type+suffix(late.Reason)), string(detail), unsure, late.Type)
		})
		return err
	}
	err := record(late.Detail)
	if sqlstate.BadData(err) {
		return record(nil)
	}
	return err
}

func suffix(reason string) string {
	if reason == "" {
		return ""
	}
	return ": " + reason
}
