package jobs

import (
	"bytes"
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/routing"
)

// Request asks for a job. Only Capability is required.
type Request struct {
	// Capability names the kind of work.
	Capability string `json:"capability"`
	// Input is encoded as JSON, of at most 1 MiB by default. Pass ready JSON as a [json.RawMessage]. Default: {}.
	Input any `json:"input,omitempty"`
	// Tenant is whom the work is for. Default: "default".
	Tenant string `json:"tenant,omitempty"`
	// Key makes the request idempotent: while a job of this tenant and capability
	// with this key is retained, its id is returned and nothing is added.
	Key string `json:"key,omitempty"`
	// RunAt is the earliest time to start. Default: now.
	RunAt time.Time `json:"run_at,omitzero"`
	// Priority is from 1, which goes first, to 4. Default: 2.
	Priority int `json:"priority,omitempty"`
	// GroupKey ties jobs and schedules to one case, to be watched or cancelled together.
	GroupKey string `json:"group_key,omitempty"`
	// OrderKey has the tenant's jobs with this key run one at a time, in order of enqueue.
	OrderKey string `json:"order_key,omitempty"`
	// After are the jobs that must succeed first.
	After []int64 `json:"after,omitempty"`
}

// Enqueue adds a job and returns its id. The job continues the trace of ctx.
func (c *Client) Enqueue(ctx context.Context, r Request) (int64, error) {
	return only(enqueue(ctx, onPgx(c.pool), []Request{r}))
}

// EnqueueTx is [Client.Enqueue] in tx.
func (*Client) EnqueueTx(ctx context.Context, tx pgx.Tx, r Request) (int64, error) {
	return only(enqueue(ctx, onPgx(tx), []Request{r}))
}

// EnqueueSQLTx is [Client.Enqueue] in a transaction of database/sql.
func (*Client) EnqueueSQLTx(ctx context.Context, tx *sql.Tx, r Request) (int64, error) {
	return only(enqueue(ctx, onSQL(tx), []Request{r}))
}

// EnqueueMany adds all of the jobs or none, and returns their ids in the same order.
func (c *Client) EnqueueMany(ctx context.Context, rs []Request) ([]int64, error) {
	var ids []int64
	err := pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) (err error) {
		ids, err = enqueue(ctx, onPgx(tx), rs)
		return err
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// EnqueueManyTx is [Client.EnqueueMany] in tx.
func (*Client) EnqueueManyTx(ctx context.Context, tx pgx.Tx, rs []Request) ([]int64, error) {
	return enqueue(ctx, onPgx(tx), rs)
}

// EnqueueManySQLTx is [Client.EnqueueMany] in a transaction of database/sql.
func (*Client) EnqueueManySQLTx(ctx context.Context, tx *sql.Tx, rs []Request) ([]int64, error) {
	return enqueue(ctx, onSQL(tx), rs)
}

func only(ids []int64, err error) (int64, error) {
	if err != nil {
		return 0, err
	}
	return ids[0], nil
}

// Both arguments and the answer are text, which every driver and pooler passes alike.
const enqueueSQL = `
	select json_agg(sluice.enqueue(
		r ->> 'capability', r -> 'input', r ->> 'tenant', r ->> 'key', (r ->> 'run_at')::timestamptz, (r -> 'priority')::integer,
		r ->> 'group_key', r ->> 'order_key', translate(r ->> 'after', '[]', '{}')::bigint[]))::text
	from jsonb_array_elements($1::text::jsonb) r
	where (select set_config('sluice.traceparent', $2::text, true)) is not null`

// sender runs enqueueSQL.
type sender func(ctx context.Context, requests, traceparent string) (ids string, err error)

func onPgx(q querier) sender {
	return func(ctx context.Context, requests, traceparent string) (ids string, err error) {
		err = q.QueryRow(ctx, enqueueSQL, requests, traceparent).Scan(&ids)
		return ids, err
	}
}

func onSQL(tx *sql.Tx) sender {
	return func(ctx context.Context, requests, traceparent string) (ids string, err error) {
		err = tx.QueryRowContext(ctx, enqueueSQL, requests, traceparent).Scan(&ids)
		return ids, err
	}
}

// enqueue checks every request before it sends any, so that a mistake that shows in Go leaves the transaction usable.
func enqueue(ctx context.Context, send sender, rs []Request) ([]int64, error) {
	encoded := make([][]byte, len(rs))
	for i, r := range rs {
		var err error
		if encoded[i], err = r.encode(); err != nil && len(rs) > 1 {
			return nil, invalidError{fmt.Errorf("enqueue: request %d: %w", i, err)}
		} else if err != nil {
			return nil, invalidError{fmt.Errorf("enqueue: %w", err)}
		}
	}
	var traceparent string
	if sc := trace.SpanContextFromContext(ctx); sc.IsValid() {
		traceparent = "00-" + sc.TraceID().String() + "-" + sc.SpanID().String() + "-" + sc.TraceFlags().String()
	}

	const pageRequests, pageBytes = 1000, 4 << 20
	ids := make([]int64, 0, len(rs))
	for len(encoded) > 0 {
		n := 0
		for size := 0; n < min(len(encoded), pageRequests) && size < pageBytes; n++ {
			size += len(encoded[n])
		}
		var page []int64
		answer, err := send(ctx, "["+string(bytes.Join(encoded[:n], []byte{','}))+"]", traceparent)
		if err == nil {
			err = json.Unmarshal([]byte(answer), &page)
		}
		if err != nil {
			return nil, explain("enqueue", blameInput(err))
		}
		ids, encoded = append(ids, page...), encoded[n:]
	}
	return ids, nil
}

// blameInput names the argument in PostgreSQL's refusals of valid JSON: a number out of its range, or half a surrogate pair.
func blameInput(err error) error {
	if state := sqlState(err); state == "22003" || state == "22P02" {
		return fmt.Errorf("input cannot be stored as jsonb: %w", err)
	}
	return err
}

func (r Request) encode() ([]byte, error) {
	if err := routing.ValidateName("capability", r.Capability); err != nil {
		return nil, err
	}
	for _, field := range [][2]string{{"tenant", r.Tenant}, {"key", r.Key}, {"group_key", r.GroupKey}, {"order_key", r.OrderKey}} {
		if !utf8.ValidString(field[1]) || strings.ContainsRune(field[1], 0) {
			return nil, fmt.Errorf("%s %.40q is not text: use UTF-8 without NUL", field[0], field[1])
		}
	}
	if r.Priority < 0 || r.Priority > 4 {
		return nil, fmt.Errorf("priority is %d: use 1 (first) to 4", r.Priority)
	}
	// JSON has no place for the seconds that some zones' offsets have.
	r.RunAt = r.RunAt.UTC()
	if year := r.RunAt.Year(); year < 1 || year > 9999 {
		return nil, fmt.Errorf("run_at is in the year %d: use a time in the years 1 to 9999", year)
	}
	if raw, ok := r.Input.(json.RawMessage); ok && len(raw) == 0 {
		r.Input = nil
	}
	encoded, err := json.Marshal(r)
	switch {
	case err != nil:
		return nil, fmt.Errorf("input cannot be encoded as JSON: %w", err)
	case !utf8.Valid(encoded):
		return nil, errors.New("input is not valid UTF-8")
	case bytes.Contains(bytes.ReplaceAll(encoded, []byte(`\\`), nil), []byte(`\u0000`)):
		return nil, errors.New("input holds a NUL character, which PostgreSQL does not allow in JSON: encode such text, as base64 for example")
	}
	return encoded, nil
}
