package operations_test

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// inEachTx commits one call in a transaction of pgx and one in a transaction of database/sql.
// The application's own statements that follow must meet the encoding that they had.
func (d *db) inEachTx(onPgx func(pgx.Tx) error, onSQL func(*sql.Tx) error) error {
	ctx := context.Background()
	var before, after string
	if onPgx != nil {
		if err := pgx.BeginFunc(ctx, d.pool, func(tx pgx.Tx) error {
			return errors.Join(tx.QueryRow(ctx, `show client_encoding`).Scan(&before), onPgx(tx), tx.QueryRow(ctx, `show client_encoding`).Scan(&after))
		}); err != nil || before != after {
			return errors.Join(err, errors.New("pgx's transaction went from "+before+" to "+after))
		}
	}
	if onSQL == nil {
		return nil
	}
	std := stdlib.OpenDBFromPool(d.pool)
	defer std.Close()
	tx, err := std.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	err = errors.Join(tx.QueryRow(`show client_encoding`).Scan(&before), onSQL(tx), tx.QueryRow(`show client_encoding`).Scan(&after), tx.Commit())
	if err != nil || before != after {
		return errors.Join(err, errors.New("database/sql's transaction went from "+before+" to "+after))
	}
	return nil
}

func TestGoClientsStoreTextRightThroughAPoolThatIsNotUTF8(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ database, client string }{
		"the role's default":     {"UTF8", "LATIN1"},
		"the database's default": {"LATIN1", "LATIN1"},
		"no conversion":          {"LATIN1", "SQL_ASCII"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const text, quoted = "café", `"café"`
			ctx, made := t.Context(), encoded(t, c.database)
			must(t, migrations.Up(ctx, made.pool))
			d, witness := made.withSetting("client_encoding", c.client), made.withSetting("client_encoding", "UTF8")
			second := func(_ any, err error) error { return err }

			r := jobs.Request{Capability: "idle", Input: text, GroupKey: text}
			id := d.add(r)
			must(t, second(d.EnqueueMany(ctx, []jobs.Request{r, r})))
			must(t, d.inEachTx(
				func(tx pgx.Tx) error { return second(d.EnqueueTx(ctx, tx, r)) },
				func(tx *sql.Tx) error { return second(d.EnqueueSQLTx(ctx, tx, r)) }))
			want(t, "jobs stored right", query[int](witness, `select count(*) from sluice.jobs where input = $1::text::jsonb and group_key = $2`, quoted, text), 5)

			read, err := d.Get(ctx, id)
			must(t, err)
			want(t, "the input read back", string(read.Input), quoted)
			listed, err := d.List(ctx, jobs.Filter{GroupKey: text})
			must(t, err)
			want(t, "jobs listed", len(listed), 5)
			progress, err := flow.NewClient(d.pool).Progress(ctx, text, "")
			must(t, err)
			want(t, "jobs in the group", progress.Jobs, 5)

			must(t, second(d.Signal(ctx, id, "a", text)))
			must(t, d.inEachTx(
				func(tx pgx.Tx) error { return second(d.SignalTx(ctx, tx, id, "b", text)) },
				func(tx *sql.Tx) error { return second(d.SignalSQLTx(ctx, tx, id, "c", text)) }))
			want(t, "signals stored right", query[int](witness, `select count(*) from sluice.sent_signal where payload = $1::text::jsonb`, quoted), 3)

			schedules, s := schedule.NewClient(d.pool), schedule.Schedule{Name: "a", Capability: "idle", Every: time.Hour, Input: text}
			must(t, schedules.Put(ctx, s))
			s.Name = "b"
			must(t, d.inEachTx(func(tx pgx.Tx) error { return schedules.PutTx(ctx, tx, s) }, nil))
			want(t, "schedules stored right", query[int](witness, `select count(*) from sluice.schedules where input = $1::text::jsonb`, quoted), 2)

			d.serve(worker("pgx", func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
				return outcome.Success{}, d.inEachTx(func(tx pgx.Tx) error { return job.CompleteTx(ctx, tx, text) }, nil)
			}), worker("sql", func(ctx context.Context, _ routing.Task) (outcome.Outcome, error) {
				return outcome.Success{}, d.inEachTx(nil, func(tx *sql.Tx) error { return job.CompleteSQLTx(ctx, tx, text) })
			}))
			for _, capability := range []string{"pgx", "sql"} {
				want(t, "the output through "+capability, string(witness.reach(d.add(jobs.Request{Capability: capability}), jobs.Succeeded).Output), quoted)
			}

			_, err = d.Enqueue(ctx, jobs.Request{Capability: "idle", Input: json.RawMessage(`"Łódź"`)})
			want(t, "text beyond LATIN1 is refused", errors.Is(err, jobs.ErrInvalid), c.database == "LATIN1")
		})
	}
}
