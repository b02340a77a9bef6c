package operations_test

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

var (
	passSize    = flag.Int("pass-size", 1000, "the smaller size in BenchmarkPasses")
	passTimeout = flag.String("pass-timeout", "0", "the statement_timeout of each transaction that BenchmarkPasses measures")
)

// cost is what was written and read.
type cost struct{ rows, buffers int }

// meter makes a node's calls with no node, and counts the cost of each transaction.
type meter struct {
	testing.TB
	pool           *pgxpool.Pool
	size           int
	largest, total cost
}

const meterSQL = `
	create function spent(out rows bigint, out buffers bigint) language plpgsql as $$
	begin
		select sum(pg_stat_get_xact_tuples_inserted(r) + pg_stat_get_xact_tuples_updated(r) + pg_stat_get_xact_tuples_deleted(r)),
		       sum(pg_stat_get_xact_blocks_fetched(r))
		into rows, buffers from unnest((select oids from relations)) r;
	end $$;
	create table relations as select array_agg(oid) as oids from pg_class where relnamespace = 'sluice'::regnamespace and relkind in ('r', 'i');
	create function measure(call text, out answer text, out rows bigint, out buffers bigint) language plpgsql as $$
	declare
		before record := spent();
	begin
		execute call into answer;
		select s.rows - before.rows, s.buffers - before.buffers into rows, buffers from spent() s;
	end $$;

	-- Enqueues n jobs like the one given, in whose texts # stands for the job's number.
	create function add(n integer, job jsonb) returns bigint language sql as $$
		select count(*) from (select jsonb_agg(jsonb_build_object('capability', 'work') || replace(job::text, '#', i::text)::jsonb order by i) as jobs
		                      from generate_series(1, n) i group by i / 1000 order by i / 1000) batch, sluice.submit(batch.jobs) $$;
	create function succeed(first bigint, last bigint) returns bigint[] language sql as $$
		update sluice.job set terms = 1 where id between first and last;
		select sluice.succeed(array_agg(id), array_agg(ticket), '{}') from sluice.job where id between first and last $$;
	create function serve(worker text, capabilities integer, declared jsonb) returns integer language sql as $$
		select sluice.register(worker, '1 hour', jsonb_agg(jsonb_build_object(
			'worker', worker, 'capability', case i when 1 then 'work' else 'work ' || i end, 'backend', 'local',
			'priority', 0, 'concurrency', 100, 'terms', '{}'::jsonb)), declared, true, null, '{}', '[]') from generate_series(1, capabilities) i $$`

func newMeter(t testing.TB, url string, size int) *meter {
	m := &meter{TB: t, pool: pgtest.Connect(t, url), size: size}
	m.prepare(meterSQL)
	return m
}

// sized puts the meter's size in place of each :n.
func (m *meter) sized(sql string) string { return strings.ReplaceAll(sql, ":n", strconv.Itoa(m.size)) }

// prepare runs statements whose cost does not count.
func (m *meter) prepare(sql string) {
	m.Helper()
	if _, err := m.pool.Exec(m.Context(), m.sized(sql)); err != nil {
		m.Fatalf("%s: %v", sql, err)
	}
}

// call runs a statement in a transaction of its own, and returns its answer as text.
func (m *meter) call(sql string) (answer string) {
	m.Helper()
	conn, err := m.pool.Acquire(m.Context())
	if err != nil {
		m.Fatal(err)
	}
	defer conn.Release()
	var c cost
	if _, err = conn.Exec(m.Context(), fmt.Sprintf(`begin; set local statement_timeout = '%s'`, *passTimeout)); err == nil {
		err = conn.QueryRow(m.Context(), `select coalesce(answer, ''), rows, buffers from measure($1)`, m.sized(sql)).Scan(&answer, &c.rows, &c.buffers)
	}
	if err == nil {
		_, err = conn.Exec(m.Context(), `commit`)
	}
	if err != nil {
		m.Fatalf("%s: %v", sql, err)
	}
	m.largest = cost{max(m.largest.rows, c.rows), max(m.largest.buffers, c.buffers)}
	m.total = cost{m.total.rows + c.rows, m.total.buffers + c.buffers}
	return answer
}

// repeat makes a call for as long as it answers true.
func (m *meter) repeat(sql string) {
	m.Helper()
	for more := true; more; {
		more = m.call(sql) == "true"
	}
}

func (m *meter) release() { m.Helper(); m.repeat(`select sluice.release()`) }

