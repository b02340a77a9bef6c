package config_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// load reads text as ./config.yaml, or no file if text is empty.
func load(t *testing.T, text string, args ...string) (*config.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	err := flags.Parse(args)
	if text != "" {
		err = errors.Join(err, os.WriteFile("config.yaml", []byte(text), 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return config.Load(flags)
}

func mustLoad(t *testing.T, text string, args ...string) *config.Config {
	t.Helper()
	c, err := load(t, text, args...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func same[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreTypes(config.Place{})); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

var full, manual string

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); name == "DATABASE_URL" || strings.HasPrefix(name, "SLUICE_") {
			_ = os.Unsetenv(name)
		}
	}
	for file, into := range map[string]*string{"testdata/full.yaml": &full, "../../../docs/reference/config.md": &manual} {
		text, err := os.ReadFile(filepath.FromSlash(file))
		if err != nil {
			panic(err)
		}
		*into = strings.ReplaceAll(string(text), "\r\n", "\n")
	}
	m.Run()
}

func TestEveryKeyIsRead(t *testing.T) {
	read, notify := []string{"read-invoice"}, []string{"notify"}
	same(t, &config.Config{
		File:     "config.yaml",
		Database: config.Database{URL: "postgres://sluice@db.example:6432/app", Pooler: true, ListenURL: "postgres://sluice@db.example:5432/app", MaxConnections: 15},
		HTTP: config.Server{Listen: "0.0.0.0:9000", PublicURL: "https://sluice.example", BasePath: "/ops/sluice", Tokens: []config.Token{
			{Name: "token-1", Token: "bare-token", Scopes: []string{"read", "enqueue", "admin"}},
			{Name: "grafana", Token: "read-token", Scopes: []string{"read"}},
		}},
		Node:      config.Node{Name: "Zürich 1", Lease: 5 * time.Second, ShutdownGrace: time.Minute},
		Retention: config.Retention{Succeeded: 24 * time.Hour, Faulted: 48 * time.Hour, Cancelled: 90 * time.Minute},
		Log:       config.Log{Level: slog.LevelDebug, Format: "json"},
		Capabilities: []config.Capability{{
			Name: "read-invoice", OnDecline: outcome.Fault, OnFailure: outcome.Fault, OnExpired: outcome.Fault, OnError: outcome.Reroute,
			Strategy: routing.LeastBusy, Overflow: new(true),
			MaxRerouteAttempts: 5, Limit: &config.Limit{Concurrency: 20, PerTenant: 4, Rate: config.Rate{Count: 100, Per: time.Second}, Fair: true},
		}, {Name: "notify"}},
		Workers: []config.Worker{
			{
				Name: "ocr", Capabilities: read, Tenants: []string{"acme", "007"}, Priority: -10, Concurrency: 8, Timeout: 1500 * time.Millisecond,
				Retry:  config.Retry{MaxAttempts: 5, Delay: 250 * time.Millisecond, Backoff: outcome.Fixed, MaxDelay: time.Minute},
				Weight: 3, Limit: config.WorkerLimit{Concurrency: 12, Rate: config.Rate{Count: 20, Per: time.Minute}}, Outage: &config.Outage{Wait: new(30 * time.Minute)},
				MapInput: "{url: .scan}", MapOutput: ".total",
				HTTP: &config.HTTP{URL: "http://ocr.example/read", Mode: "async", Headers: map[string]string{"X-Api-Key": "key"}, SigningSecret: "whsec_c2VjcmV0"},
			},
			{Name: "script", Capabilities: read, Script: &config.Script{Command: []string{"python3", "read.py", "010"}, Dir: "/srv", Env: map[string]string{"Mixed_Case": "1.10"}}},
			{Name: "statement", Capabilities: read, SQL: &config.SQL{Query: "select read_invoice($1),\n       $$text$$\n", URL: "postgres://reader@db.example/app"}},
			{Name: "remote-tool", Capabilities: read, MCP: &config.MCP{Tool: "read", URL: "http://tools.example/mcp", Headers: map[string]string{"Authorization": "Bearer key"}}},
			{Name: "local-tool", Capabilities: read, MCP: &config.MCP{Tool: "read", Command: []string{"node", "tools.js"}, Dir: "/srv", Env: map[string]string{"DEBUG": "no"}}},
			{Name: "workflow", Capabilities: notify, GitHubActions: &config.GitHubActions{
				Repo: "acme/app", Workflow: "notify.yml", Ref: "release", Token: "github-token",
				APIURL: "https://github.example/api/v3", PollInterval: 30 * time.Second, KeyInput: "key", JobInput: "job",
			}},
			{Name: "route", Capabilities: notify, Camel: &config.Camel{
				URL: "http://camel.example/in", Pattern: "in_only", Headers: map[string]string{"Queue": "mail"}, SigningSecret: "whsec_c2VjcmV0",
			}},
		},
		Conditions: []config.Condition{{Name: "open", SQL: "select true", Timeout: 2 * time.Second, URL: "postgres://reader@db.example/app"}},
		Schedules: []config.Schedule{
			{
				Name: "nightly", Capability: "read-invoice", Tenant: "acme", Input: []byte(`{"invoiceID":12345678901234567890123,"total":1234.10}`),
				Cron: "0 30 2 * * ?", Zone: "Europe/Berlin", Misfire: "catch_up", Overlap: "queue", Condition: "open", GroupKey: "case-7", Priority: 1,
				StartAt: time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC), EndAt: time.Date(2027, 12, 31, 23, 0, 0, 0, time.UTC),
				MaxFires: 300, ExceptOn: []config.Date{"2027-12-25", "2027-12-26"},
			},
			{Name: "nightly", Capability: "notify", Every: 24 * time.Hour},
			{Name: "once", Capability: "notify", At: time.Date(2027, 6, 1, 9, 0, 0, 0, time.UTC)},
		},
	}, mustLoad(t, full))
}

func TestNoFileGivesTheDefaults(t *testing.T) {
	host, _ := os.Hostname()
	want := &config.Config{
		HTTP: config.Server{Listen: "127.0.0.1:8080"},
		Node: config.Node{Name: host, Lease: 10 * time.Second, ShutdownGrace: 25 * time.Second},
		Log:  config.Log{Level: slog.LevelInfo, Format: "text"},
	}
	same(t, want, mustLoad(t, ""))
	want.File = "config.yaml"
	same(t, want, mustLoad(t, "# nothing yet\n"))
	same(t, want, mustLoad(t, "node:\nworkers:\n"))
}

func TestFileAsPeopleSaveItReadsTheSame(t *testing.T) {
	want := mustLoad(t, full)
	for name, text := range map[string]string{
		"CRLF and a BOM":    "\ufeff" + strings.ReplaceAll(full, "\n", "\r\n"),
		"document markers":  "\n\n---\n" + full + "---\n",
		"no last line end":  strings.TrimSpace(full),
		"other letter case": strings.NewReplacer("workers:", "Workers:", "timeout:", "TIMEOUT:", "async", "Async", "true\n", "Yes\n", "100/s", "100 / S").Replace(full),
	} {
		t.Run(name, func(t *testing.T) { same(t, want, mustLoad(t, text)) })
	}
}

func TestFlagBeatsVariableBeatsFile(t *testing.T) {
	const file = "database: {url: 'postgres://file'}"
	same(t, "postgres://file", mustLoad(t, file).Database.URL)
	t.Setenv("DATABASE_URL", "postgres://plain")
	same(t, "postgres://plain", mustLoad(t, file).Database.URL)
	t.Setenv("SLUICE_DATABASE_URL", "postgres://ours")
	same(t, "postgres://ours", mustLoad(t, file).Database.URL)
	same(t, "postgres://flag", mustLoad(t, "database: {url: '${NOT_SET_HERE}'}", "--database-url=postgres://flag").Database.URL)
}

func TestVariablesSetKeysThatTheFileLacks(t *testing.T) {
	t.Setenv("SLUICE_DATABASE_POOLER", "1")
	t.Setenv("SLUICE_NODE_SHUTDOWN_GRACE", "3s")
	t.Setenv("SLUICE_HTTP_LISTEN", ":80")
	t.Setenv("SLUICE_HTTP_TOKENS", "one, two\n")
	c := mustLoad(t, "http: {tokens: [replaced]}")
	all := []string{"read", "enqueue", "admin"}
	same(t, config.Server{Listen: ":80", Tokens: []config.Token{{Name: "token-1", Token: "one", Scopes: all}, {Name: "token-2", Token: "two", Scopes: all}}}, c.HTTP)
	same(t, true, c.Database.Pooler)
	same(t, 3*time.Second, c.Node.ShutdownGrace)

	t.Setenv("SLUICE_NODE_LEASE", "10")
	if _, err := load(t, ""); err == nil || !strings.HasPrefix(err.Error(), `SLUICE_NODE_LEASE: "10" will not do`) {
		t.Errorf("got %v", err)
	}
}

func TestVariableInAValueStaysText(t *testing.T) {
	const odd = "a: b\n- \"${C}\" # d"
	t.Setenv("ODD", odd)
	t.Setenv("COUNT", "12")
	c := mustLoad(t, `
workers: [{name: w, capabilities: [c], concurrency: "${COUNT}", script: {command: ["<${ODD}>", "$${ODD}", $ODD, $$]}}]
# ${NOT_SET_HERE}
schedules: [{name: s, capability: c, every: 1h, input: ["${COUNT}"]}]`)
	same(t, []string{"<" + odd + ">", "${ODD}", "$ODD", "$$"}, c.Workers[0].Script.Command)
	same(t, 12, c.Workers[0].Concurrency)
	same(t, `["12"]`, string(c.Schedules[0].Input))
}

func TestLeftOutDiffersFromEmpty(t *testing.T) {
	c := mustLoad(t, `
capabilities: [{name: a}, {name: b, limit: {}, on_error: fault}]
workers: [{name: w, capabilities: [a], retry: {delay: 0s}, sql: {query: select 1}}]`)
	same(t, []config.Capability{{Name: "a"}, {Name: "b", Limit: &config.Limit{}, OnError: outcome.Fault}}, c.Capabilities)
	same(t, time.Microsecond, c.Workers[0].Routing().Retry.WithDefaults().Delay)
}

func TestOutageThatIsLeftOutDiffersFromOneThatIsWritten(t *testing.T) {
	for keys, want := range map[string]*routing.Outage{
		"": nil, "outage: ": nil, "outage: {}": {Wait: 6 * time.Hour}, "outage: {wait: 0s}": {}, "outage: {wait: 0}": {}, "outage: {wait: 1m}": {Wait: time.Minute},
	} {
		same(t, want, mustLoad(t, "workers: [{name: w, capabilities: [a], sql: {query: select 1}, "+keys+"}]").Workers[0].Routing().Outage)
	}
}

func TestDefaultStrategyIsDeclaredOnlyWhenEitherKeyIsWritten(t *testing.T) {
	for keys, want := range map[string]string{
		"": " false", "overflow: false": "priority false", "strategy: Priority": "priority false", "overflow: yes": "priority true",
		"strategy: fastest, overflow: true": "fastest true",
	} {
		strategy, overflow := mustLoad(t, "capabilities: [{name: a, "+keys+"}]").Capabilities[0].Routing()
		same(t, want, fmt.Sprintf("%s %t", strategy, overflow))
	}
}

func TestMergedKeysYieldToAnEntrysOwn(t *testing.T) {
	c := mustLoad(t, `
workers:
  - &base {name: a, capabilities: &list [c], timeout: 5s, sql: {query: select 1}}
  - {name: b, <<: *base, tenants: *list}`)
	same(t, config.Worker{Name: "b", Capabilities: []string{"c"}, Tenants: []string{"c"}, Timeout: 5 * time.Second, SQL: &config.SQL{Query: "select 1"}}, c.Workers[1])
}

func TestInputIsKeptAsWritten(t *testing.T) {
	for written, want := range map[string]string{
		`[9007199254740993, 0.10000000000000000001, 1e400, -0.0]`: `[9007199254740993,0.10000000000000000001,1e400,-0.0]`,
		`{Key: 1, key: "2", 3: NO, day: 2027-01-02, at: 12:30}`:   `{"Key":1,"key":"2","3":"NO","day":"2027-01-02","at":"12:30"}`,
		`[True, ~, "null", !!str 5, {}]`:                          `[true,null,"null","5",{}]`,
		`null`:                                                    `null`,
	} {
		same(t, want, string(mustLoad(t, "schedules: [{name: s, capability: c, every: 1h, input: "+written+"}]").Schedules[0].Input))
	}
}

func TestMistakeNamesFileKeyAndWayOut(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	worker := func(keys string) string { return "workers: [{name: ocr, capabilities: [c], " + keys + "}]" }
	schedule := func(keys string) string { return "schedules: [{name: s, capability: c, " + keys + "}]" }
	const sql = ", sql: {query: select 1}"
	laughs := "a: &a [" + strings.Repeat("x, ", 40) + "x]"
	for _, name := range "bcdefg" {
		laughs += ", " + string(name) + ": &" + string(name) + " [" + strings.Repeat("*"+string(name-1)+", ", 40) + "x]"
	}
	for text, want := range map[string]string{
		"\n" + worker("timout: 1s"):                        `workers[0] "ocr": unknown key "timout"; did you mean "timeout"? (line 2)`,
		"wrokers: []":                                      `unknown key "wrokers"; did you mean "workers"?`,
		"node: {colour: red}":                              `node: unknown key "colour"; use name, lease or shutdown_grace`,
		"node: {lease: 1s,\n Lease: 2s}":                   `node: key "lease" is also on line 1`,
		"node: {lease: 1ms}":                               `node.lease is too short`,
		"retention: {faulted: 0s}":                         `retention.faulted: "0s" will not do`,
		"database: {pooler: maybe}":                        `database.pooler: "maybe" will not do: use true or false`,
		"log: {level: loud}":                               `use debug, info, warn or error`,
		"node: {}\n---\nlog: {}":                           `a second document starts on line 2`,
		"node:\n\tname: a":                                 `indent with spaces`,
		"node:\n  name:\u00a0a\n  lease: 1s":               `no-break spaces`,
		"```yaml\nnode: {}\n```":                           `Markdown fence`,
		"node: {name: ${HOST}}":                            `put "${VAR}" in quotes`,
		"node: {name: caf\xe9}":                            `save the file as UTF-8`,
		"node: {name: '${NOT_SET_HERE}'}":                  `node.name: the environment variable NOT_SET_HERE is not set`,
		"node: {name: '${A:-b}'}":                          `write ${NAME}`,
		"http: {listen: 8080}":                             `write host:port`,
		"http: {listen: ':8080'}":                          `beyond loopback, and there is no token`,
		"http: {tokens: ['']}":                             `http.tokens[0]: the token is empty`,
		"http: {tokens: [{token: a}]}":                     `scopes is empty`,
		"http: {tokens: [{token: a, scopes: [red]}]}":      `http.tokens[0].scopes[0]: unknown value "red"; did you mean "read"?`,
		"capabilities: [{name: a}, {name: a}]":             `capabilities[1] "a": capabilities[0] "a" has that name too`,
		"capabilities: [{name: a, on_error: x}]":           `use reroute or fault`,
		"capabilities: [{name: a, limit: {rate: 100}}]":    `limit.rate: "100" will not do`,
		"capabilities: [{name: a, limit: {rate: 0/s}}]":    `limit.rate: "0/s" will not do`,
		"capabilities: [{name: a, strategy: least-busy}]":  `strategy: unknown value "least-busy"; did you mean "least_busy"?`,
		"capabilities: [{name: a, strategy: random}]":      `use priority, weighted, least_busy or fastest`,
		"capabilities: [{name: a, overflow: next}]":        `overflow: "next" will not do: use true or false`,
		worker("weight: 0" + sql):                          `weight: "0" will not do: use a whole number from 1 up`,
		worker("weight: 2000000" + sql):                    `weight is 2000000: use 1 to 1000000`,
		worker("limit: 5" + sql):                           `limit: this takes keys, as in {concurrency: ...}`,
		worker("limit: {concurrency: -1}" + sql):           `limit: concurrency is -1: use 1 to`,
		worker("limit: {per_tenant: 1}" + sql):             `limit: unknown key "per_tenant"; use concurrency or rate`,
		worker("outage: 6h" + sql):                         `outage: this takes keys, as in {wait: ...}`,
		worker("outage: {wait: 30}" + sql):                 `outage.wait: "30" will not do: use a duration with its unit`,
		worker("outage: {wait: -1s}" + sql):                `outage.wait: "-1s" will not do`,
		"workers:\n-\n":                                    `workers[0]: this entry is empty`,
		"workers: [{name: a, capabilities: c}]":            `capabilities: this takes a list`,
		worker("priority: 1"):                              `nothing says where it runs`,
		worker("script: {command: [a]}" + sql):             `it has script and sql: keep one`,
		worker("timeout: 30" + sql):                        `timeout: "30" will not do: use a duration above zero, with its unit`,
		worker("concurrency: 0" + sql):                     `concurrency: "0" will not do`,
		worker("concurrency: 9999" + sql):                  `concurrency is 9999: use 1 to 5000`,
		worker("retry: {max_attempts: 1.5}" + sql):         `retry.max_attempts: "1.5" will not do`,
		worker("map_input: {a: .b}" + sql):                 `map_input: this takes one value`,
		worker("sql: {query: select a, b}"):                `put text that has a comma in quotes`,
		worker("mcp: {tool: t}"):                           `mcp.url is missing`,
		worker("github_actions: {repo: a/b}"):              `github_actions.workflow is missing`,
		schedule("every: 1h, cron: '* * * * *'"):           `exactly one of cron, every and at`,
		schedule("cron: 61 * * * *"):                       `schedules[0] "s": cron: `,
		schedule("every: 1h, zone: Mars"):                  `zone: unknown time zone "Mars"`,
		schedule("at: 2027-01-01 09:00"):                   `with its offset`,
		schedule("every: 1h, except_on: [01/02/2027]"):     `except_on[0]: "01/02/2027" will not do`,
		schedule("every: 1h, condition: open"):             `unknown condition "open"`,
		schedule("every: 1h, input: {zip: 01234}"):         `01234 may be meant as text or as a number`,
		schedule("every: 1h, input: {id:7}"):               `a key has no value`,
		schedule("every: 1h, input: &a [*a]"):              `an alias holds itself`,
		schedule("every: 1h, input: {" + laughs + "}"):     `aliases expand to over`,
		"node: &a {<<: *a}":                                `an alias holds itself`,
		"#" + strings.Repeat("x", 8<<20):                   `the file is over 8 MiB`,
		"database: {url: 'postgres://a:hunter2@b:c'}":      `database.url is not a PostgreSQL URL`,
		"database: hunter2":                                `database: this takes keys`,
		"http: {tokens: hunter2}":                          `http.tokens: this takes a list`,
		"http: {tokens: [hunter2, hunter2]}":               `the same token as [0]`,
		"http: {tokens: [{hunter2: [read]}]}":              `unknown key; use name, token, scopes,`,
		"http: {tokens: [{token:hunter2}]}":                `a key and its value are run together`,
		"http: {tokens: [*hunter2]}":                       `a value starts with *`,
		"http: {tokens: [!hunter2 ]}":                      `a value that starts with !`,
		"node: {lease: '${SECRET}'}":                       `"${SECRET}" will not do`,
		worker("http: {url: 'ftp://a:hunter2@b'}"):         `http.url is not a web address`,
		worker("http: {headers: {Authorization:hunter2}}"): `an entry is not NAME: value`,
	} {
		_, err := load(t, text)
		if _, ok := errors.AsType[*config.Error](err); !ok || !strings.HasPrefix(err.Error(), "config.yaml: ") ||
			!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.100s\n got: %v\nwant: %s", text, err, want)
		}
	}
}

func TestLaterFaultIsBlamedOnItsEntry(t *testing.T) {
	err := mustLoad(t, full).Workers[1].Wrap(errors.New("no such program"))
	same(t, `config.yaml: workers[1] "script": no such program (line 48)`, err.Error())
}

func TestManualsExamplesLoad(t *testing.T) {
	t.Setenv("API_TOKEN", "one")
	t.Setenv("GRAFANA_TOKEN", "two")
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		mustLoad(t, example[1])
	}
}
