package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/routing"
)

type currentAttempt struct {
	JobID      int64                   `json:"job_id" doc:"The job that is attempted."`
	Attempt    int                     `json:"attempt" doc:"Counts the job's attempts on all workers, from 1."`
	Capability string                  `json:"capability" doc:"The job's kind of work."`
	Tenant     string                  `json:"tenant" doc:"Whom the job is for."`
	Worker     string                  `json:"worker" doc:"The worker that has the attempt."`
	Deadline   time.Time               `json:"deadline" doc:"When the attempt expires, unless it keeps a new step or checkpoint."`
	Progress   json.RawMessage         `json:"progress" doc:"What was last reported in this assignment, or null."`
	Checkpoint json.RawMessage         `json:"checkpoint" doc:"The last that the job stored, or null."`
	Steps      map[string]journal.Step `json:"steps" doc:"The finished steps, by name."`
	Redone     map[string]int          `json:"redone,omitempty" doc:"How often a replay has asked for each step to be done again."`
	Parents    []routing.Parent        `json:"parents" doc:"The jobs that this one ran after."`
}

// getAttempt measures what the job has kept, and finds room for it, before it reads any.
func (s *Server) getAttempt(ctx context.Context, token string, _ *struct{}) (a currentAttempt, err error) {
	size, err := callAttempt[int64](ctx, s, `select sluice.kept_bytes((sluice.require_current(sluice.find_attempt($1))).job)`, token)
	if err != nil {
		return a, err
	}
	if memory.Loading.Reserve(ctx, size, workTime/2) != nil {
		return a, busy(memory.ErrNoRoom.Error())
	}
	if a, err = callAttempt[currentAttempt](ctx, s, `select sluice.attempt($1)`, token); err != nil {
		return a, err
	}
	if a.Parents, err = store.ReadParents(memory.Hold(ctx), s.pool, a.JobID); errors.Is(err, memory.ErrParentsTooLarge) {
		return a, invalid(err)
	}
	return a, err
}

// getInput finds room for the input before it reads it.
func (s *Server) getInput(ctx context.Context, token string, _ *struct{}) (json.RawMessage, error) {
	const ofAttempt = ` from sluice.job where id = (select (sluice.require_current(sluice.find_attempt($1))).job)`
	size, err := callAttempt[int64](ctx, s, `select octet_length(input::text)`+ofAttempt, token)
	if err != nil {
		return nil, err
	}
	if memory.Loading.Reserve(ctx, size, workTime/2) != nil {
		return nil, busy(memory.ErrNoRoom.Error())
	}
	return callAttempt[[]byte](ctx, s, `select input::text`+ofAttempt, token)
}

type beat struct {
	Costs
	Progress   json.RawMessage `json:"progress,omitempty" doc:"An object with any of done, total and message."`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty" doc:"Any JSON but null. The next attempt gets the last one."`
}

// TimeLeft is an attempt's deadline, which each new step or checkpoint moves. It is exported for the same reason as [Branch].
type TimeLeft struct {
	Deadline time.Time `json:"deadline" doc:"When the attempt expires, unless it keeps a new step or checkpoint."`
	Timeout  float64   `json:"timeout" doc:"The seconds until then."`
}

// progressPatience is how long progress waits for a lock. It is well within the shortest heartbeat.
const progressPatience = 250 * time.Millisecond

// heartbeat counts even while the worker's own open transaction holds its progress, checkpoint or job.
// Progress is then passed over, as the next replaces it anyway. A checkpoint or a new cost is stored or refused.
func (s *Server) heartbeat(ctx context.Context, token string, in *struct{ Body *beat }) (TimeLeft, error) {
	b := *cmp.Or(in.Body, &beat{})
	b.Progress = s.blankProgress(b.Progress)
	left, err := s.takeBeat(ctx, token, b, progressPatience)
	if errors.Is(err, locks.ErrBusy) {
		if left, err = s.takeBeat(ctx, token, beat{}, locks.Patience); err == nil && len(b.Checkpoint) > 0 && string(b.Checkpoint) != "null" {
			left, err = s.takeBeat(ctx, token, b, locks.Patience)
		}
	}
	// Costs count even if the attempt is over.
	return left, cmp.Or(err, s.recordCosts(ctx, token, b.Costs))
}

