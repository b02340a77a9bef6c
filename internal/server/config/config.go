// Package config reads config.yaml, the environment and flags into plain,
// validated structs. docs/reference/config.md is generated from the comments on their fields, so those
// are written for users. One may end in "Required." or, where no value says it, in "Default: ...".
//
// The top-level sections come with their defaults filled in. In the lists a
// zero field was left out, and stands for the default of the package that takes it.
//
// A field's check tag holds rules for a value that is given:
//
//	positive  above zero, since zero would be taken for "left out"
//	instant   zero is allowed, and is stored as the shortest wait there is
//	zero      zero is allowed, and is stored as it is
//	a|b|c     one of these words, in any letter case
package config

import (
	"cmp"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Config is everything that can be configured. It holds secrets: do not log it.
type Config struct {
	// File is the file that was read, or "" if there was none.
	File string
	// Secrets are the values that its variables stood for, but for names, numbers and the like.
	Secrets []string

	// How to reach PostgreSQL.
	Database Database `yaml:"database"`
	// The node's server for the API, dashboard, metrics and callbacks.
	HTTP Server `yaml:"http"`
	// This process.
	Node Node `yaml:"node"`
	// How long finished work is kept. It holds for the whole cluster, and the longest period wins. A node that omits a period asks for
	// the default, so to shorten one, give it to every node.
	Retention Retention `yaml:"retention"`
	// What the node logs, and in which form.
	Log Log `yaml:"log"`

	// Listing a capability is optional. What an entry says is a declaration, which holds for the whole cluster.
	Capabilities []Capability `yaml:"capabilities"`
	// A limit holds for each key, over all jobs that name it. It is a declaration, and what is set at run time takes its place.
	Limits []NamedLimit `yaml:"limits"`
	// Each worker has exactly one backend, such as `http` or `script`. A pull worker has no entry here: it sends its settings with each
	// claim.
	Workers []Worker `yaml:"workers"`
	// A schedule may name a condition, which is asked before each firing.
	Conditions []Condition `yaml:"conditions"`
	// Each schedule has exactly one of `cron`, `every`, `period` and `at`.
	Schedules []Schedule `yaml:"schedules"`
}

// Wrap blames the file as a whole for a fault that was found later; see [Place.Wrap].
func (c *Config) Wrap(err error) error { return Place{source: c.File}.Wrap(err) }

// Database says how to reach PostgreSQL. URL may be empty: not every command needs it.
type Database struct {
	// PostgreSQL 15 to 18, as a connection string.
	URL string `yaml:"url"`
	// Says that `url` leads to a pooler in transaction mode. Sluice detects PgBouncer without it.
	Pooler bool `yaml:"pooler"`
	// A direct connection for `LISTEN`, which does not work through such a pooler.
	ListenURL string `yaml:"listen_url"`
	// The most that the node opens to this database, for all purposes. Default: no limit.
	MaxConnections int `yaml:"max_connections"`
}

// Server is the node's own HTTP server. Its BasePath has no slash at its end, so the root is "".
type Server struct {
	// The address to serve on. One beyond loopback needs a token.
	Listen string `yaml:"listen"`
	// Where workers reach the cluster, for callbacks and steps, with or without `base_path`. Without it they get `listen`, which must
	// then be one concrete address.
	PublicURL string `yaml:"public_url"`
	// Everything is served below it, `/healthz` and callbacks included. Default: `/`.
	BasePath string `yaml:"base_path"`
	// Bearer tokens. Without any, the API, dashboard and metrics answer 401. A bare string is a token with all scopes.
	// `SLUICE_HTTP_TOKENS` replaces the list with such tokens, separated by commas.
	Tokens []Token `yaml:"tokens"`
	// With no tokens, serves every direct request from this machine. `scheduler dev` sets it.
	Open bool `yaml:"open"`
}

// A Token admits its bearer to the HTTP API. Its name, token and scopes are set.
type Token struct {
	// Recorded with each of its bearer's acts. Default: its place, like `token-1`.
	Name string `yaml:"name"`
	// The secret. Required.
	Token string `yaml:"token"`
	// What it may do. `admin` includes the others. Required.
	Scopes []string `yaml:"scopes" check:"read|enqueue|work|admin"`
	// Confines a pull worker's claims to these. Default: all.
	Capabilities []string `yaml:"capabilities"`
	// Confines it to these, under every scope. Default: all.
	Tenants []string `yaml:"tenants"`
	// Confines a pull worker to these names. Default: all.
	Workers []string `yaml:"workers"`
}

// Node describes this process.
type Node struct {
	// Its name in events and listings. Default: the host's name.
	Name string `yaml:"name"`
	// How long it may be silent before its attempts are recovered. At least `1s`.
	Lease time.Duration `yaml:"lease" check:"positive"`
	// How long running attempts get to finish after SIGTERM, before they are handed back.
	ShutdownGrace time.Duration `yaml:"shutdown_grace" check:"instant"`
}

// Retention is how long finished jobs are kept, by state, and operators' acts. Zero stands for the default.
type Retention struct {
	// How long a succeeded job is kept, with its history. Its `key` is free again after that.
	Succeeded time.Duration `yaml:"succeeded" check:"positive"`
	// The same for a faulted job.
	Faulted time.Duration `yaml:"faulted" check:"positive"`
	// The same for a cancelled job.
	Cancelled time.Duration `yaml:"cancelled" check:"positive"`
	// How long an operator's act is kept.
	Audit time.Duration `yaml:"audit" check:"positive"`
}

// Log says what is logged, and in which form.
type Log struct {
	// The least that is logged: `debug`, `info`, `warn` or `error`. Default: `info`.
	Level slog.Level `yaml:"level"`
	// The form of each line.
	Format string `yaml:"format" check:"text|json"`
}

// A Capability declares a policy, a strategy or limits. What it leaves out, zero or
// nil, it does not declare.
type Capability struct {
	Place
	// The kind of work. Required.
	Name string `yaml:"name"`
	// What becomes of a job that its worker declines.
	OnDecline outcome.Action `yaml:"on_decline" check:"reroute|fault"`
	// The same when it fails.
	OnFailure outcome.Action `yaml:"on_failure" check:"reroute|fault"`
	// The same when it times out.
	OnExpired outcome.Action `yaml:"on_expired" check:"reroute|fault"`
	// The same once its worker's retries are spent.
	OnError outcome.Action `yaml:"on_error" check:"reroute|fault"`
	// Workers tried in all, the first included.
	MaxRerouteAttempts int `yaml:"max_reroute_attempts" check:"positive"`
	// Picks among the workers of the highest priority: the first by name, at random by weight, the least load for its weight, or by
	// recent latency, failures and queue.
	Strategy routing.StrategyName `yaml:"strategy" check:"priority|weighted|least_busy|fastest"`
	// Uses the next worker when the preferred one is full or at its limit. It is declared together with `strategy`: writing either sets
	// the other to its default.
	Overflow *bool `yaml:"overflow"`
	// A capability that gets a job for each fault.
	OnFault *string `yaml:"on_fault"`
	// Bounds its attempts across all nodes.
	Limit *Limit `yaml:"limit"`
	// Keeps its jobs longer or shorter than the cluster does.
	Retention JobRetention `yaml:"retention"`
}

// JobRetention is how long a capability's finished jobs are kept. Zero stands for the cluster's period.
type JobRetention struct {
	// How long its succeeded jobs are kept. Default: the cluster's.
	Succeeded time.Duration `yaml:"succeeded" check:"positive"`
	// The same for faulted jobs. Default: the cluster's.
	Faulted time.Duration `yaml:"faulted" check:"positive"`
	// The same for cancelled jobs. Default: the cluster's.
	Cancelled time.Duration `yaml:"cancelled" check:"positive"`
}

// Policy returns the keys that c declares, with the others zero.
func (c Capability) Policy() outcome.Policy {
	return outcome.Policy{
		OnDecline: c.OnDecline, OnFailure: c.OnFailure, OnExpired: c.OnExpired, OnError: c.OnError,
		MaxRerouteAttempts: c.MaxRerouteAttempts,
	}
}

// Routing returns the strategy and overflow, which are declared together. The strategy is empty if neither key is written.
func (c Capability) Routing() (strategy routing.StrategyName, overflow bool) {
	if c.Overflow == nil {
		return c.Strategy, false
	}
	return cmp.Or(c.Strategy, routing.Priority), *c.Overflow
}

// Limit bounds a capability across the cluster. A zero field is no limit.
type Limit struct {
	// Attempts at once, across all nodes. Default: no limit.
	Concurrency int `yaml:"concurrency"`
	// The same for each tenant. Default: no limit.
	PerTenant int `yaml:"per_tenant"`
	// Starts in a period: `100/s`, `20/m`, `1000/h`, `5/10s`. Default: no limit.
	Rate Rate `yaml:"rate"`
	// Has tenants take turns.
	Fair bool `yaml:"fair"`
}

// Flow returns l as a node declares it.
func (l Limit) Flow() flow.Limit {
	return flow.Limit{Concurrency: l.Concurrency, PerTenant: l.PerTenant, Rate: flow.Rate{Starts: l.Rate.Count, Per: l.Rate.Per}, Fair: l.Fair}
}

// A NamedLimit is what each key of a limit is granted. A zero field is no bound.
type NamedLimit struct {
	Place
	// What jobs call it. Required.
	Name string `yaml:"name"`
	// The cost that one key may have under way at once. Default: no limit.
	Concurrency int `yaml:"concurrency"`
	// The cost that one key may start in a period, like `90000/m`. Default: no limit.
	Rate Rate `yaml:"rate"`
}

// Quota returns l as a node declares it.
func (l NamedLimit) Quota() flow.Quota {
	return flow.Quota{Concurrency: l.Concurrency, Rate: flow.Rate{Starts: l.Rate.Count, Per: l.Rate.Per}}
}

// A JobLimit is one that a schedule's jobs name.
type JobLimit struct {
	// The limit. Required.
	Name string `yaml:"name"`
	// Whose share of it the job uses.
	Key string `yaml:"key"`
	// How much of it an attempt takes. Default: `1`.
	Cost int `yaml:"cost" check:"positive"`
}

// A Rate is Count starts in each Per.
type Rate struct {
	Count int
	Per   time.Duration
}

// A Worker has exactly one of its last six fields set.
type Worker struct {
	Place
	// Nodes that use one name serve one worker. Required.
	Name string `yaml:"name"`
	// The kinds of work that it does. Required.
	Capabilities []string `yaml:"capabilities"`
	// Those that it works for. Default: all.
	Tenants []string `yaml:"tenants"`
	// Capabilities beside its own that its attempts' tokens may spawn or enqueue, in their job's tenant. `["*"]` is all, for any tenant.
	MayEnqueue []string `yaml:"may_enqueue"`
	// The highest is tried first. The capability's `strategy` settles ties. Default: `0`.
	Priority int `yaml:"priority"`
	// Its share under `weighted` and `least_busy`, up to 1,000,000.
	Weight int `yaml:"weight" check:"positive"`
	// Attempts at once on each node, up to 5,000. A `sql` worker opens as many connections, and has 10 by default.
	Concurrency int `yaml:"concurrency" check:"positive"`
	// Bounds it across all nodes. Where nodes differ, the strictest holds.
	Limit WorkerLimit `yaml:"limit"`
	// What happens while it is unavailable.
	Outage *Outage `yaml:"outage"`
	// How long an attempt may go without a result, a new step or a new checkpoint. Awaited work has `1h` by default. A job's own
	// `timeout` takes its place.
	Timeout time.Duration `yaml:"timeout" check:"positive"`
	// What happens after a job's own errors.
	Retry Retry `yaml:"retry"`
	// A jq program that makes the worker's input from the job's. Quote one that starts with `{` or `[`. Default: `.`.
	MapInput string `yaml:"map_input"`
	// The same for the job's output, from the worker's. Default: `.`.
	MapOutput string `yaml:"map_output"`

	// A worker behind a URL.
	HTTP *HTTP `yaml:"http"`
	// A worker that is a program.
	Script *Script `yaml:"script"`
	// A worker that is a statement.
	SQL *SQL `yaml:"sql"`
	// A worker that is a tool of an MCP server, behind either `url` or `command`.
	MCP *MCP `yaml:"mcp"`
	// A worker that is a workflow.
	GitHubActions *GitHubActions `yaml:"github_actions"`
	// A worker that is an Apache Camel route.
	Camel *Camel `yaml:"camel"`
	// Run each attempt as a Kubernetes Job.
	Kubernetes *Kubernetes `yaml:"kubernetes"`
}

// Kind returns the key that says where w runs, such as "http".
func (w Worker) Kind() string {
	switch {
	case w.HTTP != nil:
		return "http"
	case w.Script != nil:
		return "script"
	case w.SQL != nil:
		return "sql"
	case w.MCP != nil:
		return "mcp"
	case w.GitHubActions != nil:
		return "github_actions"
	case w.Kubernetes != nil:
		return "kubernetes"
	default:
		return "camel"
	}
}

// Routing returns w as an external worker: its function is [routing.None] and
// its backend is named after it. For an SQL worker the caller replaces both.
func (w Worker) Routing() routing.Worker {
	return routing.Worker{
		Name: w.Name, Capabilities: w.Capabilities, Tenants: w.Tenants, MayEnqueue: w.MayEnqueue,
		Priority: w.Priority, Concurrency: w.Concurrency, Timeout: w.Timeout, Retry: outcome.Retry(w.Retry),
		Weight: w.Weight, Limit: w.Limit.routing(), Outage: w.Outage.routing(),
		MapInput: w.MapInput, MapOutput: w.MapOutput,
		Function: routing.None{}, Backend: w.Name,
	}
}

// WorkerLimit bounds a worker across the cluster. A zero field is no limit.
type WorkerLimit struct {
	// Attempts running or awaited at once, across all nodes. Default: no limit.
	Concurrency int `yaml:"concurrency"`
	// Starts in a period across all nodes, like `100/s`. Default: no limit.
	Rate Rate `yaml:"rate"`
}

func (l WorkerLimit) routing() routing.Limit {
	return routing.Limit{Concurrency: l.Concurrency, Rate: routing.Rate{Starts: l.Rate.Count, Per: l.Rate.Per}}
}

// Outage is [routing.Outage], in which a wait that is left out differs from zero.
type Outage struct {
	// How long its jobs wait, spending no retry, while it is unavailable. With `0s` every error counts and it has no breaker.
	Wait *time.Duration `yaml:"wait" check:"zero"`
}

func (o *Outage) routing() *routing.Outage {
	switch {
	case o == nil:
		return nil
	case o.Wait == nil:
		return routing.Worker{}.WithDefaults(nil).Outage
	}
	return &routing.Outage{Wait: *o.Wait}
}

// Retry is [outcome.Retry] with the file's names.
type Retry struct {
	// Attempts that may end in an error, the first included, since the job's last new step or checkpoint. With the default delays they
	// last four to eight hours.
	MaxAttempts int `yaml:"max_attempts" check:"positive"`
	// The wait before the first retry.
	Delay time.Duration `yaml:"delay" check:"instant"`
	// How the wait grows.
	Backoff outcome.Backoff `yaml:"backoff" check:"fixed|exponential|exponential_jitter"`
	// The longest back-off, by default no shorter than `delay`. A worker's `Retry-After` is honoured in full.
	MaxDelay time.Duration `yaml:"max_delay" check:"instant"`
}

// HTTP is a worker behind a URL.
type HTTP struct {
	// Where each attempt is posted. Required.
	URL string `yaml:"url"`
	// With `async` the worker accepts the job and reports later. Default: `sync`.
	Mode string `yaml:"mode" check:"sync|async"`
	// Added to each request.
	Headers map[string]string `yaml:"headers"`
	// Signs each request as Standard Webhooks does: `whsec_` and the base64 of at least 24 bytes.
	SigningSecret string `yaml:"signing_secret"`
}

// Script is a worker that is a program.
type Script struct {
	// The program and its arguments. No shell reads them. Required.
	Command []string `yaml:"command"`
	// Its working directory. A relative one starts at the node's.
	Dir string `yaml:"dir"`
	// Added to its environment.
	Env map[string]string `yaml:"env"`
}

// SQL is a worker that is a statement. An empty URL is the node's own database.
type SQL struct {
	// A statement, with the input as `$1`. Required.
	Query string `yaml:"query"`
	// Where it runs, on a pool of its own. Default: `database.url`.
	URL string `yaml:"url"`
	// Commits the statement together with the job's success.
	Complete bool `yaml:"complete"`
}

// MCP is a worker that is a tool of an MCP server, behind either URL or Command.
type MCP struct {
	// The tool to call. Required.
	Tool string `yaml:"tool"`
	// A server over HTTP.
	URL string `yaml:"url"`
	// Added to each request to `url`.
	Headers map[string]string `yaml:"headers"`
	// A server on stdio, started as a script is.
	Command []string `yaml:"command"`
	// Its working directory.
	Dir string `yaml:"dir"`
	// Added to its environment.
	Env map[string]string `yaml:"env"`
}

// Kubernetes is a worker that runs each attempt as a Kubernetes Job.
type Kubernetes struct {
	// The path of a Job's manifest, which is read when the node starts. Required.
	Template string `yaml:"template"`
	// Where Jobs run. Default: the template's, or else that of the credentials.
	Namespace string `yaml:"namespace"`
	// The path of a kubeconfig, whose user has a token, a tokenFile or a client certificate.
	// Default: `$KUBECONFIG`, or else the service account of the node's Pod, or else `~/.kube/config`.
	Kubeconfig string `yaml:"kubeconfig"`
	// A context of the kubeconfig. Default: its current one.
	Context string `yaml:"context"`
	// The time between looks at a Job. Default: `5s`.
	PollInterval time.Duration `yaml:"poll_interval"`
}

// GitHubActions is a worker that is a workflow.
type GitHubActions struct {
	// The repository, as `owner/name`. Required.
	Repo string `yaml:"repo"`
	// The workflow's file name. Required.
	Workflow string `yaml:"workflow"`
	// The branch or tag to run. Default: `main`.
	Ref string `yaml:"ref"`
	// A token that may write Actions. Required.
	Token string `yaml:"token"`
	// The root of the REST API. Default: `https://api.github.com`.
	APIURL string `yaml:"api_url"`
	// The time between looks at a run. Default: `10s`.
	PollInterval time.Duration `yaml:"poll_interval" check:"positive"`
	// A workflow input that gets the idempotency key.
	KeyInput string `yaml:"key_input"`
	// A workflow input that gets the job key, slot, schedule and trace context, as JSON.
	JobInput string `yaml:"job_input"`
}

// Camel is a worker that is an Apache Camel route.
type Camel struct {
	// The route's HTTP consumer. Required.
	URL string `yaml:"url"`
	// With `in_only` the route reports later. Default: `in_out`.
	Pattern string `yaml:"pattern" check:"in_out|in_only"`
	// Added to each request.
	Headers map[string]string `yaml:"headers"`
	// As for `http`.
	SigningSecret string `yaml:"signing_secret"`
}

// A Condition is a query that a schedule may name. An empty URL is the node's own database.
type Condition struct {
	Place
	// What schedules call it. Required.
	Name string `yaml:"name"`
	// A read-only query that returns one boolean, with the schedule's input as `$1`. Required.
	SQL string `yaml:"sql"`
	// For each question, at most `1h`. Default: `5s`.
	Timeout time.Duration `yaml:"timeout" check:"positive"`
	// Where it runs, on a pool of its own. Default: `database.url`.
	URL string `yaml:"url"`
}

// A Schedule has exactly one of Cron, Every and At set.
type Schedule struct {
	Place
	// Unique within the tenant. Required.
	Name string `yaml:"name"`
	// The kind of work of its jobs. Required.
	Capability string `yaml:"capability"`
	// Whom its jobs are for.
	Tenant string `yaml:"tenant"`
	// Each job's input. Numbers keep every digit, and one that JSON would not write, such as `0123`, is refused. A variable gives a
	// string.
	Input json.RawMessage `yaml:"input"`
	// A Unix or Quartz expression.
	Cron string `yaml:"cron"`
	// The time between slots.
	Every time.Duration `yaml:"every" check:"positive"`
	// A single slot.
	At time.Time `yaml:"at"`
	// The time zone of its dates and times of day: an IANA name, or an offset like `+05:30`.
	Zone string `yaml:"zone"`
	// What becomes of slots that were missed.
	Misfire string `yaml:"misfire" check:"once|skip|catch_up"`
	// What becomes of a slot while the last job is unfinished.
	Overlap string `yaml:"overlap" check:"allow|skip|queue"`
	// With `overlap: queue`, the key that its jobs share with others.
	OrderKey string `yaml:"order_key"`
	// The name of one of the file's conditions.
	Condition string `yaml:"condition"`
	// Given to each job.
	GroupKey string `yaml:"group_key"`
	// That of each job, from 1 (first) to 4.
	Priority int `yaml:"priority" check:"positive"`
	// Named by each job.
	Limits []JobLimit `yaml:"limits"`
	// Given to each job, like `{team: billing}`.
	Tags map[string]string `yaml:"tags"`
	// The earliest time for a slot.
	StartAt time.Time `yaml:"start_at"`
	// The latest time for a slot.
	EndAt time.Time `yaml:"end_at"`
	// How many jobs to make in all. Default: no end.
	MaxFires int `yaml:"max_fires" check:"positive"`
	// Dates that have no slots, like `[2027-12-25]`.
	ExceptOn []Date `yaml:"except_on"`

	// How soon each slot must have succeeded.
	SucceedWithin time.Duration `yaml:"succeed_within" check:"positive"`
	// A capability that gets a job for each slot that has not.
	OnMiss string `yaml:"on_miss"`
	// Of each attempt of each job. Default: the worker's.
	Timeout time.Duration `yaml:"timeout" check:"positive"`

	// A span of the calendar between slots, like `1 month`.
	Period string `yaml:"period"`
	// The daily hours of `every`, like `08:30-17:30`. Default: all day.
	Hours string `yaml:"hours"`
	// The days of `every`, like `[MON-FRI]`. Default: all.
	Weekdays []string `yaml:"weekdays"`
	// More times that have no slots.
	Calendars []Calendar `yaml:"calendars"`
	// Works out times as Quartz does.
	Compat string `yaml:"compat" check:"quartz"`
	// With `compat`, has a period keep its hour, and says what it does on a day that lacks it.
	MissingHour string `yaml:"missing_hour" check:"later|skip"`
}

// Calendar lists times at which a schedule has no slots.
type Calendar struct {
	// Whole days, like `[2027-12-24]`.
	Dates []string `yaml:"dates"`
	// Days of every year, like `[12-25]`.
	Annual []string `yaml:"annual"`
	// Days of every month.
	MonthDays []int `yaml:"month_days" check:"positive"`
	// Days of every week, like `[SAT, SUN]`.
	Weekdays []string `yaml:"weekdays"`
	// Hours of every day, like `12:00-13:00`.
	During string `yaml:"during"`
	// All but these hours of every day.
	Outside string `yaml:"outside"`
	// The times that this expression matches.
	Cron string `yaml:"cron"`
	// The time zone of the above. Default: the schedule's.
	Zone string `yaml:"zone"`
}

// A Date is a day of the calendar, like 2027-12-25.
type Date string
