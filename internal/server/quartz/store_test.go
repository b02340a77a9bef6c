package quartz_test

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/server/quartz"
)

func run(t *testing.T, pool *pgxpool.Pool, sql string, args ...any) {
	t.Helper()
	_, err := pool.Exec(t.Context(), sql, args...)
	must(t, err)
}

// holds checks the rows of a query, which are written as PostgreSQL writes records.
func holds(t *testing.T, pool *pgxpool.Pool, query string, want ...string) {
	t.Helper()
	var got string
	must(t, pool.QueryRow(t.Context(), `select coalesce(string_agg(r::text, ' ' order by r::text), '') from (`+query+`) r`).Scan(&got))
	if got != strings.Join(want, " ") {
		t.Errorf("%s\n got %s\nwant %s", query, got, strings.Join(want, " "))
	}
}

const addOneShot = `
	insert into qrtz_triggers values ('main', 'once', 'billing', 'report', 'DEFAULT', 'SIMPLE', 'WAITING', 1577836800000, 0, 1577836800000, -1, 5, 0, null, '');
	insert into qrtz_simple_triggers values ('main', 'once', 'billing', 0, 0, 0)`

func TestImportPutsTheWholeStoreIntoTheJobStore(t *testing.T) {
	pool := filled(t)
	list, err := os.ReadFile("testdata/serialised/data-list.ser")
	must(t, err)
	run(t, pool, `update qrtz_job_details set job_data = $1 where job_name = 'spare'`, list)
	run(t, pool, `
		insert into qrtz_calendars values ('main', 'unused', '\xaced0005');
		insert into qrtz_paused_trigger_grps values ('main', 'later');
		insert into qrtz_triggers values
			('main', 'office', 'billing', 'report', 'DEFAULT', 'DAILY_I', 'ERROR', 1577836800000, 0, 1577865600000, -1, 7, 2, null, ''),
			('main', 'monthly', 'billing', 'report', 'DEFAULT', 'CAL_INT', 'COMPLETE', 1577836800000, 0, 1577836800000, -1, 5, 0, null, '');
		insert into qrtz_simprop_triggers values
			('main', 'office', 'billing', 'HOUR', '2,3,4', '8,0,0,17,30,0', 2, 1, -1, false, false),
			('main', 'monthly', 'billing', 'MONTH', 'Asia/Tokyo', null, 3, 0, 0, true, false)`)
	importWith(t, pool, nil)

	holds(t, pool, `select d.job_name, d.job_class, d.durable, d.job_data = q.job_data from sluice.quartz_job_detail d join qrtz_job_details q using (job_name)`,
		"(report,com.example.ReportJob,t,t)", "(spare,com.example.SpareJob,t,t)")
	holds(t, pool, `select trigger_name, state, next_fire_time, previous_fire_time, end_time, priority, misfire_instruction, times_triggered from sluice.quartz_trigger`,
		"(hourly,waiting,1577844000000,1577840400000,,5,-1,2)", "(monthly,complete,1577836800000,,,5,0,0)",
		"(nightly,paused,1577842200000,,,5,0,0)", "(office,error,1577865600000,,,7,2,1)")
	holds(t, pool, `select kind, repeat_count, repeat_interval, repeat_unit, cron, zone, preserves_hour, days_of_week, start_of_day, end_of_day from sluice.quartz_trigger`,
		"(CAL_INT,0,3,MONTH,,Asia/Tokyo,t,,0,0)", `(CRON,0,0,,"0 30 2 * * ?",Europe/Berlin,f,,0,0)`,
		`(DAILY_I,-1,2,HOUR,,,f,"2,3,4",28800,63000)`, "(SIMPLE,4,3600000,,,,f,,0,0)")
	holds(t, pool, `select name, encode(calendar, 'hex') from sluice.quartz_calendar`, "(unused,aced0005)")
	holds(t, pool, `select * from sluice.quartz_paused_group`, "(main,later)")
	holds(t, pool, `select name from sluice.schedules`)
	importWith(t, pool, nil)
	holds(t, pool, `select action, subject, jsonb_object_keys(detail), count(*) from sluice.audit group by 1, 2, 3`,
		"(import_quartz,quartz:main,calendar,1)", "(import_quartz,quartz:main,job,2)",
		"(import_quartz,quartz:main,paused_group,1)", "(import_quartz,quartz:main,trigger,4)")
}

