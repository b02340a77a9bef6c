package reference

import (
	"context"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// publicSQL returns the functions and views that a profile holds, and the procedures that grant profiles.
const publicSQL = `
	with object (kind, name, comment, shape) as (
		select 'Functions', proname::text, obj_description(oid, 'pg_proc'),
		       format('sluice.%s(%s)', proname, pg_get_function_arguments(oid)) || coalesce(E'\nreturns ' || pg_get_function_result(oid), '')
		from pg_proc where pronamespace = 'sluice'::regnamespace
		union all
		select 'Views', relname::text, obj_description(oid, 'pg_class'),
		       (select string_agg(attname || ' ' || format_type(atttypid, null), ', ' order by attnum) from pg_attribute where attrelid = c.oid)
		from pg_class c where relnamespace = 'sluice'::regnamespace and relkind = 'v')
	select kind, name, coalesce(comment, ''), shape,
	       array(select distinct profile collate "C" from sluice.profile_object p where p.name = o.name and profile <> 'node' order by 1)
	from object o
	where (name in (select name from sluice.profile_object) or name in ('grant_profile', 'revoke_profiles'))
	  and coalesce(comment, '') not like 'Private%'
	order by kind, name collate "C"`

type object struct {
	Kind, Name, Comment string
	// Shape is a function's signature, or a view's columns.
	Shape    string
	Profiles []string
}

func sqlPage(ctx context.Context, pool *pgxpool.Pool) (string, error) {
	rows, _ := pool.Query(ctx, publicSQL)
	objects, err := pgx.CollectRows(rows, pgx.RowToStructByPos[object])
	if err != nil {
		return "", err
	}
	p := &page{}
	for _, kind := range []string{"Functions", "Views"} {
		var links []string
		for _, o := range objects {
			if o.Kind == kind {
				links = append(links, link(o.Name))
			}
		}
		p.block("**%s:** %s", kind, strings.Join(links, ", "))
	}
	for i, o := range objects {
		if i == 0 || objects[i-1].Kind != o.Kind {
			p.block("## %s", o.Kind)
		}
		p.block("### %s", o.Name)
		p.block("```sql\n%s\n```", wrap(plainSQL.Replace(o.Shape)))
		p.block("%s", p.described("sluice."+o.Name, o.Comment))
		if len(o.Profiles) == 0 {
			p.block("Only the schema's owner may call it.")
		} else {
			p.block("Profiles: %s.", oneOf(o.Profiles))
		}
	}
	return p.done()
}

// plainSQL writes PostgreSQL's signatures as people do.
var plainSQL = strings.NewReplacer(
	"::timestamp with time zone", "", "::text[]", "", "::bigint[]", "", "::date[]", "", "::jsonb[]", "",
	"::text", "", "::jsonb", "", "::interval", "", "::integer", "", "::bigint", "", "::boolean", "",
	"timestamp with time zone", "timestamptz", " DEFAULT NULL", " = null", " DEFAULT ", " = ", "TABLE(", "table (", "IN ", "", `"`, "")

// wrap breaks a long list after its commas.
func wrap(list string) string {
	const width = 100
	var text string
	for item := range strings.SplitAfterSeq(list, ", ") {
		line := text[strings.LastIndex(text, "\n")+1:]
		if first, _, _ := strings.Cut(item, "\n"); len(line+first) > width {
			text = strings.TrimSpace(text) + "\n    "
		}
		text += item
	}
	return text
}
