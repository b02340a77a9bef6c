package migrations

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// ErrIncompatible matches the errors from [Check] that are about the schema's
// version, as opposed to a database that cannot be reached.
var ErrIncompatible = errors.New("this build does not work on the database's schema")

type incompatibleError string

func (e incompatibleError) Error() string      { return string(e) }
func (incompatibleError) Is(target error) bool { return target == ErrIncompatible }

// unprepared leaves nothing on the session of a caller's pool, which may be behind a pooler.
const unprepared = pgx.QueryExecModeCacheDescribe

// Check returns nil if this build works on the database's schema, and otherwise
// an error that says what to run. A newer schema passes, as a rolling deploy
// needs, unless it declares that it has left this build behind.
//
// It needs only USAGE on the schema and EXECUTE on sluice.schema_version.
func Check(ctx context.Context, pool *pgxpool.Pool) error {
	var version, oldestBuild int64
	err := pool.QueryRow(ctx, `select version, oldest_build from sluice.schema_version()`, unprepared).Scan(&version, &oldestBuild)
	if sqlstate.Is(err, pgerrcode.InvalidSchemaName) || sqlstate.Is(err, pgerrcode.UndefinedFunction) {
		// Only the owner can read how far a half-made schema got.
		if version, err = current(ctx, pool); err != nil || version >= Latest() {
			return incompatibleError(fmt.Sprintf("database has no sluice.schema_version() and this build needs schema %d: run `migrate up`", Latest()))
		}
	}
	switch {
	case sqlstate.Is(err, pgerrcode.InsufficientPrivilege):
		return fmt.Errorf("reading the schema's version: %w; this role needs USAGE on the schema sluice and EXECUTE on sluice.schema_version()", err)
	case err != nil:
		return fmt.Errorf("reading the schema's version: %w", err)
	case version < Latest():
		return incompatibleError(fmt.Sprintf("database is at schema %d and this build needs %d: run `migrate up`", version, Latest()))
	case oldestBuild > Latest():
		return incompatibleError(fmt.Sprintf("database is at schema %d, which needs a build for schema %d or later, and this one is for %d: upgrade this program",
			version, oldestBuild, Latest()))
	}
	return nil
}

// A Version is one step of the schema.
type Version struct {
	Number int64 `json:"version"`

	// Name is empty for a version that a newer build applied.
	Name string `json:"name"`

	// AppliedAt is zero while the version is pending.
	AppliedAt time.Time `json:"applied_at,omitzero"`
}

// Status lists, in order, every version that this build or the database knows.
// It changes nothing, and does not wait for a migration that is running.
func Status(ctx context.Context, pool *pgxpool.Pool) ([]Version, error) {
	done, err := applied(ctx, pool)
	if err != nil {
		return nil, err
	}
	all := []Version{{Number: 1, Name: "river"}}
	for _, s := range sources() {
		all = append(all, Version{Number: s.Number, Name: s.Name})
	}
	for _, d := range done {
		if i := slices.IndexFunc(all, func(v Version) bool { return v.Number == d.Number }); i >= 0 {
			all[i].AppliedAt = d.AppliedAt
		} else {
			all = append(all, d)
		}
	}
	return all, nil
}

// current returns the database's version, which is 0 before the first.
func current(ctx context.Context, pool *pgxpool.Pool) (int64, error) {
	done, err := applied(ctx, pool)
	if len(done) == 0 {
		return 0, err
	}
	return done[len(done)-1].Number, nil
}

// applied reads the version records itself: goose would create their table.
func applied(ctx context.Context, pool *pgxpool.Pool) ([]Version, error) {
	rows, _ := pool.Query(ctx, `
		select version_id, '', tstamp at time zone (select reset_val from pg_settings where name = 'TimeZone')
		from sluice.goose_db_version where version_id > 0 order by version_id`, unprepared)
	done, err := pgx.CollectRows(rows, pgx.RowToStructByPos[Version])
	switch {
	case sqlstate.Is(err, pgerrcode.UndefinedTable):
		return nil, nil
	case sqlstate.Is(err, pgerrcode.InsufficientPrivilege):
		return nil, fmt.Errorf("reading the version records: %w; connect as the schema's owner", err)
	case err != nil:
		return nil, fmt.Errorf("reading the version records: %w", err)
	}
	return done, nil
}
