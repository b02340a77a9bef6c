//go:build unix

package lease_test

import "testing"

// claimAll claims every due ticket for a process, by the call that a node makes.
func (c *cluster) claimAll(process int) {
	c.t.Helper()
	c.exec(`
		select count(*)
		from (select array_agg(queue) as queues, array_agg(priority) as priorities, array_agg(due_at) as times, array_agg(id) as ids from sluice.due_heads) h,
		     sluice.claim_tickets($1, h.queues, h.priorities, h.times, h.ids, 500, '', '', 0, '{}')`, process)
	want(c.t, "rows of River's after the claim", query[int](c, `select count(*) from sluice.river_job`), 0)
}

func TestOrderToStopOutsideWorkOutlivesItsClaimant(t *testing.T) {
	c := newCluster(t)
	const order = `select queue || ' ' || args::text from sluice.due_tickets`
	c.exec(`select sluice.add_ticket(sluice.next_ticket(), 'q', 2, now(), '{"job": 1, "step": "abandon", "handle": "run 7"}')`)
	written := query[string](c, order)
	c.claimAll(7)
	c.exec(`select sluice.prune_claims(7, 0)`)

	want(t, "tickets taken back", query[int](c, `select sluice.take_back(null, null, 'its node died')`), 1)
	want(t, "the order", query[string](c, order), written)
	want(t, "claims left", query[int](c, `select count(*) from sluice.claim`), 0)
}

func TestClaimKeepsTheTicketsThatWereLockedOrNotAskedFor(t *testing.T) {
	c := newCluster(t)
	const claimed = `select array(select job_id from sluice.claims order by 1)::text`
	c.exec(`select sluice.enqueue('work') from generate_series(1, 3)`)
	c.claimAll(7)
	const takeBack = `select sluice.take_back(7, array(select ticket from sluice.claims where job_id < 3), 'it lost track')`
	tx := c.hold(`select from sluice.job where id = 2 for no key update`)

	want(t, "tickets taken back", query[int](c, takeBack), 1)
	want(t, "the answer while the other is locked", query[int](c, takeBack), -1)
	want(t, "jobs still claimed", query[string](c, claimed), "{2,3}")
	c.must(tx.Rollback(t.Context()))
	want(t, "tickets taken back once it is free", query[int](c, takeBack), 1)
	want(t, "jobs still claimed", query[string](c, claimed), "{3}")
}
