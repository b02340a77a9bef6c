//go:build unix

package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

func TestMain(m *testing.M) {
	Programs{Configure: configure, Mount: serveAPI, Others: map[string]func(context.Context, Spec) error{pullerRole: runPuller}}.Main(m)
}

// plan is a job's input. Trouble is what its first-choice worker makes of it. The worker
// "steady" then succeeds, unless the trouble is "doom".
type plan struct {
	Trouble string        `json:"trouble,omitempty"`
	Takes   time.Duration `json:"takes,omitempty"`
	// Nested makes one of an order's children an order.
	Nested bool `json:"nested,omitempty"`
	// Needs repeats the job's limits for the checker.
	Needs []need `json:"needs,omitempty"`
}

// output lets the checker tell whose result was recorded.
type output struct {
	Job     int64  `json:"job"`
	Worker  string `json:"worker"`
	Attempt int    `json:"attempt,omitempty"`
	Rival   bool   `json:"rival,omitempty"`
}

var limits = map[string]flow.Limit{
	"limited": {Concurrency: 16, PerTenant: 7},
	"rated":   {Rate: flow.Rate{Starts: 20, Per: 200 * time.Millisecond}},
	"fair":    {Concurrency: 10, Fair: true},
	"sticky":  {Concurrency: 5},
}

// roles are the configurations that nodes come back with. Each but the first lacks something.
var roles = []string{"whole", "quick", "steady", "callback", "polled", "declarations", "temp"}

func configure(spec Spec, pool *pgxpool.Pool) (sluice.Config, error) {
	file, err := os.OpenFile(spec.Journal, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return sluice.Config{}, err
	}
	j := journal{file}
	variant := slices.Index(roles, spec.Role)
	worker := func(name string, priority int, timeout time.Duration, capabilities ...string) routing.Worker {
		w := routing.Worker{
			Name: name, Capabilities: capabilities, Priority: priority, Concurrency: 20 + 10*variant,
			Timeout: timeout + time.Duration(variant)*100*time.Millisecond, Function: routing.None{}, Backend: name,
			Retry: outcome.Retry{MaxAttempts: 3 + variant%2, Delay: 20 * time.Millisecond},
		}
		switch name {
		case "plain", "quick":
			w.Function, w.Backend = local.Func(j.function), ""
		case "flaky":
			w.Function, w.Backend = local.Func(j.flaky), ""
			// A job pays for a miss if others were answered since its last, which flapping brings about.
			w.Retry.MaxAttempts += 3
		}
		if limit, ok := workerLimits[name]; ok {
			w.Limit, w.Outage, w.Weight = limit, &routing.Outage{Wait: time.Hour}, 1+variant
		}
		return w
	}
	config := sluice.Config{
		Workers: slices.DeleteFunc(append(resumer{j, pool}.orderWorkers(spec),
			worker("plain", 0, time.Hour, "plain"),
			resumer{j, pool}.worker(),
			worker("quick", 1, 500*time.Millisecond, "tricky", "rated", "fair"),
			worker("callback", 1, 2*time.Second, "awaited", "limited"),
			worker("polled", 1, 2*time.Second, "polled"),
			worker("flaky", 1, 2*time.Second, append(names(shared), "exposed")...),
			worker("remote", 1, 2*time.Second, names(shared[1:])...),
			worker("steady", 0, time.Hour, append(names(shared), "tricky", "rated", "fair", "awaited", "limited", "polled", "pulled")...),
		), func(w routing.Worker) bool { return w.Name == spec.Role }),
		// Each supports everything, so nothing but the event's owner keeps it from the others' work.
		Backends: []routing.Backend{
			steady{routing.External{BackendName: "steady"}, j},
			callback{routing.External{BackendName: "callback"}, j, pool, byAssignment},
			polled{callback{routing.External{BackendName: "polled"}, j, pool, byAssignment}},
			newRemote(j, pool),
		},
	}
	if spec.Role == "declarations" {
		return config, nil
	}
	config.Schedules = []schedule.Schedule{{Name: "tick", Capability: "plain", Every: 200 * time.Millisecond, Misfire: schedule.MisfireCatchUp}}
	config.Capabilities, config.NamedLimits = slices.Clone(shared), quotas
	for _, name := range []string{"tricky", "rated", "fair", "awaited", "limited", "polled"} {
		config.Capabilities = append(config.Capabilities, sluice.Capability{Name: name, Policy: reroute, Limit: new(limits[name])})
	}
	return config, nil
}

// journal is a file of calls, as rows for COPY. It outlasts the process and needs no database.
type journal struct{ file *os.File }

func (j journal) note(method, backend string, task routing.Task) plan {
	_, err := fmt.Fprintf(j.file, "%s\t%s\t%d\t%d\t%s\t%s\t%s\n", method, backend, task.JobID, task.Attempt, task.Worker, task.IdempotencyKey, task.JobKey)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	var p plan
	_ = json.Unmarshal(task.Input, &p) // Only an execution or a recovery has the input.
	return p
}

