package config

import (
	"time"

	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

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
