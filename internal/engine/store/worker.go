package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

// WorkerState is how a worker stands that is paused, limited, avoided, missing or just back. Any other has the zero value.
type WorkerState struct {
	// Paused and Open each say that it takes no jobs: an operator has paused it, or its breaker is open.
	Paused, Open bool
	// Missing says that it has given no answer since its last miss, to anyone or to some tenant.
	Missing bool
	Probe   Probe
	// Held are the tenants whose jobs it does not take. TenantProbeAsked says that an operator wants them probed now.
	Held             Tenants
	TenantProbeAsked bool
	// AvoidFor is how much longer routing passes it over, or at most zero while it is on trial afterwards.
	// It is nil for a sound worker, and under an open breaker.
	AvoidFor *time.Duration
	// ClosedFor is the time since its breaker closed, if that was lately.
	ClosedFor *time.Duration
	// Room is how many more attempts its limit lets start, if it has one.
	Room *int
}

// Stopped reports whether the worker takes no jobs but probes.
func (s WorkerState) Stopped() bool { return s.Paused || s.Open }

// Tenants is a set, which the database sends as a list.
type Tenants map[string]bool

// UnmarshalJSON reads that list.
func (t *Tenants) UnmarshalJSON(data []byte) error {
	var names []string
	err := json.Unmarshal(data, &names)
	*t = make(Tenants, len(names))
	for _, name := range names {
		(*t)[name] = true
	}
	return err
}

// Probe is how probing stands for this process. sluice.probe_state describes the values.
type Probe string

// The states of probing.
const (
	ProbeQueued Probe = "queued"
	ProbeFresh  Probe = "fresh"
	ProbeDue    Probe = "due"
	ProbeEarly  Probe = "early"
)

// TakeProbeTurn reports whether it is now this process's turn to probe a worker. Sought is a job from SeekProbe, or zero.
func (s *Store) TakeProbeTurn(ctx context.Context, process int32, worker string, sought int64) (bool, error) {
	return value[bool](ctx, s, CallTimeout, `select sluice.take_probe_turn($1, $2, $3)`, process, worker, sought)
}

// A Place lies among the jobs that wait for a worker. The zero value is before them all, and follows the last.
type Place struct{ after *string }

// SeekProbe looks through the next page of the jobs that wait for a stopped worker.
// It returns one whose tenant has not missed, or zero.
func (s *Store) SeekProbe(ctx context.Context, process int32, worker string, at *Place) (job int64, err error) {
	err = s.row(ctx, CallTimeout, `select after::text, coalesce(job_id, 0) from sluice.seek_probe($1, $2, $3::text::jsonb)`,
		[]any{process, worker, at.after}, &at.after, &job)
	return job, err
}

// ProbeTenants lets one job through for each of a worker's held tenants, if an operator has asked for that.
func (s *Store) ProbeTenants(ctx context.Context, worker string) error {
	return s.exec(ctx, `select sluice.probe_tenants($1)`, worker)
}

// An Answer shows that a worker was there.
type Answer struct {
	// Began and Ended are the attempt's times. Steady, if set, is when the third latest answer came.
	Began, Ended, Steady time.Time
	// Accepted says that the worker only took the job, to report on it later.
	Accepted bool
	// Tenants has the latest answer to each, of those that this one sums up.
	Tenants map[string]Answer
}

// MarshalJSON gives the times as ages in microseconds, since only the database's clock counts.
func (a Answer) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Began    *int64            `json:"began"`
		Ended    *int64            `json:"ended"`
		Steady   *int64            `json:"steady,omitempty"`
		Accepted bool              `json:"accepted,omitempty"`
		Tenants  map[string]Answer `json:"tenants,omitempty"`
	}{age(a.Began), age(a.Ended), age(a.Steady), a.Accepted, a.Tenants})
}

func age(t time.Time) *int64 {
	if t.IsZero() {
		return nil
	}
	return new(time.Since(t).Microseconds())
}

// RecordAnswer ends the runs of misses of a worker and of the tenants that it has answered, and closes its breaker if the attempt began after that opened.
func (s *Store) RecordAnswer(ctx context.Context, worker string, a Answer) error {
	return s.exec(ctx, `select sluice.record_answer($1, $2::text::jsonb)`, worker, encode(a))
}

// Avoid has routing pass a worker over for a period. Zero says that it is sound again.
func (s *Store) Avoid(ctx context.Context, worker string, period time.Duration) error {
	return s.exec(ctx, `select sluice.avoid($1, nullif($2::bigint, 0) * interval '1 microsecond')`, worker, period.Microseconds())
}

