package mcp

import (
	"context"
	"encoding/json"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"

	"github.com/sluice/sluice/backend/internal/header"
	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/secret"
)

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
