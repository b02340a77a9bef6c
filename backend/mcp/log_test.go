package mcp_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/outcome"
)

type heardLines []string

func (h *heardLines) Log(line joblog.Line) { *h = append(*h, line.Level+" "+line.Message) }

func TestLogNotificationsGoToTheJobWhoseCallTheyCameWith(t *testing.T) {
	front := &front{Handler: handler(newServer(echo), sdk.StreamableHTTPOptions{})}
	config := serve(t, front)
	config.Headers = map[string]string{"X-Api-Key": "sk-12345678"}
	b := open(t, config)
	expect(t, b, `{}`, outcome.KindSuccess, `{}`)
	front.next(func(w http.ResponseWriter, r *http.Request) {
		var request struct{ ID int64 }
		_ = json.NewDecoder(r.Body).Decode(&request)
		const notification = "data: {\"jsonrpc\":\"2.0\",\"method\":\"notifications/message\",\"params\":%s}\n\n"
		sending(events, fmt.Sprintf(notification+notification+"data: {\"jsonrpc\":\"2.0\",\"id\":%d,\"result\":{\"content\":[]}}\n\n",
			`{"level":"warning","logger":"db","data":"bad key sk-12345678"}`, `{"level":"critical","data":{"rows":3}}`, request.ID))(w, r)
	})
	var heard heardLines
	if _, err := try(context.WithValue(t.Context(), joblog.Key{}, &heard), b, `{}`); err != nil {
		t.Fatal(err)
	}
	if want := (heardLines{"warn db: bad key [redacted]", `error {"rows":3}`}); !slices.Equal(heard, want) {
		t.Errorf("the log has %q, want %q", heard, want)
	}
}
