// Package doctor looks a database over, and names each problem with its cure.
// It changes nothing, and needs no more than the operator's profile.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/migrations"
)

const (
	// checkTimeout bounds a check, which may read a whole backlog.
	checkTimeout = 30 * time.Second
	// leastStall is how long something must have stood still to be called stuck, however short the patience.
	leastStall = 5 * time.Second
	// mostFindings is how many of a check's findings are spelt out.
	mostFindings = 20
)

// Finding is one problem.
type Finding struct {
	// Urgent says that it needs action now. Any other can wait, or may pass by itself.
	Urgent  bool   `json:"urgent"`
	Problem string `json:"problem"`
	Cure    string `json:"cure"`
}

// Check is what one look found, with the urgent first.
type Check struct {
	Name     string    `json:"name"`
	Findings []Finding `json:"findings"`
}

// Report is every check that could be made.
type Report struct {
	// Urgent says that some finding is.
	Urgent bool    `json:"urgent"`
	Checks []Check `json:"checks"`
}

// Doctor examines one database.
type Doctor struct {
	Pool *pgxpool.Pool
	// Pooler and ListenURL are as the nodes have them.
	Pooler    bool
	ListenURL string
	// Patience is how long a worker may be away or down, a schedule overdue or a transaction open.
	Patience time.Duration
}

type look func(context.Context) ([]Finding, error)

// Examine makes every check. One that cannot be made is an urgent finding,
// and on a schema that this build cannot use, it stops after the first.
func (d Doctor) Examine(ctx context.Context) Report {
	var r Report
	if r.add(ctx, "schema", d.schema); r.Urgent {
		return r
	}
	r.add(ctx, "writes", d.writes)
	r.add(ctx, "nodes", d.nodes)
	r.add(ctx, "workers", d.workers)
	r.add(ctx, "unserved", d.unserved)
	r.add(ctx, "limits", d.limits)
	r.add(ctx, "stuck", d.stuck)
	r.add(ctx, "configuration", d.configuration)
	r.add(ctx, "notifications", d.notifications)
	r.add(ctx, "snapshots", d.snapshots)
	r.add(ctx, "bloat", d.bloat)
	r.add(ctx, "schedules", d.schedules)
	r.add(ctx, "paused", d.paused)
	return r
}

func (r *Report) add(ctx context.Context, name string, look look) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	found, err := look(ctx)
	if err != nil {
		found = append(found, unchecked(err))
	}
	sorted := []Finding{}
	for _, urgent := range []bool{true, false} {
		sorted = append(sorted, slices.DeleteFunc(slices.Clone(found), func(f Finding) bool { return f.Urgent != urgent })...)
	}
	if rest := len(sorted) - mostFindings; rest > 1 {
		sorted = append(sorted[:mostFindings], Finding{
			Urgent: sorted[mostFindings].Urgent, Problem: fmt.Sprintf("there are %d more", rest), Cure: "cure those above, and run this again",
		})
	}
	r.Urgent = r.Urgent || len(sorted) > 0 && sorted[0].Urgent
	r.Checks = append(r.Checks, Check{name, sorted})
}

func unchecked(err error) Finding {
	f := Finding{Urgent: true, Problem: "it could not be checked: " + err.Error(), Cure: "look in pg_stat_activity for a lock or a heavy load, and run this again"}
	if sqlstate.Is(err, pgerrcode.InsufficientPrivilege) {
		f.Cure = "have the owner run `call sluice.grant_profile('operator', ROLE)` for this role"
	}
	return f
}

// each makes a finding of each row of a query, whose columns have the names of Row's fields.
func each[Row any](ctx context.Context, pool *pgxpool.Pool, judge func(Row) Finding, sql string, args ...any) ([]Finding, error) {
	rows, _ := connect.To(pool).Query(ctx, sql, args...)
	return pgx.CollectRows(rows, func(r pgx.CollectableRow) (Finding, error) {
		row, err := pgx.RowToStructByName[Row](r)
		return judge(row), err
	})
}

func (d Doctor) schema(ctx context.Context) ([]Finding, error) {
	incompatible := migrations.Check(ctx, d.Pool)
	if incompatible != nil && !errors.Is(incompatible, migrations.ErrIncompatible) {
		return nil, incompatible
	}
	// A schema that is too old to say counts as version 0.
	var version int64
	err := connect.To(d.Pool).QueryRow(ctx, `select version from sluice.schema_version()`).Scan(&version)
	cure := "run `migrate up` as the schema's owner"
	if version > migrations.Latest() {
		cure = "deploy the build that migrated the database"
	}
	switch {
	case incompatible != nil:
		return []Finding{{true, incompatible.Error(), cure}}, nil
	case version > migrations.Latest():
		return []Finding{{false, fmt.Sprintf("database is at schema %d and this build, which still works on it, is for %d", version, migrations.Latest()), cure}}, nil
	case err != nil:
		return nil, err
	}
	return each(ctx, d.Pool, func(index struct{ Name string }) Finding {
		return Finding{false, fmt.Sprintf("the index %s is missing, so searches among open jobs are slow", index.Name), cure}
	}, `select name from sluice.missing_index`)
}

// count writes a number with its noun.
func count(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func rounded(d time.Duration) time.Duration { return cmp.Or(d.Round(time.Second), time.Second) }
