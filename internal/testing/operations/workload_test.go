package operations_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	connecting "github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/migrate"
	"github.com/sluice/sluice/internal/server/cli/scheduler"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
)

// A workload puts a node of the scheduler program to work, through SQL, HTTP and the commands.
type workload struct {
	// url is the way in for Sluice, and direct that for the test and the application.
	url, direct string
	// database holds more keys of the configuration's section of that name.
	database string

	t *testing.T

	config, base string
}

// greeting has what encodings, string syntax and array syntax each get wrong. LATIN1 holds all of it.
const greeting = `Grüße, "café" \n {NULL} 'ÿ'`

const workloadConfig = `
database: {%s}
http: {listen: "127.0.0.1:0", open: true}
node: {lease: 1m}
capabilities:
  - {name: limited, limit: {concurrency: 2, per_tenant: 1, rate: 200/s, fair: true}}
workers:
  - {name: statement, capabilities: [echo, limited], sql: {query: "select $1"}}
  - name: formats
    capabilities: [formats]
    sql: {query: "select date '2030-01-02' as day, interval '1 day 2 hours' as span, 'é'::text as text, 'ab'::bytea as bytes, 0.1::float8 + 0.2::float8 as sum"}
  - {name: outside, capabilities: [outside], timeout: 1h, http: {url: %q, mode: async}}
  - {name: refuser, capabilities: [refused], http: {url: %q}}
conditions:
  - {name: open, sql: "select $1 ->> 'city' = 'Köln'"}
schedules:
  - {name: grüße, capability: echo, every: 50ms, max_fires: 2, condition: open, input: {city: Köln}}
`

func (w workload) run(t *testing.T) {
	t.Helper()
	w.t, w.config = t, filepath.Join(t.TempDir(), "config.yaml")
	settings, err := connecting.Parse(w.direct)
	must(t, err)
	pool, err := connecting.Open(settings, connecting.Options{Size: 1})
	must(t, err)
	defer pool.Close()
	d := &db{jobs.NewClient(pool), t, w.direct, pool}

	const callbacks = 6
	calls := make(chan http.Header, 10*callbacks)
	party := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/refuse" { // Few encodings hold this.
			http.Error(reply, "nein → 否 🙅", http.StatusUnprocessableEntity)
			return
		}
		calls <- r.Header
		reply.WriteHeader(http.StatusAccepted)
	}))
	defer party.Close()
	must(t, os.WriteFile(w.config, fmt.Appendf(nil, workloadConfig, w.database, party.URL, party.URL+"/refuse"), 0o600))

	if !query[bool](d, `select to_regnamespace('sluice') is not null`) {
		w.command(migrate.Command(), "up")
	}
	defer w.startNode()()

	input, err := json.Marshal(greeting)
	must(t, err)
	w.throughSQL(string(input))
	w.request("POST", "/v1/jobs/batch", "", fmt.Sprintf(`{"jobs": [
		{"capability": "echo", "input": %[1]s, "ref": "a", "run_at": "2020-01-02T03:04:05Z", "key": "früh"},
		{"capability": "limited", "input": %[1]s, "after": ["a"], "tenant": "NULL"}, {"capability": "formats"}, {"capability": "refused"}]}`, input))
	for range callbacks {
		w.request("POST", "/v1/jobs", "", fmt.Sprintf(`{"capability": "outside", "input": %s}`, input))
	}
	w.request("PUT", "/v1/schedules/yearly", "", `{"capability": "echo", "cron": "0 9 2 1 *", "zone": "Europe/Berlin", "start_at": "2090-01-01T00:00:00Z"}`)
	answered := make(chan struct{}, callbacks)
	for range callbacks {
		token := receive(t, calls).Get("Sluice-Callback-Token")
		go func() {
			defer func() { answered <- struct{}{} }()
			w.request("POST", "/v1/callback", token, fmt.Sprintf(`{"outcome": "success", "output": %s}`, input))
		}()
	}
	for range callbacks {
		receive(t, answered)
	}
	w.throughCommands(string(input))

	d.until(`select count(*) filter (where schedule is not null) = 2 and bool_and(finished_at is not null) from sluice.jobs`)
	want(t, "endings", query[string](d, `
		select string_agg(concat_ws(' ', capability, state, n), ', ' order by capability)
		from (select capability, state, count(*) n from sluice.jobs where attempts = 1 group by 1, 2) g`),
		"echo succeeded 11, formats succeeded 1, limited succeeded 7, outside succeeded 6, refused faulted 1")
	want(t, "outputs that are the greeting", query[int](d, `select count(*) from sluice.jobs where output = to_jsonb($1::text)`, greeting), 22)
	want(t, "the order of a key's jobs", query[bool](d, `
		select array_agg(id order by id) = array_agg(id order by finished_at) from sluice.jobs where order_key is not null`), true)
	want(t, "a SQL worker's row", query[string](d, `select output::text from sluice.jobs where capability = 'formats'`),
		`{"day": "2030-01-02", "sum": 0.30000000000000004, "span": "1 day 02:00:00", "text": "é", "bytes": "\\x6162"}`)
	for path, text := range map[string]string{
		"/v1/jobs?key=fr%C3%BCh": `"run_at":"2020-01-02T03:04:05Z"`, "/v1/schedules/yearly": "2090-01-02T0", "/readyz": `"ready":true`,
		"/metrics": "sluice_database_up 1", "/schedules": "grüße",
	} {
		if status, body := filledIn(t, w.base+path); status != http.StatusOK || !strings.Contains(body, text) {
			t.Errorf("%s answered %d, without %q: %s", path, status, text, body)
		}
	}
}

