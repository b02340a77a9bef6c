package api

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/engine/pull"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// problem is what a client is told of err. Only the log gets an error that is not
// the request's fault, since it may name the database's address and user.
func (s *Server) problem(ctx context.Context, operation string, err error) huma.StatusError {
	if known, ok := errors.AsType[huma.StatusError](err); ok {
		return known
	}
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	switch {
	case errors.Is(err, jobs.ErrNotFound), errors.Is(err, schedule.ErrNotFound):
		return huma.Error404NotFound(err.Error())
	case errors.Is(err, jobs.ErrUnknownToken):
		return huma.Error401Unauthorized(err.Error())
	case errors.Is(err, jobs.ErrAssignmentOver), errors.Is(err, schedule.ErrOverlap):
		return huma.Error409Conflict(err.Error())
	case sqlstate.Is(err, journal.StateUnknown):
		return errUnknownAttempt
	case sqlstate.Is(err, journal.StateOver):
		return errAttemptOver
	case refused && refusal.ConstraintName == beyondReach:
		return huma.Error403Forbidden(refusal.Message)
	case errors.Is(err, pull.ErrNotWorking):
		return busy(err.Error())
	case errors.Is(err, locks.ErrBusy):
		return busy("nothing was changed, because " + locks.ErrBusy.Error())
	case refused && sqlstate.BadData(err):
		return invalid(errors.New(strings.Replace(err.Error(), refusal.Error(), refusal.Message, 1)))
	case errors.Is(err, jobs.ErrInvalid), errors.Is(err, schedule.ErrInvalid), errors.Is(err, schedule.ErrCursor):
		return invalid(err)
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.logger.ErrorContext(ctx, "the database did not serve a request", "operation", operation, "error", err)
	}
	return huma.Error503ServiceUnavailable("the database did not serve the request, and the node's log says why: try again")
}

// busy is a 503, which every client takes for a reason to try again. To a callback, 409 would say that it is too late.
func busy(detail string) huma.StatusError {
	return busyError{&huma.ErrorModel{
		Status: http.StatusServiceUnavailable, Title: http.StatusText(http.StatusServiceUnavailable), Detail: detail,
	}}
}

type busyError struct{ *huma.ErrorModel }

// GetHeaders implements [huma.HeadersError].
func (busyError) GetHeaders() http.Header { return http.Header{"Retry-After": {"1"}} }

func invalid(err error) huma.StatusError {
	return huma.Error422UnprocessableEntity(fmt.Sprintf("%.500s", err))
}

// plainProblems moves the cause of huma's own refusals into their detail, and drops their copy of what was sent.
func plainProblems(_ huma.Context, _ string, body any) (any, error) {
	if problem, ok := body.(*huma.ErrorModel); ok && len(problem.Errors) > 0 {
		problem.Detail = fmt.Sprintf("%.100s: %.400s", problem.Errors[0].Location, problem.Errors[0].Message)
		problem.Errors = nil
	}
	return body, nil
}

// refuse writes an error in the form that huma gives its own, which is RFC 9457's.
func refuse(w http.ResponseWriter, status int, detail string) {
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Connection", "close") // Or the server would read on in a stranger's body before it answers.
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // It fails only if the client has gone.
}

// explainUnrouted turns the plain text with which mux refuses an unknown path or method into a problem.
func explainUnrouted(mux *http.ServeMux, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern == "" {
			w = unrouted{w, r}
		}
		next.ServeHTTP(w, r)
	})
}

type unrouted struct {
	http.ResponseWriter
	request *http.Request
}

func (u unrouted) WriteHeader(status int) {
	detail := fmt.Sprintf("there is no route %.200q: /openapi.json lists them", u.request.URL.Path)
	if allowed := u.Header().Get("Allow"); allowed != "" {
		detail = fmt.Sprintf("%.200q does not take %.20s: use %s", u.request.URL.Path, u.request.Method, allowed)
	}
	refuse(u.ResponseWriter, status, detail)
}

func (unrouted) Write(text []byte) (int, error) { return len(text), nil }

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
