package operations_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

func (d *db) lastAct() int64 {
	d.t.Helper()
	return query[int64](d, `select coalesce(max(id), 0) from sluice.audit`)
}

// actsAfter gives each later act as its actor, action, kind, subject, tenant and detail.
func (d *db) actsAfter(id int64) string {
	d.t.Helper()
	return query[string](d, `select coalesce(string_agg(concat_ws(' ', actor, action, kind, subject, tenant, detail), '; ' order by id), '')
		from sluice.audit where id > $1`, id)
}

func TestEveryPublicFunctionThatSteersRecordsItsActOnceItChangesSomething(t *testing.T) {
	e := newEstate(t)
	role := e.role("operator", "producer")
	role.exec(`select sluice.enqueue('work', '"classified"', 'acme', key => 'one', group_key => 'case', run_at => now() + interval '1 day')`)
	backend, awaited := newOutside()
	stop := e.owner.start(sluice.Config{Name: "gone", Workers: []routing.Worker{awaited}, Backends: []routing.Backend{backend}})
	e.owner.until(`select exists (select from sluice.workers)`)
	stop()
	e.owner.exec(`insert into sluice.health (worker, waits_until) values ($1, now() + interval '1 hour')`, awaited.Name)
	worker := awaited.Name
	e.owner.exec(`select sluice.schedule('missed', 'work', every => '1 day');
		insert into sluice.gap (schedule_id, since, until, step, slots, cause) select id, '2020-01-01Z', '2020-01-02Z', '24 hours', 2, 'down' from sluice.timetable`)

	// Each call is made twice, and the second changes nothing unless it is marked.
	acts := []struct {
		call, record string
		repeats      bool
	}{
		{`run_now(1)`, `run_now job 1 acme`, false},
		{`signal(1, 'go', '"classified"', 'first')`, `signal job 1 acme {"name": "go"}`, false},
		{`signal_by_key('work', 'one', 'on', '"classified"', 'acme')`, `signal job 1 acme {"name": "on"}`, true},
		{`cancel(1)`, `cancel job 1 acme`, false},
		{`replay(1, afresh => true)`, `replay job 1 acme {"afresh": true}`, false},
		{`cancel_group('case', 'acme')`, `cancel_group group case acme {"jobs": 1, "schedules": 0}`, false},
		{`pause('work')`, `pause capability work`, false},
		{`resume('work')`, `resume capability work`, false},
		{`pause_worker('` + worker + `')`, `pause_worker worker ` + worker, false},
		{`resume_worker('` + worker + `')`, `resume_worker worker ` + worker, false},
		{`probe('` + worker + `')`, `probe worker ` + worker, false},
		{`retire_node('gone')`, `retire_node node gone`, false},
		{`retire('` + worker + `')`, `retire worker ` + worker, false},
		{`schedule('daily', 'work', every => '1 day')`, `define_schedule schedule daily default {"capability": "work"}`, false},
		{
			`define_schedule('daily', 'work', '"classified"', period => '1 month')`,
			`define_schedule schedule daily default {"changed": ["every", "input", "rules"], "capability": "work"}`, false,
		},
		{`pause_schedule('daily')`, `pause_schedule schedule daily default`, false},
		{`resume_schedule('daily')`, `resume_schedule schedule daily default`, false},
		{`fire_schedule('daily')`, `fire_schedule schedule daily default`, true},
		{`unschedule('daily')`, `unschedule schedule daily default`, false},
		{
			`backfill('missed', '-infinity', '2020-01-01Z')`,
			`backfill schedule missed default {"since": "-infinity", "slots": 1, "until": "2020-01-01T00:00:00+00:00"}`, false,
		},
		{`dismiss_slots('missed', '-infinity', 'infinity')`, `dismiss_slots schedule missed default {"since": "-infinity", "slots": 1, "until": "infinity"}`, false},
		{`set_limit('api', concurrency => 1)`, `set_limit limit api {"concurrency": 1}`, true},
		{`pause_limit('api', 'k', 'infinity')`, `pause_limit limit api {"key": "k", "until": "infinity"}`, false},
		{`erase('acme')`, `erase tenant acme acme`, false},
	}
	// These only read, add jobs, or name the actor. An attempt's own functions are the reporter's.
	known := strings.Fields("act_for enqueue job_token submit " + e.callable(e.role("reporter").user()))
	for _, act := range acts {
		function, _, _ := strings.Cut(act.call, "(")
		known = append(known, function)
		before := role.lastAct()
		must(t, role.begin(`select sluice.`+act.call).Rollback(t.Context()))
		want(t, act.call+", rolled back", role.actsAfter(before), "")
		role.exec(`select sluice.` + act.call)
		want(t, act.call, role.actsAfter(before), role.user()+" "+act.record)
		before = role.lastAct()
		role.exec(`select sluice.` + act.call)
		want(t, act.call+" is recorded again", role.actsAfter(before) != "", act.repeats)
	}
	for _, function := range query[[]string](e.owner, `select array(select proname::text from pg_proc
		where pronamespace = 'sluice'::regnamespace and provolatile = 'v' and has_function_privilege($1::name, oid, 'execute'))`, role.user()) {
		if !slices.Contains(known, function) {
			t.Errorf("sluice.%s may change something: have it call sluice.record_act, and add it to this test", function)
		}
	}

	want(t, "events with the actor", query[string](role, `select string_agg(job_id || ' ' || type, ', ' order by job_id, id) from sluice.events where actor = $1`, role.user()),
		"1 signalled, 1 signalled, 1 signalled, 1 cancelled, 1 replayed, 1 cancelled, 3 enqueued, 4 enqueued")
	want(t, "a payload is in the record", query[bool](role, `select exists (select from sluice.audit a where a::text like '%classified%')`), false)
}

