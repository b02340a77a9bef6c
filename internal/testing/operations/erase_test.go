package operations_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// tablesWith names the tables of the schema in which any column of any row has a text, also as bytes.
func (d *db) tablesWith(text string) string {
	d.t.Helper()
	return query[string](d, `
		select coalesce(string_agg(c.relname, ' ' order by c.relname), '') from pg_class c
		where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'r' and query_to_xml(format(
			'select 1 as hit from %s r where r::text ~ %L limit 1', c.oid::regclass, $1::text || '|' || encode(convert_to($1, 'UTF8'), 'hex')),
			false, true, '')::text <> ''`, text)
}

// orphans names the tables with rows of jobs that are gone.
func (d *db) orphans() string {
	d.t.Helper()
	return query[string](d, `
		select coalesce(string_agg(c.relname, ' ' order by c.relname), '') from pg_class c join pg_attribute a on a.attrelid = c.oid
		where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'r' and a.attname in ('job_id', 'parent')
		  and c.relname not in ('release_cursor', 'purge_cursor') and query_to_xml(format(
			'select 1 as hit from %s r where not exists (select from sluice.any_job j where j.id = r.%I) and r.%2$I is not null limit 1', c.oid::regclass, a.attname),
			false, true, '')::text <> ''`)
}

// stoppable is an outside backend whose work can be stopped.
type stoppable struct {
	*outside
	stopped chan int64
}

func (stoppable) Poll(context.Context, routing.Task) (routing.Reply, error) {
	return routing.Pending{}, nil
}

func (s stoppable) Abandon(_ context.Context, task routing.Task) error {
	s.stopped <- task.JobID
	return nil
}

