// Package config reads config.yaml, the environment and flags into plain,
// validated structs. docs/configuration.md describes every key.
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

	Database  Database  `yaml:"database"`
	HTTP      Server    `yaml:"http"`
	Node      Node      `yaml:"node"`
	Retention Retention `yaml:"retention"`
	Log       Log       `yaml:"log"`

	Capabilities []Capability `yaml:"capabilities"`
	Limits       []NamedLimit `yaml:"limits"`
	Workers      []Worker     `yaml:"workers"`
	Conditions   []Condition  `yaml:"conditions"`
	Schedules    []Schedule   `yaml:"schedules"`
}

// Wrap blames the file as a whole for a fault that was found later; see [Place.Wrap].
func (c *Config) Wrap(err error) error { return Place{source: c.File}.Wrap(err) }

// Database says how to reach PostgreSQL. URL may be empty: not every command needs it.
type Database struct {
	URL       string `yaml:"url"`
	Pooler    bool   `yaml:"pooler"`
	ListenURL string `yaml:"listen_url"`
	// MaxConnections is the most that a node opens to URL's database, for all purposes. Zero is no limit.
	MaxConnections int `yaml:"max_connections"`
}

// Server is the node's own HTTP server.
type Server struct {
	Listen    string `yaml:"listen"`
	PublicURL string `yaml:"public_url"`
	// BasePath has no slash at its end, so the root is "".
	BasePath string  `yaml:"base_path"`
	Tokens   []Token `yaml:"tokens"`
	// Open serves every direct request from this machine, unless there are tokens.
	Open bool `yaml:"open"`
}

// A Token admits its bearer to the HTTP API. Its name, token and scopes are set.
type Token struct {
	Name   string   `yaml:"name"`
	Token  string   `yaml:"token"`
	Scopes []string `yaml:"scopes" check:"read|enqueue|work|admin"`
	// Tenants confines it under every scope, and the other two confine its claims. An empty one allows all.
	Capabilities []string `yaml:"capabilities"`
	Tenants      []string `yaml:"tenants"`
	Workers      []string `yaml:"workers"`
}

// Node describes this process.
type Node struct {
	Name          string        `yaml:"name"`
	Lease         time.Duration `yaml:"lease" check:"positive"`
	ShutdownGrace time.Duration `yaml:"shutdown_grace" check:"instant"`
}

// Retention is how long finished jobs are kept, by state, and operators' acts. Zero stands for the default.
type Retention struct {
	Succeeded time.Duration `yaml:"succeeded" check:"positive"`
	Faulted   time.Duration `yaml:"faulted" check:"positive"`
	Cancelled time.Duration `yaml:"cancelled" check:"positive"`
	Audit     time.Duration `yaml:"audit" check:"positive"`
}

// Log says what is logged, and in which form.
type Log struct {
	Level  slog.Level `yaml:"level"`
	Format string     `yaml:"format" check:"text|json"`
}

// A Capability declares a policy, a strategy or limits. What it leaves out, zero or
// nil, it does not declare.
type Capability struct {
	Place
	Name               string               `yaml:"name"`
	OnDecline          outcome.Action       `yaml:"on_decline" check:"reroute|fault"`
	OnFailure          outcome.Action       `yaml:"on_failure" check:"reroute|fault"`
	OnExpired          outcome.Action       `yaml:"on_expired" check:"reroute|fault"`
	OnError            outcome.Action       `yaml:"on_error" check:"reroute|fault"`
	MaxRerouteAttempts int                  `yaml:"max_reroute_attempts" check:"positive"`
	Strategy           routing.StrategyName `yaml:"strategy" check:"priority|weighted|least_busy|fastest"`
	Overflow           *bool                `yaml:"overflow"`
	OnFault            *string              `yaml:"on_fault"`
	Limit              *Limit               `yaml:"limit"`
	Retention          JobRetention         `yaml:"retention"`
}

