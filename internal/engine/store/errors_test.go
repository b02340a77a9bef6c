package store

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestRefusedConnectionIsTransientAndARefusedStatementIsNot(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	if _, err := pool.Exec(t.Context(), `select from nowhere`); Transient(err) {
		t.Errorf("%v is transient", err)
	}
	var n int
	if err := pool.QueryRow(t.Context(), `select 'seven'`).Scan(&n); err == nil || Transient(err) {
		t.Errorf("a reply that cannot be read gave %v, which is transient", err)
	}
	if _, err := pool.Exec(t.Context(), `select pg_terminate_backend(pg_backend_pid())`); !Transient(err) {
		t.Errorf("%v is not transient", err)
	}
	config := pool.Config().ConnConfig
	config.Database = "being_restored"
	if _, err := pgx.ConnectConfig(t.Context(), config); sqlstate.Of(err) != "3D000" || !Transient(err) {
		t.Errorf("%v is not transient", err)
	}
}

func TestSilentCallAtStartUpIsGivenUpAfterThreeTries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tries := 0
		err := Patiently(t.Context(), func(ctx context.Context) error {
			tries++
			<-ctx.Done()
			return ctx.Err()
		})
		if tries != 3 || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("%d tries gave %v", tries, err)
		}
	})
}
