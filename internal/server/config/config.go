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
