package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Terms are the timeout and retry policy that an assignment keeps to its end.
// Their JSON form is stored, with durations in nanoseconds.
type Terms struct {
	Timeout     time.Duration   `json:"timeout"`
	MaxAttempts int             `json:"max_attempts"`
	Delay       time.Duration   `json:"delay"`
	Backoff     outcome.Backoff `json:"backoff"`
	MaxDelay    time.Duration   `json:"max_delay"`
	Pull        PullTerms       `json:"pull,omitzero"`
	// MapsOutput has sluice.complete leave its output for a node to map.
	MapsOutput bool `json:"maps_output,omitzero"`
	// MayEnqueue is read by sluice.reach_of.
	MayEnqueue nameSet `json:"may_enqueue,omitzero"`
	// Findable says that the backend is a [routing.Finder], so that sluice.abandon needs no handle.
	Findable bool `json:"findable,omitzero"`
}

// TermsOf returns the terms of a worker on a backend.
func TermsOf(w routing.Worker, b routing.Backend) Terms {
	w = w.WithDefaults(b)
	_, findable := b.(routing.Finder)
	return Terms{
		Timeout: w.Timeout, MaxAttempts: w.Retry.MaxAttempts, Delay: w.Retry.Delay, Backoff: w.Retry.Backoff, MaxDelay: w.Retry.MaxDelay,
		MapsOutput: !slices.Contains([]string{"", "."}, strings.TrimSpace(w.MapOutput)), MayEnqueue: setOf(w.MayEnqueue), Findable: findable,
	}
}

// Retry returns the retry policy.
func (t Terms) Retry() outcome.Retry {
	return outcome.Retry{MaxAttempts: t.MaxAttempts, Delay: t.Delay, Backoff: t.Backoff, MaxDelay: t.MaxDelay}
}

// Runner is where attempts start: a worker on a backend, in a process.
type Runner struct {
	Process         int32
	Worker, Backend string
	Terms           Terms
}

// Attempt is a job's latest attempt.
type Attempt struct {
	Job             int64
	Number          int
	Assignment      int32
	Worker, Backend string
	Terms           Terms
	// Errors is how many earlier attempts of the assignment have ended in one since the last progress.
	Errors                  int
	Input                   json.RawMessage
	HasParents              bool
	TraceParent, TraceState string
	Handle                  string
	RunAt                   time.Time
	Schedule                string
	// Repeated says that it is not the assignment's first.
	Repeated bool
	// InProgressFor is how long the worker has been saying that an earlier attempt is still in progress.
	InProgressFor time.Duration
	// Extension is how far its deadline is known to have moved: by progress, or because no node could hear its callback.
	Extension time.Duration
	secret    [16]byte
}

// Allowed is how long after its start it expires, unless it makes progress.
func (a *Attempt) Allowed() time.Duration { return a.Extension + a.Terms.Timeout }

// derive returns bytes that depend only on the job's secret and the numbers, and that say nothing of those for another purpose.
func (a *Attempt) derive(purpose string, numbers ...int32) [sha256.Size]byte {
	text := append(append(make([]byte, 0, 32), purpose...), a.secret[:]...)
	for _, number := range numbers {
		text = binary.BigEndian.AppendUint32(text, uint32(number)) // As int4send does.
	}
	return sha256.Sum256(text)
}

// IdempotencyKey returns the assignment's key.
func (a *Attempt) IdempotencyKey() string {
	sum := a.derive("key", a.Assignment)
	return hex.EncodeToString(sum[:16])
}

// JobKey returns the key that all of the job's assignments share.
func (a *Attempt) JobKey() string {
	sum := a.derive("job", 0)
	return hex.EncodeToString(sum[:16])
}

// Start records that an attempt begins, unless its claim has, and returns once that has committed. It
// outlasts locks and outages. It returns [ErrGone] if the job is not to run here after
// all, or if the reply to its start was lost, which the sweep for lost claims puts right.
func (s *Store) Start(ctx context.Context, r Runner, t *Ticket) (*Attempt, error) {
	a, err := t.Started, error(nil)
	if a == nil {
		a, err = persist(ctx, s, "recording starts", func(ctx context.Context) (*Attempt, error) { return s.tryStart(ctx, r, t) })
	}
	if err != nil || a.Input != nil {
		return a, err
	}
	a.Input, err = s.Input(ctx, t.Job)
	return a, err
}

