//go:build kubernetes

package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/backendtest"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

// withInputs stands in for GET /v1/attempt/input, which the suite does not serve.
type withInputs struct {
	*Backend
	inputs *sync.Map
}

func (b withInputs) told(task routing.Task) routing.Task {
	task.AttemptToken, task.AttemptURL = task.CallbackToken, task.CallbackURL
	b.inputs.Store(task.AttemptToken, task.Input)
	return task
}

func (b withInputs) Execute(ctx context.Context, fn routing.Function, task routing.Task) (routing.Reply, error) {
	return b.Backend.Execute(ctx, fn, b.told(task))
}

func (b withInputs) Recover(ctx context.Context, event routing.Interruption) (routing.Verdict, error) {
	event.Task = b.told(event.Task)
	return b.Backend.Recover(ctx, event)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	backendtest.Run(t, backendtest.Subject{
		Has: []backendtest.Feature{backendtest.JobKeys, backendtest.Traces, backendtest.Outages},
		Start: func(t *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
			s := newSite(t)
			b := withInputs{s.backend(), &sync.Map{}}
			s.serve(t, func(ctx context.Context, r run) {
				input, _ := b.inputs.Load(r.env["SLUICE_ATTEMPT_TOKEN"])
				task := routing.Task{
					Input: input.(json.RawMessage), Capability: r.env["SLUICE_CAPABILITY"], Tenant: r.env["SLUICE_TENANT"],
					IdempotencyKey: r.env["SLUICE_IDEMPOTENCY_KEY"], JobKey: r.env["SLUICE_JOB_KEY"], Schedule: r.env["SLUICE_SCHEDULE"],
					TraceParent: r.env["TRACEPARENT"], TraceState: r.env["TRACESTATE"],
				}
				task.JobID, _ = strconv.ParseInt(r.env["SLUICE_JOB_ID"], 10, 64)
				task.Attempt, _ = strconv.Atoi(r.env["SLUICE_ATTEMPT"])
				task.RunAt, _ = time.Parse(time.RFC3339, r.env["SLUICE_RUN_AT"])
				switch o, err := work(ctx, task); {
				case err == nil:
					report, _ := json.Marshal(o.Record())
					r.call(http.MethodPost, r.env["SLUICE_ATTEMPT_URL"], string(report))
				case outcome.ClassOf(err) == outcome.ClassUnavailable:
					r.exit(75, "Error")
				default:
					r.exit(1, "Error")
				}
			})
			return b, routing.None{}
		},
		Down: func(t *testing.T) (routing.Backend, routing.Function) {
			hangsUp := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }))
			t.Cleanup(hangsUp.Close)
			b := newSite(t).backend()
			b.api.server = hangsUp.URL
			return withInputs{b, &sync.Map{}}, routing.None{}
		},
	})
}

func TestEachEndOfAPodHasItsOutcomeAndReason(t *testing.T) {
	t.Parallel()
	waits := func(reason, message string) func(run) {
		return func(r run) { r.status("Pending", `{"waiting": {"reason": "`+reason+`", "message": "`+message+`"}}`) }
	}
	exits := func(code int, reason string) func(run) {
		return func(r run) { r.print("page 3 is blank"); r.exit(code, reason) }
	}
	for name, c := range map[string]struct {
		container       func(run)
		quota, template string
		want, reason    string
	}{
		"exit 0":        {container: exits(0, "Completed"), want: "success"},
		"exit 65":       {container: exits(65, "Error"), want: "failed", reason: "page 3 is blank"},
		"exit 69":       {container: exits(69, "Error"), want: "declined", reason: "page 3 is blank"},
		"out of memory": {container: exits(137, "OOMKilled"), want: "failed", reason: "out of memory"},
		"bad image":     {container: waits("ErrImagePull", "not found"), want: "failed", reason: `image "reader:1" cannot be pulled`},
		"registry down": {container: waits("ErrImagePull", "i/o timeout"), want: "unavailable", reason: "i/o timeout"},
		"full quota":    {quota: "pods", want: "no room", reason: "exceeded quota"},
		"quota of Jobs": {quota: "count/jobs.batch", want: "no room", reason: "exceeded quota"},
		"misspelt key":  {template: strings.Replace(manifest, "image:", "comand: [x], image:", 1), want: "failed", reason: "comand"},
		"no account": {
			template: strings.Replace(manifest, "containers:", "serviceAccountName: nobody, containers:", 1), want: "failed", reason: "nobody",
		},
		"sidecar goes on": {container: func(r run) { r.status("Running", `{"terminated": {"exitCode": 0}}`) }, want: "success"},
		"drained": {want: "error", reason: "evicted", container: func(r run) {
			r.start()
			r.do(http.MethodPost, "pods/"+r.pod+"/eviction", "apiVersion: policy/v1\nkind: Eviction\nmetadata: {name: "+r.pod+"}", nil)
			r.exit(143, "Error")
		}},
		"short of disk": {want: "error", reason: "evicted: Evicted: low on disk", container: func(r run) {
			r.do(http.MethodPatch, "pods/"+r.pod+"/status", `{"status": {"phase": "Failed", "reason": "Evicted", "message": "low on disk"}}`, nil)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			if err := os.WriteFile(s.config.Template, []byte(cmp.Or(c.template, manifest)), 0o600); err != nil {
				t.Fatal(err)
			}
			if c.quota != "" {
				cluster.Do(t, http.MethodPost, s.path("resourcequotas"), "metadata: {name: q}\nspec: {hard: {"+c.quota+": 0}}", nil)
				pgtest.Eventually(t, "the quota to be counted", func() bool {
					var quota struct {
						Status struct{ Used map[string]string }
					}
					return s.do(http.MethodGet, "resourcequotas/q", "", &quota) && len(quota.Status.Used) > 0
				})
			}
			s.serve(t, func(_ context.Context, r run) { c.container(r) })
			b, task := s.backend(), routing.Task{JobID: 1, Attempt: 1, Deadline: time.Now().Add(time.Hour)}
			reply, err := b.Execute(t.Context(), routing.None{}, task)
			pgtest.Eventually(t, "the end", func() bool {
				pending, ok := reply.(routing.Pending)
				if ok {
					task.Handle = pending.Handle
					reply, err = b.Poll(t.Context(), task)
				}
				return !ok
			})
			if got, reason := describe(reply, err); got != c.want || !strings.Contains(reason, c.reason) {
				t.Errorf("got %s (%s), want %s (%s)", got, reason, c.want, c.reason)
			}
			if err := b.Release(t.Context(), task); err != nil {
				t.Error(err)
			}
			s.awaitEmpty()
		})
	}
}

