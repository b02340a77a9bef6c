package http

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/backend/internal/header"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/routing"
)

func (b *Backend) request(ctx context.Context, task routing.Task) (*http.Request, error) {
	body := task.Input
	if len(body) == 0 {
		body = []byte("null")
	}
	request, err := newPost(ctx, b.target.String(), body)
	if err != nil {
		return nil, err
	}
	request.Header = b.header.Clone()
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if user := b.target.User; user != nil && request.Header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	describe(request.Header, task)
	if b.mode == Async {
		request.Header.Set("Sluice-Callback-Url", task.CallbackURL)
		request.Header.Set("Sluice-Callback-Token", task.CallbackToken)
	}
	if b.signingKey != nil {
		sign(request.Header, b.signingKey, task.IdempotencyKey, body)
	}
	return request, nil
}

// longestCheckpoint leaves room in the 8 kB that common servers allow for all headers.
const longestCheckpoint = 2000

// describe adds the headers that say which job and attempt this is.
func describe(h http.Header, task routing.Task) {
	h.Set("Idempotency-Key", task.IdempotencyKey)
	h.Set("Sluice-Job-Key", task.JobKey)
	h.Set("Sluice-Job-Id", strconv.FormatInt(task.JobID, 10))
	h.Set("Sluice-Attempt", strconv.Itoa(task.Attempt))
	h.Set("Sluice-Capability", escape(task.Capability))
	h.Set("Sluice-Tenant", escape(task.Tenant))
	h.Set("Sluice-Run-At", workertext.Time(task.RunAt))
	h.Set("Sluice-Deadline", workertext.Time(task.Deadline))
	if task.AttemptToken != "" {
		h.Set("Sluice-Attempt-Token", task.AttemptToken)
	}
	if task.AttemptURL != "" {
		h.Set("Sluice-Attempt-Url", task.AttemptURL)
	}
	if task.Checkpoint != nil {
		h.Set("Sluice-Checkpoint", workertext.Checkpoint(task.Checkpoint, longestCheckpoint))
	}
	if task.Schedule != "" {
		h.Set("Sluice-Schedule", escape(task.Schedule))
	}
	if task.TraceParent != "" {
		h.Set("Traceparent", task.TraceParent)
		// A trace's state is not worth a request that cannot be sent.
		if task.TraceState != "" && header.Sendable(task.TraceState) {
			h.Set("Tracestate", task.TraceState)
		}
	}
}

// escape percent-encodes the bytes of a name that a header would lose or a URL
// decoder would change. A plain name is sent as it is.
func escape(name string) string {
	var escaped strings.Builder
	for i, c := range []byte(name) {
		outerSpace := c == ' ' && (i == 0 || i == len(name)-1)
		if c < ' ' || c > '~' || c == '%' || c == '+' || outerSpace {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}
	return escaped.String()
}

// sign adds the headers of the Standard Webhooks specification.
func sign(h http.Header, key []byte, id string, body []byte) {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	h.Set("Webhook-Id", id)
	h.Set("Webhook-Timestamp", timestamp)
	h.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
