package pull

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// An ending is one way for an attempt to end well. The worker has the attempt's token, and if a node calls it, that call's context.
type ending func(ctx context.Context, n *node, token string) (routing.Reply, error)

const total = `{"total": 7}`

func bySQL(call string) ending {
	return func(ctx context.Context, n *node, token string) (routing.Reply, error) {
		_, err := n.pool.Exec(ctx, `select sluice.`+call, token)
		return routing.Pending{}, err
	}
}

func byHTTP(path, body string) ending {
	return func(ctx context.Context, n *node, token string) (routing.Reply, error) {
		a, err := n.send(ctx, path, token, body)
		if err == nil && a.status != http.StatusOK {
			err = fmt.Errorf("%s: %d %s", path, a.status, a.body)
		}
		return routing.Pending{}, err
	}
}

// called is a backend that reports five misses by callback, and then ends an attempt in a given way.
type called struct {
	routing.External
	node chan *node
	end  ending
}

var missByCallback = byHTTP("/v1/callback", `{"outcome": "unavailable"}`)

func (c *called) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	n := <-c.node
	c.node <- n
	if task.Attempt <= 5 {
		return missByCallback(ctx, n, task.CallbackToken)
	}
	return c.end(ctx, n, task.AttemptToken)
}

func (*called) Poll(_ context.Context, task routing.Task) (routing.Reply, error) {
	if task.Handle == "" {
		return routing.Pending{}, nil
	}
	return routing.Done{Outcome: outcome.Success{Output: json.RawMessage(total)}}, nil
}

func (*called) Abandon(context.Context, routing.Task) error { return nil }

func (*called) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}

func replying(reply routing.Reply) ending {
	return func(context.Context, *node, string) (routing.Reply, error) { return reply, nil }
}

func completeTx(ctx context.Context, n *node, _ string) (routing.Reply, error) {
	return routing.Done{Outcome: outcome.Success{}}, pgx.BeginFunc(ctx, n.pool, func(tx pgx.Tx) error {
		return job.CompleteTx(ctx, tx, json.RawMessage(total))
	})
}

func snooze(ctx context.Context, _ *node, _ string) (routing.Reply, error) {
	return nil, job.Snooze(ctx, time.Hour)
}

