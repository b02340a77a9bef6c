package queue

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/store"
)

// A claim takes at most mostTickets, from at most mostSources.
const (
	mostTickets = 500
	mostSources = 200
)

// claim is one call to the database, for sources that share their slots.
type claim struct {
	slots   Slots
	sources []*source
	// named has the same by the name of their queue, once the claim has begun.
	named   map[string]*source
	lanes   []store.Lane
	most    int
	starter *store.Starter
	ended   chan struct{}
}

// claimWhenDue begins claims until ctx ends. No source has two under way.
func (c *Client) claimWhenDue(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-c.look:
		}
		process := c.config.Process()
		if process == store.NoProcess {
			continue
		}
		for _, k := range c.group() {
			if c.begin(k) {
				c.claimer.Go(func() { c.take(ctx, process, k) })
			}
		}
	}
}

// group returns a claim for each set of due sources, which come in the order of their first tickets.
func (c *Client) group() []*claim {
	c.mu.Lock()
	var due []*source
	for s := range c.due {
		if !s.claiming {
			due = append(due, s)
		}
	}
	slices.SortFunc(due, func(a, b *source) int { return compareLanes(a.firstDue(), b.firstDue()) })
	c.mu.Unlock()
	if len(due) > 0 {
		c.blocked.Store(true) // Before any room is looked at, so that none is freed unnoticed.
	}

	var claims []*claim
	shared := map[Slots]*claim{}
	for _, s := range due {
		var slots Slots
		if s.Slots != nil {
			slots = s.Slots()
		}
		k := shared[slots]
		if k == nil || slots == nil {
			k = &claim{slots: slots, ended: make(chan struct{})}
			claims, shared[slots] = append(claims, k), k
		}
		if len(k.sources) < mostSources {
			k.sources = append(k.sources, s)
		}
	}
	return claims
}

func (s *source) firstDue() store.Lane {
	i := max(0, slices.IndexFunc(s.lanes[:], func(l lane) bool { return l.due }))
	return store.Lane{Queue: s.name, Priority: i + 1, Cursor: s.lanes[i].cursor}
}

func compareLanes(a, b store.Lane) int {
	return cmp.Or(cmp.Compare(a.Priority, b.Priority), a.Compare(b.Cursor))
}

// begin finds room for a claim, and reports whether it is to be made.
func (c *Client) begin(k *claim) bool {
	var queues []string
	c.mu.Lock()
	k.sources = slices.DeleteFunc(k.sources, func(s *source) bool { return s.working >= s.Size })
	for _, s := range k.sources {
		queues, k.most = append(queues, s.name), max(k.most, s.Size-s.working)
	}
	k.most = min(k.most, mostTickets, c.runner.size-len(c.working)-c.reserved)
	stopped := c.stopped
	c.mu.Unlock()
	if k.slots != nil && k.most > 0 && !stopped {
		k.most, k.starter = k.slots.Reserve(queues, k.most)
	}
	if k.most <= 0 || stopped {
		return false
	}

	c.mu.Lock()
	if stopped = c.stopped; !stopped {
		k.named = make(map[string]*source, len(k.sources))
		for _, s := range k.sources {
			s.claiming, k.named[s.name] = true, s
			delete(c.due, s)
			for i := range s.lanes {
				if l := &s.lanes[i]; l.due {
					k.lanes, l.due, l.behind = append(k.lanes, store.Lane{Queue: s.name, Priority: i + 1, Cursor: l.cursor}), false, nil
				}
			}
		}
		c.claims[k] = true
		c.reserved += k.most
		c.idle.Add(1)
	}
	c.mu.Unlock()
	if stopped && k.slots != nil {
		k.slots.Return(k.most, nil)
	}
	return !stopped
}

// take makes a claim and sets its tickets to work. One that fails is made again at the next pulse.
func (c *Client) take(ctx context.Context, process int32, k *claim) {
	slices.SortFunc(k.lanes, compareLanes)
	began := time.Now()
	claimed, err := c.config.Store.Claim(ctx, process, k.lanes, k.most, k.starter)
	k.sources[0].task.Note(began, err)

	var (
		steps    = make([]*step, 0, len(claimed.Tickets))
		admitted = make([]*store.Ticket, 0, len(claimed.Tickets))
		now      = time.Now()
	)
	c.mu.Lock()
	for _, t := range claimed.Tickets {
		if s := c.admit(cmp.Or(k.named[t.Queue], k.sources[0]), t, now); s != nil {
			steps, admitted = append(steps, s), append(admitted, t)
		}
	}
	c.mu.Unlock()
	if k.slots != nil {
		k.slots.Return(k.most, admitted)
	}
	for _, s := range steps {
		s.work = s.source.Admit(s.ticket)
	}
	c.runner.run(steps)

	c.mu.Lock()
	c.moveOn(k, claimed)
	delete(c.claims, k)
	c.reserved -= k.most
	more := len(c.due) > 0
	c.mu.Unlock()
	close(k.ended)
	c.idle.Done()
	if more {
		c.look.Send()
	}
}

// moveOn moves the cursors of a claim's lanes. A ticket that is still due after a claim
// that got none is locked, and waits for the next pulse.
func (c *Client) moveOn(k *claim, claimed store.Claimed) {
	for i, next := range claimed.Next {
		s := k.named[k.lanes[i].Queue]
		l := &s.lanes[k.lanes[i].Priority-1]
		if l.cursor = next; l.behind != nil {
			l.cursor = earlier(next, *l.behind)
		}
		if claimed.Due[i] && len(claimed.Tickets) > 0 {
			l.due = true
			c.markDue(s)
		}
	}
	for _, s := range k.sources {
		s.claiming = false
	}
}

// AwaitClaims returns once the claims that are under way have ended, and their tickets are at work.
func (c *Client) AwaitClaims() {
	c.mu.Lock()
	claims := slices.Collect(maps.Keys(c.claims))
	c.mu.Unlock()
	for _, k := range claims {
		<-k.ended
	}
}