// blankProgress takes the secrets out of the message. It leaves what is malformed for the database to refuse.
func (s *Server) blankProgress(progress json.RawMessage) json.RawMessage {
	var (
		fields  map[string]json.RawMessage
		message string
	)
	if json.Unmarshal(progress, &fields) != nil || json.Unmarshal(fields["message"], &message) != nil {
		return progress
	}
	blanked := s.secrets.Message(message)
	if blanked == message {
		return progress
	}
	// Neither a string nor what has just been decoded can fail.
	fields["message"], _ = json.Marshal(blanked)
	progress, _ = json.Marshal(fields)
	return progress
}

func (s *Server) takeBeat(ctx context.Context, token string, b beat, patience time.Duration) (left TimeLeft, err error) {
	var current bool
	err = s.reports.Run(ctx, patience, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `select sluice.take_heartbeat($1, $2::text::jsonb, $3::text::jsonb), sluice.time_left($1)`,
			token, jsonText(b.Progress), jsonText(b.Checkpoint)).Scan(&current, &left)
	})
	if err == nil && !current {
		err = cmp.Or[error](s.checkAttempt(ctx, token), errAttemptOver)
	}
	return left, err
}

// AttemptResult is exported for the same reason as [Branch].
type AttemptResult struct {
	Costs
	Outcome string          `json:"outcome" enum:"success,declined,failed,expired,error,unavailable,snooze" doc:"How the attempt ended. An error is retried, and unavailable says that the trouble is the worker's. A snooze runs the job again later."`
	Output  json.RawMessage `json:"output,omitempty" doc:"With success, the job's output, of at most 1 MiB by default. With another outcome, a partial one for its history."`
	Reason  string          `json:"reason,omitempty" doc:"Why it did not succeed. It is cut at 4,000 bytes."`
	Delay   *span           `json:"delay,omitempty" doc:"How long to snooze, by default 5s. With error or unavailable, the least wait before the next attempt."`
	Limit   label           `json:"limit,omitempty" doc:"With unavailable and a delay, the limit whose key is paused that long."`
	Enqueue *rawJobs        `json:"enqueue,omitempty" doc:"Jobs, as in a batch, that commit with the result. Their tenant defaults to the job's."`
}

type followUps struct {
	Enqueued []int64 `json:"enqueued" doc:"The ids of the jobs in enqueue."`
}

func (s *Server) attemptResult(ctx context.Context, token string, in *struct{ Body AttemptResult }) (followUps, error) {
	r := in.Body
	if err := storable.JSON(r.Output); err != nil {
		r = AttemptResult{Costs: r.Costs, Outcome: "failed", Reason: unstorableError{"it " + err.Error()}.Error()}
	}
	if err := r.Enqueue.check("enqueue"); err != nil {
		return followUps{}, err
	}
	r.Reason, r.Output = s.secrets.Text(r.Reason), s.blankOutput(r.Outcome, r.Output)
	if err := s.recordCosts(ctx, token, r.Costs); err != nil {
		return followUps{}, err
	}
	if taken, err := s.pulledResult(ctx, token, r); taken {
		return followUps{[]int64{}}, err
	}
	ids, err := s.enqueueFrom(ctx, `select sluice.take_result($1, $2, $3::text::jsonb, $4, $5::text::interval, $6::text::jsonb, "limit" => nullif($7, ''))`,
		token, r.Outcome, jsonText(r.Output), r.Reason, r.Delay.interval(), r.Enqueue.text(), string(r.Limit))
	return followUps{ids}, err
}

// enqueueFrom is [callAttempt] for a function that enqueues jobs, which continue the request's trace.
func (s *Server) enqueueFrom(ctx context.Context, sql string, args ...any) (ids []int64, err error) {
	traced := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, traced)
	err = s.reports.Run(ctx, locks.Patience, func(tx pgx.Tx) error {
		if len(traced) > 0 {
			if _, err := tx.Exec(ctx, `select set_config('sluice.traceparent', $1, true), set_config('sluice.tracestate', $2, true)`,
				traced["traceparent"], traced["tracestate"]); err != nil {
				return err
			}
		}
		return tx.QueryRow(ctx, sql, args...).Scan(&ids)
	})
	return ids, err
}

