package store

import (
	"cmp"
	"context"
	"time"
)

// Step is what a ticket is for.
type Step string

// The steps.
const (
	StepRoute   Step = "route"   // choose a worker
	StepRun     Step = "run"     // make an attempt on the worker whose queue this is
	StepRecover Step = "recover" // give an interruption to its owner
	StepCheck   Step = "check"   // look for a report, poll, or expire
	StepAbandon Step = "abandon" // stop outside work that its job no longer waits for
	StepExpire  Step = "expire"  // end an assignment whose worker was retired
	StepJoin    Step = "join"    // join the line at a capability's limit
)

// Ticket carries a job to a node for one step. Its id is the job's fencing token.
type Ticket struct {
	ID       int64 `json:"-"`
	Priority int   `json:"-"`
	// DueAt is as in [Cursor].
	DueAt int64 `json:"-"`
	// Started is the attempt that the claim has started. If it has none, Queue is where the ticket was.
	Started *Attempt `json:"-"`
	Queue   string   `json:"-"`

	Job        int64    `json:"job"`
	Step       Step     `json:"step"`
	Capability string   `json:"capability"`
	Tenant     string   `json:"tenant"`
	Tried      []string `json:"tried"`
	// Assigned says that the job has started on this worker, and so belongs to it.
	Assigned bool `json:"assigned"`
	// Suspect says that several nodes in a row have died under the job.
	Suspect bool `json:"suspect"`
	// The rest describe the attempt whose work StepAbandon stops.
	Attempt    int       `json:"attempt"`
	Assignment int32     `json:"assignment"`
	Deadline   time.Time `json:"deadline"`
	Backend    string    `json:"backend"`
	Handle     string    `json:"handle"`
	// Key is its idempotency key, which could not be derived once the job is deleted.
	Key string `json:"key"`
	// Tries counts the requests to stop it that did not work.
	Tries int `json:"tries"`
}

// Compare orders tickets as their queue does.
func (t *Ticket) Compare(other *Ticket) int {
	return cmp.Or(cmp.Compare(t.Priority, other.Priority), cmp.Compare(t.DueAt, other.DueAt), cmp.Compare(t.ID, other.ID))
}

// Starts reports whether the ticket's step is to start an attempt.
func (t *Ticket) Starts() bool { return t.Step == StepRoute || t.Step == StepRun }

// The queue that every node takes from, and the topics of notifications that name no queue.
const (
	CommonQueue    = "common"
	TopicHeld      = "held"
	TopicCatalogue = "catalogue"
)

// Queues are the queues that go with a name: Route if it is a capability's, Run and FollowUp if it is a worker's.
type Queues struct{ Route, Run, FollowUp string }

// Queues returns the queues of each name.
func (s *Store) Queues(ctx context.Context, names []string) (map[string]Queues, error) {
	return value[map[string]Queues](ctx, s, CallTimeout, `
		select coalesce(jsonb_object_agg(name, jsonb_build_object(
			'route', sluice.queue('route', name), 'run', sluice.queue('run', name), 'followUp', sluice.queue('tend', name))), '{}')
		from unnest($1::text[]) name`, names)
}

// Discard spends a claimed ticket that no job points to.
func (s *Store) Discard(ctx context.Context, t *Ticket) error {
	_, err := persist(ctx, s, "discarding tickets", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.exec(ctx, `select sluice.end_lone_claim($1, null)`, t.ID)
	})
	return err
}

// PutBackAlone has the step of a ticket that no job points to taken again after a pause, by any node.
func (s *Store) PutBackAlone(ctx context.Context, t *Ticket, pause time.Duration) error {
	return s.exec(ctx, `select sluice.end_lone_claim($1, $2::bigint * interval '1 microsecond', jsonb_build_object('tries', $3::integer))`,
		t.ID, pause.Microseconds(), t.Tries)
}

// AbandonLater stores a ticket of [StepAbandon] for a worker, which is due after a pause. It outlasts outages.
func (s *Store) AbandonLater(ctx context.Context, worker string, t Ticket, pause time.Duration) error {
	_, err := persist(ctx, s, "stopping outside work", func(ctx context.Context) (struct{}, error) {
		return struct{}{}, s.exec(ctx, `
			select sluice.add_ticket(sluice.next_ticket(), sluice.queue('tend', $1), 1, now() + $2::bigint * interval '1 microsecond',
			                         jsonb_strip_nulls($3::text::jsonb - 'assigned' - 'suspect'))`, worker, pause.Microseconds(), encode(t))
	})
	return err
}