func TestGrantsAreRecordedWhenTheyChangeARole(t *testing.T) {
	e := newEstate(t)
	name := e.role("reader", "reader").user()
	for range 2 {
		e.owner.exec(`call sluice.revoke_profiles($1)`, name)
	}
	want(t, "acts", e.owner.actsAfter(0),
		fmt.Sprintf(`%s grant_profile role %s {"profile": "reader"}; %[1]s revoke_profiles role %[2]s`, e.owner.user(), name))
}

func TestOnlyANodeIsTakenAtItsWordAboutWhoActs(t *testing.T) {
	e := newEstate(t)
	operator, node, member := e.role("operator"), e.role("node"), e.role()
	e.admin.exec(`grant ` + pgx.Identifier{operator.user()}.Sanitize() + ` to ` + pgx.Identifier{member.user()}.Sanitize())
	for i, c := range []struct {
		caller       *db
		first, actor string
	}{
		{node, `select sluice.act_for('Ada')`, "Ada"},
		{operator, `select sluice.act_for('Ada')`, operator.user() + " for Ada"},
		{operator, `select set_config('sluice.actor', extract(epoch from now()) || ' Ada', true)`, operator.user() + " for Ada"},
		{member, `set local role ` + pgx.Identifier{operator.user()}.Sanitize(), operator.user()},
	} {
		c.caller.exec(fmt.Sprintf(`%s; select sluice.pause('%d')`, c.first, i))
		want(t, c.first, query[string](node, `select actor || ' / ' || role from sluice.audit order by id desc limit 1`), c.actor+" / "+c.caller.user())
	}

	producer := e.role("producer")
	before := node.lastAct()
	producer.exec(`set local sluice.declaring = on; select sluice.schedule('daily', 'work', every => '1 day')`)
	want(t, "a producer that claims to be declaring is recorded", node.actsAfter(before) != "", true)
}

