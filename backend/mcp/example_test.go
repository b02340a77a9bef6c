package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/routing"
)

func Example() {
	type invoice struct{ Pages int }
	type total struct{ Cents int }
	tools := sdk.NewServer(&sdk.Implementation{Name: "invoices", Version: "1"}, nil)
	sdk.AddTool(tools, &sdk.Tool{Name: "read"}, func(_ context.Context, _ *sdk.CallToolRequest, in invoice) (*sdk.CallToolResult, total, error) {
		return nil, total{Cents: 2100 * in.Pages}, nil
	})
	server := httptest.NewServer(sdk.NewStreamableHTTPHandler(func(*http.Request) *sdk.Server { return tools }, nil))
	defer server.Close()

	backend, err := mcp.New(routing.External{BackendName: "invoices"}, mcp.Config{URL: server.URL, Tool: "read"})
	if err != nil {
		log.Print(err)
		return
	}
	defer backend.Close()

	reply, err := backend.Execute(context.Background(), routing.None{}, routing.Task{Input: json.RawMessage(`{"Pages":2}`)})
	if done, ok := reply.(routing.Done); ok {
		fmt.Println(string(done.Outcome.Record().Output), err)
	}
	// Output: {"Cents":4200} <nil>
}
