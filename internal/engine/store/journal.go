package store

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// Kept returns the JSON of the checkpoint and the finished steps of an attempt's job. If that is
// large, it is read only once reserve has found room for it. It outlasts outages.
func (s *Store) Kept(ctx context.Context, a *Attempt, reserve func(size int64) error) (kept []byte, err error) {
	var size int64
	err = s.read(ctx, func(ctx context.Context) error {
		return s.Pool.QueryRow(ctx, `select size, case when size <= $2::bigint then sluice.kept($1)::text end from sluice.kept_bytes($1) size`,
			a.Job, memory.Loading.Small).Scan(&size, &kept)
	})
	if err != nil || kept != nil {
		return kept, err
	}
	if err := reserve(size); err != nil {
		return nil, err
	}
	err = s.read(ctx, func(ctx context.Context) error {
		return s.Pool.QueryRow(ctx, `select sluice.kept($1)::text`, a.Job).Scan(&kept)
	})
	return kept, err
}

// Checkpoint returns that of an attempt's job, or nil. A large one has room in memory until ctx ends. It outlasts outages.
func (s *Store) Checkpoint(ctx context.Context, a *Attempt) ([]byte, error) {
	return s.document(ctx, memory.Kept, `select (select checkpoint::text from sluice.checkpoint where job_id = $1 and journal = sluice.journal_of($1))`, a.Job)
}

// Call evaluates a call of one of the functions that take an attempt's token, and returns its text. It
// outlasts outages, and while someone has the job locked it waits without a connection.
func (s *Store) Call(ctx context.Context, call string, args ...any) (answer string, err error) {
	err = s.limited(ctx, "recording what attempts keep", func(ctx context.Context) error {
		err := s.Pool.QueryRow(ctx, `select (`+call+`)::text where set_config('lock_timeout', '100ms', true) is not null`, args...).Scan(&answer)
		if sqlstate.Is(err, pgerrcode.LockNotAvailable) {
			return errBusy
		}
		return err
	})
	return answer, err
}

// Suspended reports whether an attempt has ended itself by a snooze, a sleep or a wait. It outlasts outages.
func (s *Store) Suspended(ctx context.Context, a *Attempt) (bool, error) {
	return persist(ctx, s, "reading attempts", func(ctx context.Context) (bool, error) {
		return value[bool](ctx, s, CallTimeout, `select coalesce(sluice.yielded_as($1, $2) not in ('complete', 'result'), false)`, a.Job, a.Number)
	})
}

// entry is something that an attempt writes: a step's result, or its progress.
type entry struct {
	attempt *Attempt
	name    string
	value   json.RawMessage
}

func (e entry) size() int { return len(e.value) }

func splitEntries(batch []entry) (jobs []int64, attempts []int32, names, values []string) {
	for _, e := range batch {
		jobs, attempts = append(jobs, e.attempt.Job), append(attempts, int32(e.attempt.Number))
		names, values = append(names, e.name), append(values, string(e.value))
	}
	return jobs, attempts, names, values
}

type recordedStep struct {
	Status Status
	// Kept is nil if it is the result that was given.
	Kept []byte
}

// RecordStep keeps a step's result by group commit, and returns the one that is kept. It returns
// [ErrGone] once the attempt is over, and outlasts locks and outages.
func (s *Store) RecordStep(ctx context.Context, a *Attempt, name string, result json.RawMessage) (json.RawMessage, error) {
	return persist(ctx, s, "recording steps' results", func(ctx context.Context) (json.RawMessage, error) {
		switch step, err := s.steps.do(ctx, entry{a, name, result}); {
		case err != nil:
			return nil, err
		case step.Status == busy:
			return nil, errBusy
		case step.Status != Done:
			return nil, ErrGone
		case step.Kept != nil:
			return step.Kept, nil
		}
		return result, nil
	})
}

func (s *Store) recordSteps(ctx context.Context, batch []entry) ([]recordedStep, error) {
	jobs, attempts, names, results := splitEntries(batch)
	rows, err := s.Pool.Query(ctx, `select status, kept::text from sluice.record_steps($1::bigint[], $2::integer[], $3::text[], $4::text[])`,
		jobs, attempts, names, results)
	if err != nil {
		return nil, err
	}
	return pgx.CollectRows(rows, pgx.RowToStructByPos[recordedStep])
}

// RecordProgress stores an attempt's progress by group commit, unless the attempt is over. It outlasts locks and outages.
func (s *Store) RecordProgress(ctx context.Context, a *Attempt, progress json.RawMessage) error {
	_, err := persist(ctx, s, "recording progress", func(ctx context.Context) (bool, error) {
		locked, err := s.progress.do(ctx, entry{attempt: a, value: progress})
		if locked {
			err = errors.Join(err, errBusy)
		}
		return locked, err
	})
	return err
}

func (s *Store) recordProgress(ctx context.Context, batch []entry) ([]bool, error) {
	jobs, attempts, _, reports := splitEntries(batch)
	return value[[]bool](ctx, s, CallTimeout, `
		select array(select id = any(locked) from unnest($1::bigint[]) id)
		from sluice.record_progress($1::bigint[], $2::integer[], to_jsonb($3::text[]::jsonb[])) locked`, jobs, attempts, reports)
}