func (j journal) function(ctx context.Context, p plan) (outcome.Outcome, error) {
	task := local.TaskFrom(ctx)
	j.note("execute", local.Name, task)
	if task.Parents != nil {
		parents, err := task.Parents(ctx)
		if err != nil {
			return nil, err
		}
		for _, parent := range parents {
			var o output
			if json.Unmarshal(parent.Output, &o) != nil || o.Job != parent.ID {
				return outcome.Fail("a parent has no output"), nil
			}
		}
	}
	switch {
	case p.Trouble == "decline":
		return outcome.Decline("as planned"), nil
	case p.Trouble == "fail":
		return outcome.Fail("as planned"), nil
	case p.Trouble == "stumble" && task.Attempt == 1:
		panic("as planned")
	case p.Trouble == "error":
		return nil, errors.New("as planned")
	case p.Trouble == "hang":
		p.Takes = time.Hour
	}
	return work(ctx, task, p), nil
}

// work claims success even when it has been stopped, so that late results are put to the test.
func work(ctx context.Context, task routing.Task, p plan) outcome.Outcome {
	pause(ctx, p.Takes)
	if p.Trouble == "doom" {
		return outcome.Fail("as planned")
	}
	return outcome.Succeed(output{Job: task.JobID, Worker: task.Worker, Attempt: task.Attempt})
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// steady is a synchronous backend.
type steady struct {
	routing.External
	journal
}

func (s steady) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	return routing.Done{Outcome: work(ctx, task, s.note("execute", s.Name(), task))}, nil
}

func (s steady) Recover(ctx context.Context, event routing.Interruption) (routing.Verdict, error) {
	if p := s.note("recover", s.Name(), event.Task); event.Task.JobID%2 == 0 {
		return routing.Done{Outcome: work(ctx, event.Task, p)}, nil
	}
	return routing.RunAgain{}, nil
}

// callback hands work to an outside party, which reports. It is slow to say so, and is sometimes outrun.
type callback struct {
	routing.External
	journal
	pool *pgxpool.Pool
	// key names a task's commitment.
	key func(routing.Task) string
}

func byAssignment(task routing.Task) string { return task.IdempotencyKey }

func (c callback) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	return routing.Pending{}, c.commit(ctx, task, c.note("execute", c.Name(), task), &task.CallbackToken)
}

func (c callback) commit(ctx context.Context, task routing.Task, p plan, token *string) error {
	_, err := c.pool.Exec(ctx, `
		insert into commitment (key, job_id, worker, token, trouble, due_at)
		values ($1, $2, $3, $4, $5, now() + case when $5 = 'hang' then '1 day' else $6::interval end)
		on conflict do nothing`, c.key(task), task.JobID, task.Worker, token, p.Trouble, p.Takes)
	pause(ctx, time.Duration(task.JobID%8)*10*time.Millisecond)
	return err
}

// look finds how a commitment stands.
func (c callback) look(ctx context.Context, task routing.Task) (trouble string, due bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	err = c.pool.QueryRow(ctx, `select trouble, due_at <= now() from commitment where key = $1`, c.key(task)).Scan(&trouble, &due)
	return trouble, due, err
}

func (c callback) Recover(ctx context.Context, event routing.Interruption) (routing.Verdict, error) {
	c.note("recover", c.Name(), event.Task)
	_, _, err := c.look(ctx, event.Task)
	if errors.Is(err, pgx.ErrNoRows) {
		return routing.RunAgain{}, nil
	}
	return routing.Pending{PollAfter: 50 * time.Millisecond}, err
}

// polled hands work to an outside party, which must be asked.
type polled struct{ callback }

func (p polled) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	err := p.commit(ctx, task, p.note("execute", p.Name(), task), nil)
	return routing.Pending{Handle: strconv.FormatInt(task.JobID, 10), PollAfter: 50 * time.Millisecond}, err
}

func (p polled) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	p.note("poll", p.Name(), task)
	trouble, due, err := p.look(ctx, task)
	if !due {
		return routing.Pending{PollAfter: 300 * time.Millisecond}, err
	}
	return routing.Done{Outcome: concluded(trouble, output{Job: task.JobID, Worker: task.Worker})}, nil
}

func (p polled) Abandon(_ context.Context, task routing.Task) error {
	p.note("abandon", p.Name(), task)
	return nil
}

// concluded is what an outside party makes of a trouble.
func concluded(trouble string, o output) outcome.Outcome {
	switch trouble {
	case "decline":
		return outcome.Decline("as planned")
	case "fail", "doom":
		return outcome.Fail("as planned")
	case "error":
		return outcome.Expired{Reason: "as planned"}
	}
	return outcome.Succeed(o)
}
