package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// CallbackPath is where asynchronous workers report. A node's callback URL is its public URL with this added.
const CallbackPath = "/v1/callback"

// onTrust is how much of a report is read before its token is known to be good.
const onTrust = 64 << 10

type receipt struct {
	Taken bool `json:"taken"`
}

// unstorableError is a report whose output cannot be kept. Its attempt is Failed, as a synchronous one would be.
type unstorableError struct{ cause string }

func (e unstorableError) Error() string { return "the output cannot be stored: " + e.cause }

// callback is a plain handler, because huma would refuse a body that is too large, and leave its job to expire.
func (s *Server) callback(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readTime+workTime)
	defer cancel()
	token := bearer(r.Header.Get("Authorization"))
	if token == "" {
		refuse(w, http.StatusUnauthorized, "there is no token: send the Sluice-Callback-Token as Authorization: Bearer")
		return
	}
	err := s.report(ctx, token, r.Body)
	if unstorable, ok := errors.AsType[unstorableError](err); ok {
		err = s.jobs.Report(ctx, token, outcome.Fail(unstorable.Error()))
	}
	if err != nil {
		problem := s.problem(ctx, "callback", err)
		refuse(w, problem.GetStatus(), problem.Error())
		return
	}
	writeJSON(w, http.StatusOK, receipt{Taken: true})
}

func (s *Server) report(ctx context.Context, token string, from io.Reader) error {
	body, err := s.readReport(ctx, token, from)
	if err != nil {
		return err
	}
	var record outcome.Record
	if err := decodeStrictly(body, &record); err != nil {
		return huma.Error400BadRequest("body: " + err.Error())
	}
	o, err := record.Outcome()
	if err != nil {
		return huma.Error400BadRequest("body: " + err.Error())
	}
	if err := bearable(record.Output, max(len(body), maxBody)); err != nil {
		return unstorableError{err.Error()}
	}
	err = s.jobs.Report(ctx, token, o)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && errors.Is(err, jobs.ErrInvalid) {
		return unstorableError{refusal.Message}
	}
	return err
}

func (s *Server) readReport(ctx context.Context, token string, from io.Reader) ([]byte, error) {
	brokeOff := huma.Error400BadRequest("the body broke off or came too slowly: send the report again")
	var body bytes.Buffer
	if _, err := body.ReadFrom(io.LimitReader(from, onTrust)); err != nil {
		return nil, brokeOff
	}
	if body.Len() == onTrust {
		limit, err := s.outputLimit(ctx, token)
		if err != nil {
			return nil, err
		}
		// Escapes and indentation make an output longer on the wire than it is when stored.
		room := 4 * limit
		if n, err := body.ReadFrom(io.LimitReader(from, room)); err != nil {
			return nil, brokeOff
		} else if n == room {
			// Many clients read no answer until they have sent all. The server's read timeout ends this.
			_, _ = io.Copy(io.Discard, from)
			return nil, unstorableError{fmt.Sprintf("it is over the limit of %d bytes", limit)}
		}
	}
	if depth, _ := measure(body.Bytes()); depth > maxDepth+envelope {
		return nil, unstorableError{errTooDeep.Error()}
	}
	return body.Bytes(), nil
}

// outputLimit returns the size of the largest output, or [jobs.ErrUnknownToken].
// It learns of the token by making a report that it rolls back.
func (s *Server) outputLimit(ctx context.Context, token string) (limit int64, err error) {
	tx, err := s.pool.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback(ctx)
	if err := s.jobs.ReportTx(ctx, tx, token, outcome.Fail("")); err != nil && !errors.Is(err, jobs.ErrAssignmentOver) {
		return 0, err
	}
	err = tx.QueryRow(ctx, `select max_output_bytes from sluice.setting`).Scan(&limit)
	return limit, err
}

func describeCallback(spec *huma.OpenAPI) {
	content := func(t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{"application/json": {Schema: spec.Components.Schemas.Schema(t, true, "")}}
	}
	spec.Components.SecuritySchemes["callback"] = &huma.SecurityScheme{
		Type: "http", Scheme: "bearer", Description: "The Sluice-Callback-Token that the worker was sent.",
	}
	spec.AddOperation(&huma.Operation{
		OperationID: "callback", Method: http.MethodPost, Path: CallbackPath, Summary: "Report the outcome of awaited work",
		Security:    []map[string][]string{{"callback": {}}},
		RequestBody: &huma.RequestBody{Required: true, Content: content(reflect.TypeFor[outcome.Record]())},
		Responses: map[string]*huma.Response{
			"200": {Description: "The report is taken, or repeats the one that was.", Content: content(reflect.TypeFor[receipt]())},
			"400": {Description: "The body is not a report. The token stays good."},
			"401": {Description: "The token is unknown."},
			"409": {Description: "The assignment is over."},
		},
	})
}