func (w *workload) startNode() (stop func()) {
	log, ended := &transcript{}, make(chan int, 1)
	ctx, cancel := context.WithCancel(w.t.Context())
	go func() { ended <- w.execute(ctx, scheduler.Command(), log, "run") }()
	started := regexp.MustCompile(`(?s)address=(\S+).*the node has started`)
	pgtest.Eventually(w.t, "the node to start", func() bool { return len(ended) > 0 || started.MatchString(log.String()) })
	if len(ended) > 0 {
		w.t.Fatalf("the node did not start: %s", log)
	}
	w.base = "http://" + started.FindStringSubmatch(log.String())[1]
	return func() {
		cancel()
		// A busy machine may time a statement out, and an encoding may lack a character. Both are lived with.
		refused := strings.Contains(strings.NewReplacer("SQLSTATE 57014", "", "SQLSTATE 22P05", "").Replace(log.String()), "SQLSTATE")
		if code := <-ended; code != command.ExitDone || refused || w.t.Failed() {
			w.t.Errorf("the node exited %d, with this log:\n%s", code, log)
		}
	}
}

// throughSQL is an application, whose session has the database's defaults, and which tries again when one of them says so.
func (w *workload) throughSQL(input string) {
	settings, err := pgx.ParseConfig(w.direct)
	must(w.t, err)
	settings.RuntimeParams["client_encoding"] = "UTF8"
	pgtest.Eventually(w.t, "an application to enqueue", func() bool {
		conn, err := pgx.ConnectConfig(w.t.Context(), settings)
		must(w.t, err)
		defer conn.Close(w.t.Context())
		_, err = conn.Exec(w.t.Context(), `
			select sluice.enqueue('echo', $1, after => array(
				select sluice.enqueue('limited', $1, tenant => 't' || n % 2) from generate_series(1, 6) n
				union all select sluice.enqueue('echo', $1, order_key => 'Köln') from generate_series(1, 6)))`, input)
		if !sqlstate.Is(err, "40001", "55P03", "57") {
			must(w.t, err)
		}
		return err == nil
	})
}

func (w *workload) throughCommands(input string) {
	w.command(scheduler.Command(), "capabilities", "pause", "echo")
	id := strings.TrimSpace(w.command(scheduler.Command(), "enqueue", "echo", input))
	w.command(scheduler.Command(), "jobs", "cancel", id)
	w.command(scheduler.Command(), "jobs", "replay", id)
	w.command(scheduler.Command(), "capabilities", "resume", "echo")
	for line, text := range map[string]string{"jobs show " + id: "café", "jobs list --key früh": "echo", "schedules list": "grüße", "workers list": "statement"} {
		if out := w.command(scheduler.Command(), strings.Fields(line)...); !strings.Contains(out, text) {
			w.t.Errorf("%s printed no %q: %s", line, text, out)
		}
	}
}

func (w *workload) execute(ctx context.Context, root *cobra.Command, out io.Writer, args ...string) int {
	root.SetOut(out)
	root.SetErr(out)
	return command.Run(ctx, root, append(args, "--config", w.config, "--database-url", w.url))
}

func (w *workload) command(root *cobra.Command, args ...string) string {
	w.t.Helper()
	var out transcript
	if code := w.execute(w.t.Context(), root, &out, args...); code != command.ExitDone {
		w.t.Fatalf("%q exited %d: %s", args, code, &out)
	}
	return out.String()
}

func (w *workload) request(method, path, token, body string) {
	request, _ := http.NewRequestWithContext(w.t.Context(), method, w.base+path, strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		w.t.Error(err)
		return
	}
	defer response.Body.Close()
	if answer, _ := io.ReadAll(response.Body); response.StatusCode >= http.StatusMultipleChoices {
		w.t.Errorf("%s %s answered %d: %s", method, path, response.StatusCode, answer)
	}
}
