package api

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// maxClaims is how many of a caller's may wait at once on a node.
const maxClaims = 10_000

type claimed struct {
	Attempts []claimedAttempt `json:"attempts" doc:"Empty once wait has passed."`
}

type claimedAttempt struct {
	Token          string                  `json:"token" doc:"The bearer for the attempt's heartbeats, steps and result."`
	JobID          int64                   `json:"job_id" doc:"The job that is attempted."`
	Capability     string                  `json:"capability" doc:"The job's kind of work."`
	Tenant         string                  `json:"tenant" doc:"Whom the job is for."`
	Input          json.RawMessage         `json:"input" doc:"The job's input."`
	Attempt        int                     `json:"attempt" doc:"Counts the job's attempts on all workers, from 1."`
	IdempotencyKey string                  `json:"idempotency_key" doc:"The same for each of this worker's attempts at the job."`
	Repeated       bool                    `json:"repeated" doc:"An earlier attempt had the same idempotency key."`
	JobKey         string                  `json:"job_key" doc:"The same for the job's whole life."`
	RunAt          time.Time               `json:"run_at" doc:"The job's earliest start, or its slot."`
	Schedule       string                  `json:"schedule,omitempty" doc:"The schedule that fired the job, if one did."`
	Timeout        float64                 `json:"timeout" doc:"The seconds that are left until the attempt is Expired."`
	Deadline       time.Time               `json:"deadline" doc:"The same as a time, by the node's clock. A new step or checkpoint moves both."`
	Checkpoint     json.RawMessage         `json:"checkpoint,omitempty" doc:"The last that an earlier attempt stored."`
	Steps          map[string]journal.Step `json:"steps,omitempty" doc:"The finished steps, by name."`
	Redone         map[string]int          `json:"redone,omitempty" doc:"How often a replay has asked for each step to be done again."`
	Parents        []routing.Parent        `json:"parents,omitempty" doc:"The jobs that this one ran after."`
	TraceParent    string                  `json:"traceparent,omitempty" doc:"The attempt's W3C trace context, if it is traced."`
	TraceState     string                  `json:"tracestate,omitempty" doc:"What goes with traceparent."`
}

func (s *Server) pullOperations() {
	op := operation{"claim", "POST /v1/claims", auth.Work, "Register a pull worker, and wait for attempts"}
	schemas := s.api.OpenAPI().Components.Schemas
	huma.Register(s.api, huma.Operation{
		OperationID: op.id, Method: http.MethodPost, Path: "/v1/claims", Summary: op.summary,
		Security: []map[string][]string{{"token": {string(op.scope)}}},
		Errors:   []int{http.StatusForbidden, http.StatusConflict, http.StatusTooManyRequests, http.StatusServiceUnavailable},
		Responses: map[string]*huma.Response{"200": {
			Description: "The attempts, which have started.",
			Content:     map[string]*huma.MediaType{"application/json": {Schema: schemas.Schema(reflect.TypeFor[claimed](), true, "")}},
		}},
		MaxBodyBytes: maxBody, BodyReadTimeout: readTime, SkipValidateBody: true, Middlewares: huma.Middlewares{s.enterBy(s.admitConfined, op)},
	}, func(_ context.Context, in *struct{ Body claim }) (*huma.StreamResponse, error) {
		parsed, err := in.Body.parse()
		if err != nil {
			return nil, invalid(err)
		}
		return &huma.StreamResponse{Body: func(ctx huma.Context) { s.claim(ctx, parsed) }}, nil
	})
	handle(s, operation{"results", "POST /v1/results", auth.Work, "Give the results of many attempts"}, s.results)
	handleAttempt(s, "hand-back", "POST /hand-back", "Give up a pull worker's attempt, at no cost to its job", s.handBack)
}

func (s *Server) claim(call huma.Context, c pull.Claim) {
	_, w := humago.Unwrap(call)
	ctx, cancel := context.WithTimeout(call.Context(), maxWait+workTime)
	defer cancel()
	handouts, err := s.await(ctx, c, auth.CallerOf(ctx))
	if err != nil {
		problem := s.problem(ctx, "claim", err)
		if with, ok := problem.(huma.HeadersError); ok {
			maps.Copy(w.Header(), with.GetHeaders())
		}
		refuse(w, problem.GetStatus(), problem.Error())
		return
	}
	call.SetHeader("Content-Type", "application/json")
	call.SetStatus(http.StatusOK)
	if s.writeAttempts(ctx, w, handouts, c.Heartbeat) != nil {
		s.pull().Undelivered(handouts...)
	}
}

func (s *Server) await(ctx context.Context, c pull.Claim, caller auth.Caller) ([]pull.Handout, error) {
	to := caller.Confinement
	if err := confine(&c.Worker, to); err != nil {
		return nil, err
	} else if err := confineSchedules(c.Schedules, c.Worker, to); err != nil {
		return nil, err
	}
	leave, err := s.claims.enter(caller)
	if err != nil {
		return nil, err
	}
	defer leave()
	c.Stop, c.Caller = s.stopping.Done(), caller.Key()
	c.Confinement.Capabilities, c.Confinement.Tenants, c.Confinement.Enqueues = to.Capabilities, to.Tenants, caller.Has(auth.Enqueue)
	handouts, err := s.pull().Claim(ctx, c)
	switch {
	case errors.Is(err, pull.ErrConfigured):
		return nil, huma.Error409Conflict(fmt.Sprintf("worker %q: %v", c.Worker.Name, err))
	case errors.Is(err, pull.ErrTooMany):
		return nil, huma.Error429TooManyRequests(err.Error())
	}
	return handouts, err
}

