package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/migrations"
)

// importedBySchema13 makes the calls of that release's import. Then a run saves the count 42, and jobs wait.
const importedBySchema13 = `
	select sluice.define_schedule('billing.invoices', 'com.example.Invoice', '{"count": 41, "id": "edited"}', cron => '0 0 2 * * ?', zone => '+02:00',
	           misfire => 'skip', overlap => 'queue', order_key => 'quartz:billing.invoice', compat => 'quartz', calendars => '[{"weekdays": ["SUN"]}]'),
	       sluice.define_schedule('billing.counted', 'com.example.Invoice', '{"count": 41}', every => '1 hour', start_at => '2090-01-01Z', max_fires => 5, compat => 'quartz'),
	       sluice.define_schedule('billing.monthly', 'com.example.Invoice', '{"count": 41}', period => '2 months', start_at => '2090-01-01Z', compat => 'quartz', missing_hour => 'skip'),
	       sluice.define_schedule('billing.office', 'com.example.Invoice', '{"count": 41}', every => '90 minutes', hours => '08:00-17:30:15', weekdays => '{FRI-SUN}', compat => 'quartz'),
	       sluice.define_schedule('billing.once', 'com.example.Invoice', '{"count": 41}', at => '2020-01-01Z', compat => 'quartz'),
	       sluice.define_schedule('billing.unix', 'com.example.Invoice', '{"count": 41}', cron => '0 2 * * *'),
	       sluice.define_schedule('billing.mapped', 'send-report', '{"count": 41}', every => '1 hour', compat => 'quartz');
	select sluice.adopt_quartz_job(name, 'default', 'main',
	           '{"group": "billing", "name": "invoice", "class": "com.example.Invoice", "description": "", "durable": false, "requests_recovery": false,
	             "non_concurrent": true, "persists_data": true, "data": {"count": {"type": "java.lang.Integer", "value": "41"}}}', '{"count": 41}',
	           jsonb_build_object('group', 'billing', 'name', substr(name, 9), 'priority', 5, 'calendar', 'closed', 'data', '{}'::jsonb, 'inherited', '["count"]'::jsonb)),
	       sluice.adopt_progress(name, 'default', '2090-01-01 02:00Z', '2020-01-01Z', 2)
	from sluice.schedules;
	update sluice.timetable set next_fire_at = '2090-01-01 02:00Z';
	update sluice.timetable set state = 'done', next_fire_at = null where at is not null;
	update sluice.quartz_job set data = '{"count": {"type": "java.lang.Integer", "value": "42"}}', plain = '{"count": 42}', saved_by = 0;
	select sluice.pause_schedule('billing.office'), sluice.fire_schedule('billing.invoices'), sluice.fire_schedule('billing.once'),
	       sluice.fire_schedule('billing.mapped'), sluice.enqueue('com.example.Invoice', '{"count": 7}');
`

func TestWhatSchema13ImportedGoesToTheJobStoreOfItsScheduler(t *testing.T) {
	t.Parallel()
	pool := atSchema(t, 13)
	run(t, pool, importedBySchema13)
	must(t, migrations.Up(t.Context(), pool))
	want := func(query, rows string) {
		t.Helper()
		if got := ask[string](t, pool, `select coalesce(string_agg(r::text, ' ' order by r::text), '') from (`+query+`) r`); got != rows {
			t.Errorf("%s\n got %s\nwant %s", query, got, rows)
		}
	}
	want(`select sluice.adopt_schedules('other'), count(*) from sluice.schedules`, "({},7)")
	want(`select count(*) from sluice.quartz_import`, "(7)")

	for range 2 {
		want(`select sluice.adopt_schedules('main')`, "({billing.unix})")
		want(`select name from sluice.schedules`, "(billing.mapped) (billing.unix)")
		want(`select trigger_name, state, kind, misfire_instruction, repeat_count, repeat_interval, repeat_unit, zone, skips_day, days_of_week, end_of_day, calendar
		      from sluice.quartz_trigger where next_fire_time = 3786919200000`,
			`(counted,waiting,SIMPLE,0,4,3600000,,,,,,) (invoices,waiting,CRON,2,,,,GMT+02:00,,,,closed) `+
				`(monthly,waiting,CAL_INT,0,,2,MONTH,UTC,t,,,) (office,paused,DAILY_I,0,-1,90,MINUTE,,,"1,6,7",63015,)`)
		want(`select replace(encode(data, 'escape'), '\000', '|')
		      from (select job_data from sluice.quartz_job_detail union all select trigger_data from sluice.quartz_trigger) d (data) where data is not null`,
			"(|count|java.lang.Integer|42) (|id|java.lang.String|edited)")
	}

	// A JVM takes each waiting job in turn, and ends it.
	for range 3 {
		for ask[bool](t, pool, `select sluice.release()`) {
			t.Log("released a page")
		}
		run(t, pool, `
			select sluice.end_firings('main', array[r.job_id], array[r.attempt], '{null}', '{}', '{null}', '{null}')
			from sluice.check_in_quartz('main', 15000, '{}', '{}', false) c, sluice.resume_firings('main', c.process, 15000, 10) r`)
	}
	want(`select id, capability, state = 'succeeded' from sluice.jobs`, "(1,quartz:main,t) (2,quartz:main,t) (3,send-report,f) (4,quartz:main,t)")
}

func TestAPauseOfAnImportedClassOutlastsItsAdoption(t *testing.T) {
	t.Parallel()
	pool := atSchema(t, 13)
	run(t, pool, importedBySchema13+`select sluice.pause('com.example.Invoice')`)
	must(t, migrations.Up(t.Context(), pool))
	const adopted = `select count(*) from sluice.jobs where capability = 'quartz:main'`

	run(t, pool, `select sluice.adopt_schedules('main')`)
	states := ask[string](t, pool, `select string_agg(distinct state, ' ') from sluice.quartz_trigger`)
	if jobs := ask[int](t, pool, adopted); states != "paused" || jobs != 0 {
		t.Errorf("the triggers are %s, and the scheduler has %d jobs", states, jobs)
	}
	run(t, pool, `select sluice.resume('com.example.Invoice'); select sluice.adopt_schedules('main')`)
	if jobs := ask[int](t, pool, adopted); jobs != 3 {
		t.Errorf("once the class is resumed, the scheduler has %d of its 3 jobs", jobs)
	}
}

func TestRunThatAnOldJVMEndsAfterItsAdoptionIsNotRepeated(t *testing.T) {
	t.Parallel()
	pool := atSchema(t, 13)
	run(t, pool, importedBySchema13)
	must(t, migrations.Up(t.Context(), pool))
	run(t, pool, `
		update sluice.job set state = 'running', attempts = 1, worker = 'quartz', backend = sluice.pull_backend() where id = 4;
		select sluice.adopt_schedules('main');
		select sluice.finish('{4}', 'faulted', 'it threw');
		select sluice.reap_firings('main')`)
	got := ask[string](t, pool, `select j.state || ' ' || f.stage from sluice.job j join sluice.quartz_firing f on f.job_id = j.id where j.id = 4`)
	if got != "faulted ended" {
		t.Errorf("the job and its firing are %s", got)
	}
}
