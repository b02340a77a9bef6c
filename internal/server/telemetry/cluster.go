package telemetry

import (
	"cmp"
	"context"
	_ "embed"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/sluice/sluice/internal/server/inspect"
)

const (
	// other is the one label value for all that no configuration names.
	other = "(other)"
	// freshFor is how long a reading of the database serves, whether it worked or not.
	freshFor = 10 * time.Second
	// readTime is below the 10 seconds that Prometheus gives a scrape by default.
	readTime = 8 * time.Second
)

// clusterSQL returns a row for each sample: the key of its gauge, its label values and its value.
//
//go:embed cluster.sql
var clusterSQL string

var gauges = map[string]*prometheus.Desc{
	"jobs":     gauge("sluice_jobs", "Unfinished jobs.", "capability", "state"),
	"due":      gauge("sluice_due_jobs", "Jobs that are due, and wait only for a worker or a limit.", "capability"),
	"oldest":   gauge("sluice_oldest_due_seconds", "How long the oldest due job has been due.", "capability"),
	"unserved": gauge("sluice_unserved_jobs", "Due jobs that no live node accepts.", "capability"),
	"erring":   gauge("sluice_erring_jobs", "Unfinished jobs that have erred five times with no new step or checkpoint between, or still err after twenty attempts.", "capability"),
	"age":      gauge("sluice_jobs_count_age_seconds", "How long ago the unfinished jobs were counted."),
	"faulted":  gauge("sluice_recently_faulted_jobs", "Jobs that faulted in the last 15 minutes and have not been replayed.", "capability"),
	"paused":   gauge("sluice_capability_paused", "1 if the capability is paused.", "capability"),
	"worker":   gauge("sluice_worker_live_nodes", "Live nodes that serve a worker's capability.", "capability", "worker"),
	"down":     gauge("sluice_worker_down", "1 while the worker's breaker is open, or it answers none of its tenants.", "worker"),
	"since":    gauge("sluice_worker_down_seconds", "How long the worker has been down, or 0.", "worker"),
	"probe":    gauge("sluice_worker_next_probe_seconds", "How long until a worker that is down is next tried, or 0.", "worker"),
	"out":      gauge("sluice_worker_paused", "1 if the worker is out of service.", "worker"),
	"slots":    gauge("sluice_worker_concurrency_limit", "The worker's limit of attempts at once, or 0 for none.", "worker"),
	"rate":     gauge("sluice_worker_rate_limit", "The worker's limit of starts a second, or 0 for none.", "worker"),
	"held":     gauge("sluice_worker_held_tenants", "Tenants whose jobs wait because the worker keeps missing them.", "worker"),
	"waiting":  gauge("sluice_limit_waiting_jobs", "Jobs that wait at any of the limit's keys, up to a million.", "limit"),
	"fullest":  gauge("sluice_limit_fullest_ratio", "The share of its concurrency or rate that the limit's fullest key uses.", "limit"),
	"lined":    gauge("sluice_limit_waiting_keys", "The limit's keys at which jobs wait.", "limit"),
	"resting":  gauge("sluice_limit_paused_keys", "The limit's keys that are paused.", "limit"),
	"nodes":    gauge("sluice_live_nodes", "Nodes whose lease holds."),
	"stalled":  gauge("sluice_stalled_nodes", "Live nodes that say that they are failing to record or release work."),
	"invalid":  gauge("sluice_invalid_schedules", "Schedules that cannot fire."),
	"late":     gauge("sluice_late_schedules", "Schedules with a slot that is past succeed_within and has not succeeded."),
	"missed":   gauge("sluice_missed_slots", "Slots that made no job and have not been dealt with.", "cause"),
	"lag":      gauge("sluice_schedule_lag_seconds", "How late the oldest unfired slot is, of schedules without a condition."),
}

var databaseUp = gauge("sluice_database_up", "1 if the cluster's gauges could be read. They are left out otherwise.")

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, labels, nil)
}

