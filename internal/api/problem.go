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
	case refused && (strings.HasPrefix(refusal.Code, "22") || strings.HasPrefix(refusal.Code, "54")): // bad data, or past a limit
		return invalid(errors.New(strings.Replace(err.Error(), refusal.Error(), refusal.Message, 1)))
	case errors.Is(err, jobs.ErrInvalid), errors.Is(err, schedule.ErrInvalid), errors.Is(err, schedule.ErrCursor):
		return invalid(err)
	}
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.logger.ErrorContext(ctx, "the database did not serve a request", "operation", operation, "error", err)
	}
	return huma.Error503ServiceUnavailable("the database did not serve the request, and the node's log says why: try again")
}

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
	}
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(huma.NewError(status, detail)) // It fails only if the client has gone.
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // It fails only if the client has gone.
}
