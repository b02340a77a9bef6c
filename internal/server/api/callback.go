package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice/internal/plumbing/locks"
	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// CallbackPath is where asynchronous workers report. A node's callback URL is its public URL with this added.
const CallbackPath = "/v1/callback"

// reasonRoom is how much a report may have beside its output.
const reasonRoom = 64 << 10

type callbackReport struct {
	Costs
	Outcome outcome.Kind    `json:"outcome" enum:"success,declined,failed,expired,error,unavailable" doc:"How the work ended. The first outcome counts."`
	Output  json.RawMessage `json:"output,omitempty" doc:"With success, the job's output, of at most 1 MiB by default. With another outcome, a partial one for its history."`
	Reason  string          `json:"reason,omitempty" doc:"Why it did not succeed. It is cut at 4,000 bytes."`
	Delay   *span           `json:"delay,omitempty" doc:"With error or unavailable, the least wait before the work is tried again."`
	Limit   label           `json:"limit,omitempty" doc:"With unavailable and a delay, the limit whose key is paused that long."`
}

type receipt struct {
	Taken bool `json:"taken" doc:"Always true. A report that is not taken gets an error."`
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
	err := s.takeReport(ctx, token, r.Body)
	if unstorable, ok := errors.AsType[unstorableError](err); ok {
		err = s.reportOutcome(ctx, token, outcome.Fail(unstorable.Error()))
	}
	if err != nil {
		problem := s.problem(ctx, "callback", err)
		if with, ok := problem.(huma.HeadersError); ok {
			maps.Copy(w.Header(), with.GetHeaders())
		}
		refuse(w, problem.GetStatus(), problem.Error())
		return
	}
	writeJSON(w, http.StatusOK, receipt{Taken: true})
}

func (s *Server) takeReport(ctx context.Context, token string, from io.Reader) error {
	limit, err := s.outputLimit(ctx, token)
	if err != nil {
		return err
	}
	body, err := readReport(from, limit)
	if err != nil {
		return err
	}
	var given callbackReport
	if err := decodeStrictly(body, &given); err != nil {
		return huma.Error400BadRequest("body: " + err.Error())
	}
	record := outcome.Record{Kind: given.Outcome, Output: s.blankOutput(string(given.Outcome), given.Output), Reason: s.secrets.Text(given.Reason)}
	if given.Limit != "" && (given.Delay == nil || outcome.ClassOf(errorIn(record)) != outcome.ClassUnavailable) {
		return huma.Error400BadRequest("body: limit goes only with the outcome unavailable and a delay: give those, or leave it out")
	}
	if err := s.recordCosts(ctx, token, given.Costs); err != nil {
		return err
	}
	if cause := errorIn(record); cause == nil && given.Delay != nil {
		return huma.Error400BadRequest("body: delay goes only with the outcome error or unavailable: leave it out")
	} else if cause != nil {
		if given.Limit != "" {
			cause = outcome.PauseLimit(cause, string(given.Limit), time.Duration(*given.Delay))
		} else if given.Delay != nil {
			cause = outcome.RetryAfter(cause, time.Duration(*given.Delay))
		}
		return s.report(ctx, func(tx pgx.Tx) error { return s.jobs.ReportErrorTx(ctx, tx, token, cause) })
	}
	o, err := record.Outcome()
	if err != nil {
		return huma.Error400BadRequest("body: " + err.Error() + ", or else error or unavailable")
	}
	if err := bearable(record.Output, max(len(body), maxBody)); err != nil {
		return unstorableError{err.Error()}
	}
	err = s.reportOutcome(ctx, token, o)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && errors.Is(err, jobs.ErrInvalid) {
		return unstorableError{refusal.Message}
	}
	return err
}

// blankOutput takes the secrets out of the output of any outcome but a success, which is data that others work on.
func (s *Server) blankOutput(kind string, output json.RawMessage) json.RawMessage {
	if strings.EqualFold(strings.TrimSpace(kind), string(outcome.KindSuccess)) {
		return output
	}
	return s.secrets.JSON(output)
}

// errorIn returns the error that a report tells of, if it has one in place of an outcome.
func errorIn(record outcome.Record) error {
	switch strings.ToLower(strings.TrimSpace(string(record.Kind))) {
	case "error":
		return errors.New(record.Reason)
	case "unavailable":
		return outcome.Unavailable(errors.New(record.Reason))
	}
	return nil
}

func (s *Server) reportOutcome(ctx context.Context, token string, o outcome.Outcome) error {
	return s.report(ctx, func(tx pgx.Tx) error { return s.jobs.ReportTx(ctx, tx, token, o) })
}

// report commits a report also if it is too late, since the job's history keeps it.
func (s *Server) report(ctx context.Context, give func(pgx.Tx) error) error {
	var late error
	err := s.reports.Run(ctx, locks.Patience, func(tx pgx.Tx) error {
		err := give(tx)
		if errors.Is(err, jobs.ErrAssignmentOver) {
			late, err = err, nil
		}
		return err
	})
	return cmp.Or(err, late)
}

// outputLimit returns the size of the largest output, or [jobs.ErrUnknownToken].
func (s *Server) outputLimit(ctx context.Context, token string) (limit int64, err error) {
	if storable.Text("token", token) != nil {
		return 0, jobs.ErrUnknownToken
	}
	err = s.reports.Run(ctx, locks.Patience, func(tx pgx.Tx) error {
		return tx.QueryRow(ctx, `select max_output_bytes from sluice.setting where sluice.knows_token($1)`, token).Scan(&limit)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return 0, jobs.ErrUnknownToken
	}
	return limit, err
}

func readReport(from io.Reader, limit int64) ([]byte, error) {
	// Escapes and indentation make an output longer on the wire than it is when stored.
	room := 4*limit + reasonRoom
	body, err := io.ReadAll(io.LimitReader(from, room))
	if err != nil {
		return nil, huma.Error400BadRequest("the body broke off or came too slowly: send the report again")
	}
	if int64(len(body)) == room {
		// Many clients read no answer until they have sent all. The server's read timeout ends this.
		_, _ = io.Copy(io.Discard, from)
		return nil, unstorableError{fmt.Sprintf("it is over the limit of %d bytes", limit)}
	}
	if depth, _ := storable.Measure(body); depth > maxDepth {
		return nil, unstorableError{storable.ErrTooDeep.Error()}
	}
	return body, nil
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
		Description: "The outcome is success, declined, failed or expired. With error or unavailable, the work is tried again, once for each attempt.",
		Security:    []map[string][]string{{"callback": {}}},
		RequestBody: &huma.RequestBody{Required: true, Content: content(reflect.TypeFor[callbackReport]())},
		Responses: map[string]*huma.Response{
			"200": {Description: "The report is taken, or repeats the one that was.", Content: content(reflect.TypeFor[receipt]())},
			"400": {Description: "The body is not a report. The token stays good."},
			"401": {Description: "The token is unknown."},
			"409": {Description: "The assignment is over."},
			"503": {Description: "The report was not taken, as when another transaction holds its job. Send it again."},
		},
	})
}
