package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// PullBackend names the backend of every pull worker, as sluice.pull_backend does.
const PullBackend = "sluice:pull"

// PullTerms are what only a pull worker's terms have.
type PullTerms struct {
	// Digest stands for all of the worker's settings, and so for its registration.
	Digest    string        `json:"digest"`
	Heartbeat time.Duration `json:"heartbeat"`
	// OutageWait is its outage.wait, for whichever node gets its result.
	OutageWait time.Duration `json:"outage_wait"`
	// Caller stands for the token whose share of the registrations this one takes.
	Caller string `json:"caller,omitempty"`
	// Confined says that the token is confined to some tenants, so that its attempts say nothing of the worker to others.
	Confined bool `json:"confined,omitempty"`
}

// PullWorker is a catalogued pull worker, present or absent.
type PullWorker struct {
	Capabilities []string
	// Digests are those of its registrations.
	Digests  []string
	FollowUp string
	// Limited says that one of its registrations has a limit.
	Limited bool
}

// Admission is the answer to a pull worker's registration. sluice.register_pull_worker describes the values.
type Admission string

// The answers.
const (
	Registered Admission = "registered"
	Configured Admission = "configured"
	Full       Admission = "full"
)

// Confinement is what a pull worker's token says of the reach of its attempts.
type Confinement struct {
	// Capabilities and Tenants are those that the token lists.
	Capabilities, Tenants []string
	// Enqueues says that it may enqueue for every capability.
	Enqueues bool
}

// PullDeclared is what a pull worker declares beside its own settings.
type PullDeclared struct {
	// Terms are those of the capabilities that have their own.
	Terms     map[string]Terms
	Schedules []schedule.Schedule
}

// definition is a pull worker's schedule, as columns of sluice.timetable.
type definition struct {
	Name       string           `json:"name"`
	Tenant     string           `json:"tenant"`
	Capability string           `json:"capability"`
	Input      any              `json:"input,omitempty"`
	Priority   int              `json:"priority,omitempty"`
	Cron       string           `json:"cron,omitempty"`
	Every      string           `json:"every,omitempty"`
	Zone       string           `json:"zone,omitempty"`
	StartAt    time.Time        `json:"start_at,omitzero"`
	EndAt      time.Time        `json:"end_at,omitzero"`
	Misfire    schedule.Misfire `json:"misfire,omitempty"`
	Overlap    schedule.Overlap `json:"overlap,omitempty"`
	Limits     []jobs.Limit     `json:"limits,omitempty"`
	Tags       jobs.Tags        `json:"tags,omitempty"`

	SucceedWithin string `json:"succeed_within,omitempty"`
	OnMiss        string `json:"on_miss,omitempty"`
	Timeout       string `json:"timeout,omitempty"`
}

func (d PullDeclared) definitions() []definition {
	all := make([]definition, len(d.Schedules))
	for i, s := range d.Schedules {
		all[i] = definition{
			Name: s.Name, Tenant: s.Tenant, Capability: s.Capability, Input: s.Input, Priority: s.Priority, Cron: s.Cron, Zone: s.Zone,
			StartAt: s.StartAt.UTC(), EndAt: s.EndAt.UTC(), Misfire: s.Misfire, Overlap: s.Overlap, Limits: s.Limits, Tags: s.Tags,
			Every: intervalIfSet(s.Every), SucceedWithin: intervalIfSet(s.SucceedWithin), OnMiss: s.OnMiss, Timeout: intervalIfSet(s.Timeout),
		}
	}
	return all
}

func intervalIfSet(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return journal.Interval(d)
}

// RegisterPullWorker publishes what a pull worker serves, until it has not been heard of for a lease.
func (s *Store) RegisterPullWorker(ctx context.Context, serves []Serving, lease time.Duration, c Confinement, d PullDeclared) (Admission, error) {
	return value[Admission](ctx, s, CallTimeout,
		`select sluice.register_pull_worker(
			$1::text::jsonb, $2::bigint * interval '1 microsecond', nullif($3::text[], '{}'), nullif($4::text[], '{}'), $5, $6::text::jsonb, $7::text::jsonb)`,
		encode(serves), lease.Microseconds(), c.Capabilities, c.Tenants, c.Enqueues, encode(d.Terms), encode(d.definitions()))
}

// PullLoad is how many attempts a pull worker has, and how many more it asks other nodes for.
type PullLoad struct{ Running, Room int }

// RenewPullWorkers renews the registrations on the terms that a process has heard claims for, and those whose attempts
// have been heard of. It publishes the room that workers have at that process, and returns the load of the wanted ones.
func (s *Store) RenewPullWorkers(ctx context.Context, process int32, heard []Terms, rooms map[string]int, wanted []string) (_ map[string]PullLoad, err error) {
	ids := make([]int32, len(heard))
	for i, terms := range heard {
		if ids[i], err = s.termsID(ctx, terms); err != nil {
			return nil, err
		}
	}
	return value[map[string]PullLoad](ctx, s, CallTimeout, `select sluice.renew_pull_workers($1, $2::integer[], $3::text::jsonb, $4::text[])`,
		process, ids, encode(rooms), wanted)
}

