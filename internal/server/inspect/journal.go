package inspect

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/jobs"
)

// How much of a job's journal is read.
const (
	maxSteps   = 100
	maxSignals = 20
	// maxCounted is how many children of a group are counted by state.
	maxCounted = 20_000
)

// Journal is what a job's attempts have kept. Its progress is the job's own field.
type Journal struct {
	// Steps has the latest. The last one's place is how many there are.
	Steps     []jobs.Step  `json:"steps,omitempty" doc:"The latest 100 steps, sleeps, waits and groups of children."`
	Children  []ChildGroup `json:"children,omitempty" doc:"The groups of children among those steps."`
	Signals   []SentSignal `json:"signals,omitempty" doc:"The latest 20."`
	SpawnedBy int64        `json:"spawned_by,omitempty" doc:"The job whose child this one is."`
}

// ChildGroup is a named group of children.
type ChildGroup struct {
	Name string `json:"name" doc:"As it was spawned."`
	Jobs int    `json:"jobs" doc:"How many children were spawned in it."`
	// States lacks the children that retention has taken, and those past maxCounted.
	States []ChildState `json:"states" doc:"The first 20,000 children, by state."`
}

// ChildState is the children of a group that are in one state.
type ChildState struct {
	State jobs.State `json:"state" doc:"The state that these children are in."`
	Jobs  int64      `json:"jobs" doc:"How many they are."`
	First []int64    `json:"first" doc:"The ids of the first five."`
}

// Describe is like "1 faulted, 2 succeeded".
func (g ChildGroup) Describe() string {
	parts, uncounted := []string{}, int64(g.Jobs)
	for _, s := range g.States {
		parts, uncounted = append(parts, fmt.Sprint(s.Jobs, " ", s.State)), uncounted-s.Jobs
	}
	if uncounted > 0 {
		parts = append(parts, fmt.Sprint(uncounted, " not counted"))
	}
	if len(parts) == 0 {
		return "no jobs"
	}
	return strings.Join(parts, ", ")
}

// SentSignal is a signal without its whole payload.
type SentSignal struct {
	Name   string    `json:"name" doc:"As it was sent."`
	ID     string    `json:"signal_id,omitempty" doc:"The sender's own id for it."`
	SentAt time.Time `json:"sent_at" doc:"When it was stored."`
	Taken  bool      `json:"taken" doc:"A wait has had it."`
	// Place counts a job's signals. Start is the first 200 characters of the payload.
	Place int64  `json:"-"`
	Start string `json:"-"`
}

// ReadJournal returns a job's journal, which is empty if there is no such job. The producer's profile will do.
func ReadJournal(ctx context.Context, pool *pgxpool.Pool, id int64) (j Journal, err error) {
	if j.Steps, err = jobs.NewClient(pool).Steps(ctx, id, maxSteps); err != nil {
		return j, err
	}
	for _, step := range j.Steps {
		if step.Kind != "children" {
			continue
		}
		states, err := collect[ChildState](ctx, pool, `
			select j.state, count(*) as jobs, (array_agg(c.job_id order by c.index))[:5] as first
			from sluice.children c cross join lateral (select j.state from sluice.jobs j where j.id = c.job_id offset 0) j
			where c.parent_id = $1 and c.name = $2 and c.index < $3 group by 1 order by 1`, id, step.Name, maxCounted)
		if err != nil {
			return j, err
		}
		j.Children = append(j.Children, ChildGroup{step.Name, step.Children, states})
	}
	j.Signals, err = collect[SentSignal](ctx, pool, `
		select name, coalesce(signal_id, '') as id, sent_at at time zone 'UTC' as sent_at, taken_at is not null as taken,
		       place, coalesce(left(nullif(payload, 'null')::text, 200), '') as start
		from sluice.signals where job_id = $1 order by place desc limit $2`, id, maxSignals)
	if err != nil {
		return j, err
	}
	slices.Reverse(j.Signals)
	parent, err := collectOne[struct{ ID int64 }](ctx, pool, `select coalesce(min(parent_id), 0) as id from sluice.children where job_id = $1`, id)
	j.SpawnedBy = parent.ID
	return j, err
}

// StepResult returns the result of the step at a place, or nil.
func StepResult(ctx context.Context, db DB, job, place int64) (json.RawMessage, error) {
	return readJSON(ctx, db, `select result from sluice.steps where job_id = $1 and place = $2::bigint`, job, place)
}

// SignalPayload returns the payload of the signal at a place, or nil.
func SignalPayload(ctx context.Context, db DB, job, place int64) (json.RawMessage, error) {
	return readJSON(ctx, db, `select payload from sluice.signals where job_id = $1 and place = $2::bigint`, job, place)
}

func readJSON(ctx context.Context, db DB, sql string, args ...any) (json.RawMessage, error) {
	row, err := collectOne[struct{ Value []byte }](ctx, db, `select (`+sql+`)::text as value`, args...)
	return row.Value, err
}

// Awaited returns the sleep, wait or join that the job is suspended at, or nil.
func (s Story) Awaited() *jobs.Step {
	for i, step := range slices.Backward(s.Steps) {
		if step.Kind == s.Cause && step.FinishedAt.IsZero() && (step.Kind != "children" || strings.Contains(s.Reason, step.Name)) {
			return &s.Steps[i]
		}
	}
	return nil
}

// DescribeStep says how a step stands, without its result.
func (s Story) DescribeStep(step jobs.Step) string {
	until := ""
	if !step.DueAt.IsZero() {
		until = " until " + step.DueAt.Format(time.RFC3339)
	}
	switch finished := !step.FinishedAt.IsZero(); {
	case step.TimedOut:
		return "timed out"
	case finished && step.Kind == "sleep":
		return "slept"
	case finished && len(step.Signals) > 0:
		return fmt.Sprintf("got the signal %q", step.Signal)
	case finished && step.Kind == "signal":
		return "got the signal"
	case finished && step.Kind == "children":
		return "joined"
	case finished:
		return "done"
	case step.Kind == "children" && s.Cause != step.Kind:
		return "spawned"
	case s.State.Final():
		return "not finished"
	case step.Kind == "sleep":
		return "sleeps" + until
	case len(step.Signals) > 0:
		return fmt.Sprintf("waits for any of the signals %q%s", step.Signals, until)
	case step.Kind == "signal":
		return fmt.Sprintf("waits for the signal %q%s", step.Signal, until)
	}
	return "waits for its children" + until
}