type newStep struct {
	Name   string          `json:"name" maxLength:"200" doc:"The same in each attempt, and no other step's in the job."`
	Result json.RawMessage `json:"result,omitempty" doc:"Any JSON, of at most 1 MiB by default. Default: null."`
}

type keptStep struct {
	Result json.RawMessage `json:"result" doc:"The result that is kept, which is an earlier attempt's if there is one."`
	TimeLeft
}

func (s *Server) recordStep(ctx context.Context, token string, in *struct{ Body newStep }) (keptStep, error) {
	return callAttempt[keptStep](ctx, s, `select jsonb_build_object('result', sluice.record_step($1, $2, $3::text::jsonb)) || sluice.time_left($1)`,
		token, in.Body.Name, jsonText(in.Body.Result))
}

type newUndo struct {
	Name string          `json:"name" maxLength:"200" doc:"The step's."`
	Job  json.RawMessage `json:"job" doc:"As in a batch, without key, after or debounce. Its tenant defaults to the job's."`
}

type keptUndo struct {
	Recorded bool `json:"recorded" doc:"False while an earlier undoing of the step is under way: snooze, and do not begin the step."`
}

func (s *Server) recordUndo(ctx context.Context, token string, in *struct{ Body newUndo }) (answer keptUndo, err error) {
	answer.Recorded, err = callAttempt[bool](ctx, s, `select sluice.record_undo($1, $2, $3::text::jsonb)`, token, in.Body.Name, jsonText(in.Body.Job))
	return answer, err
}

type waitState struct {
	State   string          `json:"state" enum:"done,timed_out,suspended,waiting" doc:"With suspended the attempt is over: stop, and send no result."`
	Signal  string          `json:"signal,omitempty" doc:"The signal that came."`
	Payload json.RawMessage `json:"payload,omitempty" doc:"The signal's."`
}

// Branch is exported so that huma sees its field where it is embedded.
type Branch struct {
	Suspend *bool `json:"suspend,omitempty" doc:"With false the attempt goes on, and the answer is waiting in place of suspended. Default: true."`
}

func (b Branch) suspends() bool { return b.Suspend == nil || *b.Suspend }

type newSleep struct {
	Branch
	Name     string `json:"name" maxLength:"200" doc:"The same in each attempt, and no other step's in the job."`
	Duration *span  `json:"duration,omitempty" doc:"How long to sleep, from the first call with this name. Give either duration or until."`
	Until    string `json:"until,omitempty" format:"date-time" doc:"When to wake."`
}

func (s *Server) sleep(ctx context.Context, token string, in *struct{ Body newSleep }) (answer waitState, err error) {
	until, err := parseTime("until", in.Body.Until)
	if err != nil {
		return answer, invalid(err)
	} else if (in.Body.Duration == nil) == (in.Body.Until == "") {
		return answer, invalid(errors.New("a sleep has either a duration or an until: give one"))
	}
	answer.State, err = callAttempt[string](ctx, s, `select sluice.sleep($1, $2, coalesce(clock_timestamp() + $3::text::interval, $4::timestamptz), $5)`,
		token, in.Body.Name, in.Body.Duration.interval(), until, in.Body.suspends())
	return answer, err
}

type newWait struct {
	Branch
	Signal  label    `json:"signal,omitempty" maxLength:"200" doc:"The name of the signal to wait for."`
	Signals []string `json:"signals,omitempty" maxItems:"100" doc:"In place of signal: wait for the first of these."`
	Timeout *span    `json:"timeout,omitempty" doc:"How long after the first call the answer becomes timed_out. Default: never."`
	Name    label    `json:"name,omitempty" maxLength:"200" doc:"The wait's own name, to wait for one signal many times. Default: the signal, or the signals sorted and joined by ' or '."`
}