// A PullInstance is a process of a pull worker, with the attempts that it has lately been given.
type PullInstance struct {
	Worker  string  `json:"worker"`
	Name    string  `json:"name"`
	Tickets []int64 `json:"tickets"`
}

// NoteInstances records that they have been seen.
func (s *Store) NoteInstances(ctx context.Context, seen []PullInstance) error {
	_, err := value[bool](ctx, s, CallTimeout, `select true from sluice.note_instances($1::text::jsonb)`, encode(seen))
	return err
}

// SweepPulled deals with a page of the pulled attempts that have fallen due within a period, or with zero ever.
func (s *Store) SweepPulled(ctx context.Context, process int32, patience, within time.Duration) (more bool, err error) {
	return value[bool](ctx, s, CallTimeout,
		`select sluice.sweep_pulled($1, $2::bigint * interval '1 microsecond', nullif($3::bigint, 0) * interval '1 microsecond')`,
		process, patience.Microseconds(), within.Microseconds())
}

// StartPulled is [Store.Start] for a pull worker. It leaves a large input unread, and begins no try after patience.
// A try that is under way is waited for: if it committed unseen, nobody would have the attempt until its heartbeat had passed.
func (s *Store) StartPulled(ctx context.Context, r Runner, t *Ticket, patience time.Duration) (*Attempt, error) {
	trying, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return persist(trying, s, "recording starts", func(try context.Context) (*Attempt, error) {
		return s.tryStart(context.WithValue(ctx, laneKey{}, laneOf(try)), r, t)
	})
}

// HandBack interrupts pulled attempts at no cost to their jobs. It outlasts locks and outages.
func (s *Store) HandBack(ctx context.Context, tickets []int64, why string) error {
	_, err := persist(ctx, s, "handing attempts back", func(ctx context.Context) ([]int64, error) {
		locked, err := value[[]int64](ctx, s, CallTimeout, `select sluice.hand_back($1::bigint[], $2)`, tickets, why)
		if len(locked) > 0 {
			return nil, errBusy
		}
		return nil, err
	})
	return err
}

// NoteAhead records that pulled attempts are to wait at their worker for a slot.
func (s *Store) NoteAhead(ctx context.Context, tickets []int64) error {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	_, err := s.Pool.Exec(ctx, `select sluice.note_ahead($1::bigint[])`, tickets)
	return err
}

// Pulled is a job's attempt that a pull worker has.
type Pulled struct {
	Ticket  Ticket
	Attempt Attempt
	// Elapsed is how long ago it started, by the database's clock.
	Elapsed time.Duration
}

// LoadPulled returns the attempt at a job that a pull worker has, without its input, or nil. Calls at one time share a query.
func (s *Store) LoadPulled(ctx context.Context, job int64) (*Pulled, error) {
	return s.pulled.do(ctx, job)
}

func (s *Store) loadPulled(ctx context.Context, jobs []int64) ([]*Pulled, error) {
	rows, err := s.Pool.Query(ctx, `
		select u.place, j.* from unnest($1::bigint[]) with ordinality u (id, place), lateral (
		    select j.id, j.ticket, j.priority, j.due_at, j.capability, j.tenant, j.tried, j.attempts, j.assignment, j.errors, j.secret, j.worker,
		           (extract(epoch from clock_timestamp() - j.started_at) * 1e9)::bigint, sluice.terms_with(j.terms, j.timeout)
		    from sluice.job j where j.id = u.id and j.state = 'running' and j.backend = sluice.pull_backend() offset 0) j`, jobs)
	if err != nil {
		return nil, err
	}
	var (
		found = make([]*Pulled, len(jobs))
		row   = Pulled{Ticket: Ticket{Step: StepRun}, Attempt: Attempt{Backend: PullBackend}}
		t, a  = &row.Ticket, &row.Attempt
		place int
		dueAt time.Time
		terms []byte
	)
	_, err = pgx.ForEachRow(rows, []any{
		&place, &t.Job, &t.ID, &t.Priority, &dueAt, &t.Capability, &t.Tenant, &t.Tried, &a.Number, &a.Assignment, &a.Errors, &a.secret, &a.Worker,
		(*int64)(&row.Elapsed), &terms,
	}, func() error {
		a.Job, t.DueAt = t.Job, dueAt.UnixMicro()
		found[place-1] = new(row)
		return json.Unmarshal(terms, &found[place-1].Attempt.Terms)
	})
	return found, err
}
