// Package sift finds jobs in the view sluice.jobs, newest first, and reads little more than those that match.
//
// A [Query] has two kinds of condition. Those that an index serves pick the candidates. The others, such as
// a text, must be tried on each candidate, so a caller takes the candidates a bounded number at a time.
package sift

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
)

// DB is a transaction or a connection.
type DB interface {
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
}

// Fields are what every kind of listing can ask for. A zero field matches every job.
type Fields struct {
	State                                       string
	Capability, Tenant, Worker, Group, Schedule string
	Tags                                        map[string]string
	ParentID                                    int64
	Since, Until                                time.Time
}

// A Query is conditions on v, a row of sluice.jobs. They name their arguments, like @tenant.
type Query struct {
	// The indexes of the ordered give their jobs newest first, or have few for each value. Those of the scattered do neither.
	ordered, scattered, tried []string
	// drawn selects the candidates from another table, if it is not empty.
	drawn string
	args  pgx.NamedArgs
}

// New returns the query for f.
func New(f Fields) *Query {
	tags, _ := json.Marshal(f.Tags) // Texts cannot fail.
	q := &Query{args: pgx.NamedArgs{
		"state": f.State, "capability": f.Capability, "tenant": f.Tenant, "worker": f.Worker, "group": f.Group, "schedule": f.Schedule,
		"tags": string(tags), "parent": f.ParentID, "since": f.Since, "until": f.Until,
	}}
	when := func(given bool, kind *[]string, condition string) {
		if given {
			*kind = append(*kind, condition)
		}
	}
	// The column state has no index, so a state is asked for in the terms of those that have.
	final := f.State == "succeeded" || f.State == "faulted" || f.State == "cancelled"
	when(final, &q.ordered, `v.final_state = @state`)
	when(!final && f.State != "", &q.ordered, `v.state = @state and v.finished_at is null`)
	// The second part always holds. It names the two indexes that have all live jobs between them.
	when(f.Capability != "", &q.ordered, `v.capability = @capability and (v.finished_at is null or v.final_state is not null)`)
	when(f.Tenant != "", &q.ordered, `v.tenant = @tenant`)
	when(f.Group != "", &q.ordered, `v.group_key = @group`)
	when(f.Schedule != "", &q.ordered, `v.schedule = @schedule`)
	when(f.ParentID != 0, &q.ordered, `v.id = any(array(select c.child from sluice.own_child c where c.parent = @parent::bigint))`)
	when(len(f.Tags) > 0, &q.scattered, `v.tags @> @tags::text::jsonb`)
	when(!f.Since.IsZero(), &q.scattered, `v.created_at >= @since::timestamptz`)
	when(!f.Until.IsZero(), &q.scattered, `v.created_at < @until::timestamptz`)
	when(f.Worker != "", &q.tried, `v.worker = @worker`)
	return q
}

// Pick adds a condition that an index serves.
func (q *Query) Pick(condition string, args pgx.NamedArgs) {
	q.ordered = append(q.ordered, condition)
	maps.Copy(q.args, args)
}

// PickAny adds that the column tenant, or capability, has one of some values.
func (q *Query) PickAny(column string, values []string) {
	// Only for a single value does the index give its jobs in order.
	if name := "any_" + column; len(values) == 1 {
		q.Pick(`v.`+column+` = @`+name, pgx.NamedArgs{name: values[0]})
	} else {
		q.scattered = append(q.scattered, `v.`+column+` = any(@`+name+`::text[])`)
		q.args[name] = values
	}
}

// Try adds a condition that no index serves.
func (q *Query) Try(condition string, args pgx.NamedArgs) {
	q.tried = append(q.tried, condition)
	maps.Copy(q.args, args)
}

// Draw has Find take the candidates from a query for their id, and try all other conditions on them. It must come after those.
func (q *Query) Draw(sql string, args pgx.NamedArgs) {
	q.drawn, q.tried, q.ordered, q.scattered = sql, slices.Concat(q.ordered, q.scattered, q.tried), nil, nil
	maps.Copy(q.args, args)
}

// Where is all of the conditions.
func (q *Query) Where() string { return all(q.ordered, q.scattered, q.tried) }

// Args are the query's arguments, and more. A statement is not prepared, so that it is planned for their values.
func (q *Query) Args(more pgx.NamedArgs) []any {
	args := maps.Clone(q.args)
	maps.Copy(args, more)
	return []any{pgx.QueryExecModeExec, args}
}

func all(conditions ...[]string) string {
	return "(" + strings.Join(append(slices.Concat(conditions...), "true"), ") and (") + ")"
}

// Among is the condition that v is one of @ids. The subquery spares the planner an estimate for each.
const Among = `v.id = any((select @ids::bigint[])::bigint[])`

// Find returns up to limit matches with an id below before. If the query has conditions to try, it does so on
// at most budget candidates. Next is where to go on, as before, or 0 if no job is left.
func (q *Query) Find(ctx context.Context, db DB, before int64, limit, budget int) (ids []int64, next int64, err error) {
	if len(q.tried) == 0 {
		ids, err = q.candidates(ctx, db, before, limit)
		return ids, lastOf(ids, limit), err
	}
	// A common text fills its page from the first few.
	for size := min(budget, glance); size > 0; size = budget {
		candidates, err := q.candidates(ctx, db, before, size)
		if err != nil {
			return nil, 0, err
		}
		found, err := q.ids(ctx, db, `select v.id from sluice.jobs v where `+Among+` and `+all(q.tried)+` order by v.id desc limit @size`,
			pgx.NamedArgs{"ids": candidates, "size": limit - len(ids)})
		if ids = append(ids, found...); err != nil || len(ids) == limit {
			return ids, lastOf(ids, limit), err
		}
		if before, budget = lastOf(candidates, size), budget-size; before == 0 {
			break
		}
	}
	return ids, before, nil
}

// lastOf returns the last id of a full page, and otherwise 0.
func lastOf(ids []int64, size int) int64 {
	if len(ids) < size {
		return 0
	}
	return ids[size-1]
}

// glance is how many jobs cost about as little as a statement does.
const glance = 2000

// candidates returns the newest size jobs that the indexes pick.
//
// Left to itself, the planner takes a day's jobs, or a tag's, to be spread evenly, and walks back through all later jobs
// to reach them. So that walk is tried only a short way. If it does not fill the page, all of the matches are read and sorted.
func (q *Query) candidates(ctx context.Context, db DB, before int64, size int) ([]int64, error) {
	const newest = ` order by v.id desc limit @size`
	args := pgx.NamedArgs{"before": before, "size": size, "reach": size + glance}
	from := ` from sluice.jobs v where v.id < @before::bigint and ` + all(q.ordered)
	if q.drawn != "" {
		from = ` from (` + q.drawn + `) v where v.id < @before::bigint`
	}
	if len(q.scattered) == 0 {
		return q.ids(ctx, db, `select v.id`+from+newest, args)
	}
	ids, err := q.ids(ctx, db, `select v.id from (select v.id, v.tags, v.created_at, v.tenant, v.capability`+from+` order by v.id desc limit @reach) v where `+all(q.scattered)+newest, args)
	if err != nil || len(ids) == size {
		return ids, err
	}
	return q.ids(ctx, db, `select v.id from (select v.id`+from+` and `+all(q.scattered)+` offset 0) v`+newest, args)
}

func (q *Query) ids(ctx context.Context, db DB, sql string, args pgx.NamedArgs) ([]int64, error) {
	rows, _ := db.Query(ctx, sql, q.Args(args)...)
	return pgx.CollectRows(rows, pgx.RowTo[int64])
}
