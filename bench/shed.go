package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"time"
)

const (
	colRefused = "calls refused"

	shedAbove, shedSlots = 10, 100
	shedTakes            = 50 * time.Millisecond
)

// shedder is an HTTP worker that answers 503 while it has shedAbove calls.
type shedder struct{ busy, refused, answered atomic.Int64 }

func (s *shedder) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	defer s.busy.Add(-1)
	if s.busy.Add(1) > shedAbove {
		s.refused.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	time.Sleep(shedTakes)
	s.answered.Add(1)
}

func (b *bench) shed() measure {
	lasts := b.lasting(10 * time.Second)
	// The backlog outlasts the trial.
	n := 2 * shedAbove * int(lasts/shedTakes)
	with := func(label string, slots int) trial {
		return trial{label, sluiceSystem, sluiceSystem.settings(spec{Workers: slots}), func(ctx context.Context) (figures, error) {
			s := &shedder{}
			server := httptest.NewServer(s)
			defer server.Close()
			return b.in(ctx, sluiceFixture(fmt.Sprint("waiting ", n), waiting(n, 1), vacuumed), func(db *database) (got figures, err error) {
				err = b.withCrew(ctx, sluiceSystem, db, spec{Workers: slots, Service: server.URL}, 1, func(node crew) error {
					if err := node.start(); err != nil {
						return err
					}
					err := sleep(ctx, lasts)
					got = figures{colJobs: float64(s.answered.Load()), colRefused: float64(s.refused.Load())}
					return err
				})
				return got, err
			})
		}}
	}
	return measure{
		name: "shed", onRequest: true, together: true, extra: lasts,
		about: fmt.Sprintf("The jobs done in %s by an HTTP worker that takes %s, and answers 503 above %d at once. The trials run side by side.",
			lasts, shedTakes, shedAbove),
		columns: []string{colJobs, colRefused},
		trials:  []trial{with("too many slots", shedSlots), with("the right slots", shedAbove)},
		targets: []target{{column: colJobs, of: "too many slots", against: "the right slots", atLeast: 0.7}},
	}
}
