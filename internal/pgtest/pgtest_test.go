package pgtest_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/pgtest"
)

func TestEachTestGetsItsOwnMigratedDatabase(t *testing.T) {
	t.Parallel()
	for range 2 {
		if _, err := pgtest.Pool(t).Exec(t.Context(), `create table mine as select * from sluice.river_job`); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDatabaseIsDroppedWhenItsTestEnds(t *testing.T) {
	t.Parallel()
	var url string
	t.Run("owner", func(t *testing.T) { url = pgtest.Empty(t) })
	if conn, err := pgx.Connect(t.Context(), url); err == nil {
		conn.Close(t.Context())
		t.Fatal("the database is still there")
	}
}
