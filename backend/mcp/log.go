package mcp

import (
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/internal/header"
	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/secret"
)

// A server need send no log message until it is told a level. From the revision levelPerCall on, each call tells it.
const (
	logLevel     = "info"
	levelPerCall = "2026-07-28"
)

func askForLogs(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		if call, ok := request.GetParams().(*sdk.CallToolParams); ok && call.Meta[sdk.MetaKeyProtocolVersion] != nil {
			call.Meta[sdk.MetaKeyLogLevel] = logLevel //nolint:staticcheck // Servers still log this way.
		}
		return next(ctx, method, request)
	}
}

func askSessionForLogs(ctx context.Context, session *sdk.ClientSession) {
	server := session.InitializeResult()
	if server.ProtocolVersion < levelPerCall && server.Capabilities != nil && server.Capabilities.Logging != nil { //nolint:staticcheck // As above.
		_ = session.SetLoggingLevel(ctx, &sdk.SetLoggingLevelParams{Level: logLevel}) //nolint:staticcheck // A tool works without its log.
	}
}

// logNotification puts a log message in the log of the job whose call it came with. Only over HTTP
// does each call have a stream of its own: a child process's messages could be about any job.
func (e *endpoint) logNotification(ctx context.Context, message jsonrpc.Message) {
	notification, ok := message.(*jsonrpc.Request)
	log := joblog.From(ctx)
	if !ok || log == nil || notification.Method != "notifications/message" {
		return
	}
	var params struct {
		Level  string          `json:"level"`
		Logger string          `json:"logger"`
		Data   json.RawMessage `json:"data"`
	}
	if json.Unmarshal(notification.Params, &params) != nil {
		return
	}
	var text string
	if json.Unmarshal(params.Data, &text) != nil {
		text = string(params.Data)
	}
	if params.Logger != "" {
		text = params.Logger + ": " + text
	}
	level, _ := joblog.Level(params.Level)
	log.Log(joblog.Line{At: time.Now(), Level: level, Message: secret.Of(header.Secrets(e.url, e.headers)).Text(text)})
}
