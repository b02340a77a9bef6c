package telemetry

import (
	"context"
	_ "embed"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
)

const (
	// other is the one label value for all that no configuration names.
	other = "(other)"
	// freshFor is how long a reading of the database serves, whether it worked or not.
	freshFor = 10 * time.Second
	// readTime is below the 10 seconds that Prometheus gives a scrape by default.
	readTime = 8 * time.Second
	// jobBudget is how many unfinished jobs one reading looks at.
	jobBudget = 100_000
)

// clusterSQL returns a row for each sample: the key of its gauge, its label values and its value.
//
//go:embed cluster.sql
var clusterSQL string

var gauges = map[string]*prometheus.Desc{
	"jobs":      gauge("sluice_jobs", "Unfinished jobs.", "capability", "state"),
	"due":       gauge("sluice_due_jobs", "Jobs that are due, and wait only for a worker or a limit.", "capability"),
	"oldest":    gauge("sluice_oldest_due_seconds", "How long the oldest due job has been due.", "capability"),
	"unserved":  gauge("sluice_unserved_jobs", "Due jobs that no live node accepts.", "capability"),
	"truncated": gauge("sluice_jobs_truncated", "1 if only the oldest unfinished jobs were counted.", "capability"),
	"faulted":   gauge("sluice_recently_faulted_jobs", "Jobs that faulted in the last 15 minutes and have not been replayed.", "capability"),
	"paused":    gauge("sluice_capability_paused", "1 if the capability is paused.", "capability"),
	"worker":    gauge("sluice_worker_live_nodes", "Live nodes that serve a worker's capability.", "capability", "worker"),
	"nodes":     gauge("sluice_live_nodes", "Nodes whose lease holds."),
	"invalid":   gauge("sluice_invalid_schedules", "Schedules that cannot fire."),
	"lag":       gauge("sluice_schedule_lag_seconds", "How late the oldest unfired slot is."),
}

var databaseUp = gauge("sluice_database_up", "1 if the cluster's gauges could be read. They are left out otherwise.")

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// cluster collects the gauges that come from the database, and so are the same on every node.
type cluster struct {
	pool   *pgxpool.Pool
	logger *slog.Logger

	mu      sync.Mutex
	readAt  time.Time
	samples []prometheus.Metric
}

func (*cluster) Describe(to chan<- *prometheus.Desc) {
	to <- databaseUp
	for _, desc := range gauges {
		to <- desc
	}
}

func (c *cluster) Collect(to chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.readAt) >= freshFor {
		samples, err := c.read()
		up := 1.0
		if err != nil {
			c.logger.Warn("the cluster's gauges could not be read", "error", err)
			samples, up = nil, 0
		}
		c.readAt, c.samples = time.Now(), append(samples, prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, up))
	}
	for _, sample := range c.samples {
		to <- sample
	}
}

func (c *cluster) read() (samples []prometheus.Metric, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTime)
	defer cancel()
	err = pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		// Whatever the statistics say, each limit is to end a walk along an index.
		if _, err := tx.Exec(ctx, `
			select set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true)`); err != nil {
			return err
		}
		rows, _ := tx.Query(ctx, clusterSQL, jobBudget, other)
		samples, err = pgx.CollectRows(rows, scanSample)
		return err
	})
	return samples, err
}

func scanSample(row pgx.CollectableRow) (prometheus.Metric, error) {
	var (
		key    string
		labels []string
		value  float64
	)
	if err := row.Scan(&key, &labels, &value); err != nil {
		return nil, err
	}
	return prometheus.NewConstMetric(gauges[key], prometheus.GaugeValue, value, labels...)
}
