package queue

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
)

// source is a queue as this node knows it. The client's lock guards what changes.
type source struct {
	Source
	name    string
	task    *loop.Task
	lanes   [4]lane
	working int
	// claiming says that a claim is under way.
	claiming bool
	resting  bool
	// wokenAt is kept for a quiet source.
	wokenAt time.Time
}

// lane is one priority of a source.
type lane struct {
	// No ticket is known to lie before cursor. Only a claim moves it on.
	cursor store.Cursor
	due    bool
	// behind is the earliest place that the lane was woken at during the claim under way.
	behind *store.Cursor
}

func earlier(a, b store.Cursor) store.Cursor {
	if a.Compare(b) < 0 {
		return a
	}
	return b
}

// Added are sources that come and go. Several may have one queue, if their slots differ.
type Added struct {
	client  *Client
	sources []*source
}

// Add claims from more sources.
func (c *Client) Add(sources map[string]Source) *Added {
	c.mu.Lock()
	defer c.mu.Unlock()
	added := &Added{client: c}
	for name, config := range sources {
		s := c.add(name, config, c.addedTask)
		if added.sources = append(added.sources, s); !s.Quiet {
			c.wake(s)
		}
	}
	c.look.Send()
	return added
}

func (c *Client) add(name string, config Source, task *loop.Task) *source {
	s := &source{Source: config, name: name, task: task}
	for i := range s.lanes {
		s.lanes[i].cursor = store.Head
	}
	if c.sources[name] = append(c.sources[name], s); !s.Quiet {
		c.searched[s] = true
	}
	return s
}

// Rest makes no claim from the sources until Resume. Meanwhile they cost other queues' claims and the pulse nothing,
// and only note where they are woken.
func (a *Added) Rest() {
	c := a.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range a.sources {
		s.resting = true
		delete(c.due, s)
		delete(c.searched, s)
	}
}

// Resume ends a rest.
func (a *Added) Resume() {
	c := a.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range a.sources {
		s.resting, c.searched[s] = false, true
		if slices.ContainsFunc(s.lanes[:], func(l lane) bool { return l.due }) {
			c.markDue(s)
			c.look.Send()
		}
	}
}

// Wake has the sources claimed from, and no others of their queues.
func (a *Added) Wake() {
	c := a.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range a.sources {
		c.wake(s)
	}
	c.look.Send()
}

// Remove forgets the sources.
func (a *Added) Remove() {
	a.Rest()
	c := a.client
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range a.sources {
		if c.sources[s.name] = slices.DeleteFunc(c.sources[s.name], func(other *source) bool { return other == s }); len(c.sources[s.name]) == 0 {
			delete(c.sources, s.name)
		}
	}
}

// Wake has the named queue claimed from, if it is a source.
func (c *Client) Wake(queue string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, s := range c.sources[queue] {
		c.wake(s)
		c.look.Send()
	}
}

func (c *Client) wake(s *source) {
	for i := range s.lanes {
		s.lanes[i].due = true
	}
	c.markDue(s)
}

func (c *Client) markDue(s *source) {
	if s.resting {
		return
	}
	if c.due[s] = true; s.Quiet {
		c.searched[s], s.wokenAt = true, time.Now()
	}
}

// WakeAt has lanes claimed from, beginning no later than at their cursors.
func (c *Client) WakeAt(lanes ...store.Lane) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, at := range lanes {
		for _, s := range c.sources[at.Queue] {
			if at.Priority < 1 || at.Priority > len(s.lanes) {
				continue
			}
			l := &s.lanes[at.Priority-1]
			l.cursor, l.due = earlier(l.cursor, at.Cursor), true
			c.markDue(s)
			if l.behind == nil || at.Compare(*l.behind) < 0 {
				l.behind = &at.Cursor
			}
		}
	}
	if len(c.due) > 0 {
		c.look.Send()
	}
}

// quietAfter is how long after it was last woken a quiet source is taken to have no tickets.
const quietAfter = time.Minute

// Cursors returns where the next claim would begin each lane that may have a ticket.
func (c *Client) Cursors() []store.Lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	var lanes []store.Lane
	for s := range c.searched {
		if s.Quiet && time.Since(s.wokenAt) > quietAfter {
			delete(c.searched, s)
			continue
		}
		for i, l := range s.lanes {
			lanes = append(lanes, store.Lane{Queue: s.name, Priority: i + 1, Cursor: l.cursor})
		}
	}
	return lanes
}

// Freed says that a source which had no room for a claim may have some now.
func (c *Client) Freed() {
	if c.blocked.Load() && c.blocked.Swap(false) {
		c.look.Send()
	}
}