func (s *Store) tryStart(ctx context.Context, r Runner, t *Ticket) (*Attempt, error) {
	result, err := s.startsOf(r).do(ctx, starting{fence{t.Job, t.ID}, t.Capability})
	if err != nil {
		return nil, err
	}
	return result.attempt, result.err
}

type starting struct {
	fence
	capability string
}

type started struct {
	attempt *Attempt
	err     error
}

func (s *Store) startsOf(r Runner) *batcher[starting, started] {
	b, ok := s.starts.Load(r)
	if !ok {
		b, _ = s.starts.LoadOrStore(r, newBatcher(func(ctx context.Context, batch []starting) ([]started, error) {
			return s.start(ctx, r, batch)
		}, func(starting) int { return 0 }))
	}
	return b.(*batcher[starting, started]) // The map holds nothing else.
}

func (s *Store) termsID(ctx context.Context, terms Terms) (int32, error) {
	if id, ok := s.terms.Load(terms); ok {
		return id.(int32), nil
	}
	id, err := value[int32](ctx, s, CallTimeout, `select sluice.terms_id($1::text::jsonb)`, encode(terms))
	if err == nil {
		s.terms.Store(terms, id)
	}
	return id, err
}

func (s *Store) start(ctx context.Context, r Runner, batch []starting) ([]started, error) {
	termsID, err := s.termsID(ctx, r.Terms)
	if err != nil {
		return nil, err
	}
	var capabilities []string
	fences := newFences(len(batch))
	results := make([]started, len(batch))
	for i, t := range batch {
		if !slices.Contains(capabilities, t.capability) {
			capabilities = append(capabilities, t.capability)
		}
		if results[i].err = ErrGone; !fences.add(t.fence, i) {
			results[i].err = errBusy
		}
	}
	rows, err := s.Pool.Query(ctx, `select `+attemptColumns+` from sluice.start_attempts($1, $2, $3, $4, $5::text[], $6::bigint[], $7::bigint[])`,
		r.Process, r.Worker, r.Backend, termsID, capabilities, fences.jobs, fences.tickets)
	if err != nil {
		return nil, err
	}
	row := attemptRow{runner: r}
	_, err = pgx.ForEachRow(rows, row.columns(), func() (err error) {
		if result := &results[fences.place[row.Job]]; row.Number == 0 {
			result.err = errBusy
		} else {
			result.err = nil
			result.attempt, err = row.attempt()
		}
		return err
	})
	return results, err
}

const attemptColumns = `job_id, attempt, assignment, errors, secret, input, has_parents, traceparent, handle, terms,
	repeated, run_at, schedule, tracestate, in_progress_for`

// attemptRow is where attemptColumns are scanned to.
type attemptRow struct {
	Attempt
	runner       Runner
	input, terms []byte
}

func (r *attemptRow) columns() []any {
	return []any{
		&r.Job, &r.Number, &r.Assignment, &r.Errors, &r.secret, &r.input, &r.HasParents, &r.TraceParent, &r.Handle, &r.terms,
		&r.Repeated, &r.RunAt, &r.Schedule, &r.TraceState, (*int64)(&r.InProgressFor),
	}
}

func (r *attemptRow) attempt() (*Attempt, error) {
	a := r.Attempt
	a.Worker, a.Backend, a.Terms, a.Input = r.runner.Worker, r.runner.Backend, r.runner.Terms, r.input
	if r.terms == nil {
		return &a, nil
	}
	return &a, json.Unmarshal(r.terms, &a.Terms)
}

// fence is a job and the ticket that must still be its own.
type fence struct{ job, ticket int64 }

// fences are the jobs and tickets of a batch, as the transitions take them.
type fences struct {
	jobs, tickets []int64
	place         map[int64]int
}

func newFences(n int) *fences {
	return &fences{make([]int64, 0, n), make([]int64, 0, n), make(map[int64]int, n)}
}

// add refuses a second ticket of one job, which must wait for another batch.
func (f *fences) add(t fence, place int) bool {
	if _, there := f.place[t.job]; there {
		return false
	}
	f.jobs, f.tickets, f.place[t.job] = append(f.jobs, t.job), append(f.tickets, t.ticket), place
	return true
}

func goneIfMissing(err error) error {
	if errors.Is(err, pgx.ErrNoRows) {
		return ErrGone
	}
	return err
}

// encode returns the JSON of a value that always has one. It is a string, which passes through any pooler.
func encode[T any](v T) string {
	encoded, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return string(encoded)
}
