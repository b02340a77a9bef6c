//go:build peers && unix

package server_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/jackc/pgx/v5/pgxpool"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/camel"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/internal/testing/chaos"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page, wide and narrow, in this `directory`")

// TestMain lets the test binary be a node that can be killed. Its worker never ends.
func TestMain(m *testing.M) {
	chaos.Main(m, func(chaos.Spec, *pgxpool.Pool) (sluice.Config, error) {
		return sluice.Config{Workers: []routing.Worker{{
			Name: "archiver", Capabilities: []string{"archive"}, Timeout: time.Hour,
			Function: local.Func(func(ctx context.Context, _ any) (outcome.Outcome, error) {
				<-ctx.Done()
				return nil, ctx.Err()
			}),
		}}}, nil
	})
}

// An incident is a node's dashboard in Chromium, through nginx as the manual has it.
type incident struct {
	browser
	// api is the node's own address, for workers.
	url, api, database string
	pool               *pgxpool.Pool
}

func newIncident(t *testing.T, config sluice.Config) incident {
	database := pgtest.URL(t)
	pool := pgtest.Connect(t, database)
	config.Name, config.Logger = "survivor", slog.New(slog.DiscardHandler)
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	node, err := sluice.New(pool, config)
	must(t, err)
	tokens := []server.Token{{Secret: "0ps-secret", Scopes: []server.Scope{server.Admin}}}
	web := httptest.NewServer(server.Handler(node, server.Options{BasePath: "/sluice", Tokens: tokens}))
	t.Cleanup(web.Close)
	ended := make(chan error, 1)
	go func() { ended <- node.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })

	address, origin := freeAddress(t)
	startNginx(t, address, documented(t, "/sluice", web.URL))
	i := incident{newBrowser(t), origin + "/sluice", web.URL + "/sluice", database, pool}
	i.signIn(i.url + "/")
	i.reads("Throughput")
	return i
}

func (i incident) exec(sql string, args ...any) {
	i.t.Helper()
	_, err := i.pool.Exec(i.t.Context(), sql, args...)
	must(i.t, err)
}

// click presses the link or button with the given text, in the row that has another.
func (i incident) click(row, text string) {
	i.t.Helper()
	i.until(fmt.Sprintf(`window.target = [...document.querySelectorAll("tr :is(a, button)")].find(
		(e) => e.closest("tr").innerText.includes(%q) && e.innerText.includes(%q))`, row, text))
	_, err := chromedp.Run(i.ctx, chromedp.Evaluate[bool](`window.confirm = () => true; target.click(); true`))
	must(i.t, err)
}

