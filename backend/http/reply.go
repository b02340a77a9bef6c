package http

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/sluice/sluice/backend/internal/header"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// glance is how much is read of a body that is no output. A shorter one leaves its connection fit for reuse.
const glance = 16 << 10

func (b *Backend) interpret(ctx context.Context, task routing.Task, response *http.Response) (routing.Reply, error) {
	status := response.StatusCode
	if used, run := response.Header.Get("Sluice-Used"), journal.From(ctx); used != "" && run != nil {
		run.Costs.AddJSON(used)
	}
	if word := response.Header.Get("Sluice-Outcome"); word != "" {
		record := outcome.Record{Kind: outcome.Kind(b.quote(task, word)), Reason: b.quote(task, unescape(response.Header.Get("Sluice-Reason")))}
		named, err := record.Outcome()
		if err != nil {
			return nil, fmt.Errorf("the Sluice-Outcome header: %w", err)
		}
		// A handler that throws after it has set the header sends it with its stack trace.
		if _, success := named.(outcome.Success); !success || status < 500 {
			return b.conclude(ctx, task, record, response)
		}
	}
	if status/100 == 2 && b.mode == Sync {
		return b.conclude(ctx, task, outcome.Record{Kind: outcome.KindSuccess}, response)
	}

	// From here the status decides, even if the body breaks off.
	body, _ := text(response)
	start, _ := io.ReadAll(io.LimitReader(body, glance))
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if status/100 == 2 {
		return routing.Pending{}, nil
	}
	account := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", status, http.StatusText(status)))
	if status/100 == 3 {
		account += " (redirects are not followed: set url to the final address)"
	}
	if quoted := b.quote(task, string(start)); quoted != "" {
		account += ": " + quoted
	}
	if err := statusError(task, response, errors.New(account)); err != nil {
		return nil, err
	}
	return routing.Done{Outcome: outcome.Fail(account)}, nil
}

// statusError gives err the class and the delay that the reply calls for. It returns nil for a status that is Failed.
func statusError(task routing.Task, response *http.Response, err error) error {
	status := response.StatusCode
	switch {
	case status == http.StatusUnauthorized, status == http.StatusForbidden:
		return outcome.Unauthorized(err)
	case status == http.StatusConflict && task.Repeated:
		err = outcome.InProgress(err)
	case status == http.StatusTooManyRequests, status == http.StatusBadGateway, status == http.StatusServiceUnavailable, status == http.StatusGatewayTimeout:
		err = outcome.Unavailable(err)
	case status < 500 && status != http.StatusRequestTimeout && status != http.StatusTooEarly:
		return nil
	}
	if delay, asked := header.RetryAfter(response.Header); asked || status == http.StatusTooManyRequests {
		if limit := unescape(response.Header.Get("Sluice-Limit")); limit != "" && asked && outcome.ClassOf(err) == outcome.ClassUnavailable {
			return outcome.PauseLimit(err, limit, delay)
		}
		return outcome.RetryAfter(err, delay)
	}
	return err
}

// conclude gives the outcome that record names, with the body as its output.
func (b *Backend) conclude(ctx context.Context, task routing.Task, record outcome.Record, response *http.Response) (routing.Reply, error) {
	source, charset := text(response)
	if task.MaxOutput > 0 {
		source = io.LimitReader(source, int64(task.MaxOutput)+1)
	}
	body, err := io.ReadAll(source)
	if err != nil {
		return nil, b.lost(ctx, task, "the reply broke off", err)
	}
	if task.MaxOutput > 0 && len(body) > task.MaxOutput {
		return routing.Done{Outcome: workertext.TooMuch(task.MaxOutput)}, nil
	}
	if charset != "" && bytes.ContainsRune(body, utf8.RuneError) {
		return routing.Done{Outcome: outcome.Fail("the output cannot be stored: it is not valid " + charset + ", which its Content-Type says")}, nil
	}
	if document := workertext.Trim(body); len(document) > 0 && declaresJSON(response) && !json.Valid(document) {
		return nil, fmt.Errorf("the reply's Content-Type says JSON, and its body is not: %s", b.quote(task, string(document)))
	}
	o, err := workertext.Outcome(record, body)
	if err != nil {
		return nil, err
	}
	return routing.Done{Outcome: o}, nil
}

func declaresJSON(response *http.Response) bool {
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

// unescape decodes a reason that is percent-encoded, and leaves any other as it is.
func unescape(reason string) string {
	if decoded, err := url.PathUnescape(reason); err == nil && utf8.ValidString(decoded) {
		return decoded
	}
	return reason
}
