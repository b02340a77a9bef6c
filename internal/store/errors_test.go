package store

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/pgtest"
)

func TestRefusedConnectionIsTransientAndARefusedStatementIsNot(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	if _, err := pool.Exec(t.Context(), `select from nowhere`); Transient(err) {
		t.Errorf("%v is transient", err)
	}
	config := pool.Config().ConnConfig
	config.Database = "being_restored"
	if _, err := pgx.ConnectConfig(t.Context(), config); sqlState(err) != "3D000" || !Transient(err) {
		t.Errorf("%v is not transient", err)
	}
}
