package pull

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/backendtest"
	"github.com/sluice/sluice/internal/testing/pullworker"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestConformance(t *testing.T) {
	var results signal
	n := newCluster(t).start(sluice.Config{Observe: func(jobs.Result) { results.send() }})
	n.exec(`update sluice.setting set max_output_bytes = 65536; select sluice.change_catalogue()`)
	backendtest.Run(t, backendtest.Subject{
		Has: []backendtest.Feature{backendtest.Traces, backendtest.Outages},
		Start: func(t *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
			return &bridge{
				External: routing.External{BackendName: "bridge"}, node: &node{cluster: &cluster{t, n.pool}, url: n.url}, work: work,
				results: &results, served: map[string]bool{}, tasks: map[int64]routing.Task{},
			}, routing.None{}
		},
	})
}

// signal wakes all who wait for it.
type signal struct {
	mu   sync.Mutex
	sent chan struct{}
}

// next returns a channel that the next send closes.
func (s *signal) next() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent == nil {
		s.sent = make(chan struct{})
	}
	return s.sent
}

func (s *signal) send() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.sent != nil {
		close(s.sent)
		s.sent = nil
	}
}

// bridge lets the suite, which calls a backend, reach a worker that cannot be called. Each task becomes a job on
// a real node, which a pull worker claims, and the reply is what that node has put in the job's history.
type bridge struct {
	routing.External
	node *node
	work backendtest.Work
	// results is sent for each one that the node records.
	results *signal

	mu     sync.Mutex
	served map[string]bool
	// tasks are by the id of their job.
	tasks map[int64]routing.Task
}

func (*bridge) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}

func (b *bridge) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	id, err := b.enqueue(task)
	if err != nil {
		return nil, err
	}
	defer func() { _, _ = b.node.pool.Exec(context.WithoutCancel(ctx), `select sluice.cancel($1)`, id) }()
	for {
		var (
			record outcome.Record
			missed bool
			next   = b.results.next()
		)
		err := b.node.pool.QueryRow(ctx, `
			select replace(e.type, 'succeeded', 'success'), coalesce(e.reason, ''), coalesce(j.output, e.detail -> 'output'), j.misses > 0
			from sluice.events e join sluice.any_job j on j.id = e.job_id
			where j.id = $1 and e.type in ('succeeded', 'declined', 'failed', 'expired', 'errored')`, id,
		).Scan(&record.Kind, &record.Reason, &record.Output, &missed)
		switch {
		case errors.Is(err, pgx.ErrNoRows):
			select {
			case <-next:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		case err != nil:
			return nil, err
		case missed:
			return nil, outcome.Unavailable(errors.New(record.Reason))
		case record.Kind == "errored":
			return nil, errors.New(record.Reason)
		default:
			o, err := record.Outcome()
			return routing.Done{Outcome: o}, err
		}
	}
}

func (b *bridge) enqueue(task routing.Task) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.node.t.Context().Err(); err != nil {
		return 0, err
	}
	if !b.served[task.Capability] {
		b.served[task.Capability] = true
		b.node.work(pullworker.Claim{Capabilities: []string{task.Capability}, Max: 8, Heartbeat: 4, Retry: json.RawMessage(`{"delay": "1h"}`)}, b.attempt)
	}
	job, err := json.Marshal(map[string]any{"capability": task.Capability, "tenant": task.Tenant, "input": task.Input})
	if err != nil {
		return 0, err
	}
	answer, err := b.node.send(context.Background(), "/v1/jobs", "", string(job), "traceparent", task.TraceParent, "tracestate", task.TraceState)
	var enqueued struct{ ID int64 }
	if err == nil {
		err = json.Unmarshal([]byte(answer.body), &enqueued)
	}
	b.tasks[enqueued.ID] = task
	return enqueued.ID, err
}

// attempt gives the suite what arrived. The node makes up the id, the number and the key, so the suite's own are found by the id.
func (b *bridge) attempt(ctx context.Context, a pullworker.Attempt) pullworker.Result {
	b.mu.Lock()
	sent, ours := b.tasks[a.JobID]
	b.mu.Unlock()
	if !ours {
		return pullworker.Result{Outcome: "declined", Reason: "it is left over from an earlier check"}
	}
	o, err := b.work(ctx, routing.Task{
		JobID: sent.JobID, Attempt: sent.Attempt, IdempotencyKey: sent.IdempotencyKey,
		Capability: a.Capability, Tenant: a.Tenant, Input: a.Input, TraceParent: a.TraceParent, TraceState: a.TraceState,
	})
	switch {
	case outcome.ClassOf(err) == outcome.ClassUnavailable:
		return pullworker.Result{Outcome: "unavailable", Reason: err.Error()}
	case err != nil:
		return pullworker.Result{Outcome: "error", Reason: err.Error()}
	}
	record := o.Record()
	return pullworker.Result{Outcome: string(record.Kind), Output: record.Output, Reason: record.Reason}
}