// walk calls a sweep that takes and returns a cursor of two parts, until it has come to its end.
func (m *meter) walk(sweep, cursor string) {
	m.Helper()
	for at := "null, null"; at != ""; {
		at = m.call(fmt.Sprintf(`select quote_literal(%s) || ', ' || after_id from `+sweep, cursor, at))
	}
}

// purge deletes what has ended, as one sweep for each ending does once retention has run out.
func (m *meter) purge(endings ...string) {
	m.Helper()
	m.prepare(`update sluice.setting set keep_succeeded = '0', keep_faulted = '0', keep_cancelled = '0'`)
	for _, ending := range endings {
		m.repeat(`select sluice.purge('` + ending + `')`)
	}
}

// holds checks that a condition is true of just so many jobs.
func (m *meter) holds(jobs int, condition string) {
	m.Helper()
	m.counts(jobs, `select count(*) from sluice.any_job where `+condition)
}

func (m *meter) counts(want int, sql string) {
	m.Helper()
	var got int
	if err := m.pool.QueryRow(m.Context(), m.sized(sql)).Scan(&got); err != nil || got != want {
		m.Fatalf("%s: got %d (%v), want %d", sql, got, err, want)
	}
}

// pass is a piece of a node's work, whose size is the meter's.
type pass struct {
	name string
	run  func(m *meter)
}

// workloads are lists of passes, in which each finds the database as the last has left it.
var workloads = map[string][]pass{
	"children": {
		{"watch", func(m *meter) {
			m.prepare(`select add(1, '{}'), add(:n, '{"after": [1]}')`)
			m.release()
			m.counts(m.size, `select count(*) from sluice.dependency where status = 'waiting'`)
		}},
		{"cancel", func(m *meter) {
			m.call(`select sluice.cancel(1)`)
			m.release()
			m.holds(m.size, `reason = 'dependency: job 1 was cancelled'`)
		}},
		{"replay", func(m *meter) {
			m.call(`select sluice.replay(1)`)
			m.release()
			m.holds(m.size, `hold = 'parents'`)
			m.counts(m.size, `select count(*) from sluice.event where reason = 'job 1 was replayed'`)
		}},
		{"succeed", func(m *meter) {
			m.call(`select succeed(1, 1)`)
			m.release()
			m.holds(m.size, `state = 'queued'`)
		}},
		{"purge", func(m *meter) {
			// Only the parent is old enough.
			m.prepare(`select succeed(2, :n); update sluice.job set finished_at = 'infinity' where id between 2 and :n;
				update sluice.history set finished_at = 'infinity' where id between 2 and :n`)
			m.purge("succeeded")
			m.holds(1, `id = 1`)
			m.prepare(`select succeed(:n + 1, :n + 1); update sluice.job set finished_at = 'infinity' where id = :n + 1;
				update sluice.history set finished_at = 'infinity' where id = :n + 1`)
			m.purge("succeeded")
			m.holds(0, `id = 1`)
			m.counts(0, `select (select count(*) from sluice.dependency) + (select count(*) from sluice.unmet_child)`)
		}},
	},
	"parents": {
		{"succeed", func(m *meter) {
			m.prepare(`select add(:n, '{}'); select sluice.enqueue('work', after => array(select generate_series(1, :n)::bigint))`)
			m.release()
			// The first to be waited for ends last, when all the others have yet to be read.
			for first := 2; first <= m.size; first += 100 {
				m.call(fmt.Sprintf(`select succeed(%d, %d)`, first, min(first+99, m.size)))
				m.release()
			}
			m.holds(1, `hold = 'parents'`)
			m.call(`select succeed(1, 1)`)
			m.release()
			m.holds(1, `state = 'queued'`)
		}},
		{"purge", func(m *meter) {
			m.prepare(`select sluice.cancel(:n + 1)`)
			m.purge("cancelled", "succeeded")
			m.holds(0, `true`)
			m.counts(0, `select count(*) from sluice.dependency`)
		}},
	},
	"depth": {
		{"cancel", func(m *meter) {
			m.prepare(`select add(1, '{}'); select count(sluice.enqueue('work', after => array[i])) from generate_series(1, :n / 10) i`)
			m.release()
			m.largest, m.total = cost{}, cost{}
			m.call(`select sluice.cancel(1)`)
			m.release()
			m.holds(m.size/10, `reason like 'dependency%'`)
		}},
		{"replay", func(m *meter) {
			m.call(`select sluice.replay(1)`)
			m.release()
			m.holds(m.size/10, `hold = 'parents'`)
		}},
		{"purge", func(m *meter) {
			m.call(`select sluice.cancel(1)`)
			m.release()
			m.largest, m.total = cost{}, cost{}
			m.purge("faulted")
			m.holds(0, `true`)
		}},
	},
	"events": {
		{"purge", func(m *meter) {
			m.prepare(`select add(1, '{}'), sluice.cancel(1); insert into sluice.event (job_id, type) select 1, 'errored' from generate_series(1, 2 * :n)`)
			m.purge("cancelled")
			m.counts(0, `select count(*) from sluice.events`)
		}},
	},
	"keys": {
		{"release", func(m *meter) {
			m.prepare(`select add(:n, '{"order_key": "key #"}')`)
			m.release()
			m.holds(m.size, `has_turn`)
		}},
	},
	"tenants": {
		{"adopt", func(m *meter) {
			m.prepare(`select add(:n, '{"tenant": "tenant #"}'); select serve('w', 1, '[{"name": "work", "limit": {"fair": true}}]')`)
			m.release()
			m.holds(m.size-200, `hold = 'room'`)
		}},
		{"fair", func(m *meter) {
			for range m.size / 200 {
				m.prepare(`select sluice.cancel_jobs(array(select id from sluice.job where slot is not null))`)
				m.release()
			}
			m.holds(0, `hold = 'room'`)
		}},
	},
	"capabilities": {
		{"resume", func(m *meter) {
			m.prepare(`select sluice.pause('c' || i) from generate_series(1, :n / 10) i;
				select add(:n / 10, '{"capability": "c#"}') from generate_series(1, 10);
				select sluice.resume('c' || i) from generate_series(1, :n / 10) i`)
			m.release()
			m.holds(m.size, `state = 'queued'`)
		}},
		{"retire", func(m *meter) {
			m.prepare(`select serve('w', :n / 2, '[]'); delete from sluice.process; update sluice.offer set absent_for = '1 hour'`)
			m.repeat(`select (select count(*) from sluice.retire_absent()) > 0 and sluice.release()`)
			m.release()
			m.counts(0, `select (select count(*) from sluice.offer) + (select count(*) from sluice.changed_offer)`)
		}},
	},
	"jobs": {
		{"repair", func(m *meter) {
			m.prepare(`select add(:n, '{}'); truncate sluice.river_job`)
			m.walk(`sluice.repair(%s)`, "after_capability")
			m.counts(m.size, `select count(*) from sluice.due_tickets`)
		}},
		{"recover", func(m *meter) {
			m.prepare(pgtest.ClaimSQL("999", "true"))
			m.repeat(`select sluice.take_back(null, null, 'its node died') > 0`)
			m.counts(m.size, `select count(*) from sluice.due_tickets`)
		}},
		{"unstrand", func(m *meter) {
			m.prepare(`update sluice.river_job set queue = sluice.queue('run', 'absent')`)
			m.repeat(`select sluice.unstrand() > 0`)
			m.counts(m.size, `select count(*) from sluice.due_tickets where queue = sluice.queue('route', 'work')`)
		}},
		{"unserved", func(m *meter) {
			m.prepare(`select sluice.hold_unserved(array(select id from sluice.job), 0)`)
			m.release()
			m.holds(m.size, `state = 'queued'`)
		}},
	},
}

