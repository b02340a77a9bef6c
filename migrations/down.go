package migrations

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// ErrHasJobs is the reason that [Down] gives for refusing a database in use.
var ErrHasJobs = errors.New("the database holds jobs or schedules, which going down may destroy")

// DownOptions are the choices of [Down].
type DownOptions struct {
	// To is the version to end at. The default, 0, leaves only the empty
	// schema and its version table.
	To int64

	// DestroyJobs lets Down go on when there are jobs or schedules.
	DestroyJobs bool
}

// Down undoes the versions above opts.To, newest first, with the same locks
// as [Up]. While the database holds a job or a schedule it changes nothing and
// returns [ErrHasJobs], unless opts.DestroyJobs is set.
func Down(ctx context.Context, pool *pgxpool.Pool, opts DownOptions) error {
	if opts.To < 0 {
		return fmt.Errorf("there is no schema %d: the lowest is 0", opts.To)
	}
	return exclusively(ctx, pool, func(pool *pgxpool.Pool) error {
		version, err := current(ctx, pool)
		switch {
		case err != nil || version <= opts.To:
			return err
		case version > Latest():
			return fmt.Errorf("database is at schema %d and this build knows only up to %d: go down with the build that went up", version, Latest())
		}
		guard := refuseJobs
		if opts.DestroyJobs {
			guard = nil
		}
		provider, err := newProvider(pool, sources(), guard)
		if err != nil {
			return err
		}
		defer provider.Close()
		if _, err = provider.DownTo(ctx, opts.To); errors.Is(err, ErrHasJobs) {
			return ErrHasJobs
		}
		return explain(err)
	})
}

// refuseJobs looks under a lock that tx keeps, so that no job can commit
// between the look and the drop. Locking the view of schedules locks its tables.
// Early versions lack some of these.
func refuseJobs(ctx context.Context, tx *sql.Tx) error {
	const look = `do $$
declare
    relation regclass;
    in_use   boolean;
begin
    for relation in select to_regclass('sluice.' || name) from unnest('{job,schedules,quartz_job_detail}'::text[]) name loop
        continue when relation is null;
        execute format('lock table %s in share mode', relation);
        execute format('select exists (select from %s)', relation) into in_use;
        if in_use then
            raise object_in_use;
        end if;
    end loop;
end $$`
	_, err := tx.ExecContext(ctx, look)
	if sqlstate.Is(err, pgerrcode.ObjectInUse) {
		return ErrHasJobs
	}
	return err
}
