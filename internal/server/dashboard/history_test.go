package dashboard

import (
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/auth"
	"github.com/sluice/sluice/internal/server/doctor"
	"github.com/sluice/sluice/internal/server/telemetry"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// keep adds n jobs that ended over the last week, in two capabilities and ten tenants, and has them counted. One in ten faulted.
func (s *site) keep(n int) {
	s.t.Helper()
	s.exec(`
		with kept as (
			insert into sluice.history (id, created_at, run_at, started_at, finished_at, enqueued_event, secret, attempts, assignment, errors, priority,
			                            has_parents, watched, state, reason, capability, tenant, worker, schedule, input)
			select nextval('sluice.job_id_seq'), at, at, at - n % 9 * interval '10 ms', at, 0, gen_random_uuid(), 1, 1, 0, 2, false, false,
			       case when n % 10 = 0 then 'faulted' else 'succeeded' end, case when n % 10 = 0 then 'policy: no total in invoice ' || n % 30 end,
			       'c' || n / 10 % 2, 't' || n / 20 % 10, 'w', case when n % 2 = 0 then 'nightly' end, '{}'
			from generate_series(1, $1::int) n, lateral (select now() - n % 299 * interval '33 min' as at) a returning id)
		insert into sluice.uncounted select max(id), 0 from kept`, n)
	s.exec(`do $$ begin while greatest(sluice.count_old_jobs(), sluice.fold_tallies()) loop commit; end loop; end $$`)
	s.exec(`vacuum analyze sluice.history, sluice.fault, sluice.fault_change, sluice.tally, sluice.tally_change`)
}

// blocks counts those that a read fetches from Sluice's tables and indexes. The pool must have one connection.
func (s *site) blocks(read func()) int {
	s.t.Helper()
	soFar := func() int {
		s.exec(`select pg_stat_force_next_flush()`)
		return s.count(`select sum(pg_stat_get_blocks_fetched(oid)) from pg_class where relnamespace = 'sluice'::regnamespace`)
	}
	before := soFar()
	read()
	return soFar() - before
}

func TestPagesMetricsAndDoctorReadNoMoreOfALongHistory(t *testing.T) {
	t.Parallel()
	costs := func(jobs int) map[string]int {
		config := unprepared(t, pgtest.URL(t)).Config()
		config.MaxConns = 1
		pool, err := pgxpool.NewWithConfig(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		defer pool.Close()
		s := siteOn(t, pool)
		// Autovacuum's reads would count among those of the pages.
		s.exec(`do $$ declare t regclass; begin
			for t in select oid from pg_class where relnamespace = 'sluice'::regnamespace and relkind = 'r' loop
				execute format('alter table %s set (autovacuum_enabled = off)', t);
			end loop; end $$`)
		s.exec(`select sluice.schedule('nightly', 'c0', tenant => 't1', every => '1 day'), sluice.pause('c0')`)
		s.keep(jobs)
		s.exec(`select sluice.enqueue('c0')`)
		metrics := &site{Handler: telemetry.NewMetrics(pool, func() sluice.Health { return sluice.Health{} }, "test", silent), t: t}
		blocks := map[string]int{
			"metrics": s.blocks(func() { metrics.shows("/metrics", "sluice_database_up 1") }),
			"doctor":  s.blocks(func() { doctor.Doctor{Pool: pool, Pooler: true}.Examine(t.Context()) }),
		}
		for _, path := range []string{"/", "/?span=7d", "/activity?span=7d", "/faulted", "/faulted?capability=c0&error=none", "/faulted?tenant=t1&capability=c0", "/schedules",
			"/waiting", "/workers", "/limits", "/audit", "/jobs/10"} {
			// A page that went out without its figures would be asked for again, and count twice.
			s.Handler = New(Config{Pool: pool, Access: auth.NewOpen(), Logger: silent, patience: time.Minute})
			blocks[path] = s.blocks(func() { s.shows(path) })
		}
		return blocks
	}
	short, long := costs(2000), costs(20_000)
	for what := range short {
		if long[what] > 2*short[what] {
			t.Errorf("%s reads %d blocks, and %d with ten times the history", what, short[what], long[what])
		}
	}
}