func TestErasureLeavesOnlyItsRecord(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	backend, awaited := newOutside()
	watcher := stoppable{backend, make(chan int64, 10)}
	awaited.MayEnqueue = []string{"*"}
	late := make(chan struct{})
	config := sluice.Config{
		Backends: []routing.Backend{watcher}, Capabilities: []sluice.Capability{{Name: "fail", OnFault: new("echo")}},
		Workers: []routing.Worker{
			worker("echo", echo), awaited,
			worker("fail", func(context.Context, routing.Task) (outcome.Outcome, error) { return outcome.Fail("no: private"), nil }),
			worker("down", func(context.Context, routing.Task) (outcome.Outcome, error) {
				return nil, outcome.Unavailable(errors.New("private is away"))
			}),
			worker("deaf", func(context.Context, routing.Task) (outcome.Outcome, error) {
				<-late
				return outcome.Succeed("private"), nil
			}),
		},
	}
	stop := d.start(config)
	add := func(capability, fields string) int64 {
		return query[int64](d, `select id from sluice.submit(jsonb_build_object('capability', $1::text, 'tenant', 'acme', 'input', 'private') || $2::text::jsonb)`,
			capability, "{"+fields+"}")
	}
	other := func(fields string) int64 { return add("echo", `"tenant": "acm", "input": 1, `+fields) }
	d.exec(`select sluice.set_limit('llm', rate => '100/h'), sluice.set_limit('llm', 'acme', 5), sluice.pause_limit('llm', 'acme:private', 'infinity'),
	               sluice.set_limit('llm', 'acm', 7), sluice.schedule('private', 'echo', '"private"', 'acme', every => '1 hour');
	        insert into sluice.quartz_import (scheduler, kind, item_group, item_name, tenant) values ('s', 'trigger', 'g', 'private', 'acme');
	        insert into sluice.dashboard_action (digest, notice) values ('x', 'Paused private');
	        select sluice.remember_outage('w', now(), 'private', 'acme'), sluice.remember_outage('v', now(), 'of another', 'acm')`)
	succeeded := d.reach(add("echo", `"key": "private", "tags": {"a": "private"},
		"group_key": "private", "limits": [{"name": "llm", "key": "acme:spent"}]`), jobs.Succeeded).ID
	d.reach(add("fail", ``), jobs.Faulted)
	running := d.reach(add("deaf", `"order_key": "private", "limits": [{"name": "llm", "key": "acme"}]`), jobs.Running).ID
	add("echo", `"order_key": "private", "start_by": "2099-01-01T00:00:00Z"`)
	add("echo", `"limits": [{"name": "llm", "key": "acme:private"}]`)
	add("echo", `"debounce": {"key": "private", "wait": "1h"}`)
	add("echo", `"debounce": {"key": "private", "wait": "1h"}, "key": "merged"`)
	for range 6 {
		add("down", ``)
	}
	awaiting := d.reach(add("outside", ``), jobs.Awaiting).ID
	token := receive(t, backend.tasks).CallbackToken
	d.exec(`select sluice.record_step($1, 'private', '"private"'), sluice.record_undo($1, 'private', '{"capability": "undo", "tenant": "acm"}'),
	               sluice.heartbeat($1, '{"message": "private"}', '"private"'), sluice.signal($2, 'private', '"private"')`, token, awaiting)
	d.exec(`select sluice.log($1, 'private'), sluice.emit($1, '"private"') from generate_series(1, 1100)`, token)
	spawned := query[int64](d, `select (sluice.spawn($1, 'private group', '[{"capability": "outside", "run_at": "2099-01-01T00:00:00Z"}]'))[1]`, token)
	d.exec(`select count(sluice.enqueue('nobody', '"private"', 'acme')) from generate_series(1, 1100)`)
	faults := other(fmt.Sprintf(`"after": [%d]`, running))
	goesOn := other(fmt.Sprintf(`"after": [%d, %d], "after_mode": "ended"`, running, succeeded))
	d.reach(add("outside", `"tenant": "acm", "input": 1`), jobs.Awaiting)
	joiner := receive(t, backend.tasks).CallbackToken
	d.exec(`select sluice.spawn($1, 'g', '[{"capability": "nobody", "tenant": "acme"}]')`, joiner)
	d.until(`select exists (select from sluice.tenant_health) and exists (select from sluice.jobs where fault_of is not null)`)
	all := query[int64](d, `select count(*) from sluice.jobs where tenant = 'acme'`)

	// A locked job keeps it from finishing, and from nothing else.
	tx := d.begin(`select sluice.cancel($1)`, spawned)
	want(t, "begun", query[string](d, `select concat(sluice.erase('acme'), sluice.erase('acme'))`), "tf")
	want(t, "the outside work that was stopped", receive(t, watcher.stopped), awaiting)
	d.reach(faults, jobs.Faulted)
	d.reach(goesOn, jobs.Succeeded)
	d.gone(running)
	close(late)
	want(t, "a late report", errors.Is(d.Report(t.Context(), token, outcome.Succeed("private")), jobs.ErrUnknownToken), true)
	stop()
	add("echo", ``)
	want(t, "begun anew", query[bool](d, `select sluice.erase('acme')`), false)
	erasure, err := d.Erasure(t.Context(), "acme")
	must(t, err)
	want(t, "finished early", erasure.FinishedAt, time.Time{})
	must(t, tx.Rollback(t.Context()))

	d.start(config)
	d.until(`select finished_at is not null from sluice.erasures`)
	want(t, "tables with the tenant's data", d.tablesWith("private"), "")
	want(t, "tables with its name", d.tablesWith("acme"), "act")
	want(t, "tables with rows of its jobs", d.orphans(), "")
	want(t, "the record", query[string](d,
		`select string_agg(concat(action, ' ', detail -> 'jobs'), ',') from sluice.act a where a::text ~ 'acme'`), fmt.Sprint("erase ", all+1))
	want(t, "what another tenant keeps", query[string](d, `select concat_ws(' ', (select count(*) from sluice.jobs),
		(select concurrency from sluice.limits where key = 'acm'), (select last_error from sluice.outage where worker = 'v'))`), "3 7 of another")
	d.exec(`select sluice.spawn($1, 'g', '[{"capability": "nobody", "tenant": "acme"}]')`, joiner)
	want(t, "an erased child", query[string](d, `select sluice.join($1, 'g') || ' ' || state from sluice.read_children($1, 'g')`, joiner), "done cancelled")
	want(t, "its key is free", d.reach(add("echo", `"key": "private"`), jobs.Succeeded).ID > succeeded, true)
}

