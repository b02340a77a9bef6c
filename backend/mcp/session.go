package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/internal/pause"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const (
	// openLimit leaves time for a command such as npx to fetch the server first.
	openLimit = 2 * time.Minute
	// toolsNamed is how many of the server's tools a message names.
	toolsNamed = 50
	// A server that asks to be called again is obliged at once, and then after pauses that double.
	firstRoundPause, longestRoundPause = 50 * time.Millisecond, time.Second
)

// lapsedError says that the session was gone before the request could be acted on.
type lapsedError struct{ error }

func (e lapsedError) Unwrap() error { return e.error }

func lapsed(err error) error { return lapsedError{outcome.Unavailable(err)} }

func isLapsed(err error) bool {
	_, ok := errors.AsType[lapsedError](err)
	return ok
}

func isHeaderMismatch(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && refusal.Code == sdk.CodeHeaderMismatch
}

// server is the far side of a transport.
type server interface {
	// String completes the phrase "the tool ...", without secrets.
	fmt.Stringer
	open(ctx context.Context) (*sdk.ClientSession, error)
}

// newClient offers the server no roots, sampling or elicitation: nobody is there to ask.
func newClient() *sdk.Client {
	client := sdk.NewClient(&sdk.Implementation{Name: "sluice", Version: "1"}, &sdk.ClientOptions{Capabilities: &sdk.ClientCapabilities{}})
	for _, method := range []string{getTask, getTaskResult, cancelTask} {
		// The SDK refuses only a method that it knows, and can then send it all the same.
		_ = sdk.AddSendingCustomMethod[*taskParams, *unread](client, method)
	}
	return client
}

// session is one connection to the server, shared by concurrent calls.
type session struct {
	// life ends with the backend, and ends the calls in flight.
	life context.Context
	// serving ends when the session takes no new calls.
	serving context.Context
	retire  context.CancelFunc
	// calls is held shared by each call, so that closing waits until they have ended or been cancelled.
	calls sync.RWMutex

	// opened is closed once client or err is set.
	opened chan struct{}
	client *sdk.ClientSession
	err    error
	// listed says that the tool has been seen in the server's list.
	listed atomic.Bool
	// needsTask and needsExtension say that it runs only as a task, in the one form or the other.
	needsTask, needsExtension atomic.Bool

	// expiries counts the calls in a row that a child process has let expire, and pinging says that it is being asked if it is there.
	expiries atomic.Int32
	pinging  atomic.Bool
}

func newSession(life context.Context) *session {
	serving, retire := context.WithCancel(life)
	return &session{life: life, serving: serving, retire: retire, opened: make(chan struct{})}
}

// run opens the session, and closes it when it is retired or broken.
func (s *session) run(server server) {
	ctx, cancel := context.WithTimeout(s.life, openLimit)
	defer cancel()
	s.client, s.err = server.open(ctx)
	if s.err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			s.err = fmt.Errorf("no handshake within %s: check that this is an MCP server", openLimit)
		}
		// An HTTP status has its own class. Any other failed handshake is no job's fault.
		if _, classed := errors.AsType[*transportError](s.err); !classed {
			s.err = outcome.Unavailable(s.err)
		}
		s.retire()
		close(s.opened)
		return
	}
	close(s.opened)
	context.AfterFunc(s.serving, func() {
		s.calls.Lock()
		defer s.calls.Unlock()
		_ = s.client.Close()
	})
	// What broke the session has already reached the calls.
	_ = s.client.Wait()
	s.retire()
}

// use runs requests that end with the backend, and keeps the session open for them.
func (s *session) use(ctx context.Context, requests func(context.Context) error) error {
	if !s.calls.TryRLock() {
		return lapsed(sdk.ErrConnectionClosed)
	}
	defer s.calls.RUnlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(errClosed) })()
	return requests(ctx)
}

