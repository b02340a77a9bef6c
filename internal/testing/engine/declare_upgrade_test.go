package engine_test

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
)

// upgraded returns a cluster that was at an earlier schema when some statements ran.
func upgraded(t *testing.T, schema int64, sql string) *cluster {
	t.Helper()
	t.Parallel()
	pool := pgtest.Pool(t)
	c := &cluster{jobs.NewClient(pool), t, pool}
	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: schema}))
	c.exec(sql)
	must(t, migrations.Up(t.Context(), pool))
	pool.Reset()
	return c
}

func TestWhatAnEarlierSchemaHeldLastsUntilItsNodesHaveSuccessors(t *testing.T) {
	for _, schema := range []int64{12, 13} {
		t.Run(fmt.Sprint(schema), func(t *testing.T) {
			c := upgraded(t, schema, `
				insert into sluice.offer (worker, capability, backend, tenants, priority) values ('a', 'work', 'local', '{}', 0), ('b', 'other', 'local', '{}', 0);
				select sluice.declare('work', '{"on_decline": "fault"}', '{"concurrency": 1}');
				update sluice.setting set keep_succeeded = '8760 hours';
				select sluice.schedule('s', 'work', every => '1 hour'), sluice.mark_declared('s', 'default', array['name a', 'schedule "default" "s"'])`)
			c.stillInForce("after the migration", "fault 1 priority f 8760 active")
			c.start(serving("stranger", "c"))
			c.stillInForce("beside another application", "fault 1 priority f 8760 active")
			c.start(serving("first", "a"))
			c.stillInForce("while a worker's node has yet to start", "reroute priority f 8760 done")
			c.start(serving("second", "b"))
			c.comesInForce(nothing)
		})
	}
}

func TestWhatNoKnownNodeDeclaredEndsWithTheFirstToStart(t *testing.T) {
	c := upgraded(t, 12, `select sluice.declare('work', null, '{"concurrency": 1}')`)
	const limits = `select count(concurrency) from sluice.capabilities`
	c.sweep()
	want(t, "limits after the migration", query[int](c, limits), 1)
	c.start(sluice.Config{})
	want(t, "limits", query[int](c, limits), 0)
}

func TestPullWorkersLimitOutlastsTheUpgrade(t *testing.T) {
	c := upgraded(t, 13, `select sluice.register_pull_worker('[{"worker": "p", "capability": "work", "backend": "sluice:pull", "priority": 0,
		"concurrency": 0, "terms": {}, "limit": {"concurrency": 3, "rate": 5, "rate_period": 1000000}}]', '1 hour', null, null)`)
	c.start(sluice.Config{})
	want(t, "the limit", query[string](c, `select concat_ws(' ', concurrency, rate, rate_period) from sluice.workers`), "3 5 00:00:01")
}