// fits checks on a desktop and on a phone that a page needs no scrolling sideways to be read and used.
func (i incident) fits(path, text string) {
	i.t.Helper()
	i.open(i.url+path, text)
	for _, width := range []int64{390, 1280} {
		must(i.t, chromedp.Do(i.ctx, chromedp.EmulateViewport(width, 800)))
		i.until(fmt.Sprintf(`innerWidth === %d && !document.querySelector(".reading")`, width))
		if *screenshots != "" {
			picture, err := chromedp.Run(i.ctx, chromedp.FullScreenshot(100))
			must(i.t, err)
			must(i.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%d%s.png", width, strings.ReplaceAll(path, "/", "-"))), picture, 0o600))
		}
		excess, err := chromedp.Run(i.ctx, chromedp.Evaluate[int](
			`Math.max(...[document.documentElement, ...document.querySelectorAll(".scroll")].map((e) => e.scrollWidth - e.clientWidth))`))
		if err != nil || excess > 0 {
			i.t.Errorf("%s is %d px too wide for %d px: %v", path, excess, width, err)
		}
	}
}

func TestBrowserShowsANodeThatWasKilledAndWhatBecameOfItsJob(t *testing.T) {
	i := newIncident(t, sluice.Config{})
	victim := chaos.Start(t, chaos.Spec{URL: i.database, Name: "victim", Lease: 5 * time.Second})
	i.exec(`select sluice.enqueue('archive')`)
	i.open(i.url+"/jobs/1", "A worker is running it now")
	i.open(i.url+"/workers", "victim")

	victim.Kill()
	pgtest.Eventually(t, "the survivor to remove the victim", func() bool {
		var listed bool
		must(t, i.pool.QueryRow(t.Context(), `select exists (select from sluice.nodes where name = 'victim')`).Scan(&listed))
		return !listed
	})
	i.open(i.url+"/workers", "Absent")
	i.until(`/victim\s+Gone died or lost the database.*ago\s+archiver/s.test(document.getElementById("nodes").innerText)`)
	i.open(i.url+"/", "victim died or lost the database")
	i.open(i.url+"/jobs/1", "its node died or lost the database")
	i.reads(`waiting for worker "archiver"`)
}

// readScript fails deep in its calls, in one of two ways.
const readScript = `
import json, sys
invoice = json.load(sys.stdin)
def step0(): return invoice["total"] / invoice["pages"]
for n in range(1, 36):
    exec(f"def step{n}(): return step{n - 1}()")
print(step35())`

func mcpServer(t *testing.T) string {
	type invoice struct{ Number int }
	tools := sdk.NewServer(&sdk.Implementation{Name: "invoices", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "read"}, func(_ context.Context, _ *sdk.CallToolRequest, in invoice) (*sdk.CallToolResult, struct{}, error) {
		return nil, struct{}{}, fmt.Errorf("invoice %d is <b>locked</b>", in.Number)
	})
	web := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	t.Cleanup(web.Close)
	return web.URL
}

// camelRoute runs the shipped example on Apache Camel.
func camelRoute(t *testing.T) string {
	const example = "../examples/camel"
	file := filepath.Join(t.TempDir(), "classpath")
	maven := exec.CommandContext(t.Context(), "mvn", "-q", "-B", "-f", example, "dependency:build-classpath", "-Dmdep.outputFile="+file)
	if output, err := maven.CombinedOutput(); err != nil {
		t.Fatalf("mvn: %v\n%s", err, output)
	}
	jars, err := os.ReadFile(file)
	must(t, err)
	address, _ := freeAddress(t)
	_, port, _ := net.SplitHostPort(address)
	java := exec.CommandContext(t.Context(), "java", "-XX:TieredStopAtLevel=1", "-Dcamel.server.port="+port,
		"-cp", example+"/src/main/resources:"+string(jars), example+"/src/main/java/Invoices.java")
	must(t, java.Start())
	t.Cleanup(func() { _ = java.Wait() })

	url := "http://" + address + "/read"
	for late, tick := time.Now().Add(3*time.Minute), time.Tick(100*time.Millisecond); time.Now().Before(late); <-tick {
		if reply, err := http.Post(url, "application/json", strings.NewReader(`{"pages":1}`)); err == nil {
			if reply.Body.Close() == nil && reply.StatusCode == http.StatusOK {
				return url
			}
		}
	}
	t.Fatal("Camel's route has not started")
	return ""
}

func TestBrowserGroupsAndShowsTheErrorsOfRealWorkers(t *testing.T) {
	python, scriptErr := script.New(routing.External{BackendName: "script"}, script.Config{Command: []string{"python3", "-c", readScript}})
	tool, mcpErr := mcp.New(routing.External{BackendName: "mcp"}, mcp.Config{URL: mcpServer(t), Tool: "read"})
	route, camelErr := camel.New(routing.External{BackendName: "camel"}, camel.Config{URL: camelRoute(t), Pattern: camel.InOut})
	must(t, errors.Join(scriptErr, mcpErr, camelErr))
	t.Cleanup(func() { _ = tool.Close() })
	config := sluice.Config{Backends: []routing.Backend{python, tool, route}}
	for _, name := range []string{"script", "mcp", "camel"} {
		config.Workers = append(config.Workers, routing.Worker{
			Name: name + "-reader", Capabilities: []string{"by-" + name}, Function: routing.None{}, Backend: name, Retry: outcome.Retry{MaxAttempts: 1},
		})
	}
	long := strings.Repeat("reconcile_ledger", 12)
	config.Workers = append(config.Workers, routing.Worker{Name: long, Capabilities: []string{long}, Function: routing.None{}, Backend: "mcp"})
	i := newIncident(t, config)
	i.exec(`select sluice.enqueue(c, input::jsonb, tenant => 'acme') from (values
		('by-script', '{"pages": 1}'), ('by-script', '{"pages": 2}'), ('by-script', '{"pages": 0, "total": 5}'),
		('by-mcp', '{"Number": 4711}'), ('by-mcp', '{"Number": 4712}'), ('by-camel', '{"pages": 0}'), ('by-camel', '{"pages": 11}')) v (c, input)`)
	i.exec(`select sluice.enqueue($1, '{"Number": 1}', tenant => $1, key => $1), sluice.schedule($1, $1, tenant => $1, cron => '0 9 * * *', zone => '+05:30'),
		sluice.enqueue($1, '{}', tenant => $1, run_at => now() + interval '1 hour')`, long)

	i.open(i.url+"/faulted", "By error")
	for _, row := range []string{
		`by-script.*\s2\s.*KeyError: 'total'`, `by-script.*\s1\s.*ZeroDivisionError`, `by-mcp.*\s2\s.*is <b>locked</b>`,
		`by-camel.*IllegalStateException: the scanner sent no pages`, `by-camel.*more than 10 pages`, `reconcile_ledger`,
	} {
		i.until(fmt.Sprintf(`[...document.querySelectorAll("#faults tr")].some((row) => new RegExp(%q, "s").test(row.innerText))`, row))
	}
	i.until(`document.querySelectorAll("#faults tbody tr").length === 6`)

	i.click("KeyError", "KeyError")
	i.until(`window.trace = document.querySelector("#verdict .trace")`)
	i.until(`trace.innerText.includes("Traceback (most recent call last):\n") && trace.innerText.trim().endsWith("\nKeyError: 'total'")`)
	i.until(`trace.scrollHeight > trace.clientHeight && trace.firstChild.getBoundingClientRect().bottom <= trace.getBoundingClientRect().bottom`)

	i.open(i.url+"/find?q=zerodivision", "by-script")
	i.until(`[...document.querySelectorAll("th.id")].map((id) => id.innerText).join() === "3"`)

	i.open(i.url+"/faulted", "By error")
	i.click("KeyError", "Replay all")
	i.reads("Replayed 2 jobs.")
	i.exec(`select sluice.pause($1)`, long)
	for _, path := range []string{"/", "/jobs", "/jobs/8", "/jobs/9", "/waiting", "/faulted", "/activity", "/schedules", "/workers"} {
		i.fits(path, "reconcile_ledger")
	}
	i.fits("/jobs/1", "KeyError")
}
