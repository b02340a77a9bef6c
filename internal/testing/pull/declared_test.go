package pull

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/server"
)

// lasting keeps a registration until the test ends it.
const lasting = `"heartbeat": "1h"`

func scheduling(fields string) string {
	return `"schedules": [{"name": "nightly", "capability": "work", ` + fields + `}]`
}

// leave ends the latest registration, as its silence would, and waits until the nodes have noticed.
func (n *node) leave() {
	n.t.Helper()
	n.exec(`select sluice.deregister(max(id)) from sluice.process where pull_terms is not null`)
	n.until(`select not exists (select from sluice.declarations where not present and left_at is null)`)
}

// claimUntil keeps an instance claiming until a condition holds.
func (n *node) claimUntil(sql string, fields ...string) {
	n.t.Helper()
	for tries := 0; !query[bool](n.cluster, sql); tries++ {
		if tries > 240 {
			n.t.Fatal("it never held: ", sql)
		}
		n.none(fields...)
	}
}

func TestACapabilityHasItsOwnTimeoutAndRetries(t *testing.T) {
	n := newNode(t)
	claim := func(wait string) answer {
		return n.post("/v1/claims", "", `{"worker": "puller", "capabilities": ["work", "plain"], "wait": "`+wait+`", "timeout": "1h",
			"retry": {"delay": 0, "max_attempts": 5}, "overrides": {"work": {"timeout": "10h", "retry": {"max_attempts": 2}}}}`)
	}
	claim("0s").is(200)
	id := n.add(1)
	for range 2 {
		n.say(claim("60s").attempts()[0], "error").is(200)
	}
	n.until(`select exists (select from sluice.jobs where id = $1 and cause = 'retries_exhausted' and attempts = 2)`, id)

	n.exec(`select sluice.enqueue('plain')`)
	claim("60s").is(200)
	n.want("01:00:00", `select sluice.deadline_of(id) - started_at from sluice.job where capability = 'plain'`)
	n.add(1)
	claim("60s").is(200)
	n.want("10:00:00", `select sluice.deadline_of(id) - started_at from sluice.job where capability = 'work' and state = 'running'`)
}

func TestRule19APullWorkersScheduleLastsUntilItRunsWithoutIt(t *testing.T) {
	n := newNode(t)
	old := []string{lasting, scheduling(`"every": "1h", "input": {"n": 1}`)}
	n.none(lasting)
	n.none(old...)
	n.until(`select exists (select from sluice.schedules where state = 'active' and declared and every = '1 hour' and input = '{"n": 1}')`)

	n.none(lasting) // Both run, as in a rolling deploy.
	n.want("0", `select count(*) from sluice.spent_declaration`)

	n.exec(`delete from sluice.process where pull_terms is not null; select sluice.change_catalogue()`) // An outage.
	n.until(`select not exists (select from sluice.declarations where not present and left_at is null)`)
	n.post("/v1/claims", "", `{"worker": "another", "capabilities": ["work"], "wait": "0s"}`).is(200)
	n.exec(`select sluice.end_declarations()`)
	n.want("1", `select count(*) from sluice.declaration where kind = 'schedule'`)

	n.claimUntil(`select state = 'done' from sluice.schedules`, lasting)
	n.claimUntil(`select state = 'active' from sluice.schedules`, old...)
	n.until(`select not exists (select from sluice.declaration where pending)`)
	n.want("pull worker puller: define_schedule nightly", `select string_agg(format('%s: %s %s', actor, action, subject), ', ') from sluice.audit`)
}

func TestARollbackRestoresAPullWorkersSchedule(t *testing.T) {
	n := newNode(t)
	old := []string{lasting, scheduling(`"cron": "0 0 2 1 1 ? 2090", "zone": "Europe/Berlin"`)}
	n.claimUntil(`select exists (select from sluice.schedules)`, old...)
	n.none(lasting, scheduling(`"cron": "0 0 3 1 1 ? 2090"`))
	n.until(`select exists (select from sluice.schedules where cron = '0 0 3 1 1 ? 2090')`)
	n.leave()
	n.claimUntil(`select (cron, zone, state) = ('0 0 2 1 1 ? 2090', 'Europe/Berlin', 'active') from sluice.schedules`, old...)
	n.want("2", `select count(*) from sluice.audit where detail -> 'changed' = '["cron", "zone"]'`)
}

func TestRule18APullWorkerSchedulesOnlyItsOwnWork(t *testing.T) {
	n := newCluster(t).start(sluice.Config{}, server.Token{Secret: "acme", Scopes: []server.Scope{server.Work}, Confinement: server.Confinement{
		Capabilities: []string{"work"}, Tenants: []string{"acme"},
	}})
	n.exec(`select sluice.schedule('payday', 'payroll', tenant => 'acme', every => '1 hour'), sluice.schedule('by hand', 'work', tenant => 'acme', every => '1 hour')`)
	claim := func(schedules ...string) answer {
		return n.post("/v1/claims", "acme", claimOf("0s", `"schedules": [`+strings.Join(schedules, ",")+`]`))
	}
	named := func(name, more string) string {
		return fmt.Sprintf(`{"name": %q, "capability": "work", "every": "2h"%s}`, name, more)
	}
	claim(named("a", `, "tenant": "rival"`)).is(403, "rival")
	claim(`{"name": "a", "capability": "payroll", "every": "2h"}`).is(422, "only what it claims for")
	claim(named("payday", "")).is(422, "not this worker's")
	claim(named("by hand", "")).is(422, "not this worker's")
	claim(named("a", ""), named("a", "")).is(422, "declared twice")
	claim(named("a", `, "zone": "Mars/Olympus"`)).is(422, "Mars/Olympus")
	claim(named(strings.Repeat("a", 201), "")).is(422, "name")
	n.post("/v1/claims", "acme", claimOf("0s", `"overrides": {"payroll": {"timeout": 1}}`)).is(422, "payroll")
	n.post("/v1/claims", "acme", claimOf("0s", `"overrides": {"work": {"timeout": 0}}`)).is(422, "timeout is 0s")
	n.want("0", `select count(*) from sluice.workers`)

	claim(named("a", "")).is(200)
	n.until(`select array_agg(name) is not distinct from '{a}' from sluice.schedules where tenant = 'acme' and every = '2 hours'`)
}

func TestClaimDeclaresAWatchedSchedule(t *testing.T) {
	n := newNode(t)
	n.claimUntil(`select exists (select from sluice.schedules where (succeed_within, on_miss, timeout) = ('2 hours', 'work', '90 seconds'))`,
		scheduling(`"every": "24h", "succeed_within": "2h", "on_miss": "work", "timeout": 90`))
}