// call returns the tool's outcome, or else the task that the server has made of the call.
func (s *session) call(ctx context.Context, params *sdk.CallToolParams, job routing.Task) (outcome.Outcome, *taskState, error) {
	if !s.listed.Load() {
		if err := s.find(ctx, params.Name); err != nil {
			return nil, nil, err
		}
	}
	raw, err := s.converse(ctx, *params, job.Deadline)
	if s.needsTask.Load() || s.needsExtension.Load() {
		if task := createdTask(raw); task != nil {
			return nil, task, nil
		}
	}
	o, err := conclude(raw, err, job.MaxOutput)

	// A server complains of a tool that it has dropped by naming it.
	if failed, ok := o.(outcome.Failed); ok && strings.Contains(failed.Reason, params.Name) {
		if missing, ok := errors.AsType[*missingToolError](s.find(ctx, params.Name)); ok {
			return nil, nil, missing
		}
	}
	return o, nil, err
}

// converse calls the tool until the server's answer is not a request to call it again.
func (s *session) converse(ctx context.Context, params sdk.CallToolParams, deadline time.Time) (json.RawMessage, error) {
	for wait := time.Duration(0); ; {
		declared := s.needsExtension.Load()
		// The SDK adds the session's details to the metadata.
		params.Meta = s.meta(params.Meta)
		raw, err := exchanged(ctx, func(ctx context.Context) error { return s.callOnce(ctx, &params, deadline) })
		if !declared && wantsTasksExtension(err) {
			s.needsExtension.Store(true)
			continue
		}
		if params.RequestState = stateToEcho(raw); params.RequestState == "" {
			return raw, err
		}
		if !pause.For(ctx, wait) {
			return nil, context.Cause(ctx)
		}
		wait = min(max(2*wait, firstRoundPause), longestRoundPause)
	}
}

func (s *session) callOnce(ctx context.Context, params *sdk.CallToolParams, deadline time.Time) (err error) {
	if !s.needsTask.Load() {
		_, err = s.client.CallTool(ctx, params)
		return err
	}
	asTask := &taskCallParams{CallToolParams: params}
	asTask.Task.TTL = (max(time.Until(deadline), 0) + keepLonger).Milliseconds()
	_, err = sdk.CallCustomMethod[*taskCallParams, *sdk.CallToolResult](ctx, s.client, "tools/call", asTask)
	return err
}

// meta returns a copy of a call's metadata. It declares the tasks extension only
// if the server has insisted, since that lets it make a task of any call.
func (s *session) meta(of sdk.Meta) sdk.Meta {
	meta := maps.Clone(of)
	if s.needsExtension.Load() {
		meta[sdk.MetaKeyClientCapabilities] = withTasksExtension
	}
	return meta
}

// ask makes a request about a task.
func (s *session) ask(ctx context.Context, id, method string) (raw json.RawMessage, err error) {
	params := &taskParams{ID: id}
	if s.client.InitializeResult().ProtocolVersion > lastHandshakeVersion {
		params.Meta = sdk.Meta{sdk.MetaKeyClientCapabilities: withTasksExtension}
	}
	raw, err = exchanged(ctx, func(ctx context.Context) error {
		_, err := sdk.CallCustomMethod[*taskParams, *unread](ctx, s.client, method, params)
		return err
	})
	if len(raw) > 0 {
		return raw, nil
	}
	return nil, err
}

// find pages through the server's tools until it meets this one.
func (s *session) find(ctx context.Context, name string) error {
	missing := &missingToolError{name: name}
	page, err := exchanged(ctx, func(ctx context.Context) error {
		for tool, err := range s.client.Tools(ctx, nil) {
			if err != nil || tool.Name == name {
				return err
			}
			if missing.count++; missing.count <= toolsNamed {
				missing.others = append(missing.others, fmt.Sprintf("%.128q", tool.Name))
			}
		}
		return missing
	})
	s.needsTask.Store(requiresTask(page, name))
	s.listed.Store(err == nil)
	if err != nil && !errors.Is(err, missing) {
		return fmt.Errorf("listing the tools: %w", err)
	}
	return err
}

type missingToolError struct {
	name   string
	others []string
	count  int
}

func (e *missingToolError) Error() string {
	if e.count == 0 {
		return fmt.Sprintf("the server has no tool %q, nor any other: check url or command", e.name)
	}
	others := strings.Join(e.others, ", ")
	if e.count > len(e.others) {
		others += fmt.Sprintf(" and %d more", e.count-len(e.others))
	}
	return fmt.Sprintf("the server has no tool %q: set tool to one of %s", e.name, others)
}