func TestErasureTakesWhatComesOfOldJobsAndSparesAFlowOfNewOnes(t *testing.T) {
	pgtest.Hurry(t)
	d := newDB(t)
	backend, awaited := newOutside()
	awaited.MayEnqueue = []string{"*"}
	config := sluice.Config{
		Backends: []routing.Backend{backend}, Capabilities: []sluice.Capability{{Name: "fail", OnFault: new("echo")}},
		Workers: []routing.Worker{
			worker("echo", echo), awaited,
			worker("fail", func(context.Context, routing.Task) (outcome.Outcome, error) { return outcome.Fail("no"), nil }),
		},
	}
	stop := d.start(config)
	old := d.reach(query[int64](d, `select sluice.enqueue('outside', tenant => 'acme')`), jobs.Awaiting).ID
	token := receive(t, backend.tasks).CallbackToken
	stop()
	const edit = `select sluice.submit(jsonb_build_object(
		'capability', 'echo', 'tenant', 'acme', 'input', $1::text, 'debounce', '{"key": "doc", "wait": "1h"}'::jsonb))`
	d.exec(edit, "private")
	d.exec(`select sluice.record_undo($1, 'step', '{"capability": "undo", "input": "private"}'),
	               sluice.schedule('old', 'echo', '"private"', 'acme', every => '1 second')`, token)
	faults := query[int64](d, `select sluice.enqueue('fail', tenant => 'acme', key => 'private')`)

	d.exec(`select sluice.erase('acme')`)
	wantError(t, d.try(fmt.Sprintf(`select sluice.spawn('%s', 'g', '[{"capability": "echo", "input": "private"}]')`, token)), "being erased")
	d.exec(`select sluice.cancel($1), sluice.finish(array[$2::bigint], 'faulted', 'no')`, old, faults)
	want(t, "jobs for the fault", query[int](d, `select count(*) from sluice.jobs where fault_of = $1`, faults), 1)
	d.exec(edit, "new")
	d.exec(`select sluice.schedule('new', 'echo', tenant => 'acme', every => '1000 hours'), sluice.cancel(sluice.enqueue('echo', tenant => 'acme'))`)
	d.start(config)
	flowed := 0
	pgtest.Eventually(t, "the erasure to finish", func() bool {
		flowed++
		return query[bool](d, `select sluice.enqueue('fail', tenant => 'acme', order_key => 'flow') > 0 and finished_at is not null from sluice.erasures`)
	})
	want(t, "tables with the old data", d.tablesWith("private"), "")
	want(t, "the new jobs, edits, schedules and cancels", query[string](d, `select concat_ws(' ',
		(select count(*) from sluice.jobs where capability = 'fail'), (select count(*) from sluice.jobs where input = '"new"'),
		(select string_agg(name, ',') from sluice.schedules), (select count(*) from sluice.audit where action = 'cancel'))`), fmt.Sprint(flowed, " 1 new 1"))
}

func TestPublicViewsRefuseWrites(t *testing.T) {
	d := newDB(t)
	views := query[[]string](d, `select array_agg(c.relname || ' ' || a.attname) from pg_class c join pg_attribute a on (a.attrelid, a.attnum) = (c.oid, 1)
		where c.relnamespace = 'sluice'::regnamespace and c.relkind = 'v' and coalesce(obj_description(c.oid, 'pg_class'), '') not like 'Private%'`)
	want(t, "some views", len(views) > 10, true)
	for _, view := range views {
		name, column, _ := strings.Cut(view, " ")
		for _, write := range []string{`delete from sluice.%[1]s`, `update sluice.%s set %s = null`, `insert into sluice.%s (%s) values (null)`} {
			wantError(t, d.try(fmt.Sprintf(write, name, column)), "sluice."+name+" is only for reading: to delete all that is kept of a tenant, call sluice.erase")
		}
	}
	wantError(t, d.try(`select sluice.erase(null)`), "tenant is empty")
}
