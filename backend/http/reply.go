package http

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice/backend/internal/said"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// glance is how much is read of a body that is no output. A shorter one leaves its connection fit for reuse.
const glance = 16 << 10

func (b *Backend) interpret(ctx context.Context, task routing.Task, response *http.Response) (routing.Reply, error) {
	status := response.StatusCode
	if word := response.Header.Get("Sluice-Outcome"); word != "" {
		record := outcome.Record{Kind: outcome.Kind(b.quote(task, word)), Reason: b.quote(task, unescape(response.Header.Get("Sluice-Reason")))}
		if _, err := record.Outcome(); err != nil {
			return nil, fmt.Errorf("the Sluice-Outcome header: %w", err)
		}
		return b.conclude(ctx, task, record, response)
	}
	if status/100 == 2 && b.mode == Sync {
		return b.conclude(ctx, task, outcome.Record{Kind: outcome.KindSuccess}, response)
	}

	// From here the status decides, even if the body breaks off.
	start, _ := io.ReadAll(io.LimitReader(response.Body, glance))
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
	if text := b.quote(task, string(start)); text != "" {
		account += ": " + text
	}
	if status >= 500 || status == http.StatusRequestTimeout || status == http.StatusTooEarly || status == http.StatusTooManyRequests {
		return nil, outcome.RetryAfter(errors.New(account), retryAfter(response.Header))
	}
	return routing.Done{Outcome: outcome.Fail(account)}, nil
}

// conclude gives the outcome that record names, with the body as its output.
func (b *Backend) conclude(ctx context.Context, task routing.Task, record outcome.Record, response *http.Response) (routing.Reply, error) {
	var source io.Reader = response.Body
	if task.MaxOutput > 0 {
		source = io.LimitReader(source, int64(task.MaxOutput)+1)
	}
	body, err := io.ReadAll(source)
	if err != nil {
		return nil, b.trouble(ctx, task, "the reply broke off", err)
	}
	if task.MaxOutput > 0 && len(body) > task.MaxOutput {
		return routing.Done{Outcome: said.TooMuch(task.MaxOutput)}, nil
	}
	if document := said.Trim(body); len(document) > 0 && declaresJSON(response.Header) && !json.Valid(document) {
		return nil, fmt.Errorf("the reply's Content-Type says JSON, and its body is not: %s", b.quote(task, string(document)))
	}
	o, err := said.Outcome(record, body)
	if err != nil {
		return nil, err
	}
	return routing.Done{Outcome: o}, nil
}

func declaresJSON(header http.Header) bool {
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	return mediaType == "application/json" || strings.HasSuffix(mediaType, "+json")
}

// unescape decodes a reason that is percent-encoded, and leaves any other as it is.
func unescape(reason string) string {
	if decoded, err := url.PathUnescape(reason); err == nil && utf8.ValidString(decoded) {
		return decoded
	}
	return reason
}

// retryAfter reads Retry-After as seconds or as a date. A date is measured from
// the reply's own Date, so that the two clocks need not agree.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
