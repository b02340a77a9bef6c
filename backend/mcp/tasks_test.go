package mcp_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// literal is a result that the SDK has no type for.
type literal struct {
	sdk.ResultBase
	text string
}

func (l *literal) MarshalJSON() ([]byte, error) { return []byte(l.text), nil }

type aboutTask struct {
	sdk.ParamsBase
	ID string `json:"taskId"`
}

// ending is how a task ends, after one look at it that finds it working. It is the tool's arguments.
type ending struct {
	Status string          `json:"status"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *jsonrpc.Error  `json:"error,omitempty"`
	looked bool
}

// tasker is a server whose tool runs only as a task of version 2025-11-25.
type tasker struct {
	*sdk.Server
	// polled and cancelled get a signal at each such request.
	polled, cancelled chan struct{}

	mu sync.Mutex
	// shared says that every session sees every task.
	shared bool
	tasks  map[string]*ending
}

func newTasker(t *testing.T) *tasker {
	s := &tasker{Server: newServer(echo), tasks: map[string]*ending{}, polled: make(chan struct{}, 1000), cancelled: make(chan struct{}, 10)}
	for _, method := range []string{"tasks/get", "tasks/result", "tasks/cancel"} {
		err := sdk.AddReceivingCustomMethod(s.Server, method, func(_ context.Context, session *sdk.ServerSession, params *aboutTask) (*literal, error) {
			return s.answer(method, session.ID(), params.ID)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	s.AddReceivingMiddleware(func(next sdk.MethodHandler) sdk.MethodHandler {
		return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
			switch method {
			case "tools/list":
				return &literal{text: `{"tools":[{"name":"read","inputSchema":{"type":"object"},"execution":{"taskSupport":"required"}}]}`}, nil
			case "tools/call":
				return s.begin(request.(*sdk.CallToolRequest))
			}
			return next(ctx, method, request)
		}
	})
	return s
}

func (s *tasker) begin(call *sdk.CallToolRequest) (*literal, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fmt.Sprintf("%s/%d", call.Session.ID(), len(s.tasks))
	s.tasks[id] = &ending{}
	return &literal{text: fmt.Sprintf(`{"task":{"taskId":%q,"status":"working","pollInterval":1}}`, id)}, json.Unmarshal(call.Params.Arguments, s.tasks[id])
}

func (s *tasker) answer(method, session, id string) (*literal, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := s.tasks[id]
	switch {
	case task == nil || !s.shared && !strings.HasPrefix(id, session+"/"):
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "Task not found"}
	case method == "tasks/result" && task.Error != nil:
		return nil, task.Error
	case method == "tasks/result":
		return &literal{text: string(task.Result)}, nil
	case method == "tasks/cancel" && task.Status == "cancelled":
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "The task has ended"}
	case method == "tasks/cancel":
		task.Status = "cancelled"
		s.cancelled <- struct{}{}
	default:
		s.polled <- struct{}{}
	}
	status := "working"
	if task.looked {
		status = task.Status
	}
	task.looked = true
	return &literal{text: fmt.Sprintf(`{"taskId":%q,"status":%q,"pollInterval":1}`, id, status)}, nil
}

const (
	endless   = `{"status":"working"}`
	completes = `{"status":"completed","result":{"content":[],"structuredContent":{"id":9007199254740993}}}`
)

// awaited begins a task, and returns the job as a node would store it.
func awaited(t *testing.T, b *mcp.Backend, input string) routing.Task {
	t.Helper()
	job := task(input)
	reply, err := b.Execute(t.Context(), routing.None{}, job)
	pending, ok := reply.(routing.Pending)
	if !ok || pending.PollAfter <= 0 {
		t.Fatalf("got %+v and the error %v, want Pending with a poll", reply, err)
	}
	job.Handle = pending.Handle
	return job
}

// pollToEnd polls as often as the backend asks.
func pollToEnd(ctx context.Context, b *mcp.Backend, job routing.Task) (outcome.Record, error) {
	for {
		switch reply, err := b.Poll(ctx, job); reply := reply.(type) {
		case routing.Done:
			return reply.Outcome.Record(), nil
		case routing.Pending:
			<-time.After(reply.PollAfter)
		case nil:
			return outcome.Record{}, err
		}
	}
}

func TestTaskEndsAsItsCallWould(t *testing.T) {
	for _, name := range []string{"stdio", "events", "json"} {
		server := newTasker(t)
		b := open(t, transports[name](t, server.Server))
		var jobs sync.WaitGroup
		for _, c := range []struct {
			ending string
			kind   outcome.Kind
			text   string
		}{
			{completes, outcome.KindSuccess, `{"id":9007199254740993}`},
			{`{"status":"failed","result":{"isError":true,"content":[{"type":"text","text":"page is blank"}]}}`, outcome.KindFailed, "page is blank"},
			{`{"status":"failed","result":{"content":[]}}`, outcome.KindFailed, "the task failed"},
			{`{"status":"failed","error":{"code":-32603,"message":"disk is full"}}`, outcome.KindFailed, "disk is full"},
			{`{"status":"failed","error":{"code":-32042,"message":"sign in"}}`, outcome.KindDeclined, "asks for input"},
			{`{"status":"cancelled"}`, outcome.KindFailed, "cancelled on the server"},
			{`{"status":"input_required"}`, outcome.KindDeclined, "asks for input"},
		} {
			jobs.Go(func() { expect(t, b, c.ending, c.kind, c.text) })
		}
		jobs.Wait()
		if n := len(server.cancelled); n != 1 {
			t.Errorf("%s: %d tasks were cancelled, want the one that asked for input", name, n)
		}
	}
}

func TestAnotherNodeTakesOverAnAwaitedTask(t *testing.T) {
	for _, name := range []string{"events", "json"} {
		server := newTasker(t)
		config := transports[name](t, server.Server)
		first := open(t, config)
		job := awaited(t, first, completes)
		_ = first.Close()

		b := open(t, config)
		verdict, err := b.Recover(t.Context(), routing.Interruption{Task: job})
		if pending, ok := verdict.(routing.Pending); !ok || pending.PollAfter <= 0 {
			t.Errorf("%s: Recover gave %+v and the error %v, want Pending with a poll", name, verdict, err)
		}
		if reply, err := b.Execute(t.Context(), routing.None{}, job); reply != verdict.(routing.Reply) {
			t.Errorf("%s: Execute gave %+v and the error %v, want %+v", name, reply, err, verdict)
		}
		if got, err := pollToEnd(t.Context(), b, job); got.Kind != outcome.KindSuccess {
			t.Errorf("%s: got %+v and the error %v, want Success", name, got, err)
		}
	}
}

func TestTaskWhoseSessionIsGoneIsSoughtInANewOne(t *testing.T) {
	for shared, want := range map[bool]outcome.Kind{true: outcome.KindSuccess, false: outcome.KindFailed} {
		server := newTasker(t)
		server.shared = shared
		config, front := behindFront(t, server.Server)
		b := open(t, config)
		job := awaited(t, b, completes)

		front.next(refuse(503, "restarting"))
		if reply, err := b.Poll(t.Context(), job); err == nil {
			t.Errorf("a poll of a server that is down gave %+v, want an error", reply)
		}
		for session := range server.Sessions() {
			_ = session.Close()
		}
		if got, err := pollToEnd(t.Context(), b, job); got.Kind != want {
			t.Errorf("got %+v and the error %v, want %s", got, err, want)
		}
	}
}

func TestExpiryCancelsAnAwaitedTask(t *testing.T) {
	server := newTasker(t)
	b := open(t, transports["events"](t, server.Server))
	job := awaited(t, b, endless)
	reply, err := new(executor.Executor).Check(t.Context(), b, job, true)
	if done, ok := reply.(routing.Done); !ok || done.Outcome.Record().Kind != outcome.KindExpired || len(server.cancelled) != 1 {
		t.Errorf("got %+v and the error %v after %d cancellations, want Expired after one", reply, err, len(server.cancelled))
	}
	if err := errors.Join(b.Abandon(t.Context(), job), b.Abandon(t.Context(), task(`{}`))); err != nil {
		t.Errorf("abandoning a task that has ended, and a job with none: %v", err)
	}
}

func TestEndOfTheAttemptCancelsAChildsTask(t *testing.T) {
	server := newTasker(t)
	b := open(t, overStdio(t, server.Server))
	ctx, stop := context.WithCancel(t.Context())
	go func() {
		<-server.polled
		stop()
	}()
	if got, err := try(ctx, b, endless); !errors.Is(err, context.Canceled) {
		t.Errorf("got %+v and the error %v, want the context's", got, err)
	}
	<-server.cancelled
}

func TestChildThatDiesUnderATaskIsUnavailable(t *testing.T) {
	server := newTasker(t)
	config, children := relay(t, server.Server)
	go func() {
		<-server.polled
		_ = (<-children).Close()
	}()
	if got, err := try(t.Context(), open(t, config), endless); outcome.ClassOf(err) != outcome.ClassUnavailable {
		t.Errorf("got %+v and the error %v, want an unavailable one", got, err)
	}
}
