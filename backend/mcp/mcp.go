// Package mcp is the backend that calls a tool of a Model Context Protocol
// server, over streamable HTTP or the standard streams of a child process.
//
// The job's input is the tool's arguments. The output is the result's structured
// content, or else its content list. Attempts share one session, which is opened
// on first use and again whenever it has lapsed. A tool that runs only as a task
// is polled until the task ends.
package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/internal/dial"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const longestReason = 4000

var errClosed = errors.New("the backend is closed")

// Backend calls one tool of one server. It is a [routing.Backend], and a
// [routing.Watcher] of the tasks that a server makes over HTTP.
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

// Execute calls the tool. When ctx ends, the server is told to cancel the call. It answers
// [routing.Pending] if a server over HTTP makes a task of the call, or has done so before.
func (b *Backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	if task.Handle != "" {
		return routing.Pending{Handle: task.Handle, PollAfter: shortestPoll}, nil
	}
	params, err := callParams(b.tool, task)
	if err != nil {
		return b.done(outcome.Fail(err.Error())), nil
	}
	b.limit.allow(task.MaxOutput)
	var reply routing.Reply
	err = b.inSession(ctx, func(ctx context.Context, s *session) (err error) {
		reply, err = b.call(ctx, s, params, task)
		if _, child := b.server.(*command); child {
			s.watch(err != nil && ctx.Err() != nil, task.Deadline)
		}
		return err
	})
	if missing, ok := errors.AsType[*missingToolError](err); ok {
		return b.done(outcome.Fail(missing.Error())), nil
	} else if err != nil {
		return nil, b.explain(ctx, "calling", err)
	}
	return reply, nil
}

func (b *Backend) call(ctx context.Context, s *session, params *sdk.CallToolParams, job routing.Task) (routing.Reply, error) {
	o, task, err := s.call(ctx, params, job)
	if err != nil {
		return nil, err
	} else if task == nil {
		return b.done(o), nil
	}
	if _, shared := b.server.(*endpoint); shared {
		ref := taskRef{ID: task.ID}
		if ref.Session = s.client.ID(); ref.Session != "" {
			ref.Version = s.client.InitializeResult().ProtocolVersion
		}
		handle, err := json.Marshal(ref)
		return routing.Pending{Handle: string(handle), PollAfter: task.pollAfter()}, err
	}

	// No other node can reach a child process, so its task is followed within the attempt.
	inChild := remoteTask(func(ctx context.Context, method string) (json.RawMessage, error) { return s.ask(ctx, task.ID, method) })
	if o, err = inChild.follow(ctx, task.pollAfter(), job.MaxOutput); isLapsed(err) {
		// The tool has run, so a second call is another attempt's to make.
		return nil, outcome.Unavailable(errors.New(err.Error()))
	} else if err != nil {
		return nil, err
	}
	return b.done(o), nil
}

// Poll implements [routing.Watcher]: it asks the server about the task.
func (b *Backend) Poll(ctx context.Context, task routing.Task) (routing.Reply, error) {
	remote, err := b.taskOf(task.Handle)
	if err != nil {
		return b.done(outcome.Fail(err.Error())), nil
	}
	b.limit.allow(task.MaxOutput)
	o, wait, err := remote.look(ctx, task.MaxOutput)
	switch {
	case err != nil:
		return nil, b.explain(ctx, "polling", err)
	case o == nil:
		return routing.Pending{PollAfter: wait}, nil
	}
	return b.done(o), nil
}

// Abandon implements [routing.Watcher]: it cancels the task, if there is one and it has not ended.
func (b *Backend) Abandon(ctx context.Context, task routing.Task) error {
	if task.Handle == "" {
		return nil
	}
	remote, err := b.taskOf(task.Handle)
	if err != nil {
		return err
	}
	// The answer holds no output.
	b.limit.allow(1)
	if err := remote.cancel(ctx); err != nil {
		return b.explain(ctx, "cancelling", err)
	}
	return nil
}

// taskOf finds a task in the session that began it. If that is gone, the server may still show it to this node's.
func (b *Backend) taskOf(handle string) (remoteTask, error) {
	var ref taskRef
	if json.Unmarshal([]byte(handle), &ref) != nil || ref.ID == "" {
		return nil, errors.New("the job's handle is not that of an MCP task: replay the job")
	}
	return func(ctx context.Context, method string) (raw json.RawMessage, err error) {
		if server, ok := b.server.(*endpoint); ok && ref.Session != "" {
			if raw, err = server.askInSession(ctx, ref, method); !isLapsed(err) {
				return raw, err
			}
		}
		err = b.inSession(ctx, func(ctx context.Context, s *session) error {
			raw, err = s.ask(ctx, ref.ID, method)
			return err
		})
		return raw, err
	}, nil
}

// done keeps secrets out of a failure.
func (b *Backend) done(o outcome.Outcome) routing.Reply {
	if failed, ok := o.(outcome.Failed); ok {
		failed.Reason = b.quotable(failed.Reason)
		if output := string(failed.Output); workertext.Redact(output, b.secrets...) != output {
			failed.Output = nil
		}
		o = failed
	}
	return routing.Done{Outcome: o}
}

// explain says what was being done, and keeps secrets out of the error.
func (b *Backend) explain(ctx context.Context, doing string, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &redactedError{b.quotable(fmt.Sprintf("%s the MCP tool %q %s: %s", doing, b.tool, b.server, err)), err}
}

// redactedError has the class and delay of its cause, but not its text.
type redactedError struct {
	message string
	cause   error
}

func (e *redactedError) Error() string { return e.message }

func (e *redactedError) As(target any) bool { return errors.As(e.cause, target) }

// quotable makes text that came from the server fit for a reason or an error.
func (b *Backend) quotable(text string) string {
	return workertext.Start(workertext.Redact(text, b.secrets...), longestReason)
}

// inSession runs requests in the shared session, and again in a new one if that had lapsed before they could be acted on.
// So too if the server refuses their headers: those come from its list of tools, which a new session reads again.
func (b *Backend) inSession(ctx context.Context, requests func(context.Context, *session) error) error {
	for again := true; ; again = false {
		s, err := b.session(ctx)
		if err != nil {
			return err
		}
		err = s.use(ctx, func(ctx context.Context) error { return requests(ctx, s) })
		if !isLapsed(err) && !isHeaderMismatch(err) {
			return err
		}
		s.retire()
		if !again {
			return err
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

	for impatient := time.After(dial.Patience(ctx)); ; {
		select {
		case <-s.opened:
			return s, s.err
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-impatient:
			if server, ok := b.server.(*endpoint); ok && server.transport.Dialing() {
				return nil, outcome.Unavailable(errors.New("the host does not answer"))
			}
		}
	}
}

// Recover goes on polling a task whose handle was stored. Otherwise it asks for
// another attempt: a call's result is lost with its session.
func (*Backend) Recover(_ context.Context, event routing.Interruption) (routing.Verdict, error) {
	if event.Task.Handle == "" {
		return routing.RunAgain{}, nil
	}
	return routing.Pending{Handle: event.Task.Handle, PollAfter: shortestPoll}, nil
}

// Close ends calls in flight and the session, and waits for a child process to exit.
// Tasks that are being awaited go on, and a session that began any is left open for them.
func (b *Backend) Close() error {
	b.mu.Lock()
	b.end()
	b.mu.Unlock()
	b.sessions.Wait()
	if server, ok := b.server.(*endpoint); ok {
		server.transport.CloseIdleConnections()
	}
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
