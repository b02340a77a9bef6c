package assemble

import (
	"cmp"
	"fmt"

	"github.com/sluice/sluice/backend/camel"
	"github.com/sluice/sluice/backend/githubactions"
	"github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/backend/kubernetes"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/backend/script"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/routing"
)

// sqlConcurrency is lower than other workers' default, because each attempt has
// a connection and PostgreSQL by default allows 100 in all.
const sqlConcurrency = 10

func (p *Parts) addWorker(e config.Worker) error {
	w := e.Routing()
	if _, err := executor.New(w); err != nil {
		return err
	}
	if e.SQL != nil {
		w.Concurrency = cmp.Or(w.Concurrency, sqlConcurrency)
		pool, err := p.pool(e.SQL.URL, w.Concurrency, p.sharedByWorkers)
		if err != nil {
			return under("sql", err)
		}
		w.Concurrency = min(w.Concurrency, int(pool.Config().MaxConns))
		w.Function, w.Backend = local.SQL{Query: e.SQL.Query, Pool: pool, Complete: e.SQL.Complete}, local.Name
	} else {
		b, err := backendOf(e)
		if err != nil {
			return under(e.Kind(), err)
		}
		p.Backends = append(p.Backends, b)
	}
	p.Workers = append(p.Workers, w)
	return nil
}

// backendOf returns an external worker's own backend, named after it.
func backendOf(e config.Worker) (routing.Backend, error) {
	external := routing.External{BackendName: e.Name, Capabilities: e.Capabilities, Tenants: e.Tenants}
	switch {
	case e.HTTP != nil:
		c := e.HTTP
		return http.New(external, http.Config{URL: c.URL, Mode: http.Mode(c.Mode), Headers: c.Headers, SigningSecret: c.SigningSecret})
	case e.Script != nil:
		return script.New(external, script.Config(*e.Script))
	case e.MCP != nil:
		return mcp.New(external, mcp.Config(*e.MCP))
	case e.GitHubActions != nil:
		return githubactions.New(external, githubactions.Config(*e.GitHubActions))
	case e.Kubernetes != nil:
		return kubernetes.New(external, kubernetes.Config(*e.Kubernetes))
	default:
		c := e.Camel
		return camel.New(external, camel.Config{URL: c.URL, Pattern: camel.Pattern(c.Pattern), Headers: c.Headers, SigningSecret: c.SigningSecret})
	}
}

func under(key string, err error) error { return fmt.Errorf("%s: %w", key, err) }
