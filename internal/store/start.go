package store

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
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
}

// TermsOf returns the terms of a worker whose defaults are set.
func TermsOf(w routing.Worker) Terms {
	return Terms{w.Timeout, w.Retry.MaxAttempts, w.Retry.Delay, w.Retry.Backoff, w.Retry.MaxDelay}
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
	// Errors is how many earlier attempts of the assignment ended in one.
	Errors      int
	Input       json.RawMessage
	HasParents  bool
	TraceParent string
	Handle      string
	secret      [16]byte
}

// Derive returns bytes that are the same throughout the assignment, and that say nothing of those for another purpose.
func (a *Attempt) Derive(purpose string) [sha256.Size]byte {
	text := append(append(make([]byte, 0, 32), purpose...), a.secret[:]...)
	return sha256.Sum256(binary.BigEndian.AppendUint32(text, uint32(a.Assignment))) //nolint:gosec // As int4send does.
}

// IdempotencyKey returns the assignment's key.
func (a *Attempt) IdempotencyKey() string {
	sum := a.Derive("key")
	return hex.EncodeToString(sum[:16])
}

// Token returns the assignment's callback token, which sluice.take_report derives in the same way.
func (a *Attempt) Token() string {
	sum := a.Derive("token")
	return strconv.FormatInt(a.Job, 10) + "." + strconv.Itoa(int(a.Assignment)) + "." + hex.EncodeToString(sum[:])
}

// Start records that an attempt begins, and returns once that has committed. It
// outlasts locks and outages. It returns [ErrGone] if the job is not to run here after
// all, or if the reply to its start was lost, which the sweep for lost claims puts right.
func (s *Store) Start(ctx context.Context, r Runner, t *Ticket) (*Attempt, error) {
	starts := s.startsOf(r)
	a, err := persist(ctx, func() (*Attempt, error) {
		result, err := starts.do(ctx, starting{fence{t.Job, t.ID}, t.Capability})
		if err != nil {
			return nil, err
		}
		return result.attempt, result.err
	})
	if err != nil || a.Input != nil {
		return a, err
	}
	a.Input, err = large[[]byte](ctx, s, `select input from sluice.job where id = $1`, t.Job)
	return a, err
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
		var termsID atomic.Int32
		b, _ = s.starts.LoadOrStore(r, newBatcher(func(ctx context.Context, batch []starting) ([]started, error) {
			if termsID.Load() == 0 {
				id, err := value[int32](ctx, s, CallTimeout, `select sluice.terms_id($1::text::jsonb)`, encode(r.Terms))
				if err != nil {
					return nil, err
				}
				termsID.Store(id)
			}
			return s.start(ctx, r, termsID.Load(), batch)
		}, func(starting) int { return 0 }))
	}
	return b.(*batcher[starting, started]) //nolint:forcetypeassert // The map holds nothing else.
}

func (s *Store) start(ctx context.Context, r Runner, termsID int32, batch []starting) ([]started, error) {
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
	rows, err := s.Pool.Query(ctx, `select * from sluice.start($1, $2, $3, $4, $5::text[], $6::bigint[], $7::bigint[])`,
		r.Process, r.Worker, r.Backend, termsID, capabilities, fences.jobs, fences.tickets)
	if err != nil {
		return nil, err
	}
	var (
		row          = Attempt{Worker: r.Worker, Backend: r.Backend, Terms: r.Terms}
		input, terms []byte
	)
	_, err = pgx.ForEachRow(rows, []any{
		&row.Job, &row.Number, &row.Assignment, &row.Errors, &row.secret, &input, &row.HasParents, &row.TraceParent, &row.Handle, &terms,
	}, func() error {
		if row.Number == 0 {
			results[fences.place[row.Job]].err = errBusy
			return nil
		}
		a := row
		a.Input = input
		results[fences.place[row.Job]] = started{attempt: &a}
		if terms == nil {
			return nil
		}
		return json.Unmarshal(terms, &a.Terms)
	})
	return results, err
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
