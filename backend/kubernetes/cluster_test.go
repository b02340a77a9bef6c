//go:build kubernetes

package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/backendtest"
	"github.com/sluice/sluice/internal/engine/executor"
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
		"an output":     {container: func(r run) { r.leave("[1]\n") }, want: "success", reason: "[1]"},
		"a cut output":  {container: func(r run) { r.leave(strings.Repeat("1", 4096)) }, want: "failed", reason: "cut off"},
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
				s.limit(c.quota + ": 0")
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
	var free interface{ Unsent() }
	switch {
	case err == nil:
		record := reply.(routing.Done).Outcome.Record()
		return string(record.Kind), record.Reason + string(record.Output)
	case outcome.RequestedDelay(err) > 0 && errors.As(err, &free):
		return "no room", err.Error()
	case outcome.ClassOf(err) == outcome.ClassUnavailable:
		return "unavailable", err.Error()
	}
	return "error", err.Error()
}

func TestAnotherNodeAdoptsOrStopsTheJobWhoseHandleWasNeverStored(t *testing.T) {
	t.Parallel()
	s, starts := newSite(t), atomic.Int32{}
	s.limit("count/jobs.batch: 1, secrets: 1")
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
	if err := executor.Abandon(t.Context(), s.backend(), task); err != nil {
		t.Fatal(err)
	}
	if s.awaitEmpty(); starts.Load() != 1 {
		t.Errorf("it started %d times", starts.Load())
	}
}

func TestAnotherNodeSuppliesTheSecretThatWasNeverMade(t *testing.T) {
	t.Parallel()
	s, started := newSite(t), atomic.Bool{}
	s.serve(t, func(context.Context, run) { started.Store(true) })
	b, task := s.backend(), routing.Task{JobID: 1, Attempt: 1}
	h := b.handleOf(task, 1)
	if _, err := b.api.createJob(t.Context(), h, b.template.job(h, task)); err != nil {
		t.Fatal(err)
	}
	if _, err := b.Recover(t.Context(), routing.Interruption{Task: task}); err != nil {
		t.Fatal(err)
	}
	pgtest.Eventually(t, "the start", started.Load)
}

func TestAJobWhoseCreationGotNoReplyIsDeleted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	b, direct := s.backend(), s.backend()
	server, _ := url.Parse(cluster.URL)
	lossy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(server) }, Transport: direct.api.transport,
		ModifyResponse: func(r *http.Response) error {
			if r.StatusCode == http.StatusCreated {
				r.StatusCode = http.StatusGatewayTimeout
			}
			return nil
		},
	})
	defer lossy.Close()
	b.api.server = lossy.URL
	if _, err := b.Execute(t.Context(), routing.None{}, routing.Task{JobID: 1, Attempt: 1}); !refusedWith(err, http.StatusGatewayTimeout) {
		t.Fatalf("got the error %v", err)
	}
	s.awaitEmpty()
}

func TestASidecarThatMayYetStartDoesNotEndRunningWork(t *testing.T) {
	t.Parallel()
	s, started := newSite(t), atomic.Bool{}
	s.serve(t, func(_ context.Context, r run) {
		r.status("Pending", `{"running": {}}}, {"name": "proxy", "state": {"waiting": {"reason": "ErrImagePull", "message": "i/o timeout"}}`)
		started.Store(true)
	})
	b, task := s.backend(), routing.Task{JobID: 1, Attempt: 1}
	first, err := b.Execute(t.Context(), routing.None{}, task)
	if err != nil {
		t.Fatal(err)
	}
	pgtest.Eventually(t, "the start", started.Load)
	task.Handle = first.(routing.Pending).Handle
	if reply, err := b.Poll(t.Context(), task); reply != first {
		t.Errorf("got %+v and the error %v, want %+v", reply, err, first)
	}
}

// seldom is a backend that is polled only until a running Pod has said something.
type seldom struct {
	*Backend
	// created is called before Execute returns.
	created func(routing.Task)
}

func (b seldom) Execute(ctx context.Context, fn routing.Function, task routing.Task) (routing.Reply, error) {
	defer b.created(task)
	return b.Backend.Execute(ctx, fn, task)
}

