//go:build peers && unix

package server_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// An errand is the input of a worker in any language. The worker logs "working on N". Then, to fail, it ends with
// the error "invoice N is <b>locked</b>". To hang, it waits for a cancel, and logs "told to stop".
type errand struct {
	Do string `json:"do"`
	N  int    `json:"n"`
}

// pullWorkers each start a worker that claims errands of a capability from the API at an address, and tries each once.
var pullWorkers = map[string]func(t *testing.T, api, capability string){"python": pythonWorker, "java": javaWorker}

func goErrand(ctx context.Context, e errand) (outcome.Outcome, error) {
	job.Logger(ctx).Info(fmt.Sprint("working on ", e.N))
	if e.Do == "fail" {
		return nil, fmt.Errorf("invoice %d is <b>locked</b>", e.N)
	}
	<-ctx.Done()
	job.Logger(ctx).Info("told to stop")
	return nil, ctx.Err()
}

// scriptErrand is killed at a cancel, so it says which process it is.
const scriptErrand = `
import json, os, sys, time
errand = json.load(sys.stdin)
print("working on", errand["n"], "as process", os.getpid(), flush=True)
if errand["do"] == "fail":
    sys.exit(f"invoice {errand['n']} is <b>locked</b>")
time.sleep(600)`

// mcpErrands serves them as a tool. Nobody listens to a call that has been cancelled, so it tells of that by setting stopped.
func mcpErrands(t *testing.T, stopped *atomic.Bool) string {
	tools := sdk.NewServer(&sdk.Implementation{Name: "errands", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "errand"}, func(ctx context.Context, call *sdk.CallToolRequest, e errand) (*sdk.CallToolResult, struct{}, error) {
		if err := call.Session.Log(ctx, &sdk.LoggingMessageParams{Level: "info", Data: fmt.Sprint("working on ", e.N)}); err != nil { //nolint:staticcheck // Servers still log this way.
			return nil, struct{}{}, err
		} else if e.Do == "fail" {
			return nil, struct{}{}, fmt.Errorf("invoice %d is <b>locked</b>", e.N)
		}
		<-ctx.Done()
		stopped.Store(true)
		return nil, struct{}{}, ctx.Err()
	})
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	t.Cleanup(web.Close)
	return web.URL
}

func TestBrowserShowsTheErrorsLogsAndCancelsOfWorkersInEachLanguage(t *testing.T) {
	toolStopped := new(atomic.Bool)
	command, scriptErr := script.New(routing.External{BackendName: "script"}, script.Config{Command: []string{"python3", "-c", scriptErrand}})
	tool, mcpErr := mcp.New(routing.External{BackendName: "mcp"}, mcp.Config{URL: mcpErrands(t, toolStopped), Tool: "errand"})
	must(t, errors.Join(scriptErr, mcpErr))
	t.Cleanup(func() { _ = tool.Close() })
	workers := []routing.Worker{
		{Name: "go", Function: local.Func(goErrand)},
		{Name: "script", Function: routing.None{}, Backend: "script"},
		{Name: "mcp", Function: routing.None{}, Backend: "mcp"},
	}
	languages := slices.Sorted(maps.Keys(pullWorkers))
	for n := range workers {
		w := &workers[n]
		w.Capabilities, w.Timeout, w.Retry = []string{"by-" + w.Name}, time.Hour, outcome.Retry{MaxAttempts: 1}
		languages = append(languages, w.Name)
	}
	i := newIncident(t, sluice.Config{Backends: []routing.Backend{command, tool}, Workers: workers})
	for language, start := range pullWorkers {
		start(t, i.api, "by-"+language)
	}

	for _, language := range languages {
		t.Run(language, func(t *testing.T) {
			i := i
			i.t = t
			send := func(e errand) string {
				return fmt.Sprint("/jobs/", pgtest.Value[int64](t, i.pool, `select sluice.enqueue($1, $2)`, "by-"+language, e))
			}
			send(errand{"fail", 4711})
			failed, hung := send(errand{"fail", 4712}), send(errand{"hang", 4713})

			i.open(i.url+failed, "Replay job")
			i.within("verdict", "invoice 4712 is <b>locked</b>")
			i.within("log", "working on 4712")
			i.open(i.url+"/faulted?capability=by-"+language, "By error")
			i.until(`document.querySelectorAll("#faults tbody tr").length === 1 && document.querySelector("#faults td.n").innerText === "2"`)

			i.open(i.url+hung, "Cancel job")
			i.within("log", "working on 4713")
			i.submit("/jobs/cancel")
			i.within("verdict", "It was cancelled")
			switch language {
			case "script":
				pid := pgtest.Value[int](t, i.pool, `select substring(message from '4713 as process (\d+)')::int from sluice.logs where message like '%4713 as process%'`)
				pgtest.Eventually(t, "the script to end", func() bool { return syscall.Kill(pid, 0) != nil })
			case "mcp":
				pgtest.Eventually(t, "the tool to be told to stop", toolStopped.Load)
			default:
				i.within("log", "told to stop")
			}
		})
	}
	i.fits("/jobs/2", "working on 4712")
}

// within waits until the element with an id has a text.
func (i incident) within(id, text string) {
	i.t.Helper()
	i.until(fmt.Sprintf(`document.getElementById(%q).innerText.includes(%q)`, id, text))
}
