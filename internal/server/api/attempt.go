package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/propagation"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/storable"
)

// attemptPath is what the routes of an attempt's token start with.
const attemptPath = "/v1/attempt"

var (
	errUnknownAttempt = huma.Error401Unauthorized("the token is missing or unknown: send the Sluice-Attempt-Token as Authorization: Bearer")
	errAttemptOver    = huma.Error409Conflict("the attempt is over, or its job was cancelled: stop working on it")
)

func (s *Server) attemptOperations() {
	s.api.OpenAPI().Components.SecuritySchemes["attempt"] = &huma.SecurityScheme{
		Type: "http", Scheme: "bearer", Description: "The token that the worker was given for this attempt.",
	}
	handleAttempt(s, "get-attempt", "GET ", "Read the attempt, with its checkpoint, steps and parents", s.getAttempt)
	handleAttempt(s, "get-input", "GET /input", "Read the job's input, as it is stored", s.getInput)
	handleAttempt(s, "heartbeat", "POST /heartbeat", "Store progress and a checkpoint, and learn whether to go on", s.heartbeat)
	logs := newLogWrites(s)
	handleAttempt(s, "log", "POST /log", "Add lines to the job's log", logs.log)
	handleAttempt(s, "emit", "POST /emit", "Send a message to whoever watches the job", logs.emit)
	handleAttempt(s, "attempt-result", "POST /result", "End the attempt, and enqueue what follows it", s.attemptResult)
	handleAttempt(s, "record-step", "POST /steps", "Keep the result of a named step", s.recordStep)
	handleAttempt(s, "record-undo", "POST /undo", "Name the job that undoes a step if this job is cancelled", s.recordUndo)
	handleAttempt(s, "sleep", "POST /sleep", "Sleep, or learn that the sleep is over", s.sleep)
	handleAttempt(s, "wait-for-signal", "POST /wait", "Wait for a signal, or take it", s.waitForSignal)
	handleAttempt(s, "spawn", "POST /children", "Enqueue a group of children, once", s.spawn)
	handleAttempt(s, "join", "POST /join", "Wait for a group of children, or learn that they are final", s.join)
	handleAttempt(s, "suspend", "POST /suspend", "End the attempt, until the first of some sleeps, waits and joins ends", s.suspend)
	handleAttempt(s, "read-children", "GET /children", "Read a page of a group of children", s.readChildren)
}

type tokenKey struct{}

// handleAttempt registers an operation below attemptPath, whose bearer is an attempt's token.
func handleAttempt[In, Out any](s *Server, id, route, summary string, do func(ctx context.Context, token string, in *In) (Out, error)) {
	method, path, _ := strings.Cut(route, " ")
	huma.Register(s.api, huma.Operation{
		OperationID: id, Method: method, Path: attemptPath + path, Summary: summary,
		Security:     []map[string][]string{{"attempt": {}}},
		Errors:       []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusConflict, http.StatusServiceUnavailable},
		MaxBodyBytes: maxBody, BodyReadTimeout: readTime, SkipValidateBody: true,
		Middlewares: huma.Middlewares{s.enterAttempt},
	}, func(ctx context.Context, in *In) (*reply[Out], error) {
		// The work's context lasts until the answer is sent, and so does the room that it has in memory.
		work, cancel := context.WithTimeout(ctx, workTime)
		context.AfterFunc(ctx, cancel)
		token, _ := ctx.Value(tokenKey{}).(string)
		out, err := do(work, token, in)
		if err != nil {
			return nil, s.problem(work, id, err)
		}
		return &reply[Out]{out}, nil
	})
}

// enterAttempt checks the token before a body of any size is read. With a small one, the operation's own check does.
func (s *Server) enterAttempt(ctx huma.Context, next func(huma.Context)) {
	r, w := humago.Unwrap(ctx)
	token := bearer(r.Header.Get("Authorization"))
	var err error
	if !strings.HasPrefix(token, "attempt.") || storable.Text("token", token) != nil {
		err = errUnknownAttempt
	} else if r.ContentLength < 0 || r.ContentLength > reasonRoom {
		err = s.checkAttempt(r.Context(), token)
	}
	if err != nil && !errors.Is(err, errAttemptOver) {
		problem := s.problem(r.Context(), ctx.Operation().OperationID, err)
		refuse(w, problem.GetStatus(), problem.Error())
		return
	}
	// As with a callback, the body is JSON whatever its sender calls it: no page can make a browser send this token.
	if r.Header.Set("Content-Type", "application/json"); fits(w, r, ctx.Operation()) {
		traced := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		next(huma.WithContext(ctx, context.WithValue(traced, tokenKey{}, token)))
	}
}

// checkAttempt returns nil for the token of a current attempt.
func (s *Server) checkAttempt(ctx context.Context, token string) error {
	status, err := callAttempt[string](ctx, s, `select (sluice.find_attempt($1)).status`, token)
	switch {
	case err != nil || status == "current":
		return err
	case status == "over":
		return errAttemptOver
	}
	return errUnknownAttempt
}

// callAttempt is [call] on the callbacks' connections, since a heartbeat or a result must not come late either.
func callAttempt[T any](ctx context.Context, s *Server, sql string, args ...any) (answer T, err error) {
	err = s.reports.Run(ctx, locks.Patience, func(tx pgx.Tx) error { return tx.QueryRow(ctx, sql, args...).Scan(&answer) })
	return answer, err
}