func (b seldom) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	reply, err := b.Backend.Poll(ctx, task)
	if pending, ok := reply.(routing.Pending); ok && strings.Contains(pending.Handle, "@") {
		return routing.Pending{Handle: pending.Handle}, nil
	}
	return reply, err
}

func TestEveryEndOfAnAttemptKeepsItsLogAndLeavesNothing(t *testing.T) {
	t.Parallel()
	s, pool, api := newSite(t), pgtest.Pool(t), httptest.NewUnstartedServer(nil)
	exec := func(sql string, args ...any) {
		if _, err := pool.Exec(t.Context(), sql, args...); err != nil {
			t.Error(err)
		}
	}
	logs := map[string]string{
		"retry": "attempt 1, attempt 2, bye [redacted]", "overtake": "attempt 1",
		"cancel": "attempt 1, bye [redacted]", "snooze": "attempt 1, bye [redacted]", "complete": "attempt 1, bye [redacted]",
	}
	reported := make(chan struct{})
	b := seldom{s.backend(), func(task routing.Task) {
		if task.Capability == "overtake" { // Its result comes before its handle is stored.
			<-reported
		}
	}}
	node, err := sluice.New(pool, sluice.Config{
		Workers:  []routing.Worker{{Name: "pods", Capabilities: slices.Collect(maps.Keys(logs)), Function: routing.None{}, Backend: "pods"}},
		Backends: []routing.Backend{b}, CallbackURL: "http://" + api.Listener.Addr().String() + "/v1/callback",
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
	var runs sync.Map
	s.serve(t, func(_ context.Context, r run) {
		runs.Store(r.env["SLUICE_CAPABILITY"], r)
		r.print("attempt " + r.env["SLUICE_ATTEMPT"])
		switch r.env["SLUICE_CAPABILITY"] + r.env["SLUICE_ATTEMPT"] {
		case "retry1":
			r.exit(1, "Error")
		case "overtake1":
			exec(`select sluice.take_result($1, 'success')`, r.env["SLUICE_ATTEMPT_TOKEN"])
			r.exit(0, "Completed")
			close(reported)
		default:
			r.start()
		}
	})
	// last waits until a Pod's first line has been taken, and has it print another.
	last := func(capability string, attempt int) run {
		await(`select from sluice.job where capability = $1 and handle like $2`, capability, "%/sluice-_-"+strconv.Itoa(attempt)+"-%@%")
		found, _ := runs.Load(capability)
		r := found.(run)
		r.print("bye " + r.env["SLUICE_ATTEMPT_TOKEN"])
		return r
	}

	for capability := range logs {
		exec(`select sluice.enqueue($1::text, '"$(HOME) {{.x}}"'::jsonb)`, capability)
	}
	for capability, end := range map[string]string{
		"cancel":   `select sluice.cancel((sluice.find_attempt($1)).job)`,
		"snooze":   `select sluice.take_result($1, 'snooze', delay => '1 day')`,
		"complete": `select sluice.complete($1)`,
	} {
		r := last(capability, 1)
		exec(end, r.env["SLUICE_ATTEMPT_TOKEN"])
		r.exit(0, "Completed")
	}
	r := last("retry", 2)
	at := r.env["SLUICE_ATTEMPT_URL"]
	r.call(http.MethodPost, at+"/result", `{"outcome": "success", "output": `+r.call(http.MethodGet, at+"/input", "")+`}`)
	r.exit(0, "Completed")
	await(`select from sluice.jobs where capability = 'overtake' and state = 'succeeded'`)
	await(`select from sluice.jobs where capability = 'retry' and state = 'succeeded' and output = input`)
	s.awaitEmpty()
	for capability, want := range logs {
		const log = `select coalesce(string_agg(l.message, ', ' order by l.at), '') from sluice.logs l join sluice.jobs j on j.id = l.job_id where j.capability = $1`
		var got string
		pgtest.Eventually(t, "the log of "+capability, func() bool {
			got = pgtest.Value[string](t, pool, log, capability)
			return len(got) >= len(want)
		})
		if got != want {
			t.Errorf("the log of %s is %q, want %q", capability, got, want)
		}
	}
}
