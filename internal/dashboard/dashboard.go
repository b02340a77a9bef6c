// Package dashboard serves the operator's pages, rendered on the server.
package dashboard

import (
	"html/template"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/auth"
)

// Config is what the dashboard needs of its node.
type Config struct {
	Pool    *pgxpool.Pool
	Tokens  *auth.Tokens
	Version string
	Logger  *slog.Logger
}

var first = template.Must(template.New("").Parse(`<!doctype html><title>Sluice</title><h1>Sluice {{.}}</h1>`))

// New returns the dashboard, to be mounted at "/".
func New(config Config) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _ = first.Execute(w, config.Version) })
	return mux
}