// JobRetention is how long a capability's finished jobs are kept. Zero stands for the cluster's period.
type JobRetention struct {
	Succeeded time.Duration `yaml:"succeeded" check:"positive"`
	Faulted   time.Duration `yaml:"faulted" check:"positive"`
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
	Concurrency int  `yaml:"concurrency"`
	PerTenant   int  `yaml:"per_tenant"`
	Rate        Rate `yaml:"rate"`
	Fair        bool `yaml:"fair"`
}

// Flow returns l as a node declares it.
func (l Limit) Flow() flow.Limit {
	return flow.Limit{Concurrency: l.Concurrency, PerTenant: l.PerTenant, Rate: flow.Rate{Starts: l.Rate.Count, Per: l.Rate.Per}, Fair: l.Fair}
}

// A NamedLimit is what each key of a limit is granted. A zero field is no bound.
type NamedLimit struct {
	Place
	Name        string `yaml:"name"`
	Concurrency int    `yaml:"concurrency"`
	Rate        Rate   `yaml:"rate"`
}

// Quota returns l as a node declares it.
func (l NamedLimit) Quota() flow.Quota {
	return flow.Quota{Concurrency: l.Concurrency, Rate: flow.Rate{Starts: l.Rate.Count, Per: l.Rate.Per}}
}

// A JobLimit is one that a schedule's jobs name.
type JobLimit struct {
	Name string `yaml:"name"`
	Key  string `yaml:"key"`
	Cost int    `yaml:"cost" check:"positive"`
}

// A Rate is Count starts in each Per.
type Rate struct {
	Count int
	Per   time.Duration
}

// A Worker has exactly one of its last six fields set.
type Worker struct {
	Place
	Name         string        `yaml:"name"`
	Capabilities []string      `yaml:"capabilities"`
	Tenants      []string      `yaml:"tenants"`
	MayEnqueue   []string      `yaml:"may_enqueue"`
	Priority     int           `yaml:"priority"`
	Weight       int           `yaml:"weight" check:"positive"`
	Concurrency  int           `yaml:"concurrency" check:"positive"`
	Limit        WorkerLimit   `yaml:"limit"`
	Outage       *Outage       `yaml:"outage"`
	Timeout      time.Duration `yaml:"timeout" check:"positive"`
	Retry        Retry         `yaml:"retry"`
	MapInput     string        `yaml:"map_input"`
	MapOutput    string        `yaml:"map_output"`

	HTTP          *HTTP          `yaml:"http"`
	Script        *Script        `yaml:"script"`
	SQL           *SQL           `yaml:"sql"`
	MCP           *MCP           `yaml:"mcp"`
	GitHubActions *GitHubActions `yaml:"github_actions"`
	Camel         *Camel         `yaml:"camel"`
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
	Concurrency int  `yaml:"concurrency"`
	Rate        Rate `yaml:"rate"`
}

func (l WorkerLimit) routing() routing.Limit {
	return routing.Limit{Concurrency: l.Concurrency, Rate: routing.Rate{Starts: l.Rate.Count, Per: l.Rate.Per}}
}

// Outage is [routing.Outage], in which a wait that is left out differs from zero.
type Outage struct {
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
	MaxAttempts int             `yaml:"max_attempts" check:"positive"`
	Delay       time.Duration   `yaml:"delay" check:"instant"`
	Backoff     outcome.Backoff `yaml:"backoff" check:"fixed|exponential|exponential_jitter"`
	MaxDelay    time.Duration   `yaml:"max_delay" check:"instant"`
}

// HTTP is a worker behind a URL.
type HTTP struct {
	URL           string            `yaml:"url"`
	Mode          string            `yaml:"mode" check:"sync|async"`
	Headers       map[string]string `yaml:"headers"`
	SigningSecret string            `yaml:"signing_secret"`
}

// Script is a worker that is a program.
type Script struct {
	Command []string          `yaml:"command"`
	Dir     string            `yaml:"dir"`
	Env     map[string]string `yaml:"env"`
}

