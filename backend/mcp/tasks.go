package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/internal/pause"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/outcome"
)

// Tasks come in two forms. In protocol version 2025-11-25 the tool's listing asks for
// one, the call has a task field, and tasks/result has the result. In later versions
// they are an extension that the call declares, and tasks/get has the result.
const (
	tasksExtension = "io.modelcontextprotocol/tasks"

	getTask       = "tasks/get"
	getTaskResult = "tasks/result"
	cancelTask    = "tasks/cancel"

	// keepLonger is how long past its first deadline the server is asked to keep a task. Progress may move that
	// deadline, and the protocol has no way to ask for more later.
	keepLonger = time.Hour

	defaultPoll, shortestPoll, longestPoll = time.Second, 100 * time.Millisecond, 5 * time.Minute
)

// taskCallParams is a tools/call that asks for a task.
type taskCallParams struct {
	*sdk.CallToolParams
	Task struct {
		// TTL is in milliseconds.
		TTL int64 `json:"ttl"`
	} `json:"task"`
}

// taskParams is a request about a task.
type taskParams struct {
	sdk.ParamsBase
	ID string `json:"taskId"`
}

// unread stands for a result that is taken from the exchange, as it came.
type unread struct{ sdk.ResultBase }

// taskRef finds a task again, from any node. As JSON it is the job's handle.
type taskRef struct {
	ID string `json:"task"`
	// Session and Version are those of the HTTP session that began the task, if there was one. Many servers show it to no other.
	Session string `json:"session,omitempty"`
	Version string `json:"version,omitempty"`
}

// taskState is a task of either form, as the server describes it.
type taskState struct {
	ID      string `json:"taskId"`
	Status  string `json:"status"`
	Message string `json:"statusMessage"`
	// Both intervals are in milliseconds.
	PollInterval   float64 `json:"pollInterval"`
	PollIntervalMs float64 `json:"pollIntervalMs"`

	Result json.RawMessage `json:"result"`
	Error  *jsonrpc.Error  `json:"error"`
}

func (t *taskState) pollAfter() time.Duration {
	ms := min(cmp.Or(t.PollIntervalMs, t.PollInterval, float64(defaultPoll.Milliseconds())), float64(longestPoll.Milliseconds()))
	return max(time.Duration(ms)*time.Millisecond, shortestPoll)
}

// requiresTask reports whether a page of tools/list says that the tool runs only as a task. The SDK drops that field.
func requiresTask(page json.RawMessage, name string) bool {
	var list struct {
		Tools []struct {
			Name      string `json:"name"`
			Execution struct {
				TaskSupport string `json:"taskSupport"`
			} `json:"execution"`
		} `json:"tools"`
	}
	// A field of any other shape asks for no task.
	_ = json.Unmarshal(page, &list)
	for _, tool := range list.Tools {
		if tool.Name == name {
			return tool.Execution.TaskSupport == "required"
		}
	}
	return false
}

// createdTask returns the task that a call was answered with, or nil.
func createdTask(raw json.RawMessage) *taskState {
	var result struct {
		taskState
		Type string     `json:"resultType"`
		Task *taskState `json:"task"`
	}
	switch {
	case json.Unmarshal(raw, &result) != nil:
	case result.Type == "task" && result.ID != "":
		return &result.taskState
	case result.Task != nil && result.Task.ID != "":
		return result.Task
	}
	return nil
}

// wantsTasksExtension reports whether a call was refused because it did not declare the extension.
func wantsTasksExtension(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	if !ok || refusal.Code != sdk.CodeMissingRequiredClientCapabilities {
		return false
	}
	var data struct {
		Required struct {
			Extensions map[string]json.RawMessage `json:"extensions"`
		} `json:"requiredCapabilities"`
	}
	return json.Unmarshal(refusal.Data, &data) == nil && data.Required.Extensions[tasksExtension] != nil
}

var withTasksExtension = json.RawMessage(`{"extensions":{"` + tasksExtension + `":{}}}`)

// remoteTask makes a request about one task, and returns the result as it came.
type remoteTask func(ctx context.Context, method string) (json.RawMessage, error)

// look returns the task's outcome, or if it has none yet, when to look again.
func (ask remoteTask) look(ctx context.Context, maxOutput int) (outcome.Outcome, time.Duration, error) {
	raw, err := ask(ctx, getTask)
	if err != nil {
		o, err := concludeFromLook(err, maxOutput)
		return o, 0, err
	}
	var state taskState
	if json.Unmarshal(raw, &state) != nil || state.Status == "" {
		return nil, 0, errors.New("the server's answer does not describe a task")
	}
	switch state.Status {
	case "completed", "failed":
		o, err := ask.conclude(ctx, state, maxOutput)
		return o, 0, err
	case "cancelled":
		return outcome.Fail("the task was cancelled on the server: " + cmp.Or(state.Message, "it gave no reason")), 0, nil
	case "input_required":
		// A task that stays waits for its input until its time is up, and does no harm.
		_ = ask.cancel(ctx)
		return outcome.Decline(needsClient), 0, nil
	}
	return nil, state.pollAfter(), nil
}

// conclude returns the outcome of a task that has ended. Unlike a call's, its error
// is Failed: the work cannot be started anew from a poll.
func (ask remoteTask) conclude(ctx context.Context, state taskState, maxOutput int) (outcome.Outcome, error) {
	if absent(state.Result) && state.Error == nil {
		var err error
		state.Result, err = ask(ctx, getTaskResult)
		refusal, refused := errors.AsType[*jsonrpc.Error](err)
		if refused && state.Status == "failed" && outcome.ClassOf(err) == outcome.ClassOrdinary {
			state.Error = refusal
		} else if err != nil {
			return concludeFromLook(err, maxOutput)
		}
	}
	var o outcome.Outcome
	var err error
	if state.Error != nil {
		o, err = concludeFromError(state.Error, maxOutput)
	} else {
		o, err = conclude(state.Result, nil, maxOutput)
	}
	if _, succeeded := o.(outcome.Success); succeeded && state.Status == "failed" {
		err = errors.New("its result reports no error")
	}
	if err != nil {
		return outcome.Fail(fmt.Sprintf("the task %s: %s", state.Status, cmp.Or(state.Message, err.Error()))), nil
	}
	return o, nil
}

// concludeFromLook returns the outcome that follows from a request's error, or the error if asking again may help.
func concludeFromLook(err error, maxOutput int) (outcome.Outcome, error) {
	switch {
	case errors.Is(err, errTooLarge):
		return workertext.TooMuch(maxOutput), nil
	case isInvalidParams(err):
		return outcome.Fail("the server no longer knows the task, as after a restart, so its result is lost: " + err.Error()), nil
	}
	return nil, err
}

// cancel stops the task. One that has ended, or that the server has forgotten, is no error.
func (ask remoteTask) cancel(ctx context.Context) error {
	if _, err := ask(ctx, cancelTask); !isInvalidParams(err) {
		return err
	}
	return nil
}

func isInvalidParams(err error) bool {
	refusal, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && refusal.Code == jsonrpc.CodeInvalidParams
}

// follow polls the task to its end, and cancels it if it cannot.
func (ask remoteTask) follow(ctx context.Context, wait time.Duration, maxOutput int) (o outcome.Outcome, err error) {
	for o == nil && err == nil {
		if pause.For(ctx, wait) {
			o, wait, err = ask.look(ctx, maxOutput)
		} else {
			err = context.Cause(ctx)
		}
	}
	if err != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tellLimit)
		defer cancel()
		// The error that ended the wait says more than this one would.
		_ = ask.cancel(ctx)
	}
	return o, err
}
