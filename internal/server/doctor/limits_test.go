package doctor_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
)

func TestJobsThatNoLimitWillEverLetStartAreUrgent(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.set_limit('llm', rate => '100/h');
		select sluice.enqueue('read', limits => '[{"name": "llm", "key": "acme", "cost": 80}]');
		select sluice.enqueue('read', limits => jsonb_build_array(jsonb_build_object('name', 'it''s', 'key', k))) from unnest('{a,b}'::text[]) k;
		select sluice.set_limit('llm', rate => '50/h')`)
	p.start(sluice.Config{Workers: workers(time.Minute, 1)})
	const cure = `select sluice.set_limit('it''s', concurrency => 1)`
	p.finds("limits", `urgent: the limit "it's" is unknown, and holds 2 jobs, such as job 2 =>*`+cure,
		`urgent: the limit "llm" grants the key "acme" at most 50, and holds 1 job with a cost of up to 80, such as job 1 => raise it to 80`)
	p.exec(cure + `, sluice.set_limit('llm', 'acme', rate => '80/h')`)
	p.finds("limits")
}

func TestNodesThatDisagreeOnANamedLimitAreNamed(t *testing.T) {
	p := newPatient(t)
	p.start(sluice.Config{Name: "old", NamedLimits: map[string]flow.Quota{"llm": {Concurrency: 2}, "same": {Rate: flow.Rate{Starts: 5, Per: time.Minute}}}})
	p.start(sluice.Config{Name: "new", NamedLimits: map[string]flow.Quota{"llm": {Concurrency: 3}, "same": {Rate: flow.Rate{Starts: 5, Per: time.Minute}}}})
	p.finds("configuration", `note: nodes disagree on the limit "llm": {"concurrency": 3} on ["new"]; {"concurrency": 2} on ["old"] (in force)`)
}

func TestHeldTenantIsNamed(t *testing.T) {
	p := newPatient(t)
	p.exec(`insert into sluice.tenant_health (worker, tenant, misses, since, missed_at, last_error, held_since, waits_until, next_probe_at)
		values ('w', 'acme', 5, now(), now(), 'status 401', now(), now() + interval '1 hour', now() + interval '1 hour')`)
	p.finds("workers", `note: tenant "acme" has been held for worker "w" for *: status 401 =>*scheduler workers probe 'w'`)
}
