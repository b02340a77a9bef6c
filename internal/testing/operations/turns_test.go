package operations_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestResumedCapabilitiesTakeTurns(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 60)
	m.prepare(`select sluice.pause('c' || i) from generate_series(1, :n) i;
		select add(:n, '{"capability": "c#"}') from generate_series(1, 30);
		select sluice.resume('c' || i) from generate_series(1, :n) i`)
	for range 3 {
		m.call(`select sluice.release()`)
	}
	m.counts(m.size, `select count(distinct capability) from sluice.job where state = 'queued'`)
	m.counts(m.size, `select count(distinct capability) from sluice.job where state = 'held'`)
}

func TestWideParentKeepsNoOtherWaiting(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 1000)
	m.prepare(`select add(2, '{}'), add(:n, '{"after": [1]}'), add(1, '{"after": [2], "capability": "narrow"}'); select succeed(1, 2)`)
	m.call(`select sluice.release()`)
	m.call(`select sluice.release()`)
	m.holds(1, `capability = 'narrow' and state = 'queued'`)
}

func TestPausedCapabilitiesAreNotLookedAtInEveryPass(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 1000)
	m.prepare(`select sluice.pause('c' || i) from generate_series(1, :n) i; select add(:n, '{"capability": "c#"}')`)
	m.release()
	m.counts(0, `select count(*) from sluice.due_keys('-infinity', now() + interval '1 minute', 1)`)
	const look = `select sluice.limits_are_due(now()) from set_config('enable_seqscan', 'off', true)` // As in a pulse.
	m.call(look)                                                                                      // This one is also planned.
	m.total = cost{}
	m.call(look)
	if m.total.buffers > 50 {
		t.Errorf("a pass read %d buffers beside %d paused capabilities", m.total.buffers, m.size)
	}
}

func TestEachParentsEndReadsFewOfTheOthers(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 2000)
	m.prepare(`select add(:n, '{}'); select sluice.enqueue('work', after => array(select generate_series(1, :n)::bigint)); select succeed(1, :n - 2)`)
	m.release()
	m.prepare(`select succeed(:n - 1, :n - 1)`)
	const read = `pg_stat_get_xact_tuples_returned('sluice.dependency_pkey'::regclass) + pg_stat_get_xact_tuples_returned('sluice.dependency_unmet'::regclass)`
	m.counts(1, `select (b.after - a.before < 50)::integer from (select `+read+` as before offset 0) a,
		lateral (select a.before, sluice.release() as moved offset 0) r, lateral (select `+read+` as after where r.moved offset 0) b`)
}

func TestReplayRevivesAChildOfManyParentsWithTheLast(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 600)
	m.prepare(`select add(1, '{}'), add(:n, '{"after": [1]}');
		select sluice.enqueue('join', after => array(select generate_series(2, :n + 1)::bigint)), sluice.cancel(1)`)
	m.release()
	m.prepare(`select sluice.replay(:n + 2)`)
	m.release()
	m.holds(1, `capability = 'join' and reason like 'dependency%'`)

	m.prepare(`select sluice.replay(1)`)
	m.release()
	m.holds(m.size+1, `hold = 'parents'`)
	m.counts(1, `select count(*) from sluice.event where job_id = :n + 2 and reason = 'job 1 was replayed'`)
}

func TestSmallGraphIsRevivedInTheReplaysOwnTransaction(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 20)
	m.prepare(`select add(1, '{}'); select sluice.enqueue('work', after => array[1, i]) from generate_series(1, :n) i; select sluice.cancel(1)`)
	m.release()
	m.prepare(`select sluice.replay(1)`)
	m.holds(m.size, `hold = 'parents'`)
}

func TestRetentionPagesBySize(t *testing.T) {
	t.Parallel()
	m := newMeter(t, pgtest.URL(t), 20)
	m.prepare(`alter table sluice.job alter input set storage external; alter table sluice.history alter input set storage external;
		select sluice.cancel(sluice.enqueue('work', to_jsonb(repeat('x', 1000000)))) from generate_series(1, :n);
		update sluice.setting set keep_cancelled = '0'`)
	m.repeat(`select sluice.archive_page()`)
	m.call(`select sluice.purge('cancelled')`)
	m.holds(11, `true`)
	m.purge("cancelled")
	m.holds(0, `true`)
}

func TestBookmarkHidesNoJobWhoseChangeIsOnALaterPage(t *testing.T) {
	t.Parallel()
	for name, otherKeys := range map[string]int{"the next page": 300, "a page far behind": 600} {
		t.Run(name, func(t *testing.T) {
			m := newMeter(t, pgtest.URL(t), otherKeys)
			m.prepare(`create or replace function sluice.slow_search() returns interval language sql immutable return interval '-2 ms';
				select add(3, '{"order_key": "k"}'); select sluice.cancel(1)`)
			m.release()
			m.counts(2, `select from_job from sluice.line_bookmark`)

			m.prepare(`select succeed(2, 2); select add(:n, '{"order_key": "key #"}'); select sluice.replay(1)`)
			m.release()
			m.counts(1, `select sum(id) from sluice.job where order_key = 'k' and has_turn`)
			m.prepare(`select succeed(1, 1)`)
			m.release()
			m.holds(m.size+1, `state = 'queued'`)
		})
	}
}
