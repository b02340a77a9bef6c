package jobs

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// A ReplayOption asks a replay to do finished work again. The earlier results stay in the view sluice.earlier_steps.
type ReplayOption func(*redo)

type redo struct {
	fromStep *string
	afresh   bool
}

// FromStep redoes the named step and every later one. A name that the job does not have is [ErrInvalid].
func FromStep(name string) ReplayOption { return func(r *redo) { r.fromStep = &name } }

// Afresh redoes the whole job.
func Afresh() ReplayOption { return func(r *redo) { r.afresh = true } }

func redoOf(options []ReplayOption) (r redo) {
	for _, option := range options {
		option(&r)
	}
	return r
}

// Replay has a faulted or cancelled job go on where it stopped, with the jobs that ended on its account, and reports
// whether it did. The job keeps its id, history, steps, checkpoint, children and taken signals.
func (c *Client) Replay(ctx context.Context, id int64, options ...ReplayOption) (bool, error) {
	return replay(ctx, c.pool, id, redoOf(options))
}

// ReplayTx is [Client.Replay] in tx.
func (*Client) ReplayTx(ctx context.Context, tx pgx.Tx, id int64, options ...ReplayOption) (bool, error) {
	return replay(ctx, connect.On(tx), id, redoOf(options))
}

func replay(ctx context.Context, q querier, id int64, r redo) (bool, error) {
	return queryValue[bool](ctx, q, "replay", `select sluice.replay($1, $2::text, $3::boolean)`, id, r.fromStep, r.afresh)
}

// ReplayAll replays the faulted jobs that match now, or the cancelled ones if that is the selection's State. It works
// from the oldest on, a page to a transaction, and replays a job at most once, however soon it faults again.
// If any of them lacks the step that [FromStep] names, it replays none.
func (c *Client) ReplayAll(ctx context.Context, s Selection, options ...ReplayOption) (Tally, error) {
	if err := s.check(); err != nil {
		return Tally{}, err
	}
	if s.State = cmp.Or(s.State, Faulted); s.State != Faulted && s.State != Cancelled {
		return Tally{}, invalidError{fmt.Errorf("state is %s, and only a faulted or cancelled job can be replayed: use one of those", s.State)}
	}
	r := redoOf(options)
	change := bulkChange{
		call: `replay(id, @step::text, @afresh::boolean)`, args: pgx.NamedArgs{"step": r.fromStep, "afresh": r.afresh},
		eligible: `finished_at <= @began`, oldestFirst: true,
	}
	if s.DryRun || r.fromStep != nil {
		change.plan = func(ids []int64) (*ReplayPlan, error) { return c.PlanReplay(ctx, ids, options...) }
	}
	return c.changeAll(ctx, s, "replay", change)
}

// A ReplayPlan says what a replay would do with what some jobs have kept. Whatever they have not kept runs in any case.
type ReplayPlan struct {
	// Jobs counts those that are faulted or cancelled.
	Jobs int `json:"jobs"`
	// Kept are finished, and are not done again.
	Kept StepNames `json:"kept"`
	// Resumed are the sleeps, waits and groups of children that go on.
	Resumed StepNames `json:"resumed"`
	// Redone are done again.
	Redone             StepNames `json:"redone"`
	KeptCheckpoints    int       `json:"kept_checkpoints"`
	DroppedCheckpoints int       `json:"dropped_checkpoints"`
	// CancelledChildren counts the jobs, at any depth, that are cancelled because their group is spawned anew.
	CancelledChildren int `json:"cancelled_children"`
}

// StepNames sums up the steps of one job or of many.
type StepNames struct {
	Count int `json:"count"`
	// Names has each name once, in order, and no more than 100.
	Names []string `json:"names,omitempty"`
	// More says that there are further names.
	More bool `json:"more,omitempty"`
}

const mostStepNames = 100

func (s *StepNames) add(names []string) {
	s.Count += len(names)
	for _, name := range names {
		switch {
		case s.More || slices.Contains(s.Names, name):
		case len(s.Names) == mostStepNames:
			s.More = true
		default:
			s.Names = append(s.Names, name)
		}
	}
}

// String lists the names, quoted.
func (s StepNames) String() string {
	quoted := make([]string, len(s.Names))
	for i, name := range s.Names {
		quoted[i] = strconv.Quote(name)
	}
	list := strings.Join(quoted, ", ")
	if s.More {
		list += " and more"
	}
	return list
}

// Describe puts the plan in sentences, with what is done again first.
func (p *ReplayPlan) Describe() (sentences []string) {
	say := func(applies bool, sentence string) {
		if applies {
			sentences = append(sentences, sentence)
		}
	}
	say(p.Redone.Count > 0, "Done again: "+p.Redone.String()+".")
	say(p.DroppedCheckpoints > 0, "The checkpoint is dropped, so the work up to it is done again.")
	say(p.CancelledChildren == 1, "It cancels 1 child of the work that is done again.")
	say(p.CancelledChildren > 1, fmt.Sprintf("It cancels %d children of the work that is done again.", p.CancelledChildren))
	say(p.Kept.Count > 0, "Kept, and not done again: "+p.Kept.String()+".")
	say(p.KeptCheckpoints > 0, "The checkpoint is kept.")
	say(p.Resumed.Count > 0, "Goes on at: "+p.Resumed.String()+".")
	keeps := p.Kept.Count+p.Resumed.Count+p.KeptCheckpoints > 0
	say(keeps, "Everything else runs.")
	say(!keeps && p.Jobs > 0, "No step or checkpoint is kept, so all of the work runs.")
	return sentences
}

// PlanReplay says what [Client.Replay] would do to each of the jobs, or why it would refuse, and changes nothing.
func (c *Client) PlanReplay(ctx context.Context, ids []int64, options ...ReplayOption) (*ReplayPlan, error) {
	const sql = `select p::text from unnest($1::bigint[]) id, sluice.plan_replay(id, $2::text, $3::boolean) p where p is not null`
	plan, r := new(ReplayPlan), redoOf(options)
	for page := range slices.Chunk(ids, 1000) {
		rows, err := c.pool.Query(ctx, sql, page, r.fromStep, r.afresh)
		if err == nil {
			var encoded string
			_, err = pgx.ForEachRow(rows, []any{&encoded}, func() error { return plan.add(encoded) })
		}
		if err != nil {
			return nil, explain("replay", err)
		}
	}
	return plan, nil
}

// add counts in one answer of sluice.plan_replay.
func (p *ReplayPlan) add(encoded string) error {
	var job struct {
		Kept       []string `json:"kept"`
		Resumed    []string `json:"resumed"`
		Redone     []string `json:"redone"`
		Checkpoint string   `json:"checkpoint"`
		Cancelled  int      `json:"cancelled_children"`
	}
	if err := json.Unmarshal([]byte(encoded), &job); err != nil {
		return err
	}
	p.Jobs++
	p.Kept.add(job.Kept)
	p.Resumed.add(job.Resumed)
	p.Redone.add(job.Redone)
	p.CancelledChildren += job.Cancelled
	switch job.Checkpoint {
	case "kept":
		p.KeptCheckpoints++
	case "dropped":
		p.DroppedCheckpoints++
	}
	return nil
}
