package connect_test

import (
	"context"
	"errors"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// A veiledTx is an application's wrapper, which shows no connection, and gives no rows with an error.
type veiledTx struct{ pgx.Tx }

func (veiledTx) Conn() *pgx.Conn { return nil }

func (tx veiledTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	rows, err := tx.Tx.Query(ctx, sql, args...)
	if err != nil {
		return nil, err
	}
	return rows, nil
}

func TestTransactionNeedNotShowItsConnection(t *testing.T) {
	t.Parallel()
	tx, err := pgtest.Pool(t).Begin(t.Context())
	must(t, err)
	defer tx.Rollback(t.Context())
	conn := connect.On(veiledTx{tx})
	_, err = conn.Exec(t.Context(), `select sluice.enqueue('work')`)
	must(t, err)
	var jobs int
	must(t, conn.QueryRow(t.Context(), `select count(*) from sluice.jobs`).Scan(&jobs))
	if jobs != 1 {
		t.Errorf("there are %d jobs", jobs)
	}

	must(t, tx.Rollback(t.Context()))
	if err := conn.QueryRow(t.Context(), `select 1`).Scan(&jobs); !errors.Is(err, pgx.ErrTxClosed) {
		t.Errorf("after the rollback, got %v", err)
	}
}