// writeAttempts holds one attempt's input, steps and parents in memory at a time, however many there are.
func (s *Server) writeAttempts(ctx context.Context, to io.Writer, handouts []pull.Handout, heartbeat time.Duration) error {
	out := bufio.NewWriter(to)
	encoder, separator := json.NewEncoder(out), ""
	encoder.SetEscapeHTML(false)
	_, _ = out.WriteString(`{"attempts":[`) // The writer keeps its first error for Flush.
	for _, h := range handouts {
		err := s.pull().Deliver(ctx, h, heartbeat, func(task routing.Task, kept journal.Kept, parents []routing.Parent) error {
			_, _ = out.WriteString(separator)
			separator = ","
			return encoder.Encode(claimedAttempt{
				Token: task.AttemptToken, JobID: task.JobID, Capability: task.Capability, Tenant: task.Tenant, Input: task.Input,
				Attempt: task.Attempt, IdempotencyKey: task.IdempotencyKey, Repeated: task.Repeated, JobKey: task.JobKey,
				RunAt: task.RunAt, Schedule: task.Schedule, Deadline: task.Deadline.UTC(),
				Timeout:    max(0, time.Until(task.Deadline)).Truncate(time.Millisecond).Seconds(),
				Checkpoint: kept.Checkpoint, Steps: kept.Steps, Redone: kept.Redone, Parents: parents, TraceParent: task.TraceParent, TraceState: task.TraceState,
			})
		})
		if err != nil {
			return err
		}
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}

// pulledResult takes the short way with a pull worker's plain result: this node settles it, by group commit.
// Any other it leaves to be stored as a report.
func (s *Server) pulledResult(ctx context.Context, token string, r AttemptResult) (taken bool, err error) {
	record := outcome.Record{Kind: outcome.Kind(r.Outcome), Output: r.Output, Reason: strings.ReplaceAll(r.Reason, token, "[redacted]")}
	if _, err := record.Outcome(); err != nil && r.Outcome != "error" && r.Outcome != "unavailable" || r.Delay != nil || r.Limit != "" || r.Enqueue != nil {
		return false, nil
	}
	switch err := s.pull().Result(ctx, token, record); {
	case errors.Is(err, pull.ErrNotPulled), errors.Is(err, pull.ErrNotWorking):
		return false, nil
	case errors.Is(err, pull.ErrTooLate):
		return true, errAttemptOver
	default:
		return true, err
	}
}

func (s *Server) handBack(ctx context.Context, token string, _ *struct{}) (struct{}, error) {
	err := s.pull().HandBack(ctx, token)
	if errors.Is(err, pull.ErrNotPulled) {
		if err = s.checkAttempt(ctx, token); err == nil {
			err = huma.Error409Conflict("no pull worker has the attempt: it has been handed back, or is another kind of worker's, which can snooze")
		}
	}
	return struct{}{}, err
}

type resultBatch struct {
	Results []tokenResult `json:"results" maxItems:"1000" doc:"Each is taken or refused by itself."`
}

type tokenResult struct {
	Token string `json:"token" doc:"The attempt's."`
	AttemptResult
}

type resultAnswers struct {
	Results []resultAnswer `json:"results" doc:"For each result, in order, what POST /v1/attempt/result would have answered."`
}

type resultAnswer struct {
	Status   int     `json:"status" doc:"An HTTP status: 200 if the result was taken."`
	Detail   string  `json:"detail,omitempty" doc:"Why it was not."`
	Enqueued []int64 `json:"enqueued,omitempty" doc:"The ids of the jobs in enqueue."`
}

type resultsRequest struct{ Body resultBatch }

func (s *Server) results(ctx context.Context, in *resultsRequest) (resultAnswers, error) {
	answers := make([]resultAnswer, len(in.Body.Results))
	var giving sync.WaitGroup
	for i, r := range in.Body.Results {
		giving.Go(func() { answers[i] = s.oneResult(ctx, r) })
	}
	giving.Wait()
	return resultAnswers{answers}, nil
}

func (s *Server) oneResult(ctx context.Context, r tokenResult) resultAnswer {
	var (
		answer followUps
		err    error = errUnknownAttempt
	)
	if r.Token != "" && storable.Text("token", r.Token) == nil {
		answer, err = s.attemptResult(ctx, r.Token, &struct{ Body AttemptResult }{r.AttemptResult})
	}
	if err != nil {
		problem := s.problem(ctx, "results", err)
		return resultAnswer{Status: problem.GetStatus(), Detail: problem.Error()}
	}
	return resultAnswer{Status: http.StatusOK, Enqueued: answer.Enqueued}
}
