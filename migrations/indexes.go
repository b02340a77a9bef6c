package migrations

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// buildIndexes builds the indexes that a version left out because their table was large. It holds up no job.
func buildIndexes(ctx context.Context, pool *pgxpool.Pool) error {
	const ownsView = `select exists (select from pg_class c where c.oid = to_regclass('sluice.missing_index') and pg_has_role(c.relowner, 'usage'))`
	var owner bool
	if err := pool.QueryRow(ctx, ownsView).Scan(&owner); err != nil || !owner {
		return err
	}
	// A build that was cut off has left an invalid index.
	rows, _ := pool.Query(ctx, `
		select unnest(array[format('drop index concurrently if exists sluice.%I', name), format('create index concurrently %I %s', name, definition)])
		from sluice.missing_index`)
	statements, err := pgx.CollectRows(rows, pgx.RowTo[string])
	if err != nil {
		return err
	}
	for _, statement := range statements {
		if _, err := pool.Exec(ctx, statement); err != nil {
			return fmt.Errorf("the schema is current, but an index for searches is missing: run this again to build it: %w", err)
		}
	}
	return nil
}
