// Package dashboard serves the operator's pages, rendered on the server.
//
// The questions are package inspect's. A page makes two kinds of read. One whose
// cost is bounded, such as a look-up by id, it makes itself. One whose cost grows with
// what is unfinished, and a search, go through a cache, for which the page waits only briefly.
package dashboard

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// Config is what the dashboard needs of its node.
type Config struct {
	// Pool is for pages, and has the rights of a node. Counts and searches take at most half of its connections.
	Pool *pgxpool.Pool
	// Writes is the pool for actions and sessions. Default: Pool.
	Writes *pgxpool.Pool
	// Access decides who may look (read) and who may act (admin).
	Access *auth.Access
	// BasePath is where browsers reach the dashboard, such as "/sluice". It starts every address that
	// a page gives out. The caller strips it from requests. Default: the root.
	BasePath string
	// Version is shown on every page.
	Version string
	// Logger receives errors and operators' actions. Default: [slog.Default].
	Logger *slog.Logger

	// patience, if a test sets it, is that of the [reader].
	patience time.Duration
}

const (
	requestTimeout = 15 * time.Second
	maxFormBytes   = 64 << 10

	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)

type dashboard struct {
	Config
	// site tells this dashboard's cookies from another's on the same host, and is the same on every node.
	site string

	jobs      *jobs.Client
	schedules *schedule.Client
	writes    *locks.Line

	reader   *reader
	backlog  *cache[struct{}, backlog]
	troubled *cache[struct{}, []inspect.TroubledSchedule]
	usage    *cache[struct{}, usage]
	fullest  *cache[limitChoice, []inspect.Limit]
	searches *cache[search, results]
}

// New returns the dashboard, to be mounted at "/". The caller refuses foreign
// hosts and cross-site writes.
func New(config Config) http.Handler {
	config.Logger = cmp.Or(config.Logger, slog.Default())
	config.Writes = cmp.Or(config.Writes, config.Pool)
	config.BasePath = strings.TrimSuffix(config.BasePath, "/")
	reader := newReader(config.Pool, config.Logger)
	reader.patience = cmp.Or(config.patience, reader.patience)
	d := &dashboard{
		Config:    config,
		site:      config.Pool.Config().ConnConfig.Database + " " + config.BasePath,
		jobs:      jobs.NewClient(config.Pool),
		schedules: schedule.NewClient(config.Pool),
		writes:    locks.NewLine(connect.To(config.Writes)),

		reader:   reader,
		backlog:  newCache(reader, readBacklog),
		troubled: newCache(reader, readTroubledSchedules),
		usage:    newCache(reader, readUsage),
		fullest:  newCache(reader, readFullest),
		searches: newCacheInSteps(reader, readStretch),
	}

	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.look(d.overviewPage))
	mux.Handle("GET /jobs", d.look(d.searchPage))
	mux.Handle("GET /jobs/{id}", d.look(d.jobPage))
	mux.Handle("GET /jobs/{id}/{part}", d.look(d.partPage))
	mux.Handle("GET /find", d.look(d.find))
	mux.Handle("GET /waiting", d.look(d.waitingPage))
	mux.Handle("GET /faulted", d.look(d.faultedPage))
	mux.Handle("GET /activity", d.look(d.activityPage))
	mux.Handle("GET /schedules", d.look(d.schedulesPage))
	mux.Handle("GET /workers", d.look(d.workersPage))
	mux.Handle("GET /limits", d.look(d.limitsPage))
	mux.Handle("GET /audit", d.look(d.auditPage))

	mux.Handle("POST /jobs/cancel", d.act(d.cancel))
	mux.Handle("POST /jobs/replay", d.act(d.replaySelected))
	mux.Handle("POST /jobs/replay-found", d.act(d.replayFound))
	mux.Handle("POST /jobs/run-now", d.act(d.runNow))
	mux.Handle("POST /jobs/signal", d.act(d.signal))
	mux.Handle("POST /faulted/replay", d.act(d.replayFault))
	mux.Handle("POST /capabilities/pause", d.act(d.steer("pause", "Paused “%s”. Attempts under way go on.", "“%s” was paused already.")))
	mux.Handle("POST /capabilities/resume", d.act(d.steer("resume", "Resumed “%s”.", "“%s” was not paused.")))
	mux.Handle("POST /workers/pause", d.act(d.steer("pause_worker", "Paused worker “%s”. Attempts under way go on.", "Worker “%s” was paused already.")))
	mux.Handle("POST /workers/resume", d.act(d.steer("resume_worker", "Resumed worker “%s”.", "Worker “%s” was not paused.")))
	mux.Handle("POST /workers/probe", d.act(d.steer("probe", "The next waiting job tries “%s”.", "“%s” has no open breaker, so there is nothing to probe.")))
	mux.Handle("POST /limits/set", d.act(d.setLimit))
	mux.Handle("POST /limits/remove", d.act(d.removeLimit))
	mux.Handle("POST /limits/pause", d.act(d.pauseLimit))
	mux.Handle("POST /limits/resume", d.act(d.resumeLimit))
	mux.Handle("POST /schedules/pause", d.act(d.steerSchedule(true, "Paused schedule “%s”.", "Schedule “%s” was paused already.")))
	mux.Handle("POST /schedules/resume", d.act(d.steerSchedule(false, "Resumed schedule “%s”.", "Schedule “%s” was not paused.")))
	mux.Handle("POST /schedules/fire", d.act(d.fireSchedule))
	mux.Handle("POST /schedules/replay", d.act(d.replaySlots))
	mux.Handle("POST /schedules/backfill", d.act(d.steerSlots("backfill", "Backfilled %s of “%s”.")))
	mux.Handle("POST /schedules/dismiss", d.act(d.steerSlots("dismiss_slots", "Dismissed %s of “%s”.")))
	mux.Handle("POST /tenants/erase", d.act(d.erase))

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
		mux.ServeHTTP(w, d.withVisitor(r.WithContext(ctx)))
	})
}
