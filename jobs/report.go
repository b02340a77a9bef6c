package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/plumbing/storable"
	"github.com/sluice/sluice/outcome"
)

// Report gives the outcome of the assignment that a callback token belongs to. The first
// outcome counts, and repeating it is harmless. Any other gets [ErrAssignmentOver] or [ErrUnknownToken].
func (c *Client) Report(ctx context.Context, token string, o outcome.Outcome) error {
	return reportOutcome(ctx, c.pool, token, o)
}

// ReportTx is [Client.Report] in tx.
func (*Client) ReportTx(ctx context.Context, tx pgx.Tx, token string, o outcome.Outcome) error {
	return reportOutcome(ctx, connect.On(tx), token, o)
}

// ReportError says that awaited work concluded nothing, so that it is tried again. It counts once, and only while
// the token's own attempt is under way. As with a function's error, one marked [outcome.Unavailable] is the worker's trouble,
// and one marked [outcome.Unauthorized] is the outcome Failed, which counts with any attempt's token.
// A delay from [outcome.RetryAfter] is kept in full, and [outcome.PauseLimit] pauses its key.
func (c *Client) ReportError(ctx context.Context, token string, cause error) error {
	return reportError(ctx, c.pool, token, cause)
}

// ReportErrorTx is [Client.ReportError] in tx.
func (*Client) ReportErrorTx(ctx context.Context, tx pgx.Tx, token string, cause error) error {
	return reportError(ctx, connect.On(tx), token, cause)
}

// ReportCost says what the token's attempt has really cost, by limit, in place of what its job named. Call it before the report.
func (c *Client) ReportCost(ctx context.Context, token string, used map[string]int) error {
	_, err := queryValue[bool](ctx, c.pool, "report", `select sluice.record_cost($1, $2)`, token, used)
	if sqlstate.Is(err, "SL401") {
		return ErrUnknownToken
	}
	return err
}

func reportOutcome(ctx context.Context, q querier, token string, o outcome.Outcome) error {
	if err := outcome.Validate(o); err != nil {
		return invalidError{err}
	}
	return report(ctx, q, token, o.Record())
}

func reportError(ctx context.Context, q querier, token string, cause error) error {
	if cause == nil {
		return invalidError{errors.New("report: the error is nil: give one, or report an outcome")}
	}
	record := outcome.Record{Kind: "error", Reason: cause.Error()}
	class := outcome.ClassOf(cause)
	if delay := outcome.RequestedDelay(cause); delay > 0 || class == outcome.ClassThrottled || class == outcome.ClassPaused {
		record.Output, _ = json.Marshal(struct { // A number and a string always can be.
			Delay float64 `json:"delay"`
			Limit string  `json:"limit,omitempty"`
		}{max(delay, 0).Seconds(), outcome.PausedLimit(cause)})
	}
	switch class {
	case outcome.ClassUnavailable, outcome.ClassThrottled, outcome.ClassPaused:
		record.Kind = "unavailable"
	case outcome.ClassUnauthorized:
		record.Kind, record.Output = outcome.KindFailed, nil
	case outcome.ClassOrdinary, outcome.ClassInProgress:
	}
	return report(ctx, q, token, record)
}

func report(ctx context.Context, q querier, token string, record outcome.Record) error {
	if storable.Text("token", token) != nil {
		return ErrUnknownToken
	}
	if err := storable.Text("reason", record.Reason); err != nil {
		return invalidError{fmt.Errorf("report: %w", err)}
	}
	answer, err := queryValue[string](ctx, q, "report", `select sluice.take_report($1, $2, nullif($3::text, '')::jsonb, $4)`,
		token, string(record.Kind), string(record.Output), record.Reason)
	switch {
	case err != nil || answer == "taken":
		return err
	case answer == "over":
		return ErrAssignmentOver
	default:
		return ErrUnknownToken
	}
}
