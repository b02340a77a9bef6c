package operations_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// spawnSQL has a job that no node runs spawn n children like the one given.
const spawnSQL = `
	create function spawn(parent bigint, n integer, job jsonb) returns bigint language sql as $$
		update sluice.job set state = 'running', attempts = 1, assignment = 1, terms = 1 where id = parent;
		select count(sluice.spawn(concat('attempt.', j.id, '.1.', encode(sha256('attempt'::bytea || uuid_send(j.secret) || int4send(1)), 'hex')), 'parts',
		                          (select jsonb_agg('{"capability": "work"}' || job) from generate_series(1, least(1000, n - first))), first))
		from sluice.job j, generate_series(0, n - 1, 1000) first where j.id = parent $$`

func TestRule13ACancelAndAReplayOfATreeGoInPagesAndHoldUpNoOtherJob(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 2500)
	m.prepare(spawnSQL)
	// The last children wait for the first, which is cancelled long before them.
	m.prepare(`select add(1, '{}'), spawn(1, 2, '{}'), spawn(2, :n - 10, '{}'), spawn(3, 8, '{}');
		insert into sluice.dependency (child, parent) select i, 4 from generate_series(:n - 20, :n - 10) i;
		update sluice.job set state = 'held', hold = 'parents', has_parents = true, step = null, ticket = null where id between :n - 20 and :n - 10`)
	m.release()
	tree := m.size + 1

	m.call(`select sluice.cancel(1)`)
	m.prepare(`select add(1, '{"order_key": "other"}')`)
	m.call(`select sluice.release()`)
	m.holds(1, `order_key = 'other' and state = 'queued'`)
	m.counts(1, `select count(*) from sluice.cascade`)
	m.release()
	m.holds(tree, `state = 'cancelled'`)

	m.call(`select sluice.replay(1)`)
	m.call(`select sluice.cancel(1)`)
	m.release()
	m.holds(tree, `state = 'cancelled'`)

	m.call(`select sluice.replay(1)`)
	m.release()
	m.holds(tree+1, `finished_at is null`)

	m.call(`select sluice.cancel(1)`)
	m.call(`select sluice.replay(1)`)
	m.release()
	m.holds(tree+1, `finished_at is null`)
	m.counts(0, `select (select count(*) from sluice.cascade) + (select count(*) from sluice.event where type = 'faulted')`)
	// To change the whole tree at once writes three rows or more for each job.
	if m.largest.rows > 2*m.size {
		t.Errorf("one transaction wrote %d rows, want at most %d", m.largest.rows, 2*m.size)
	}
}

func TestCancelsOfOneTransactionShareTheirFirstPages(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 600)
	m.prepare(spawnSQL)
	m.prepare(`select add(3, '{}'), spawn(1, :n, '{}'), spawn(2, :n, '{}'), spawn(3, :n, '{}')`)
	m.call(`select count(sluice.cancel(id)) from generate_series(1, 3) id`)
	m.holds(3+1000, `state = 'cancelled'`)

	// Retention must not take a parent before the cancel has gone through it.
	m.prepare(`update sluice.setting set keep_cancelled = '0'; select sluice.purge('cancelled')`)
	m.release()
	m.holds(0, `finished_at is null`)
}
