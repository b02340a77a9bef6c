package queue_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
)

func TestRestingSourceCostsNothingAndRemembersThatItWasWoken(t *testing.T) {
	r := newRig(t)
	client := r.start(queue.Source{Size: 1}, nil)
	lanes := len(client.Cursors())
	var (
		looks atomic.Int32
		open  atomic.Bool
	)
	added := client.Add(map[string]queue.Source{"other": {
		Size: 1,
		Admit: func(t *store.Ticket) queue.Work {
			r.admitted <- t
			return func(context.Context) {}
		},
		Slots: func() queue.Slots {
			if looks.Add(1); open.Load() {
				return nil
			}
			return full{}
		},
	}})
	added.Rest()
	claimOne := func(id int) {
		r.add(ticket{id, 1, "0"})
		client.WakeAt(store.Lane{Queue: r.queue, Priority: 1, Cursor: store.Head})
		r.admits(int64(id))
	}
	claimOne(1) // Any look from before the rest is over.
	before := looks.Load()
	r.exec(`select sluice.add_ticket(2, 'other', 1, now(), '{"job": 2}')`)
	client.Wake("other")
	claimOne(3)
	if more, listed := looks.Load()-before, len(client.Cursors())-lanes; more != 0 || listed != 0 {
		t.Errorf("at rest it was looked at %d times, and has %d cursors listed", more, listed)
	}
	open.Store(true)
	added.Resume()
	r.admits(2)
}

type full struct{}

func (full) Reserve([]string, int) (int, *store.Starter) { return 0, nil }
func (full) Return(int, []*store.Ticket)                 {}

func TestQuietSourceHasItsCursorsListedOnlyOnceItIsWoken(t *testing.T) {
	client := newRig(t).start(queue.Source{Size: 1}, nil)
	lanes := len(client.Cursors())
	client.Add(map[string]queue.Source{"other": {Size: 1, Quiet: true}})
	before := len(client.Cursors())
	client.Wake("other")
	if after := len(client.Cursors()); before != lanes || after != 2*lanes {
		t.Errorf("%d lanes were listed, then %d, and once woken %d", lanes, before, after)
	}
}
