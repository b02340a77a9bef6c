package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/sluice/sluice/internal/plumbing/watch"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/jobs"
)

const (
	// maxStreams bounds a caller's open streams. Each holds a goroutine, a socket and at most one page of events.
	maxStreams = 10_000
	// keepAlive is the longest that a stream is silent. Proxies cut one after a minute, and some after 30 seconds.
	keepAlive = 15 * time.Second
)

func (s *Server) streamOperations(mux *http.ServeMux) {
	handle(s, operation{"job-token", "POST /v1/jobs/{id}/token", auth.Read, "Make a token that reads one job's stream"}, s.jobToken)

	op := operation{"stream-job", "GET /v1/jobs/{id}/stream", auth.Read, "Follow a job's progress, messages and end"}
	s.api.OpenAPI().Components.SecuritySchemes["job"] = &huma.SecurityScheme{Type: "http", Scheme: "bearer", Description: "A token for this job's stream."}
	huma.Register(s.api, huma.Operation{
		OperationID: op.id, Method: http.MethodGet, Path: "/v1/jobs/{id}/stream", Summary: op.summary,
		Security: []map[string][]string{{"token": {string(op.scope)}}, {"job": {}}},
		Responses: map[string]*huma.Response{
			"200": {
				Description: "Server-sent events: progress, message and end.",
				Content:     map[string]*huma.MediaType{"text/event-stream": {Schema: &huma.Schema{Type: huma.TypeString}}},
			},
			"204": {Description: "The last event that was read is the end."},
		},
		Errors:      []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound, http.StatusTooManyRequests, http.StatusServiceUnavailable},
		Middlewares: huma.Middlewares{s.enterBy(s.admitToStream, op)},
	}, func(ctx context.Context, in *streamQuery) (*huma.StreamResponse, error) {
		ctx, cancel := context.WithTimeout(ctx, workTime)
		defer cancel()
		response, err := s.openStream(ctx, in)
		if err != nil {
			return nil, s.problem(ctx, op.id, err)
		}
		return response, nil
	})
	mux.HandleFunc("OPTIONS /v1/jobs/{id}/stream", allowOtherSites)
}

type streamQuery struct {
	ID          int64  `path:"id" doc:"The job's."`
	Token       string `query:"token" doc:"The job's token, from a client that cannot set a header."`
	LastEventID string `header:"Last-Event-ID" doc:"Go on after the event with this id."`
	After       string `query:"last_event_id" doc:"The same, unless the header is given."`
}

// Resolve implements [huma.Resolver].
func (in *streamQuery) Resolve(ctx huma.Context) []error {
	r, _ := humago.Unwrap(ctx)
	in.Token = jobTokenOf(r)
	return nil
}

// openStream does all that can be refused. Once a stream has begun, a reader learns of trouble only by connecting again.
func (s *Server) openStream(ctx context.Context, in *streamQuery) (*huma.StreamResponse, error) {
	caller, expiry, err := s.viewer(ctx, in)
	if err != nil {
		return nil, err
	}
	at := watch.Position{Job: in.ID, After: cmp.Or(in.LastEventID, in.After)}
	if err := at.Check(); err != nil {
		return nil, invalid(err)
	}
	events, err := s.read.streams.Read(ctx, at)
	switch {
	case err != nil:
		return nil, err
	case len(events) > 0 && events[0].Type == watch.Gone:
		return nil, fmt.Errorf("job %d: %w", in.ID, jobs.ErrNotFound)
	case len(events) > 0 && events[0].ID == at.After:
		// Nothing else keeps an EventSource from connecting again.
		return &huma.StreamResponse{Body: func(c huma.Context) { c.SetStatus(http.StatusNoContent) }}, nil
	}
	leave, err := s.streams.enter(caller)
	if err != nil {
		return nil, err
	}
	return &huma.StreamResponse{Body: func(c huma.Context) {
		defer leave()
		r, w := humago.Unwrap(c)
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		defer context.AfterFunc(s.stopping, cancel)()
		defer context.AfterFunc(s.shutdowns.of(r), cancel)()
		if !expiry.IsZero() {
			defer time.AfterFunc(time.Until(expiry), cancel).Stop()
		}
		c.SetHeader("Content-Type", "text/event-stream")
		c.SetHeader("X-Accel-Buffering", "no")
		if c.SetStatus(http.StatusOK); r.Method != http.MethodHead {
			s.follow(ctx, w, at, events)
		}
	}}, nil
}

// follow writes a page and those after it, until the job or ctx ends. It asks for the next only when one is sent, so a slow reader has no queue.
func (s *Server) follow(ctx context.Context, w http.ResponseWriter, at watch.Position, events []watch.Event) {
	// A writer that has no deadlines leaves them to its server.
	control, cut := http.NewResponseController(w), make(chan struct{})
	spare := context.AfterFunc(ctx, func() {
		defer close(cut)
		_ = control.SetWriteDeadline(time.Now().Add(time.Second))
	})
	defer func() {
		if !spare() {
			<-cut
		}
	}()

	for text := []byte("retry: 1000\n\n"); ; text = nil {
		over := false
		for _, event := range events {
			if over = event.Type == watch.End || event.Type == watch.Gone; event.Type != watch.Gone {
				text, at.After = fmt.Appendf(text, "id: %s\nevent: %s\ndata: %s\n\n", event.ID, event.Type, compact(event.Data)), event.ID
			}
		}
		if text == nil {
			text = []byte(":\n\n")
		}
		// Under HTTP/2 a deadline also ends a stream that is not being written to, so it must outlast the next wait.
		if _ = control.SetWriteDeadline(time.Now().Add(workTime + keepAlive)); ctx.Err() != nil {
			return
		}
		if _, err := w.Write(text); err != nil || over {
			return
		}
		// An application's middleware may be unable to flush. Then only the answer's end sends the events, and the reader connects again.
		if err := control.Flush(); err != nil && (len(events) > 0 || !errors.Is(err, http.ErrNotSupported)) {
			return
		}
		// The stream outlasts the database's trouble, which the reader has logged: an EventSource would not try again after a 503.
		waiting, cancel := context.WithTimeout(ctx, keepAlive)
		events, _ = s.read.streams.Wait(waiting, at)
		cancel()
	}
}

// compact drops the spaces that PostgreSQL puts in JSON.
func compact(document []byte) []byte {
	var out bytes.Buffer
	_ = json.Compact(&out, document) // It is valid.
	return out.Bytes()
}

// shutdowns has a context for each [http.Server] that has served a stream. Its Shutdown would otherwise wait for their jobs.
type shutdowns struct{ servers sync.Map }

func (s *shutdowns) of(r *http.Request) context.Context {
	web, ok := r.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return context.Background()
	}
	fresh, end := context.WithCancel(context.Background())
	stored, known := s.servers.LoadOrStore(web, fresh)
	if known {
		end()
	} else {
		web.RegisterOnShutdown(end)
	}
	ctx, _ := stored.(context.Context)
	return ctx
}
