// Package dashboard serves the operator's pages, rendered on the server.
//
// A page makes two kinds of read. One whose cost is bounded, such as a look-up
// by id, it makes itself. One whose cost grows with the number of jobs goes
// through a cache, for which the page waits only briefly.
package dashboard

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/auth"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// Config is what the dashboard needs of its node.
type Config struct {
	// Pool has the rights of a node. Counts and searches take at most half of its connections.
	Pool *pgxpool.Pool
	// Tokens decide who may look (read) and who may act (admin).
	Tokens *auth.Tokens
	// Version is shown on every page.
	Version string
	// Logger receives errors and operators' actions. Default: [slog.Default].
	Logger *slog.Logger
}

const (
	requestTimeout = 15 * time.Second
	maxFormBytes   = 64 << 10

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type dashboard struct {
	Config
	jobs      *jobs.Client
	flow      *flow.Client
	schedules *schedule.Client

	reader     *reader
	backlog    *cache[struct{}, backlog]
	troubled   *cache[struct{}, []troubledSchedule]
	faults     *cache[struct{}, []fault]
	activity   *cache[struct{}, []activity]
	throughput *cache[span, chart]
	setbacks   *cache[span, chart]
	searches   *cache[search, results]
}

// New returns the dashboard, to be mounted at "/". The caller refuses foreign
// hosts and cross-site writes.
func New(config Config) http.Handler {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	reader := newReader(config.Pool, config.Logger)
	d := &dashboard{
		Config:    config,
		jobs:      jobs.NewClient(config.Pool),
		flow:      flow.NewClient(config.Pool),
		schedules: schedule.NewClient(config.Pool),

		reader:     reader,
		backlog:    newCache(reader, readBacklog),
		troubled:   newCache(reader, readTroubledSchedules),
		faults:     newCache(reader, readFaults),
		activity:   newCache(reader, readActivity),
		throughput: newCache(reader, readThroughput),
		setbacks:   newCache(reader, readSetbacks),
		searches:   newCache(reader, readSearch),
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.look(d.overviewPage))
	mux.Handle("GET /jobs", d.look(d.searchPage))
	mux.Handle("GET /jobs/{id}", d.look(d.jobPage))
	mux.Handle("GET /find", d.look(d.find))
	mux.Handle("GET /waiting", d.look(d.waitingPage))
	mux.Handle("GET /faulted", d.look(d.faultedPage))
	mux.Handle("GET /schedules", d.look(d.schedulesPage))
	mux.Handle("GET /workers", d.look(d.workersPage))

	mux.Handle("POST /jobs/cancel", d.act(d.cancel))
	mux.Handle("POST /jobs/replay", d.act(d.replay))
	mux.Handle("POST /faulted/replay", d.act(d.replayFault))
	mux.Handle("POST /capabilities/pause", d.act(d.pauseCapability))
	mux.Handle("POST /capabilities/resume", d.act(d.resumeCapability))
	mux.Handle("POST /schedules/pause", d.act(d.pauseSchedule))
	mux.Handle("POST /schedules/resume", d.act(d.resumeSchedule))
	mux.Handle("POST /schedules/fire", d.act(d.fireSchedule))

	mux.HandleFunc("POST /login", d.login)
	mux.HandleFunc("POST /logout", d.logout)
	mux.HandleFunc("GET /assets/{name}", serveAsset)
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		d.refuse(w, r, refusalError{http.StatusNotFound, "There is no page at this address."})
	})

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "same-origin")
		w.Header().Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		ctx, cancel := context.WithTimeout(r.Context(), requestTimeout)
		defer cancel()
		mux.ServeHTTP(w, r.WithContext(ctx))
	})
}
