package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	sluicehttp "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// capability is the one that every measured job names.
const capability = "noop"

var sluiceSystem = &system{
	key: "sluice", label: "Sluice", command: self,
	install: func(ctx context.Context, _ *system, db *database) error { return migrations.Up(ctx, db.Pool) },
	seed:    func(ctx context.Context, _ *system, db *database, n int) error { return seedSluice(ctx, db, n, 1) },
	batch: func(ctx context.Context, db *database, n int) error {
		_, err := jobs.NewClient(db.Pool).EnqueueMany(ctx, slices.Repeat([]jobs.Request{{Capability: capability, Input: input{}}}, n))
		return err
	},
	unfinished: `select count(*) > 0 from (select from sluice.jobs where capability = 'noop' and finished_at is null order by id desc limit 1) j`,
	succeeded:  succeededAfter(0),
	settings:   func(s spec) string { return "concurrency " + whole(s.Workers) },
}

// seedSluice enqueues n jobs on two connections, with the tenants taking turns.
func seedSluice(ctx context.Context, db *database, n, tenants int) error {
	const statement = `
		select count(sluice.enqueue('noop', tenant => case when $2 > 1 then 'tenant-' || i % $2 else 'default' end))
		from generate_series(1, $1::integer) i`
	const batch = 5000
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for left := n; left > 0; left -= batch {
		group.Go(func() error {
			_, err := db.Exec(ctx, statement, min(left, batch), tenants)
			return err
		})
	}
	return group.Wait()
}

func otherName(i int) string { return fmt.Sprint("other-", i) }

func openSluice(ctx context.Context, s spec, t *tally) (engine, error) {
	config, err := sluiceConfig(s, t)
	if err != nil {
		return engine{}, err
	}
	pool, err := openPool(ctx, s.URL, 4)
	if err != nil {
		return engine{}, err
	}
	node, err := sluice.New(pool, config)
	if err != nil {
		return engine{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	client, ended := jobs.NewClient(pool), make(chan error, 1)
	started, startPulling := false, func(context.Context) {}
	if s.Pull != nil {
		startPulling = s.Pull.mount(node, s.Workers, t)
	}
	return engine{
		start: func() error {
			started = true
			go func() { ended <- node.Run(ctx) }()
			select {
			case <-node.Started():
				startPulling(ctx)
				return nil
			case err := <-ended:
				return err
			}
		},
		enqueue: func(in input) error {
			_, err := client.Enqueue(ctx, jobs.Request{Capability: capability, Input: in})
			return err
		},
		stop: func() error {
			cancel()
			if !started {
				return nil
			}
			return <-ended
		},
	}, nil
}

func sluiceConfig(s spec, t *tally) (sluice.Config, error) {
	worker := func(name, capability string, conclusion outcome.Outcome) routing.Worker {
		return routing.Worker{
			Name: name, Capabilities: []string{capability}, Concurrency: s.Workers,
			Function: local.Func(func(ctx context.Context, in input) (outcome.Outcome, error) {
				logLines(ctx, s.Lines)
				err := sluiceSteps(ctx, s.Steps)
				t.record(in)
				return conclusion, err
			}),
		}
	}
	config := sluice.Config{
		Name: s.Name, Capabilities: s.Capabilities, NamedLimits: s.NamedLimits, Retention: sluice.Retention{Succeeded: s.Retention},
		Workers: []routing.Worker{worker("doer", capability, outcome.Success{})},
	}
	for i := range s.Others {
		config.Workers = append(config.Workers, worker(otherName(i), otherName(i), outcome.Success{}))
	}
	if s.Decline {
		decliner := worker("decliner", capability, outcome.Decline("not for this worker"))
		decliner.Priority = 1
		config.Workers = append(config.Workers, decliner)
	}
	if s.Uneven != nil {
		config.Workers = s.Uneven.workers()
	}
	if s.Pull != nil {
		config.Workers = nil
	}
	if s.HTTP {
		// It lasts as long as the process.
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var in input
			if err := json.NewDecoder(r.Body).Decode(&in); err != nil {
				http.Error(w, err.Error(), http.StatusBadRequest)
				return
			}
			t.record(in)
		}))
		s.Service = server.URL
	}
	if s.Service != "" {
		backend, err := sluicehttp.New(routing.External{BackendName: "http"}, sluicehttp.Config{URL: s.Service})
		if err != nil {
			return config, err
		}
		config.Backends, config.Workers[0].Function = []routing.Backend{backend}, routing.None{}
	}
	return config, nil
}
