package mcp

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/outcome"
)

const (
	// openLimit leaves time for a command such as npx to fetch the server first.
	openLimit = 2 * time.Minute
	// toolsNamed is how many of the server's tools a message names.
	toolsNamed = 50
)

// lapsedError says that the session was gone before the request could be acted on.
type lapsedError struct{ error }

// server is the far side of a transport.
type server interface {
	// String completes the phrase "the tool ...", without secrets.
	fmt.Stringer
	open(ctx context.Context) (*sdk.ClientSession, error)
}

// newClient offers the server no roots, sampling or elicitation: nobody is there to ask.
func newClient() *sdk.Client {
	return sdk.NewClient(&sdk.Implementation{Name: "sluice", Version: "1"}, &sdk.ClientOptions{Capabilities: &sdk.ClientCapabilities{}})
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

func (s *session) call(ctx context.Context, params *sdk.CallToolParams, maxOutput int) (outcome.Outcome, error) {
	if !s.calls.TryRLock() {
		return nil, lapsedError{sdk.ErrConnectionClosed}
	}
	defer s.calls.RUnlock()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(errClosed) })()

	if !s.listed.Load() {
		if err := s.find(ctx, params.Name); err != nil {
			return nil, err
		}
	}
	// The SDK adds the session's details to the metadata.
	own := *params
	own.Meta = maps.Clone(params.Meta)
	raw, err := exchanged(ctx, func(ctx context.Context) error {
		_, err := s.client.CallTool(ctx, &own)
		return err
	})
	o, err := conclude(raw, err, maxOutput)

	// A server complains of a tool that it has dropped by naming it.
	if failed, ok := o.(outcome.Failed); ok && strings.Contains(failed.Reason, params.Name) {
		if missing, ok := errors.AsType[*missingToolError](s.find(ctx, params.Name)); ok {
			return nil, missing
		}
	}
	return o, err
}

// find pages through the server's tools until it meets this one.
func (s *session) find(ctx context.Context, name string) error {
	missing := &missingToolError{name: name}
	_, err := exchanged(ctx, func(ctx context.Context) error {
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
