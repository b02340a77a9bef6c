package jobs_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
)

func idsOf(list []jobs.Job) (ids []int64) {
	for _, job := range list {
		ids = append(ids, job.ID)
	}
	return ids
}

func TestTextMatchesAsPeopleTypeItInAnyLocale(t *testing.T) {
	f := newFixture(t)
	f.add(jobs.Request{Capability: "a", Input: map[string]any{"name": "Müller (Köln)", "invoice": 4711, "lines": []int{1, 2}, "note": "ΟΔΟΣ\ta.b"}})
	f.add(jobs.Request{Capability: "a", Input: "Muller aXb 1, 2 4711"})
	sure(f.pool.Exec(t.Context(), `alter view sluice.jobs rename to all_jobs`))
	for _, locale := range []string{"C", "C.utf8"} {
		// A collation that one argument has is that of the whole comparison.
		columns := sure(valueOf[string](f, `select string_agg(case attname when 'key' then format('key collate %I as key', $1::text) else attname end, ', ')
			from pg_attribute where attrelid = 'sluice.all_jobs'::regclass`, locale))
		sure(f.pool.Exec(t.Context(), `drop view if exists sluice.jobs; create view sluice.jobs as select `+columns+` from sluice.all_jobs`))
		for _, text := range []string{"MÜLLER", "müller (KÖLN", `"invoice":4711`, `"Invoice" : 4711`, "[1,2]", "οδος\t", "a.b"} {
			if got := idsOf(sure(f.List(t.Context(), jobs.Filter{Text: text}))); !slices.Equal(got, []int64{1}) {
				t.Errorf("%s in %s finds %v", text, locale, got)
			}
		}
	}
	if got := sure(f.List(t.Context(), jobs.Filter{Text: strings.Repeat(`ü",`, 666)})); len(got) != 0 {
		t.Errorf("the longest text finds %v", got)
	}
	if _, err := f.List(t.Context(), jobs.Filter{Text: strings.Repeat("x", 2001)}); !errors.Is(err, jobs.ErrInvalid) {
		t.Errorf("a longer one gives %v", err)
	}
}

func valueOf[T any](f *fixture, sql string, args ...any) (value T, err error) {
	err = f.pool.QueryRow(f.t.Context(), sql, args...).Scan(&value)
	return value, err
}

func TestAListingReadsLittleMoreThanWhatMatchesAndATextComesInPages(t *testing.T) {
	config := pgtest.Pool(t).Config()
	config.MaxConns = 1
	pool := sure(pgxpool.NewWithConfig(t.Context(), config))
	t.Cleanup(pool.Close)
	f, ctx := &fixture{t: t, pool: pool, Client: jobs.NewClient(pool)}, t.Context()
	// Autovacuum's reads would count among those of the listings.
	sure(pool.Exec(ctx, `alter table sluice.job set (autovacuum_enabled = off); alter table sluice.history set (autovacuum_enabled = off)`))

	// The rare jobs are the oldest, which is the worst case. Each job is a second younger than the last.
	const all = 60_000
	began := time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	sure(pool.Exec(ctx, `
		insert into sluice.job (created_at, run_at, due_at, finished_at, priority, has_parents, state, ended_as, capability, tenant, worker, tags, input)
		select at, at, at, at, 2, false, state, state, name, name, 'w', case when i <= 5 or i % 10 = 0 then jsonb_build_object('customer', name) end,
		       to_jsonb(case when i in (3, 10000, 10001, 58000, 58001) then 'needle' else repeat('hay ', 40) end)
		from generate_series(1, $1::int) i,
		     lateral (select $2::timestamptz + i * interval '1 second' as at, case when i <= 5 then 'faulted' else 'succeeded' end as state,
		                     case when i <= 5 then 'rare' else 'common' end as name) x`, all, began))

	blocks := func() int {
		sure(pool.Exec(ctx, `select pg_stat_force_next_flush()`))
		return sure(valueOf[int](f, `select sum(heap_blks_read + heap_blks_hit) from pg_statio_user_tables where relname in ('job', 'history')`))
	}
	rare := []int64{5, 4, 3, 2, 1}
	check := func(table string, filters map[string]jobs.Filter, conditions ...string) {
		sure(pool.Exec(ctx, `vacuum analyze sluice.`+table))
		whole := sure(valueOf[int](f, `select relpages from pg_class where oid = $1::regclass`, "sluice."+table))
		reads := func(name string, find func() []int64) {
			before := blocks()
			if got, read := find(), blocks()-before; !slices.Equal(got, rare) || read > whole/5 {
				t.Errorf("%s in %s finds %v in %d of %d blocks", name, table, got, read, whole)
			}
		}
		for name, filter := range filters {
			reads(name, func() []int64 { return idsOf(sure(f.List(ctx, filter))) })
		}
		for _, condition := range conditions {
			reads(condition, func() []int64 {
				return sure(valueOf[[]int64](f, `select array_agg(id order by id desc) from sluice.jobs where `+condition))
			})
		}
	}
	filters := map[string]jobs.Filter{
		"tag": {Tags: jobs.Tags{"customer": "rare"}}, "state": {State: jobs.Faulted}, "tenant": {Tenant: "rare"},
		"tenants": {Tenants: []string{"rare", "other"}}, "worker and tenant": {Worker: "w", Tenant: "rare"},
	}
	conditions := []string{`tags @> '{"customer": "rare"}'`, `final_state = 'faulted'`, `tenant = 'rare'`}
	check("job", filters, conditions...)
	for sure(valueOf[bool](f, `select sluice.archive_page() or exists (select from sluice.job)`)) {
		continue
	}
	sure(pool.Exec(ctx, `vacuum full analyze sluice.job`))
	filters["capability"], filters["time"] = jobs.Filter{Capability: "rare"}, jobs.Filter{Since: began, Until: began.Add(6 * time.Second)}
	check("history", filters, append(conditions, `capability = 'rare'`, `created_at < '2020-01-01 00:00:06Z'`)...)

	var pages []string
	for filter := (jobs.Filter{Text: "needle"}); len(pages) == 0 || filter.Before != 0; {
		page := sure(f.Search(ctx, filter))
		pages, filter.Before = append(pages, fmt.Sprint(idsOf(page.Jobs))), page.Next
	}
	if got := strings.Join(pages, " "); got != "[58001 58000 10001] [10000 3]" {
		t.Errorf("the pages are %s", got)
	}
	if got := idsOf(sure(f.List(ctx, jobs.Filter{Text: "needle", Limit: 4}))); !slices.Equal(got, []int64{58001, 58000, 10001, 10000}) {
		t.Errorf("List gives %v", got)
	}
	if page := sure(f.Search(ctx, jobs.Filter{Text: "needle", Until: began.Add(time.Hour)})); len(page.Jobs) != 1 || page.Next != 0 {
		t.Errorf("within a time, the page is %+v", page)
	}
}
