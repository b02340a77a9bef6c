package mcp_test

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/internal/testworker"
	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestCallThatAGoAwayLeftUnprocessedIsSentAgain(t *testing.T) {
	url := testworker.GoingAway(t, handler(newServer(echo), sdk.StreamableHTTPOptions{Stateless: true}))
	expect(t, open(t, mcp.Config{Tool: "read", URL: url}), `{"page":1}`, outcome.KindSuccess, `{"page":1}`)
}

func TestToolsAreListedAgainWhenTheirHeadersChange(t *testing.T) {
	server := newServer(echo)
	b := open(t, transports["stateless"](t, server))
	for _, annotation := range []string{``, `,"x-mcp-header":"Region"`, `,"x-mcp-header":"Zone"`, ``} {
		schema := `{"type":"object","properties":{"region":{"type":"string"` + annotation + `}}}`
		server.AddTool(&sdk.Tool{Name: "read", InputSchema: json.RawMessage(schema)}, echo)
		expect(t, b, `{"region":"eu"}`, outcome.KindSuccess, `"eu"`)
	}
}

func TestChildThatHangsIsRestarted(t *testing.T) {
	for name, c := range map[string]struct {
		deaf     bool
		expiries int
		children int
	}{
		"it answers nothing":    {true, 1, 2},
		"it answers only pings": {false, 3, 2},
		"two calls were slow":   {false, 2, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var stuck atomic.Pointer[sdk.ServerSession]
			var first sync.Once
			server := newServer(echo)
			server.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
				return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
					call, isCall := request.(*sdk.CallToolRequest)
					hangs := isCall && string(call.Params.Arguments) == `{"hang":true}`
					if hangs {
						first.Do(func() { stuck.Store(call.Session) })
					}
					if hangs || c.deaf && request.GetSession() == stuck.Load() {
						<-t.Context().Done()
					}
					return next(ctx, method, request)
				}
			})
			config, children := relay(t, server)
			b := open(t, config)
			expect(t, b, `{}`, outcome.KindSuccess, `{}`)
			within := func(input string) error {
				job := task(input)
				job.Deadline = time.Now().Add(200 * time.Millisecond)
				ctx, cancel := context.WithDeadline(t.Context(), job.Deadline)
				defer cancel()
				_, err := b.Execute(ctx, routing.None{}, job)
				return err
			}
			for range c.expiries {
				if within(`{"hang":true}`) == nil {
					t.Fatal("a call that hangs was answered")
				}
			}
			for giveUp := time.Now().Add(time.Minute); c.deaf && len(children) < 2 && time.Now().Before(giveUp); {
				// A job that is cancelled is no expiry, so only the ping can tell.
				ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
				_, _ = try(ctx, b, `{}`)
				cancel()
			}
			if expect(t, b, `{}`, outcome.KindSuccess, `{}`); len(children) != c.children {
				t.Errorf("the server was started %d times, want %d", len(children), c.children)
			}
		})
	}
}