func TestActorsNameEndsWithItsTransaction(t *testing.T) {
	d := newDB(t)
	conn, err := d.pool.Acquire(t.Context())
	must(t, err)
	defer conn.Release()
	for _, sql := range []string{
		`select sluice.act_for('Ada'); select sluice.pause('a')`,
		`select sluice.pause('b')`,
		// As a careless client might leave it on a pooler's session.
		`select sluice.act_for('Ada'); select set_config('sluice.actor', current_setting('sluice.actor'), false)`,
		`select sluice.pause('c')`,
	} {
		must(t, errorOf(conn.Exec(t.Context(), sql)))
	}
	want(t, "acts", d.actsAfter(0), fmt.Sprintf("Ada pause capability a; %s pause capability b; %[1]s pause capability c", d.user()))
}

func TestNoProfileCanChangeTheRecord(t *testing.T) {
	e := newEstate(t)
	role := e.role("node", "operator", "producer", "reader", "reporter")
	e.owner.exec(`call sluice.extend_profiles()`)
	all := role.actsAfter(0)
	for _, relation := range []string{"sluice.act", "sluice.audit"} {
		for _, sql := range []string{
			`delete from %s`, `update %s set actor = 'another'`,
			`insert into %s (actor, role, action, kind, subject) values ('a', 'a', 'cancel', 'job', '1')`,
		} {
			want(t, fmt.Sprintf(sql, relation), sqlstate.Of(role.try(fmt.Sprintf(sql, relation))), pgerrcode.InsufficientPrivilege)
		}
	}
	for _, sql := range []string{`truncate sluice.act`, `update sluice.setting set keep_audit = '0'`, `select sluice.record_act('cancel', 'job', '1')`,
		`insert into sluice.erasure (tenant, act) values ('default', 1)`} {
		want(t, sql, sqlstate.Of(role.try(sql)), pgerrcode.InsufficientPrivilege)
	}
	role.exec(`update sluice.retention set usual = '0'; select sluice.enforce_retention(); select sluice.purge_audit()`)
	want(t, "acts", role.actsAfter(0), all)
}

func TestNodesRecordNothingAndKeepActsForTheLongestRetention(t *testing.T) {
	pgtest.Hurry(t)
	e := newEstate(t)
	node := e.role("node")
	e.owner.exec(`delete from sluice.act; select sluice.pause(days::text) from unnest('{1,3,401}'::int[]) days;
		update sluice.act set at = now() - subject::int * interval '1 day'`)
	const kept = `select coalesce(string_agg(subject, ' ' order by id), '') from sluice.audit`
	want(t, "more to purge", query[bool](node, `select sluice.purge_audit()`), false)
	want(t, "kept by default", query[string](node, kept), "1 3")

	node.start(sluice.Config{
		Name: "long", Retention: sluice.Retention{Audit: 48 * time.Hour},
		Schedules: []schedule.Schedule{{Name: "often", Capability: "work", Every: 50 * time.Millisecond}},
	})
	node.until(`select exists (select from sluice.jobs)`)
	node.exec(`select sluice.purge_audit()`)
	want(t, "kept when a profile asks for less", query[string](node, kept), "1 3")

	e.owner.exec(`update sluice.setting set keep_audit = '1 hour'`)
	node.until(`select not exists (select from sluice.audit where subject = '3')`)
	want(t, "kept when a profile asks for more", query[string](node, kept), "1")

	e.owner.start(sluice.Config{Name: "short", Retention: sluice.Retention{Audit: time.Minute}})
	node.until(`select keep_audit = '48 hours' from sluice.setting`)
}

func TestBulkActsRecordEachJob(t *testing.T) {
	d := newDB(t)
	d.exec(`select sluice.enqueue('work') from generate_series(1, 150)`)
	all := jobs.Selection{Filter: jobs.Filter{Capability: "work"}}
	must(t, errorOf(d.CancelAll(t.Context(), all)))
	want(t, "acts", query[int](d, `select count(distinct job_id) from sluice.audit where action = 'cancel'`), 150)
	history, err := d.Events(t.Context(), 150)
	must(t, err)
	want(t, "actors", history[0].Actor+"/"+history[1].Actor, "/"+d.user())
}
