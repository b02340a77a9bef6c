package jobs

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/storable"
)

// Key names a job by the key that it was enqueued with.
type Key struct {
	// Tenant defaults to "default".
	Tenant          string
	Capability, Key string
}

// SignalOption changes how a signal is sent.
type SignalOption func(*signalOptions)

type signalOptions struct{ id string }

// WithSignalID makes a repeat harmless: a job that has had a signal with this id gets no other, and the call
// reports true, even if the job has ended since. Give it the id of the webhook's delivery. An empty id is none.
func WithSignalID(id string) SignalOption { return func(o *signalOptions) { o.id = id } }

// Signal sends a job a named signal, with a payload that is encoded as JSON. The signal is kept until the
// job waits for it. Signal reports false if the job is final or unknown.
func (c *Client) Signal(ctx context.Context, id int64, name string, payload any, options ...SignalOption) (bool, error) {
	return byID(id).signal(name, payload, options, c.send(ctx))
}

// SignalTx is [Client.Signal] in tx. The job cannot move on until tx ends.
func (*Client) SignalTx(ctx context.Context, tx pgx.Tx, id int64, name string, payload any, options ...SignalOption) (bool, error) {
	return byID(id).signal(name, payload, options, sendInTx(ctx, tx))
}

// SignalSQLTx is [Client.SignalTx] in a transaction of database/sql.
func (*Client) SignalSQLTx(ctx context.Context, tx *sql.Tx, id int64, name string, payload any, options ...SignalOption) (bool, error) {
	return byID(id).signal(name, payload, options, sendInSQLTx(ctx, tx))
}

// SignalByKey is [Client.Signal] for the job that has a key.
func (c *Client) SignalByKey(ctx context.Context, key Key, name string, payload any, options ...SignalOption) (bool, error) {
	return byKey(key).signal(name, payload, options, c.send(ctx))
}

// SignalByKeyTx is [Client.SignalByKey] in tx. The job cannot move on until tx ends.
func (*Client) SignalByKeyTx(ctx context.Context, tx pgx.Tx, key Key, name string, payload any, options ...SignalOption) (bool, error) {
	return byKey(key).signal(name, payload, options, sendInTx(ctx, tx))
}

// SignalByKeySQLTx is [Client.SignalByKeyTx] in a transaction of database/sql.
func (*Client) SignalByKeySQLTx(ctx context.Context, tx *sql.Tx, key Key, name string, payload any, options ...SignalOption) (bool, error) {
	return byKey(key).signal(name, payload, options, sendInSQLTx(ctx, tx))
}

// GetByKey returns the job that has a key, or an error that matches [ErrNotFound].
func (c *Client) GetByKey(ctx context.Context, key Key) (Job, error) {
	if key.Capability == "" || key.Key == "" {
		return Job{}, invalidError{errors.New("get by key: the capability or the key is empty: give both")}
	}
	tenant := cmp.Or(key.Tenant, "default")
	found, err := c.List(ctx, Filter{Tenant: tenant, Capability: key.Capability, Key: key.Key, Limit: 1})
	if err != nil {
		return Job{}, err
	} else if len(found) == 0 {
		return Job{}, fmt.Errorf("key %.200q of capability %q and tenant %q: %w", key.Key, key.Capability, tenant, ErrNotFound)
	}
	return c.Get(ctx, found[0].ID)
}

// A recipient is a statement that signals a job, with the arguments that follow the name, payload and id.
type recipient struct {
	sql  string
	args []any
	err  error
}

func byID(id int64) recipient {
	return recipient{sql: `select sluice.signal($4, $1, nullif($2::text, 'null')::jsonb, nullif($3, ''))`, args: []any{id}}
}

func byKey(k Key) recipient {
	return recipient{
		sql:  `select sluice.signal_by_key($4, $5, $1, nullif($2::text, 'null')::jsonb, nullif($6, ''), nullif($3, ''))`,
		args: []any{k.Capability, k.Key, k.Tenant},
		err:  cmp.Or(storable.Text("capability", k.Capability), storable.Text("key", k.Key), storable.Text("tenant", k.Tenant)),
	}
}

type signaller func(sent *bool, sql string, args ...any) error

func (c *Client) send(ctx context.Context) signaller {
	return func(sent *bool, sql string, args ...any) error { return c.pool.QueryRow(ctx, sql, args...).Scan(sent) }
}

func sendInTx(ctx context.Context, tx pgx.Tx) signaller {
	return func(sent *bool, sql string, args ...any) error {
		return connect.On(tx).QueryRow(ctx, sql, args...).Scan(sent)
	}
}

func sendInSQLTx(ctx context.Context, tx *sql.Tx) signaller {
	return func(sent *bool, sql string, args ...any) error { return connect.ScanSQL(ctx, tx, sent, sql, args...) }
}

func (r recipient) signal(name string, payload any, options []SignalOption, send signaller) (sent bool, err error) {
	var o signalOptions
	for _, option := range options {
		option(&o)
	}
	if err := cmp.Or(r.err, storable.Text("name", name), storable.Text("signal_id", o.id)); err != nil {
		return false, invalidError{fmt.Errorf("signal: %w", err)}
	}
	encoded, err := storable.Marshal(payload)
	if err != nil {
		return false, invalidError{fmt.Errorf("signal: payload %w", err)}
	}
	err = send(&sent, r.sql, append([]any{name, string(encoded), o.id}, r.args...)...)
	return sent, explain("signal", err)
}
