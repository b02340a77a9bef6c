// Package telemetry holds a node's Prometheus metrics.
package telemetry

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
)

// Metrics serves a node's metrics to Prometheus.
//
// Every label's values come from a node's configuration or from a fixed set. None comes from a job or a request.
type Metrics struct {
	http.Handler
	// Node has this node's own metrics, and Cluster those that come from the database.
	Node, Cluster prometheus.Collector

	attempts  *prometheus.CounterVec
	durations *prometheus.HistogramVec
	requests  *prometheus.CounterVec
}

// NewMetrics returns a node's metrics. They use the database only when they are scraped.
func NewMetrics(pool *pgxpool.Pool, health func() sluice.Health, version string, logger *slog.Logger) *Metrics {
	own, shared := prometheus.NewRegistry(), prometheus.NewRegistry()
	own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	shared.MustRegister(&cluster{pool: pool, logger: logger, backlog: &backlog{pool: pool}})
	with := promauto.With(own)
	with.NewGauge(prometheus.GaugeOpts{
		Name: "sluice_build_info", Help: "Always 1.", ConstLabels: prometheus.Labels{"version": version},
	}).Set(1)
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_ready", Help: "1 if /readyz says that this node is ready."}, func() float64 {
		return oneIf(health().Ready)
	})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "sluice_stalled", Help: "1 if this node has been failing to record or release work for over five seconds."}, func() float64 {
		return oneIf(len(health().Stalled()) > 0)
	})
	return &Metrics{
		Node: own, Cluster: shared,
		Handler: promhttp.HandlerFor(prometheus.Gatherers{own, shared}, promhttp.HandlerOpts{ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelError)}),
		attempts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_attempts_total", Help: "Attempts that this node has settled, by result: succeeded, declined, failed, expired, errored or suspended.",
		}, []string{"capability", "worker", "result"}),
		durations: with.NewHistogramVec(prometheus.HistogramOpts{
			Name: "sluice_attempt_duration_seconds", Help: "A histogram of the time from the start of an attempt to its result.",
			Buckets: []float64{.005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 900, 3600},
		}, []string{"capability", "worker"}),
		requests: with.NewCounterVec(prometheus.CounterOpts{
			Name: "sluice_http_requests_total", Help: "Requests under /v1 that this node has answered.",
		}, []string{"route", "code"}),
	}
}

// Observe counts a result that ends an attempt.
func (m *Metrics) Observe(r jobs.Result) {
	if r.Event == jobs.EventAwaiting || r.Event == jobs.EventRecovered || r.Event == jobs.EventFaulted {
		return
	}
	m.attempts.WithLabelValues(r.Capability, r.Worker, string(r.Event)).Inc()
	m.durations.WithLabelValues(r.Capability, r.Worker).Observe(r.Duration.Seconds())
}

// Count counts the requests that mux answers, by the pattern that they match.
func (m *Metrics) Count(mux *http.ServeMux) http.Handler {
	type routeKey struct{}
	counted := promhttp.InstrumentHandlerCounter(m.requests, mux, promhttp.WithLabelFromCtx("route", func(ctx context.Context) string {
		route, _ := ctx.Value(routeKey{}).(string)
		return cmp.Or(route, other)
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, route := mux.Handler(r)
		counted.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), routeKey{}, route)))
	})
}