// SQL is a worker that is a statement. An empty URL is the node's own database.
type SQL struct {
	Query string `yaml:"query"`
	URL   string `yaml:"url"`
	// Complete commits the statement and the job's success together.
	Complete bool `yaml:"complete"`
}

// MCP is a worker that is a tool of an MCP server, behind either URL or Command.
type MCP struct {
	Tool    string            `yaml:"tool"`
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	Command []string          `yaml:"command"`
	Dir     string            `yaml:"dir"`
	Env     map[string]string `yaml:"env"`
}

// GitHubActions is a worker that is a workflow.
type GitHubActions struct {
	Repo         string        `yaml:"repo"`
	Workflow     string        `yaml:"workflow"`
	Ref          string        `yaml:"ref"`
	Token        string        `yaml:"token"`
	APIURL       string        `yaml:"api_url"`
	PollInterval time.Duration `yaml:"poll_interval" check:"positive"`
	KeyInput     string        `yaml:"key_input"`
	JobInput     string        `yaml:"job_input"`
}

// Camel is a worker that is an Apache Camel route.
type Camel struct {
	URL           string            `yaml:"url"`
	Pattern       string            `yaml:"pattern" check:"in_out|in_only"`
	Headers       map[string]string `yaml:"headers"`
	SigningSecret string            `yaml:"signing_secret"`
}

// A Condition is a query that a schedule may name. An empty URL is the node's own database.
type Condition struct {
	Place
	Name    string        `yaml:"name"`
	SQL     string        `yaml:"sql"`
	Timeout time.Duration `yaml:"timeout" check:"positive"`
	URL     string        `yaml:"url"`
}

// A Schedule has exactly one of Cron, Every and At set.
type Schedule struct {
	Place
	Name       string            `yaml:"name"`
	Capability string            `yaml:"capability"`
	Tenant     string            `yaml:"tenant"`
	Input      json.RawMessage   `yaml:"input"`
	Cron       string            `yaml:"cron"`
	Every      time.Duration     `yaml:"every" check:"positive"`
	At         time.Time         `yaml:"at"`
	Zone       string            `yaml:"zone"`
	Misfire    string            `yaml:"misfire" check:"once|skip|catch_up"`
	Overlap    string            `yaml:"overlap" check:"allow|skip|queue"`
	OrderKey   string            `yaml:"order_key"`
	Condition  string            `yaml:"condition"`
	GroupKey   string            `yaml:"group_key"`
	Priority   int               `yaml:"priority" check:"positive"`
	Limits     []JobLimit        `yaml:"limits"`
	Tags       map[string]string `yaml:"tags"`
	StartAt    time.Time         `yaml:"start_at"`
	EndAt      time.Time         `yaml:"end_at"`
	MaxFires   int               `yaml:"max_fires" check:"positive"`
	ExceptOn   []Date            `yaml:"except_on"`

	SucceedWithin time.Duration `yaml:"succeed_within" check:"positive"`
	OnMiss        string        `yaml:"on_miss"`
	Timeout       time.Duration `yaml:"timeout" check:"positive"`

	Period      string     `yaml:"period"`
	Hours       string     `yaml:"hours"`
	Weekdays    []string   `yaml:"weekdays"`
	Calendars   []Calendar `yaml:"calendars"`
	Compat      string     `yaml:"compat" check:"quartz"`
	MissingHour string     `yaml:"missing_hour" check:"later|skip"`
}

// Calendar lists times at which a schedule has no slots.
type Calendar struct {
	Dates     []string `yaml:"dates"`
	Annual    []string `yaml:"annual"`
	MonthDays []int    `yaml:"month_days" check:"positive"`
	Weekdays  []string `yaml:"weekdays"`
	During    string   `yaml:"during"`
	Outside   string   `yaml:"outside"`
	Cron      string   `yaml:"cron"`
	Zone      string   `yaml:"zone"`
}

// A Date is a day of the calendar, like 2027-12-25.
type Date string
