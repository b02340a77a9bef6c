// Package mcp is the backend that calls a tool of a Model Context Protocol
// server, over streamable HTTP or the standard streams of a child process.
//
// The job's input is the tool's arguments. The output is the result's structured
// content, or else its content list. Attempts share one session, which is opened
// on first use and again whenever it has lapsed.
package mcp

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/backend/internal/said"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const longestReason = 4000

var errClosed = errors.New("the backend is closed")

// Backend calls one tool of one server. It is a [routing.Backend].
type Backend struct {
	routing.External
	tool    string
	server  server
	secrets []string
	limit   messageLimit

	life context.Context
	end  context.CancelFunc
	// sessions counts those that are opening, open or closing.
	sessions sync.WaitGroup

	mu      sync.Mutex
	current *session
}

// New checks the configuration and returns a backend. It neither contacts nor starts the server.
func New(external routing.External, config Config) (*Backend, error) {
	config = config.cloned()
	if err := config.validate(); err != nil {
		return nil, err
	}
	b := &Backend{External: external, tool: config.Tool, secrets: config.secrets()}
	if config.URL == "" {
		b.server = &command{config, &b.limit}
	} else {
		var err error
		if b.server, err = newEndpoint(config, &b.limit); err != nil {
			return nil, err
		}
	}
	b.life, b.end = context.WithCancel(context.Background())
	return b, nil
}

// Execute calls the tool. When ctx ends, the server is told to cancel the call.
func (b *Backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	o, err := b.call(ctx, task)
	if missing, ok := errors.AsType[*missingToolError](err); ok {
		o = outcome.Fail(missing.Error())
	} else if err != nil && ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		message := b.quotable(fmt.Sprintf("calling the MCP tool %q %s: %s", b.tool, b.server, err))
		return nil, outcome.RetryAfter(errors.New(message), outcome.RequestedDelay(err))
	}
	if failed, ok := o.(outcome.Failed); ok {
		failed.Reason = b.quotable(failed.Reason)
		if output := string(failed.Output); said.Redact(output, b.secrets...) != output {
			failed.Output = nil
		}
		o = failed
	}
	return routing.Done{Outcome: o}, nil
}

// quotable makes text that came from the server fit for a reason or an error.
func (b *Backend) quotable(text string) string {
	return said.Start(said.Redact(text, b.secrets...), longestReason)
}

// call tries a second session if the first had lapsed before the tool could run.
func (b *Backend) call(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
	params, err := callParams(b.tool, task)
	if err != nil {
		return outcome.Fail(err.Error()), nil
	}
	b.limit.allow(task.MaxOutput)
	for again := true; ; again = false {
		s, err := b.session(ctx)
		if err != nil {
			return nil, err
		}
		o, err := s.call(ctx, params, task.MaxOutput)
		if _, lapsed := errors.AsType[lapsedError](err); !lapsed {
			return o, err
		}
		s.retire()
		if !again {
			return nil, err
		}
	}
}

// session returns the shared session, opening one if there is none. The opening
// belongs to no attempt, so a slow server is ready for a later one.
func (b *Backend) session(ctx context.Context) (*session, error) {
	b.mu.Lock()
	if b.life.Err() != nil {
		b.mu.Unlock()
		return nil, errClosed
	}
	if b.current == nil || b.current.serving.Err() != nil {
		s := newSession(b.life)
		b.sessions.Go(func() { s.run(b.server) })
		b.current = s
	}
	s := b.current
	b.mu.Unlock()

	select {
	case <-s.opened:
		return s, s.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Recover asks for another attempt: a call's result is lost with its session.
func (*Backend) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}

// Close ends calls in flight and the session, and waits for a child process to exit.
func (b *Backend) Close() error {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.sessions.Wait()
	return nil
}

// messageLimit is the most that is read of one message from the server.
type messageLimit struct{ bytes atomic.Int64 }

// allow makes room for an output of that size. A result may hold its output
// twice, once as text, and escapes may triple each. The floor is for a page of tools.
func (l *messageLimit) allow(maxOutput int) {
	const floor, unlimited = 4 << 20, 256 << 20
	want := int64(unlimited)
	if maxOutput > 0 {
		want = max(floor, 8*int64(maxOutput))
	}
	for have := l.bytes.Load(); have < want && !l.bytes.CompareAndSwap(have, want); {
		have = l.bytes.Load()
	}
}

func (l *messageLimit) get() int { return int(l.bytes.Load()) }