// A Miss is an attempt that its worker did not answer.
type Miss struct {
	Worker, Tenant, Error string
	Job                   int64
	At                    time.Time
	// Wait is the worker's outage.wait.
	Wait time.Duration
	// RetryAfter is the delay that the worker asked for.
	RetryAfter time.Duration
	// Personal says that it refused the tenant's credentials or quota, and Late that it was reported after the worker had accepted the job.
	Personal, Late bool
	// Shared says that the worker has other tenants, and Confined that a caller which is confined to some had the attempt.
	Shared, Confined bool
	// Hung says that it passed its deadline, and Shed that the worker was answering others beside it.
	Hung, Shed bool
	// Answer is one that came before it, if that has not been recorded.
	Answer *Answer
}

// Outage is how a worker and a job stand after a miss.
type Outage struct {
	// At is the time of the miss, by the database's clock.
	At time.Time
	// Open says that the breaker is, and Opened that this miss opened it.
	Open, Opened bool
	// Held and NewlyHeld say the same of the hold on the job's tenant.
	Held, NewlyHeld bool
	// Lapsed says that either has lasted past outage.wait.
	Lapsed bool
	// Own says that the worker has answered other jobs meanwhile, so that the error is the job's own.
	Own bool
	// Probed says that an attempt which hung had begun under an open breaker or a hold.
	Probed bool
	// Waited is the time since the assignment's first miss.
	Waited time.Duration
}

// RecordMiss counts a miss towards its tenant's hold and the worker's breaker. It outlasts outages of the database.
func (s *Store) RecordMiss(ctx context.Context, m Miss) (Outage, error) {
	return persist(ctx, s, "recording workers' outages", func(ctx context.Context) (Outage, error) { return s.misses.do(ctx, m) })
}

func (s *Store) recordMisses(ctx context.Context, batch []Miss) ([]Outage, error) {
	type wire struct {
		Place      int     `json:"place"`
		Worker     string  `json:"worker"`
		Tenant     string  `json:"tenant"`
		Error      string  `json:"error"`
		Job        int64   `json:"job"`
		Ago        *int64  `json:"ago"`
		Wait       int64   `json:"wait"`
		RetryAfter int64   `json:"retry_after,omitempty"`
		Personal   bool    `json:"personal,omitempty"`
		Shared     bool    `json:"shared,omitempty"`
		Confined   bool    `json:"confined,omitempty"`
		Late       bool    `json:"late,omitempty"`
		Hung       bool    `json:"hung,omitempty"`
		Shed       bool    `json:"shed,omitempty"`
		Answer     *Answer `json:"answer,omitempty"`
	}
	wires := make([]wire, len(batch))
	for i, m := range batch {
		wires[i] = wire{
			i, m.Worker, m.Tenant, text(m.Error), m.Job, age(m.At), m.Wait.Microseconds(), m.RetryAfter.Microseconds(),
			m.Personal, m.Shared, m.Confined, m.Late, m.Hung, m.Shed, m.Answer,
		}
	}
	// Breakers are locked in order of name.
	slices.SortStableFunc(wires, func(a, b wire) int { return strings.Compare(a.Worker, b.Worker) })
	return value[[]Outage](ctx, s, CallTimeout, `
		select jsonb_agg(r.outage order by r.place)
		from (select sluice.record_miss(m) as outage, m -> 'place' as place from jsonb_array_elements($1::text::jsonb) m offset 0) r`, encode(wires))
}

// Divert sends to other workers what it can of the next page of the jobs that wait for a stopped worker or as a held tenant's, and returns how many jobs it moved.
func (s *Store) Divert(ctx context.Context, worker string, at *Place) (moved int, err error) {
	err = s.row(ctx, CallTimeout, `select after::text, moved from sluice.divert($1, $2::text::jsonb)`, []any{worker, at.after}, &at.after, &moved)
	return moved, err
}

// Measure is what one process knows of a worker's load and speed.
type Measure struct {
	Worker      string
	Running     int
	Latency     time.Duration
	FailureRate float64
	// At is when the latest attempt ended.
	At time.Time
}

// Load is what a process cannot see for itself of a worker.
type Load struct {
	// Running, Latency and FailureRate are those on other processes.
	Running     int
	Latency     time.Duration
	FailureRate float64
	// Queued are the jobs due in its queue, and Awaited those that it has yet to report on.
	Queued, Awaited int
}

// ShareLoad publishes a process's measures, and returns the load of the wanted workers.
func (s *Store) ShareLoad(ctx context.Context, process int32, measures []Measure, wanted []string) (map[string]Load, error) {
	type wire struct {
		Worker      string  `json:"worker"`
		Running     int     `json:"running"`
		Latency     int64   `json:"latency"`
		FailureRate float64 `json:"failure_rate"`
		Ago         *int64  `json:"ago"`
	}
	wires := make([]wire, len(measures))
	for i, m := range measures {
		wires[i] = wire{m.Worker, m.Running, m.Latency.Microseconds(), m.FailureRate, age(m.At)}
	}
	return value[map[string]Load](ctx, s, CallTimeout, `select sluice.share_load($1, $2::text::jsonb, $3::text[])`, process, encode(wires), wanted)
}
