package store

import (
	"context"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
)

// UpgradeAnnounced reports whether a migration that leaves builds behind is under way. It waits for no lock.
// The one that it tries is taken in migrations/make_way.sql.
func UpgradeAnnounced(ctx context.Context, pool *pgxpool.Pool) (announced bool, err error) {
	err = connect.To(pool).QueryRow(ctx, `select not pg_try_advisory_xact_lock_shared(1397511499, 0)`).Scan(&announced)
	return announced, err
}
