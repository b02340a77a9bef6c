// Package pull serves the workers that come for their jobs.
//
// A claim registers its worker and waits as a poll in a lobby, and the node claims tickets for the room
// there. Once an attempt has started it belongs to its heartbeat: the node keeps no goroutine or claim
// for it, and any node takes its result. Routing, starting and settling are the [Node]'s.
package pull

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/catalogue"
	"github.com/sluice/sluice/internal/engine/limit"
	"github.com/sluice/sluice/internal/engine/queue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// A Node is what pull workers need of the job worker.
type Node interface {
	// Catalogue returns the node's copy, and Reread replaces that with a newer one.
	Catalogue() *catalogue.Catalogue
	Reread(ctx context.Context) error
	// Supply begins to claim jobs for a worker that has been registered, and to start them on runner.
	Supply(ctx context.Context, w routing.Worker, runner store.Runner) (*Supply, error)
	// Watched returns the pull workers whose load matters to the node.
	Watched() []string
	// Handout makes one of an attempt that was read from the database.
	Handout(*store.Pulled) Handout
}

// A Supply is a node's claiming for one registration.
type Supply struct {
	// Lobby is where the polls are to wait, and Sources the queues that fill them.
	Lobby   *limit.Lobby[Handout]
	Sources *queue.Added
	Close   func()
}

// A Handout is an attempt that has started for a pull worker.
type Handout interface {
	Ticket() *store.Ticket
	Worker() string
	HasToken(token string) bool
	// Deliver calls send, unless the attempt has to end or to be handed back, as when something of it cannot be read.
	Deliver(ctx context.Context, heartbeat time.Duration, send Send) (handBack bool, err error)
	// Settle records its result. It returns no status if it could not.
	Settle(report outcome.Record) store.Status
}

// Send gives a worker all that it is to know of an attempt, which has its room in memory only for that long.
type Send func(routing.Task, journal.Kept, []routing.Parent) error

// Config is what a [Service] starts with.
type Config struct {
	Node    Node
	Store   *store.Store
	Process func() int32
	Logger  *slog.Logger
	// Draining closes when the node stops claiming. Recording ends later, when results are no longer waited for.
	Draining  <-chan struct{}
	Recording context.Context
}

// Service is a node's side of the pull protocol. It refuses claims and results until it is started.
//
// What it does between claims grows with the workers that are claiming here, and not with those that are registered.
type Service struct {
	config Config
	// running says that config is set, and listening that workers can reach this node.
	running, listening atomic.Bool
	recent             recentHandouts
	instances          instances
	// publishing is held to register a worker. They take turns in the database anyway, and would each wait there on one of the node's connections.
	publishing turn

	mu sync.Mutex
	// registrations are by digest. Active has, by worker, those that have a claim or had one a moment ago.
	registrations map[string]*registration
	active        map[string][]*registration
	prunedAt      time.Time
	// loads has what the last renewal learnt, and the attempts that this node has started and ended since.
	loads map[string]store.PullLoad
}

// New returns a service that has not started.
func New() *Service {
	return &Service{
		publishing: make(turn, 1), registrations: map[string]*registration{}, active: map[string][]*registration{}, loads: map[string]store.PullLoad{},
		instances: instances{seen: map[instanceKey]*instance{}},
	}
}

// Start begins to take claims and results. The caller is to run [Service.Loops].
func (s *Service) Start(config Config) {
	s.config = config
	s.running.Store(true)
}

// Listen says that workers can reach this node, so that it is a judge of their silence.
func (s *Service) Listen() { s.listening.Store(true) }

// working is false of nil, which stands for the lack of a node.
func (s *Service) working() bool { return s != nil && s.running.Load() }

func (s *Service) hasWorkers() bool { return len(s.config.Node.Catalogue().PullWorkers) > 0 }

// Backend is that of every pull worker, and the owner of their interrupted attempts.
var Backend routing.Backend = owner{routing.External{BackendName: store.PullBackend}}

type owner struct{ routing.External }

func (owner) Execute(context.Context, routing.Function, routing.Task) (routing.Reply, error) {
	return nil, errors.New("a pull worker is never called: it claims its attempts")
}

// Recover has nobody to ask: the worker went silent, or gave the attempt up.
func (owner) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}
