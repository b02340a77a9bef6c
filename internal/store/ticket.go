package store

import "context"

// Step is what a ticket is for.
type Step string

// The steps.
const (
	StepRoute   Step = "route"   // choose a worker
	StepRun     Step = "run"     // make an attempt on the worker whose queue this is
	StepRecover Step = "recover" // give an interruption to its owner
	StepCheck   Step = "check"   // look for a report, poll, or expire
	StepAbandon Step = "abandon" // stop the outside work of a cancelled job
	StepExpire  Step = "expire"  // end an assignment whose worker was retired
	StepJoin    Step = "join"    // join the line at a capability's limit
)

// Ticket carries a job to a node for one step. Its id is the job's fencing token.
type Ticket struct {
	ID       int64 `json:"-"`
	Priority int   `json:"-"`

	Job        int64    `json:"job"`
	Step       Step     `json:"step"`
	Capability string   `json:"capability"`
	Tenant     string   `json:"tenant"`
	Tried      []string `json:"tried"`
	// Assigned says that the job has started on this worker, and so belongs to it.
	Assigned bool `json:"assigned"`
	// Suspect says that several nodes in a row have died under the job.
	Suspect bool `json:"suspect"`
	// Backend and Handle find the work that StepAbandon stops.
	Backend string `json:"backend"`
	Handle  string `json:"handle"`
}

// The queue that every node takes from, and the topics of notifications that name no queue.
const (
	CommonQueue    = "common"
	TopicHeld      = "held"
	TopicCatalogue = "catalogue"
)

// Queues are the queues that go with a name: Route if it is a capability's, Run and Tend if it is a worker's.
type Queues struct{ Route, Run, Tend string }

// Queues returns the queues of each name.
func (s *Store) Queues(ctx context.Context, names []string) (map[string]Queues, error) {
	return value[map[string]Queues](ctx, s, CallTimeout, `
		select coalesce(jsonb_object_agg(name, jsonb_build_object(
			'route', sluice.queue('route', name), 'run', sluice.queue('run', name), 'tend', sluice.queue('tend', name))), '{}')
		from unnest($1::text[]) name`, names)
}

// Discard deletes a ticket that no job points to.
func (s *Store) Discard(ctx context.Context, t *Ticket) error {
	_, err := persist(ctx, func() (struct{}, error) {
		return struct{}{}, s.exec(ctx, `select sluice.discard_tickets(array[$1::bigint])`, t.ID)
	})
	return err
}

// Pulse is what a node must know to keep moving when no notification arrives.
type Pulse struct {
	// Due are the queues that have a ticket due.
	Due []string
	// Version is the catalogue's.
	Version int64
	// Release says that there may be held jobs to release.
	Release bool
	// Gone are the given tickets that no longer exist.
	Gone []int64
}

// Pulse asks in one cheap statement.
func (s *Store) Pulse(ctx context.Context, working []int64) (Pulse, error) {
	var p Pulse
	err := s.row(ctx, CallTimeout/2, `select * from sluice.pulse($1::bigint[])`, []any{working}, &p.Due, &p.Version, &p.Release, &p.Gone)
	return p, err
}