func (s *Server) waitForSignal(ctx context.Context, token string, in *struct{ Body newWait }) (waitState, error) {
	w := in.Body
	if w.Signals == nil {
		w.Signals = []string{string(w.Signal)}
	} else if w.Signal != "" {
		return waitState{}, invalid(errors.New("a wait has either a signal or signals: give one"))
	}
	return callAttempt[waitState](ctx, s, `select to_jsonb(sluice.wait_for_any($1, $2::text[], $3::text::interval, nullif($4, ''), $5))`,
		token, w.Signals, w.Timeout.interval(), string(w.Name), w.suspends())
}

type suspension struct {
	Costs
	Names []string `json:"names" maxItems:"10000" nullable:"false" doc:"The sleeps, waits and joins that answered waiting. The first to end wakes the job."`
}

func (s *Server) suspend(ctx context.Context, token string, in *struct{ Body suspension }) (answer waitState, err error) {
	if err := s.recordCosts(ctx, token, in.Body.Costs); err != nil {
		return answer, err
	}
	answer.State, err = callAttempt[string](ctx, s, `select 'suspended' from sluice.suspend_at($1, $2::text[])`, token, in.Body.Names)
	return answer, err
}

type newChildren struct {
	Name   string   `json:"name" maxLength:"200" doc:"The group's, by which it is joined and read."`
	Jobs   *rawJobs `json:"jobs" doc:"As in a batch. Their tenant defaults to the job's."`
	Offset int      `json:"offset,omitempty" doc:"The index in the group of the first of these."`
}

type childIDs struct {
	IDs []int64 `json:"ids" doc:"In the order of the jobs. A repeat gets the same ones."`
}

func (s *Server) spawn(ctx context.Context, token string, in *struct{ Body newChildren }) (childIDs, error) {
	if err := in.Body.Jobs.check("jobs"); err != nil {
		return childIDs{}, err
	}
	ids, err := s.enqueueFrom(ctx, `select sluice.spawn($1, $2, $3::text::jsonb, $4::bigint::integer)`, token, in.Body.Name, in.Body.Jobs.text(), in.Body.Offset)
	return childIDs{ids}, err
}

type newJoin struct {
	Branch
	Name    string `json:"name" maxLength:"200" doc:"The group's."`
	Timeout *span  `json:"timeout,omitempty" doc:"How long after the first call the answer becomes timed_out. Default: never."`
}

func (s *Server) join(ctx context.Context, token string, in *struct{ Body newJoin }) (answer waitState, err error) {
	answer.State, err = callAttempt[string](ctx, s, `select sluice.join($1, $2, $3::text::interval, $4)`,
		token, in.Body.Name, in.Body.Timeout.interval(), in.Body.suspends())
	return answer, err
}

type childQuery struct {
	Name   string `query:"name" required:"true" maxLength:"200" doc:"The group's."`
	Offset int    `query:"offset" minimum:"0" maximum:"1000000" doc:"The index of the first child to read."`
	Limit  int    `query:"limit" minimum:"1" maximum:"1000" default:"100" doc:"The size of a page."`
}

type childPage struct {
	Children []journal.Child `json:"children" doc:"In order of index. Large outputs make a page shorter."`
	Next     *int            `json:"next" doc:"The offset of the next page, or null."`
}

func (s *Server) readChildren(ctx context.Context, token string, in *childQuery) (childPage, error) {
	if err := storable.Text("name", in.Name); err != nil {
		return childPage{}, invalid(err)
	}
	return callAttempt[childPage](ctx, s, `
		select json_build_object('children', coalesce(p.children, '[]'),
		                         'next', (select n.index from sluice.read_children($1, $2, p.last + 1, 1) n))
		from (select json_agg(c) as children, coalesce(max(c.index), $3) as last from sluice.read_children($1, $2, $3, $4) c) p`,
		token, in.Name, in.Offset, in.Limit)
}

// jsonText is an optional document as a parameter.
func jsonText(document json.RawMessage) *string {
	if len(document) == 0 {
		return nil
	}
	return new(string(document))
}
