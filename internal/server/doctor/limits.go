package doctor

import (
	"context"
	"fmt"
)

// limits finds the jobs that no wait will help: those that name an unknown limit, or cost more than theirs can grant.
func (d Doctor) limits(ctx context.Context) ([]Finding, error) {
	type line struct {
		Name, Key, NameLiteral, KeyLiteral string
		Jobs, Example, Cost                int64
		// Most is nil for an unknown limit.
		Most *int64
	}
	return each(ctx, d.Pool, func(l line) Finding {
		if l.Most == nil {
			return Finding{true, fmt.Sprintf("the limit %q is unknown, and holds %s, such as job %d", l.Name, count(l.Jobs, "job"), l.Example),
				fmt.Sprintf("declare it under `limits`, or run `select sluice.set_limit(%s, concurrency => %d)` with the value that you want; "+
					"if the name is a mistake, cancel the jobs", l.NameLiteral, l.Cost)}
		}
		return Finding{true,
			fmt.Sprintf("the limit %q grants the key %q at most %d, and holds %s with a cost of up to %d, such as job %d",
				l.Name, l.Key, *l.Most, count(l.Jobs, "job"), l.Cost, l.Example),
			fmt.Sprintf("raise it to %d with `sluice.set_limit(%s, %s, ...)`, or cancel the jobs", l.Cost, l.NameLiteral, l.KeyLiteral)}
	}, `
		with keys as materialized (
			select name, key, source is not null as known, least(concurrency, rate) as most from sluice.limits
			where name not like 'sluice:%' and name = any(array(select distinct name from sluice.limit_line))),
		waiting as (
			select w.name, case when k.known then w.key else '' end as key, w.job_id, w.cost, k.most
			from sluice.limit_line w join keys k using (name, key) where not k.known or w.cost > k.most)
		select name, key, quote_literal(name) as name_literal, quote_literal(key) as key_literal,
		       count(*) as jobs, min(job_id) as example, max(cost) as cost, most
		from waiting group by name, key, most order by jobs desc, name, key limit 1000`)
}
