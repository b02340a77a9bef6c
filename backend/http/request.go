package http

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/routing"
)

func (b *Backend) request(ctx context.Context, task routing.Task) (*http.Request, error) {
	body := task.Input
	if len(body) == 0 {
		body = []byte("null")
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, b.target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	// The transport would silently repeat a request that has an idempotency key,
	// once for every idle connection. Each sending must be an attempt in the history.
	request.GetBody = nil

	header := b.header.Clone()
	request.Header = header
	if host := header.Get("Host"); host != "" {
		request.Host = host
	}
	if user := b.target.User; user != nil && header.Get("Authorization") == "" {
		password, _ := user.Password()
		request.SetBasicAuth(user.Username(), password)
	}
	header.Set("Idempotency-Key", task.IdempotencyKey)
	header.Set("Sluice-Job-Id", strconv.FormatInt(task.JobID, 10))
	header.Set("Sluice-Attempt", strconv.Itoa(task.Attempt))
	header.Set("Sluice-Capability", escape(task.Capability))
	header.Set("Sluice-Tenant", escape(task.Tenant))
	header.Set("Sluice-Deadline", task.Deadline.UTC().Format("2006-01-02T15:04:05.000Z"))
	if task.TraceParent != "" {
		header.Set("Traceparent", task.TraceParent)
	}
	if b.mode == Async {
		header.Set("Sluice-Callback-Url", task.CallbackURL)
		header.Set("Sluice-Callback-Token", task.CallbackToken)
	}
	if b.signingKey != nil {
		sign(header, b.signingKey, task.IdempotencyKey, body)
	}
	return request, nil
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
func sign(header http.Header, key []byte, id string, body []byte) {
	timestamp := strconv.FormatInt(time.Now().Unix(), 10)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(id + "." + timestamp + "."))
	mac.Write(body)
	header.Set("Webhook-Id", id)
	header.Set("Webhook-Timestamp", timestamp)
	header.Set("Webhook-Signature", "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)))
}