func describe(reply routing.Reply, err error) (end, reason string) {
	switch {
	case err == nil:
		record := reply.(routing.Done).Outcome.Record()
		return string(record.Kind), record.Reason
	case outcome.RequestedDelay(err) > 0:
		return "no room", err.Error()
	case outcome.ClassOf(err) == outcome.ClassUnavailable:
		return "unavailable", err.Error()
	}
	return "error", err.Error()
}

func TestAnotherNodeAdoptsTheJobWhoseHandleWasNeverStored(t *testing.T) {
	t.Parallel()
	s, starts := newSite(t), atomic.Int32{}
	s.serve(t, func(_ context.Context, r run) { starts.Add(1); r.start() })
	task := routing.Task{JobID: 1, Attempt: 1}
	first, err := s.backend().Execute(t.Context(), routing.None{}, task)
	if err != nil {
		t.Fatal(err)
	}
	pgtest.Eventually(t, "the start", func() bool { return starts.Load() > 0 })
	if again, err := s.backend().Recover(t.Context(), routing.Interruption{Task: task}); err != nil || again != first {
		t.Fatalf("the recovery gave %+v and the error %v, want %+v", again, err, first)
	}
	task.Handle = first.(routing.Pending).Handle
	if err := s.backend().Abandon(t.Context(), task); err != nil {
		t.Fatal(err)
	}
	if s.awaitEmpty(); starts.Load() != 1 {
		t.Errorf("it started %d times", starts.Load())
	}
}

func TestANodeRetriesLogsCancelsAndCleansUp(t *testing.T) {
	t.Parallel()
	s, pool, api := newSite(t), pgtest.Pool(t), httptest.NewUnstartedServer(nil)
	node, err := sluice.New(pool, sluice.Config{
		Workers:  []routing.Worker{{Name: "pods", Capabilities: []string{"read"}, Function: routing.None{}, Backend: "pods"}},
		Backends: []routing.Backend{s.backend()}, CallbackURL: "http://" + api.Listener.Addr().String() + "/v1/callback",
	})
	if err != nil {
		t.Fatal(err)
	}
	api.Config.Handler = server.Handler(node, server.Options{})
	api.Start()
	t.Cleanup(api.Close)
	pgtest.Run(t, node)
	await := func(sql string, args ...any) {
		t.Helper()
		pgtest.Eventually(t, sql, func() bool { return pgtest.Value[bool](t, pool, "select exists ("+sql+")", args...) })
	}
	s.serve(t, func(_ context.Context, r run) {
		url := r.env["SLUICE_ATTEMPT_URL"]
		input := strings.TrimSpace(r.call(http.MethodGet, url+"/input", ""))
		r.print("attempt " + r.env["SLUICE_ATTEMPT"])
		switch r.start(); {
		case input == `"hang"`:
		case r.env["SLUICE_ATTEMPT"] == "1":
			r.exit(1, "Error")
		default:
			r.call(http.MethodPost, url+"/result", `{"outcome": "success", "output": `+input+`}`)
			r.print("bye " + r.env["SLUICE_ATTEMPT_TOKEN"])
			r.exit(0, "Completed")
		}
	})

	id := pgtest.Value[int64](t, pool, `select sluice.enqueue('read', '"$(HOME) {{.x}}"')`)
	hung := pgtest.Value[int64](t, pool, `select sluice.enqueue('read', '"hang"')`)
	await(`select from sluice.jobs where id = $1 and state = 'succeeded' and output = input`, id)
	await(`select from sluice.logs where job_id = $1 and message like 'bye%'`, id)
	await(`select from sluice.logs where job_id = $1`, hung)
	if _, err := pool.Exec(t.Context(), `select sluice.cancel($1::bigint)`, hung); err != nil {
		t.Fatal(err)
	}
	s.awaitEmpty()
	const want = "attempt 1, attempt 2, bye [redacted], attempt 1"
	if got := pgtest.Value[string](t, pool, `select string_agg(message, ', ' order by job_id, at) from sluice.logs`); got != want {
		t.Errorf("the logs are %q, want %q", got, want)
	}
}