// cluster collects the gauges that come from the database, and so are the same on every node.
type cluster struct {
	pool    *pgxpool.Pool
	logger  *slog.Logger
	backlog *backlog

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

func (c *cluster) read() (metrics []prometheus.Metric, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), readTime)
	defer cancel()
	samples, err := readOnly(ctx, c.pool, func(tx pgx.Tx) ([]sample, error) { return readSamples(ctx, tx) })
	if err != nil {
		return nil, err
	}
	unfinished, err := c.backlog.read(ctx)
	samples = append(samples, unfinished...)
	for _, s := range samples {
		metric, invalid := prometheus.NewConstMetric(gauges[s.Key], prometheus.GaugeValue, s.Value, s.Labels...)
		metrics, err = append(metrics, metric), cmp.Or(err, invalid)
	}
	return metrics, err
}

func readOnly(ctx context.Context, pool *pgxpool.Pool, read func(pgx.Tx) ([]sample, error)) (samples []sample, err error) {
	// Whatever the statistics say, only what is unfinished or recent is to be read.
	const begin = `begin read only; set local jit = off; set local enable_seqscan = off; set local max_parallel_workers_per_gather = 0`
	err = pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{BeginQuery: begin}, func(tx pgx.Tx) error {
		samples, err = read(tx)
		return err
	})
	return samples, err
}

// A sample is one value of the gauge that has its key.
type sample struct {
	Key    string
	Labels []string
	Value  float64
}

func readSamples(ctx context.Context, tx pgx.Tx) ([]sample, error) {
	rows, _ := tx.Query(ctx, clusterSQL, other)
	samples, err := pgx.CollectRows(rows, pgx.RowToStructByName[sample])
	if err != nil {
		return nil, err
	}
	workers, err := inspect.Workers(ctx, tx)
	if err != nil {
		return nil, err
	}
	now, err := inspect.Now(ctx, tx)
	if err != nil {
		return nil, err
	}
	seen := map[string]bool{}
	for _, w := range workers {
		samples = append(samples, sample{"worker", []string{w.Capability, w.Name}, float64(w.LiveNodes)})
		if !seen[w.Name] {
			samples, seen[w.Name] = append(samples, workerSamples(w, now)...), true
		}
	}
	loads, err := inspect.LimitLoads(ctx, tx)
	if err != nil {
		return nil, err
	}
	for _, l := range loads {
		name := []string{cmp.Or(l.Name, other)}
		samples = append(samples, sample{"waiting", name, float64(l.Waiting)}, sample{"fullest", name, l.Fullest},
			sample{"lined", name, float64(l.WaitingKeys)}, sample{"resting", name, float64(l.PausedKeys)})
	}
	nodes, err := inspect.Nodes(ctx, tx)
	var stalled float64
	for _, n := range nodes {
		stalled += oneIf(n.IsStalled())
	}
	return append(samples, sample{"nodes", nil, float64(inspect.CountLive(nodes))}, sample{"stalled", nil, stalled}), err
}

// workerSamples are those that a worker's capabilities share.
func workerSamples(w inspect.Worker, now time.Time) []sample {
	var since, probe, rate float64
	if w.DownSince != nil {
		since, probe = max(now.Sub(*w.DownSince), 0).Seconds(), max(w.NextProbeAt.Sub(now), 0).Seconds()
	}
	if w.Rate > 0 {
		rate = float64(w.Rate) / w.RatePeriodSeconds
	}
	name := []string{w.Name}
	return []sample{
		{"down", name, oneIf(w.DownSince != nil)}, {"since", name, since}, {"probe", name, probe},
		{"out", name, oneIf(w.Paused)}, {"slots", name, float64(w.Concurrency)}, {"rate", name, rate},
	}
}

func oneIf(is bool) float64 {
	if is {
		return 1
	}
	return 0
}
