package engine_test

import (
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/jobs"
)

// An index that was empty when it was last analysed looks free to read whole, and the plan is kept while the index fills.
func TestRowsAreFoundByIDThoughOtherIndexesLookEmpty(t *testing.T) {
	c := newCluster(t)
	c.exec(`alter table sluice.job set (autovacuum_enabled = off); alter table sluice.river_job set (autovacuum_enabled = off)`)
	c.exec(`vacuum analyze sluice.job, sluice.river_job`)
	c.addMany(3000, jobs.Request{})
	c.exec(`update sluice.job set slot = 'offered'`)
	c.exec(`insert into sluice.capability (name, concurrency) values ('work', 5) on conflict (name) do update set concurrency = 5`)
	c.exec(`update pg_class set reltuples = 0, relpages = 1 where relnamespace = 'sluice'::regnamespace and relkind in ('r', 'i')`)

	for _, call := range []string{
		`select sluice.discard_tickets('{2998,2999}')`,
		`select from sluice.tickets where id = 2999`,
		`select from sluice.due_tickets_after(2998)`,
		`select sluice.grant_room('{"(0,1)"}', '{work}', null, null, now()), sluice.count_under_way('{1,2}', false)`,
	} {
		c.pool.Reset()
		tx := c.begin(pgx.ReadCommitted)
		_, err := tx.Exec(t.Context(), `set local enable_seqscan = off; set local enable_bitmapscan = off; set local plan_cache_mode = force_generic_plan; `+call)
		must(t, err)
		var others []string
		must(t, tx.QueryRow(t.Context(), `
			select array(select indexrelid::regclass::text from pg_index
			             where indrelid in ('sluice.job'::regclass, 'sluice.river_job'::regclass)
			               and not indisprimary and pg_stat_get_xact_numscans(indexrelid) > 0)`).Scan(&others))
		must(t, tx.Rollback(t.Context()))
		if len(others) > 0 {
			t.Errorf("%s searches %s", call, others)
		}
	}
}
