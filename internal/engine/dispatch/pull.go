package dispatch

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// Why a pull worker's claim is refused.
var (
	ErrNotWorking = errors.New("the node is starting or draining: try again, at any node")
	ErrConfigured = errors.New("the name is that of a worker in a node's config: choose another, or remove that worker and retire it")
	ErrTooMany    = errors.New("too many different pull workers are registered: give a worker's instances one name and the same settings")
)

// Pull serves pull workers. A claim registers its worker and waits in a lobby, and the node claims
// tickets for the room there. Once an attempt has started it belongs to its heartbeat: the node
// keeps no goroutine or claim for it, and any node takes its result.
type Pull struct {
	node *Dispatcher
	// running says that the dispatcher has started, and listening that workers can reach this node.
	running, listening atomic.Bool
	// workers are the catalogued pull workers. The map is replaced, never changed.
	workers atomic.Pointer[map[string]*pullWorker]
	recent  recentAttempts

	mu sync.Mutex
	// pullers are by digest.
	pullers map[string]*puller
}

// Listen says that workers can reach this node, so that it is a judge of their silence.
func (p *Pull) Listen() { p.listening.Store(true) }

// working is false of nil, which stands for the lack of a node.
func (p *Pull) working() bool { return p != nil && p.running.Load() }

// A Claim is a pull worker's request for attempts.
type Claim struct {
	// Worker is valid, and has no function, mapping or concurrency.
	Worker          routing.Worker
	Max             int
	Wait, Heartbeat time.Duration
	Confinement     store.Confinement
	// Stop, if set, cuts the wait short when it is closed.
	Stop <-chan struct{}
}

// A Handout is an attempt that has started for a claim, and is to be delivered.
type Handout struct {
	attempt *attempt
	// input is nil if it is large.
	input json.RawMessage
}

// shortestWait is long enough for the jobs that are already due to reach a claim that would not wait at all.
const shortestWait = 250 * time.Millisecond

// Claim waits for attempts. If ctx ends first, it hands back any that had started.
func (p *Pull) Claim(ctx context.Context, c Claim) ([]Handout, error) {
	d := p.node
	if !p.working() || d.isDraining() {
		return nil, ErrNotWorking
	}
	u := p.enter(c)
	defer p.exit(u)
	if err := u.register(ctx); err != nil {
		return nil, err
	}
	if c.Wait < time.Second {
		u.wake()
	}
	for until := time.Now().Add(max(c.Wait, shortestWait)); ; {
		attempts, over, err := u.poll(ctx, c, until)
		if err != nil || over || len(attempts) > 0 {
			return handouts(attempts), err
		}
		if err := u.register(ctx); err != nil {
			return nil, err
		}
	}
}

func handouts(attempts []*attempt) []Handout {
	slices.SortFunc(attempts, func(a, b *attempt) int { return a.ticket.Compare(b.ticket) })
	all := make([]Handout, len(attempts))
	for i, a := range attempts {
		all[i] = Handout{a, a.Input}
		a.task.Input, a.Input = nil, nil // The attempt is remembered for its result.
	}
	return all
}

// Deliver calls send with all that a handout's worker is to know, which has its room in memory only for that long.
// An attempt of which something cannot be read is not sent.
func (p *Pull) Deliver(ctx context.Context, h Handout, send func(routing.Task, journal.Kept, []routing.Parent) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var (
		d, a, task = p.node, h.attempt, h.attempt.task
		kept       journal.Kept
		parents    []routing.Parent
		err        error
	)
	if task.Input = h.input; h.input == nil {
		task.Input, err = d.store.Input(ctx, a.Job)
	}
	if err == nil {
		kept, err = (&storedJournal{d: d, a: a}).Load(ctx)
	}
	if err == nil {
		parents, err = task.Parents(memory.Hold(ctx))
	}
	switch {
	case time.Since(a.began) > a.Terms.Pull.Heartbeat && a.Terms.Pull.Heartbeat > 0:
		p.Undelivered(h) // It may have been taken for silent, and be running elsewhere.
	case err == nil:
		return send(task, kept, parents)
	case errors.Is(err, memory.ErrParentsTooLarge):
		d.settle(d.recording, a, result{verdict: routing.Done{Outcome: outcome.Fail(err.Error())}})
	default:
		d.dropped(ctx, a.ticket, err)
		p.Undelivered(h)
	}
	return nil
}

// Undelivered hands back attempts that did not reach their worker. Should that fail, their silence does it.
func (p *Pull) Undelivered(handouts ...Handout) {
	tickets := make([]int64, len(handouts))
	for i, h := range handouts {
		tickets[i] = h.attempt.ticket.ID
	}
	p.undelivered(tickets...)
}

func (p *Pull) undelivered(tickets ...int64) {
	if len(tickets) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(p.node.recording, store.CallTimeout)
	defer cancel()
	if err := p.node.store.HandBack(ctx, tickets, "the claim that it started for was cut"); err != nil {
		p.node.Logger.Warn("attempts that reached no worker run again only after their heartbeat", "attempts", len(tickets), "error", err)
	}
}

// enter returns the puller for a claim's settings, which stays until exit.
func (p *Pull) enter(c Claim) *puller {
	w := c.Worker
	w.Capabilities, w.Tenants = sortedSet(w.Capabilities), sortedSet(w.Tenants)
	terms := store.PullTerms{Heartbeat: c.Heartbeat}
	w = w.WithDefaults(pullBackend)
	terms.OutageWait = w.Outage.Wait
	terms.Digest = digest(w, terms, c.Confinement)

	p.mu.Lock()
	defer p.mu.Unlock()
	u := p.pullers[terms.Digest]
	if u == nil {
		u = newPuller(p, w, terms, c.Confinement)
		p.pullers[terms.Digest] = u
	}
	u.claims++
	return u
}

func (p *Pull) exit(u *puller) {
	p.mu.Lock()
	defer p.mu.Unlock()
	u.claims, u.claimedAt = u.claims-1, time.Now()
	if u.claims == 0 && u.shared.Load() == nil {
		delete(p.pullers, u.digest()) // It was never registered.
	}
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func digest(w routing.Worker, terms store.PullTerms, c store.Confinement) string {
	sum := sha256.New()
	// Neither a hash nor these types can fail.
	_ = json.NewEncoder(sum).Encode(w)
	_ = json.NewEncoder(sum).Encode(terms)
	_ = json.NewEncoder(sum).Encode(c)
	return hex.EncodeToString(sum.Sum(nil)[:16])
}

// pullBackend is the owner of pull workers' interrupted attempts.
var pullBackend routing.Backend = pullOwner{routing.External{BackendName: store.PullBackend}}

type pullOwner struct{ routing.External }

func (pullOwner) Execute(context.Context, routing.Function, routing.Task) (routing.Reply, error) {
	return nil, errors.New("a pull worker is never called: it claims its attempts")
}

// Recover has nobody to ask: the worker went silent, or gave the attempt up.
func (pullOwner) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}
