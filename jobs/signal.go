package jobs

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/storable"
)

const signalSQL = `select sluice.signal($1, $2, nullif($3::text, 'null')::jsonb)`

// Signal sends a job a named signal, with a payload that is encoded as JSON. The signal is kept until the
// job waits for it. Signal reports false if the job is final or unknown.
func (c *Client) Signal(ctx context.Context, id int64, name string, payload any) (bool, error) {
	return signal(name, payload, func(sent *bool, encoded string) error {
		return c.pool.QueryRow(ctx, signalSQL, id, name, encoded).Scan(sent)
	})
}

// SignalTx is [Client.Signal] in tx. The job cannot move on until tx ends.
func (*Client) SignalTx(ctx context.Context, tx pgx.Tx, id int64, name string, payload any) (bool, error) {
	return signal(name, payload, func(sent *bool, encoded string) error {
		return connect.On(tx).QueryRow(ctx, signalSQL, id, name, encoded).Scan(sent)
	})
}

// SignalSQLTx is [Client.SignalTx] in a transaction of database/sql.
func (*Client) SignalSQLTx(ctx context.Context, tx *sql.Tx, id int64, name string, payload any) (bool, error) {
	return signal(name, payload, func(sent *bool, encoded string) error {
		return connect.ScanSQL(ctx, tx, sent, signalSQL, id, name, encoded)
	})
}

func signal(name string, payload any, send func(sent *bool, encoded string) error) (sent bool, err error) {
	if err := storable.Text("name", name); err != nil {
		return false, invalidError{fmt.Errorf("signal: %w", err)}
	}
	encoded, err := storable.Marshal(payload)
	if err != nil {
		return false, invalidError{fmt.Errorf("signal: payload %w", err)}
	}
	err = send(&sent, string(encoded))
	return sent, explain("signal", err)
}
