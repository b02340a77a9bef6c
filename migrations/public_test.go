package migrations_test

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

const publicHeading = `-- The public views and functions, for sqlc and other tools that read a schema from a file. It is not for a database:
-- views stand here as tables, and functions have no bodies. To write it anew:
-- go test ./migrations -run TestCommittedPublicFile -update

create schema sluice;
`

// A view cannot say which of its columns are never null, so these are listed.
// A function's rows get a table of their own, since sqlc does not see the columns of RETURNS TABLE.
const declarePublic = `
	with public as (select distinct name from sluice.profile_object),
	never_null (relation, columns) as (values
		('jobs', '{id,capability,tenant,state,input,attempts,run_at,created_at,priority}'::text[]),
		('events', '{id,job_id,type,at}')),
	declared (kind, name, comment, statement) as (
		select 1, c.relname, obj_description(c.oid, 'pg_class'), format(E'create table sluice.%s (\n%s\n);', c.relname, (
			select string_agg(format('    "%s" %s%s', a.attname, format_type(a.atttypid, null),
			                         (select ' not null' from never_null n where n.relation = c.relname and a.attname = any(n.columns))), E',\n' order by a.attnum)
			from pg_attribute a where a.attrelid = c.oid and a.attnum > 0))
		from pg_class c join public p on p.name = c.relname where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'v'
		union all
		select 2, f.proname, obj_description(f.oid, 'pg_proc'), concat(
			'create table sluice.' || f.proname || '_row (' || t.columns || E');\n',
			format(E'create function sluice.%s(%s)\nreturns %s language sql as '''';', f.proname, pg_get_function_arguments(f.oid),
			       case when t.columns is null then pg_get_function_result(f.oid) else 'setof sluice.' || f.proname || '_row' end))
		from pg_proc f join public p on p.name = f.proname, substring(pg_get_function_result(f.oid), '^TABLE\((.*)\)$') t (columns)
		where f.pronamespace = 'sluice'::regnamespace)
	select string_agg(format(E'\n-- %s\n%s\n', split_part(comment, E'\n', 1), statement), '' order by kind, name) from declared where comment not like 'Private%'`

func TestCommittedPublicFileHasThePublicViewsAndFunctions(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	fresh := publicHeading + ask[string](t, pool, declarePublic)
	if *update {
		must(t, os.WriteFile("public.sql", []byte(fresh), 0o644))
	}
	committed, err := os.ReadFile("public.sql")
	must(t, err)
	if diff := cmp.Diff(string(committed), fresh); diff != "" {
		t.Errorf("public.sql is out of date; run this test with -update (-committed +fresh):\n%s", diff)
	}
	// It needs nothing that is private, such as a type.
	run(t, pool, `alter schema sluice rename to aside; set local check_function_bodies = off; `+fresh)
}