func TestRule9EveryEndingHasTheSameEffects(t *testing.T) {
	const (
		success            = `{"outcome": "success", "output": ` + total + `}`
		complete, sleep    = `complete($1, '` + total + `')`, `sleep($1, 'nap', now() + '1 hour')`
		takeResult, mapped = `take_result($1, 'success', '` + total + `')`, "7"
	)
	for name, c := range map[string]struct {
		end    ending
		pulled bool
		// output is the job's, and none if it is suspended.
		output string
	}{
		"a return":                    {end: replying(routing.Done{Outcome: outcome.Success{Output: json.RawMessage(total)}}), output: mapped},
		"a poll":                      {end: replying(routing.Pending{Handle: "run", PollAfter: time.Millisecond}), output: mapped},
		"a callback":                  {end: byHTTP("/v1/callback", success), output: mapped},
		"a result":                    {end: byHTTP("/v1/attempt/result", success), output: mapped},
		"a completion":                {end: bySQL(complete), output: total},
		"a mapped completion":         {end: bySQL(complete), output: mapped},
		"a completion in Go":          {end: completeTx, output: total},
		"a mapped completion in Go":   {end: completeTx, output: mapped},
		"a sleep":                     {end: bySQL(sleep)},
		"a snooze in Go":              {end: snooze},
		"a pull worker's result":      {end: byHTTP("/v1/attempt/result", success), pulled: true, output: total},
		"a pull worker's take_result": {end: bySQL(takeResult), pulled: true, output: total},
		"a pull worker's completion":  {end: bySQL(complete), pulled: true, output: total},
		"a pull worker's wait":        {end: byHTTP("/v1/attempt/wait", `{"signal": "approved"}`), pulled: true},
	} {
		t.Run(name, func(t *testing.T) {
			var log bytes.Buffer
			observed := make(chan jobs.Result, 100)
			config := sluice.Config{
				Capabilities: []sluice.Capability{{Name: "work", Strategy: routing.Fastest}},
				Logger:       slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})),
				Observe: func(r jobs.Result) {
					if r.Event != jobs.EventErrored && r.Event != jobs.EventAwaiting {
						observed <- r
					}
				},
			}
			w := routing.Worker{
				Name: "puller", Capabilities: []string{"work"}, Function: routing.None{}, Backend: "far", Retry: outcome.Retry{Delay: time.Millisecond},
			}
			backend := &called{routing.External{BackendName: "far"}, make(chan *node, 1), c.end}
			if c.output == mapped {
				w.MapOutput = ".total"
			}
			if !c.pulled {
				w.Name = "called"
				config.Workers, config.Backends = []routing.Worker{w}, []routing.Backend{backend}
			}
			n := newCluster(t).start(config)
			backend.node <- n
			id := n.add(1)
			for i := 0; c.pulled && i <= 5; i++ {
				end := missByCallback
				if i == 5 {
					end = c.end
				}
				_, err := end(t.Context(), n, n.take(`"retry": {"delay": "1ms"}`).Token)
				must(t, err)
			}

			event := jobs.EventSucceeded
			if c.output == "" {
				event = jobs.EventSuspended
			}
			pgtest.Eventually(t, "the ending is observed", func() bool { return len(observed) > 0 })
			if r := <-observed; r.Event != event || r.JobID != id || r.Worker != w.Name || r.Capability != "work" || r.Duration <= 0 {
				t.Errorf("Observe got %+v", r)
			}
			n.want(c.output, `select coalesce(output::text, '') from sluice.jobs`)
			n.until(`select exists (select from sluice.outage) and down_since is null from sluice.workers`)
			n.until(`select coalesce(max(failure_rate) < 0.95, false) from sluice.worker_load where latency > '0'`)
			counted := fmt.Sprintf("sluice_attempts_total{capability=\"work\",result=%q,worker=%q} 1\n", event, w.Name)
			pgtest.Eventually(t, counted, func() bool { return strings.Contains(n.metrics(), counted) })

			n.stop()
			line := regexp.MustCompile(fmt.Sprintf(`msg="attempt %s".* job_id=%d attempt=6 `, event, id))
			if lines := len(line.FindAllIndex(log.Bytes(), -1)); lines != 1 || len(observed) > 0 {
				t.Errorf("the log has %d lines for the ending, and it was observed %d times", lines, 1+len(observed))
			}
		})
	}
}

func (n *node) metrics() string {
	n.t.Helper()
	request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, n.url+"/metrics", nil)
	must(n.t, err)
	response, err := http.DefaultClient.Do(request)
	must(n.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(n.t, err)
	return string(text)
}

func TestAPullWorkerThatCompletesItsJobsHasNoFailures(t *testing.T) {
	n := newCluster(t).start(sluice.Config{Capabilities: []sluice.Capability{{Name: "work", Strategy: routing.Fastest}}})
	n.add(30)
	for range 30 {
		a := n.take()
		n.exec(`select sluice.complete($1)`, a.Token)
		// A client cannot know that the transaction committed, so it sends an error that is stale if it did.
		n.say(a, "error").is(409)
	}
	n.until(`select not exists (select from sluice.notice) and exists (select from sluice.worker_load where latency > '0')`)
	n.want("0", `select max(failure_rate) from sluice.worker_load`)
}

func TestAPullWorkersTokenFromSchema13StillWorks(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	old := func() string {
		n.take()
		return query[string](n.cluster, `
			select concat_ws('.', 'attempt', id, attempts, encode(sha256('attempt'::bytea || uuid_send(secret) || int4send(attempts)), 'hex'))
			from sluice.any_job`)
	}
	first := old()
	n.post("/v1/attempt/steps", first, `{"name": "fetch", "result": 1}`).is(200)
	n.post("/v1/attempt/hand-back", first, "").is(200)
	second := old()
	n.post("/v1/attempt/heartbeat", first, "").is(409)
	n.post("/v1/attempt/result", second, `{"outcome": "success"}`).is(200)
	n.ends(id, "started:puller interrupted recovered started:puller succeeded")
}