func TestRule13NoUserDecidesTheSizeOfANodesTransaction(t *testing.T) {
	for name, passes := range workloads {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// A pass that did all of its work at once would write more than this.
			m, most := newMeter(t, pgtest.URL(t), 3000), 2500
			if name == "depth" {
				most = 1000
			}
			for _, p := range passes {
				m.largest = cost{}
				p.run(m)
				if m.largest.rows > most || m.largest.rows == 0 {
					t.Errorf("%s wrote %d rows in one transaction: want some, and at most %d", p.name, m.largest.rows, most)
				}
			}
		})
	}
}

// BenchmarkPasses prints the cost of each pass at one size and at ten times that.
func BenchmarkPasses(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(workloads)) {
		b.Run(name, func(b *testing.B) {
			var table strings.Builder
			for b.Loop() {
				table.Reset()
				small, large := newMeter(b, pgtest.URL(b), *passSize), newMeter(b, pgtest.URL(b), 10**passSize)
				for _, p := range workloads[name] {
					for _, m := range []*meter{small, large} {
						m.largest, m.total = cost{}, cost{}
						p.run(m)
					}
					fmt.Fprintf(&table, "\n| %s | %s | %d, %d | %d, %d | %d, %d |", name, p.name, small.largest.rows, large.largest.rows,
						small.largest.buffers, large.largest.buffers, small.total.buffers, large.total.buffers)
				}
			}
			b.Log("of, pass, most rows written, most buffers, all buffers:", table.String())
		})
	}
}
