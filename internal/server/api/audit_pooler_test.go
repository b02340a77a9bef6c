//go:build peers

package api_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestActsKeepTheirActorThroughPgBouncer(t *testing.T) {
	t.Parallel()
	config, err := pgxpool.ParseConfig(pgtest.Pooler(t, pgtest.URL(t)))
	must(t, err)
	config.ConnConfig.DefaultQueryExecMode = pgx.QueryExecModeExec
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	checkRoutesAreRecorded(t, siteOfNamedTokens(t, pool))
}
