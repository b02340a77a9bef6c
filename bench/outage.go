package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"
)

const (
	colFaulted  = "faulted"
	colWaiting  = "waiting"
	colCalls    = "calls once open"
	colBegun    = "attempts begun once open"
	colWritten  = "rows written while open"
	colLater    = "of those, after 5 s"
	colRecovery = "s to full speed"

	outageNodes, outageSlots = 3, 50
	serviceTakes             = 100 * time.Millisecond
)

// service is an HTTP worker that answers 503 while it is down.
type service struct {
	mu   sync.Mutex
	down bool
	// refused has the time of each call that it got while down.
	refused        []time.Time
	busy, answered int
	// fullAt is when nine tenths of the nodes' slots were first in use at once, since it came up.
	fullAt time.Time
}

func (s *service) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	var down bool
	s.locked(func() {
		if down = s.down; down {
			s.refused = append(s.refused, time.Now())
		} else if s.busy++; s.busy >= outageNodes*outageSlots*9/10 && s.fullAt.IsZero() {
			s.fullAt = time.Now()
		}
	})
	if down {
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	time.Sleep(serviceTakes)
	s.locked(func() { s.busy, s.answered = s.busy-1, s.answered+1 })
}

// await waits until the service has answered n jobs.
func (s *service) await(ctx context.Context, n int) error {
	return poll(ctx, func() (done bool, _ error) {
		s.locked(func() { done = s.answered >= n })
		return done, nil
	})
}

func (b *bench) outage() measure {
	n, lasts := b.large(50_000), b.lasting(2*time.Minute)
	run := func(ctx context.Context) (figures, error) {
		s := &service{}
		server := httptest.NewServer(s)
		defer server.Close()
		config := spec{Workers: outageSlots, Service: server.URL}
		return b.in(ctx, sluiceFixture(fmt.Sprint("waiting ", n), waiting(n, 1), vacuumed), func(db *database) (figures, error) {
			o := &outage{db: db, service: s, config: config, got: figures{colJobs: float64(n)}}
			return o.got, b.withCrew(ctx, sluiceSystem, db, config, outageNodes, func(nodes crew) error { return o.run(ctx, nodes, n, lasts) })
		})
	}
	return measure{
		name: "outage", once: true, onRequest: true, extra: lasts,
		about: fmt.Sprintf("A backlog on %d nodes, whose only worker is an HTTP server that takes %s. After a tenth of the jobs it answers 503 for %s. "+
			"Half-way through that, a node is killed with -9 and started again. Calls include those on their way as the breaker opens. "+
			"Rows are those of jobs, tickets and events. "+
			"Full speed is nine tenths of the nodes' slots in use at once.", outageNodes, serviceTakes, lasts),
		columns: []string{colJobs, colFaulted, colWaiting, colCalls, colBegun, colWritten, colLater, colRecovery},
		trials:  []trial{{"Sluice", sluiceSystem, sluiceSystem.settings(spec{Workers: outageSlots}) + " per node", run}},
		targets: []target{{column: colCalls, of: "Sluice", atMost: 20}, {column: colRecovery, of: "Sluice", atMost: 45}},
	}
}

// outage is one run of the measure.
type outage struct {
	db      *database
	service *service
	config  spec
	got     figures
}

func (o *outage) run(ctx context.Context, nodes crew, n int, lasts time.Duration) error {
	s := o.service
	if err := nodes.start(); err != nil {
		return err
	}
	if err := s.await(ctx, n/10); err != nil {
		return err
	}
	s.locked(func() { s.down = true })
	opened, err := o.endure(ctx, nodes, time.Now(), lasts)
	if err != nil {
		return err
	}
	back := time.Now()
	s.locked(func() { s.down, s.fullAt = false, time.Time{} })

	err = poll(ctx, func() (bool, error) {
		unfinished, err := queryValue[bool](ctx, o.db, sluiceSystem.unfinished)
		time.Sleep(200 * time.Millisecond)
		return !unfinished, err
	})
	if err != nil {
		return err
	}
	s.locked(func() {
		o.got[colCalls] = 0
		for _, at := range s.refused {
			if at.After(opened) {
				o.got[colCalls]++
			}
		}
		if !s.fullAt.IsZero() {
			o.got[colRecovery] = s.fullAt.Sub(back).Seconds()
		}
	})
	if o.got[colFaulted], err = queryValue[float64](ctx, o.db, `select count(*) from sluice.jobs where state <> 'succeeded'`); err != nil {
		return err
	}
	if _, recovered := o.got[colRecovery]; !recovered || o.got[colFaulted] > 0 {
		return fmt.Errorf("jobs faulted, or full speed never came back: %v", o.got)
	}
	return nil
}

// endure sees the outage out, counts what was written during it, and returns when the breaker opened.
func (o *outage) endure(ctx context.Context, nodes crew, began time.Time, lasts time.Duration) (opened time.Time, err error) {
	err = poll(ctx, func() (bool, error) {
		since, err := queryValue[*time.Time](ctx, o.db, `select max(down_since) from sluice.workers`)
		if since != nil {
			opened = *since
		}
		return since != nil, err
	})
	if err != nil {
		return opened, err
	}
	const mark = `select pg_current_xact_id()::xid::text`
	marks := map[string]string{}
	if marks[colWritten], err = queryValue[string](ctx, o.db, mark); err != nil {
		return opened, err
	}
	if err := sleep(ctx, 5*time.Second); err != nil {
		return opened, err
	}
	if marks[colLater], err = queryValue[string](ctx, o.db, mark); err != nil {
		return opened, err
	}
	if err := sleep(ctx, time.Until(began.Add(lasts/2))); err != nil {
		return opened, err
	}
	if err := nodes.killLast(ctx, o.db, o.config); err != nil {
		return opened, err
	}
	if err := sleep(ctx, time.Until(began.Add(lasts))); err != nil {
		return opened, err
	}
	const writtenSince = `
		select count(*) from (select xmin from sluice.job union all select xmin from sluice.history
		                      union all select xmin from sluice.river_job union all select xmin from sluice.event) r (writer)
		where age(writer) < age($1::text::xid)`
	for column, mark := range marks {
		if o.got[column], err = queryValue[float64](ctx, o.db, writtenSince, mark); err != nil {
			return opened, err
		}
	}
	if o.got[colBegun], err = queryValue[float64](ctx, o.db, `select count(*) from sluice.events where type = 'started' and at > $1`, opened); err != nil {
		return opened, err
	}
	o.got[colWaiting], err = queryValue[float64](ctx, o.db, `select count(*) from sluice.jobs where finished_at is null`)
	return opened, err
}
