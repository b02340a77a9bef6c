package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pullworker"
	sluiceserver "github.com/sluice/sluice/server"
)

const colConnections = "connections"

// pulling describes the instances of a pull worker, which share a spec's Workers.
type pulling struct {
	Instances int `json:"instances"`
	// Together sends a claim's results in one request.
	Together bool `json:"together"`
}

func (b *bench) pull() measure {
	const pushed, together, single = "pushed", "pulled", "pulled, a request for each result"
	const one, thousand = "1 idle claim", "1,000 idle claims"
	workers := min(b.workers, 500)
	return measure{
		name: "pull",
		about: "A pull worker beside an HTTP worker that the node calls. Each is in the node's process, on loopback, and answers at once. " +
			"The rate is that of a backlog, and the delays are from enqueue to start at 100 jobs/s. Connections are all of the node's to the database.",
		columns: []string{colRate, colP50, colP99, colConnections},
		trials: []trial{
			b.rateAndDelay(pushed, "", spec{Workers: workers, HTTP: true}),
			b.rateAndDelay(together, "; 5 instances, each claim's results in one request", spec{Workers: workers, Pull: &pulling{5, true}}),
			b.rateAndDelay(single, "; 5 instances", spec{Workers: workers, Pull: &pulling{5, false}}),
			b.idleClaims(one, 1), b.idleClaims(thousand, 1000),
		},
		targets: []target{
			{column: colRate, of: together, against: pushed, atLeast: 1},
			{column: colRate, of: single, against: pushed},
			{column: colP50, of: together, against: pushed, atMost: 2},
			{column: colP99, of: together, against: pushed, atMost: 2},
			{column: colConnections, of: thousand, atMost: 20},
		},
	}
}

func (b *bench) rateAndDelay(label, note string, config spec) trial {
	backlog := b.drain(drain{system: sluiceSystem, spec: config, jobs: b.count(20_000)})
	paced := b.paced(sluiceSystem, config, 300)
	return trial{label, sluiceSystem, backlog.settings + note, func(ctx context.Context) (figures, error) {
		got, err := paced.run(ctx)
		if err != nil {
			return nil, err
		}
		drained, err := backlog.run(ctx)
		maps.Copy(got, drained)
		return got, err
	}}
}

func (b *bench) idleClaims(label string, claims int) trial {
	config := spec{Workers: claims, Pull: &pulling{Instances: claims}}
	return trial{label, sluiceSystem, "no jobs", func(ctx context.Context) (figures, error) {
		return b.in(ctx, sluiceSystem.empty(), func(db *database) (figures, error) {
			got := figures{}
			return got, b.withCrew(ctx, sluiceSystem, db, config, 1, func(workers crew) error {
				if err := workers.start(); err != nil {
					return err
				}
				err := poll(ctx, func() (bool, error) {
					return queryValue[bool](ctx, db, fmt.Sprint(`select coalesce(sum(room), 0) = `, claims, ` from sluice.worker_load`))
				})
				if err != nil {
					return err
				}
				db.Reset()
				if err := sleep(ctx, time.Second); err != nil {
					return err
				}
				got[colConnections], err = queryValue[float64](ctx, db, `
					select count(*)::float8 - 1 from pg_stat_activity where datname = current_database() and backend_type = 'client backend'`)
				return err
			})
		})
	}}
}

// mount serves a node's API for as long as the process lasts, and returns what starts the instances.
func (p pulling) mount(node *sluice.Node, workers int, t *tally) (start func(context.Context)) {
	web := httptest.NewServer(sluiceserver.Handler(node, sluiceserver.Options{Open: true}))
	w := pullworker.Worker{
		Client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 2 * workers}}, URL: web.URL, Together: p.Together,
		Claim: pullworker.Claim{Worker: "doer", Capabilities: []string{capability}, Max: max(1, workers/p.Instances), Wait: 60, Heartbeat: 30},
		Work: func(_ context.Context, a pullworker.Attempt) pullworker.Result {
			var in input
			if err := json.Unmarshal(a.Input, &in); err != nil {
				return pullworker.Result{Outcome: "failed", Reason: err.Error()}
			}
			t.record(in)
			return pullworker.Result{Outcome: "success"}
		},
	}
	return func(ctx context.Context) {
		for range p.Instances {
			go func() {
				if err := w.Run(ctx); err != nil {
					slog.ErrorContext(ctx, "a pull worker has stopped", "error", err)
				}
			}()
		}
	}
}