func TestLaterImportBringsBackNothingThatHasGone(t *testing.T) {
	pool := filled(t)
	run(t, pool, addOneShot+`; insert into qrtz_calendars values ('main', 'unused', ''); insert into qrtz_paused_trigger_grps values ('main', 'later')`)
	importWith(t, pool, nil)
	run(t, pool, `delete from sluice.quartz_job_detail; delete from sluice.quartz_calendar; delete from sluice.quartz_paused_group`)

	const all = `select job_name from sluice.quartz_job_detail union all select trigger_name from sluice.quartz_trigger
		union all select name from sluice.quartz_calendar union all select trigger_group from sluice.quartz_paused_group union all select name from sluice.schedules`
	for _, report := range []map[string]quartz.Item{importWith(t, pool, nil), importMapped(t, pool)} {
		if item := report["billing.once"]; item.Verdict != quartz.Idle || !strings.Contains(item.Note, "imported before") {
			t.Errorf("it is %s: %s", item.Verdict, item.Note)
		}
	}
	holds(t, pool, all)

	run(t, pool, `update qrtz_triggers set start_time = start_time + 1000, next_fire_time = next_fire_time + 1000 where trigger_name = 'once'`)
	importWith(t, pool, nil)
	holds(t, pool, all, "(once)", "(report)")
}

func TestLaterImportTakesWhatQuartzAloneHasChanged(t *testing.T) {
	pool := filled(t)
	run(t, pool, addOneShot)
	importWith(t, pool, nil)
	run(t, pool, `
		update sluice.quartz_job_detail set job_data = 'count=42' where job_name = 'report';
		update sluice.quartz_trigger set state = 'paused' where trigger_name = 'hourly';

		update qrtz_job_details set job_data = 'count=1';
		update qrtz_cron_triggers set cron_expression = '0 0 3 * * ?';
		update qrtz_triggers set prev_fire_time = next_fire_time, next_fire_time = next_fire_time + 3600000 where trigger_name = 'hourly';
		delete from qrtz_triggers where trigger_name = 'once'`)
	importWith(t, pool, nil)
	holds(t, pool, `select job_name, encode(job_data, 'escape') from sluice.quartz_job_detail`, "(report,count=42)", "(spare,count=1)")
	holds(t, pool, `select trigger_name, state, cron, next_fire_time from sluice.quartz_trigger`,
		"(hourly,paused,,1577847600000)", `(nightly,paused,"0 0 3 * * ?",1577842200000)`)
}

func TestMappedTriggerLeavesTheJobStoreAndStaysGoneOnceUnscheduled(t *testing.T) {
	pool := filled(t)
	importWith(t, pool, nil)
	run(t, pool, `update sluice.quartz_trigger set next_fire_time = 1577847600000, times_triggered = 3 where trigger_name = 'hourly'`)
	importMapped(t, pool)
	holds(t, pool, `select name, state, extract(epoch from next_fire_at)::bigint, fired from sluice.schedules`,
		"(billing.hourly,active,1577847600,3)", "(billing.nightly,paused,1577842200,0)")

	run(t, pool, `select sluice.unschedule('billing.hourly')`)
	importMapped(t, pool)
	importWith(t, pool, nil)
	holds(t, pool, `select name from sluice.schedules union all select trigger_name from sluice.quartz_trigger`, "(billing.nightly)")
}

func TestNameIsRefusedFromASecondTablePrefix(t *testing.T) {
	pool := filled(t)
	tables, err := os.ReadFile("testdata/store.sql")
	must(t, err)
	run(t, pool, strings.NewReplacer("qrtz_", "other_", "'billing'", "'reports'").Replace(string(tables)))
	apply := func(prefix string) error {
		store, err := quartz.Read(t.Context(), pool, prefix)
		must(t, err)
		return quartz.Plan(store.Only("main"), quartz.Options{Tenant: "default", Zone: "UTC"}).Apply(t.Context(), pool)
	}
	must(t, apply("qrtz_"))
	if err := apply("other_"); !errors.Is(err, quartz.ErrNameTaken) || !strings.Contains(err.Error(), "from public.qrtz_triggers") {
		t.Errorf("the second prefix gave %v", err)
	}
	must(t, apply("public.QRTZ_"))
	holds(t, pool, `select distinct trigger_group from sluice.quartz_trigger`, "(billing)")
}
