package inspect

import (
	"context"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/jobs"
)

// maxBlockers is how far a story follows a chain of jobs.
const maxBlockers = 10

// Story is a job with its history, and with what it waits for.
type Story struct {
	jobs.Job
	Journal
	// Events has the latest page, and Earlier counts those before it.
	Events  []jobs.Event `json:"events"`
	Earlier int64        `json:"earlier_events,omitempty"`
	// Workers is empty once the job is final, and for a role that may not see workers.
	Workers []Candidate `json:"workers,omitempty"`
	// Blockers leads from the job that this one waits for to the root of the matter.
	Blockers []Summary `json:"-"`
	// ReadAt is by the database's clock.
	ReadAt time.Time `json:"-"`
}

// Why says why the job is where it is.
func (s Story) Why() Why { return why(s.State, s.Cause, !s.NextAt.After(s.ReadAt)) }

// ReadStory returns a job's story, or [jobs.ErrNotFound]. The producer's profile will do.
func ReadStory(ctx context.Context, pool *pgxpool.Pool, id int64) (s Story, err error) {
	client := jobs.NewClient(pool)
	if s.Job, err = client.Get(ctx, id); err != nil {
		return s, err
	}
	// The events are read after the job, so that they account for its state.
	if s.Events, err = client.Events(ctx, id); err != nil {
		return s, err
	}
	if first := s.Events[0]; first.Type != jobs.EventEnqueued {
		earlier, err := collectOne[struct{ Count int64 }](ctx, pool, `select count(*) from sluice.events where job_id = $1 and id < $2`, id, first.ID)
		if s.Earlier = earlier.Count; err != nil {
			return s, err
		}
	}
	if s.Journal, err = ReadJournal(ctx, pool, id); err != nil {
		return s, err
	}
	if s.Workers, err = Candidates(ctx, pool, id); err != nil && !sqlstate.Is(err, pgerrcode.InsufficientPrivilege) {
		return s, err
	}
	if s.Blockers, err = blockers(ctx, pool, s.BlockedBy); err != nil {
		return s, err
	}
	s.ReadAt, err = Now(ctx, pool)
	return s, err
}

func blockers(ctx context.Context, db DB, id int64) ([]Summary, error) {
	var chain []Summary
	for id != 0 && len(chain) < maxBlockers {
		found, err := collect[Summary](ctx, db, `select `+summaryColumns+`, coalesce(left(v.reason, 300), '') as reason from sluice.jobs v where v.id = $1`, id)
		if len(found) == 0 {
			return chain, err
		}
		chain, id = append(chain, found[0]), found[0].BlockedBy
	}
	return chain, nil
}
