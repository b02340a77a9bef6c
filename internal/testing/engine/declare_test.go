package engine_test

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

const (
	// everything is in force while a declaration of declaringAll holds, and nothing when none does.
	everything = "fault 1 weighted t alert 2 8760 active"
	nothing    = "reroute priority f 168 done"
)

// declaringAll returns a node that makes a declaration of each kind.
func declaringAll(name string) sluice.Config {
	w := worker("a", succeed)
	w.Limit.Concurrency = 2
	return sluice.Config{
		Name: name, Workers: []routing.Worker{w},
		Capabilities: []sluice.Capability{{
			Name: "work", Policy: outcome.Policy{OnDecline: outcome.Fault}, Limit: &flow.Limit{Concurrency: 1},
			Strategy: routing.Weighted, Overflow: true, OnFault: new("alert"),
		}},
		Retention: sluice.Retention{Succeeded: 8760 * time.Hour},
		Schedules: []schedule.Schedule{{Name: "s", Capability: "work", Every: time.Hour}},
	}
}

func serving(node, workerName string) sluice.Config {
	return sluice.Config{Name: node, Workers: []routing.Worker{worker(workerName, succeed)}}
}

const inForce = `
	select concat_ws(' ', c.on_decline, c.concurrency, c.strategy, c.overflow, c.on_fault, (select max(concurrency) from sluice.workers),
	                 (select (extract(epoch from keep_succeeded) / 3600)::int from sluice.setting), (select state from sluice.schedules))
	from sluice.capabilities c where c.name = 'work'`

// sweep does at once what the nodes would within a second.
func (c *cluster) sweep() {
	c.t.Helper()
	c.exec(`select sluice.end_declarations(), sluice.announce_schedules(0, null)`)
}

func (c *cluster) stillInForce(when, wanted string) {
	c.t.Helper()
	c.sweep()
	want(c.t, "in force "+when, query[string](c, inForce), wanted)
}

func (c *cluster) comesInForce(wanted string) {
	c.t.Helper()
	c.until(`select (`+inForce+`) = $1`, wanted)
}

func TestRule19WhatIsNoLongerDeclaredNoLongerHolds(t *testing.T) {
	c := newCluster(t)
	stop := c.start(declaringAll("pod-1"))
	c.comesInForce(everything)
	stop()
	c.stillInForce("through an outage", everything)

	c.start(serving("pod-2", "a"))
	c.comesInForce(nothing)
	want(t, "declarers that are kept", query[int](c, `select count(*) from sluice.declarer`), 1)
}

func TestDeclarationsLastUntilARollingDeployIsThrough(t *testing.T) {
	c := newCluster(t)
	stopFirst, stopSecond := c.start(declaringAll("old-1")), c.start(declaringAll("old-2"))
	c.comesInForce(everything)
	c.start(serving("new", "a"))
	stopFirst()
	c.stillInForce("while an old node runs", everything)
	stopSecond()
	c.comesInForce(nothing)
}

func TestAnotherApplicationEndsNoDeclaration(t *testing.T) {
	c := newCluster(t)
	stop := c.start(declaringAll("host"))
	c.comesInForce(everything)
	stop()

	other := serving("host", "b")
	other.Capabilities = []sluice.Capability{{Name: "work", Limit: &flow.Limit{Concurrency: 50}}}
	other.Retention.Succeeded = time.Hour
	c.start(other)
	c.start(sluice.Config{Name: "host"})
	c.stillInForce("while its own nodes are down", everything)

	c.exec(`update sluice.declarer set left_at = left_at - interval '2 hours'`)
	c.stillInForce("after an hour", "fault 50 weighted t alert 2 8760 active")

	want(t, "a retirement", query[bool](c, `select sluice.retire_node('host')`), true)
	c.comesInForce("reroute 50 priority f 168 done")
	if _, err := c.pool.Exec(t.Context(), `select sluice.retire_node('host')`); err == nil {
		t.Error("a live node was retired")
	}
}

func TestNodeThatWasWronglyDeclaredDeadKeepsItsPlaceInTheDeploy(t *testing.T) {
	c := newCluster(t)
	stop := c.start(declaringAll("old"))
	c.comesInForce(everything)
	c.start(serving("new", "a"))
	c.exec(`delete from sluice.process where node = 'old'; select sluice.end_declarations(), sluice.announce_schedules(0, null)`)
	c.comesInForce(everything)
	stop()
	c.comesInForce(nothing)
}

func TestJobsThatALimitHeldRunOnceItIsDeleted(t *testing.T) {
	c := newCluster(t)
	stop := c.start(limited(flow.Limit{Concurrency: 1, Rate: flow.Rate{Starts: 1, Per: time.Hour}}, worker("a", succeed)))
	c.succeeds(c.add(jobs.Request{}))
	held := c.addMany(3, jobs.Request{})
	c.reach(held[2], jobs.Held, "limit")
	stop()

	d := newDoor()
	c.serve(worker("a", d.run))
	for range held {
		receive(t, d.entered)
	}
	d.open()
	c.drains()
}

func TestStrictestLimitHoldsUntilItsNodeIsRolledBack(t *testing.T) {
	c := newCluster(t)
	const limit = `select concat_ws(' ', concurrency, per_tenant, rate, rate_period, fair) from sluice.capabilities`
	c.start(limited(flow.Limit{Concurrency: 2, Rate: flow.Rate{Starts: 100, Per: time.Minute}}, worker("a", succeed)))
	stop := c.start(limited(flow.Limit{Concurrency: 9, PerTenant: 1, Rate: flow.Rate{Starts: 10, Per: time.Second}, Fair: true}, worker("a", succeed)))
	want(t, "the limit of both", query[string](c, limit), "2 1 10 00:00:06 t")
	stop()
	c.until(`select (` + limit + `) = '2 100 00:01:00 f'`)
}

func TestNodesWithoutWorkersAreTiedByTheirNameOrACapability(t *testing.T) {
	for name, test := range map[string]struct {
		next  sluice.Config
		holds bool
	}{
		"the same name":        {sluice.Config{Name: "api-7d9f8b6c5d-x2k4p"}, false},
		"the deployment's pod": {sluice.Config{Name: "api-5c6b7f9d8-qw7zt"}, false},
		"a capability":         {sluice.Config{Name: "3f9a1c", Capabilities: []sluice.Capability{{Name: "work"}}}, false},
		"another deployment's": {sluice.Config{Name: "admin-7d9f8b6c5d-x2k4p"}, true},
		"one with a worker":    {serving("api-7d9f8b6c5d-x2k4p", "a"), true},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			first := limited(flow.Limit{Concurrency: 1})
			first.Name = "api-7d9f8b6c5d-x2k4p"
			c.start(first)()
			c.start(test.next)
			want(t, "the limit holds", query[bool](c, `select exists (select from sluice.capabilities where concurrency = 1)`), test.holds)
		})
	}
}

func TestShortRetentionDeletesNoHistoryThatAnotherApplicationKeeps(t *testing.T) {
	for name, period := range map[string]time.Duration{"for a year": 8760 * time.Hour, "by default": 0} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			books, hasty := serving("books", "a"), serving("hasty", "b")
			books.Retention.Succeeded, hasty.Retention.Succeeded = period, 20*time.Second
			stop := c.start(books)
			id := c.succeeds(c.add(jobs.Request{})).ID
			c.exec(`select sluice.archive_page(); update sluice.history set finished_at = finished_at - interval '1 day'`)
			c.start(hasty)
			for _, then := range []func(){func() {}, stop} {
				then()
				c.sweep()
				c.exec(`select sluice.purge('succeeded')`)
				c.succeeds(id)
			}

			c.exec(`update sluice.declarer set left_at = left_at - interval '2 years'`)
			c.until(`select keep_succeeded = '20 seconds' from sluice.setting`)
		})
	}
}

func TestPeriodThatTheOwnerSetsIsTheDefault(t *testing.T) {
	c := newCluster(t)
	const hours = `select (extract(epoch from keep_faulted) / 3600)::int from sluice.setting`
	c.exec(`update sluice.setting set keep_faulted = '5 hours'`)
	for _, step := range []struct {
		declared time.Duration
		hours    int
	}{{0, 5}, {time.Hour, 1}, {0, 5}} {
		stop := c.start(sluice.Config{Retention: sluice.Retention{Faulted: step.declared}})
		want(t, "hours", query[int](c, hours), step.hours)
		stop()
	}
}

func TestPullWorkersLimitIsTheStrictestOfItsLiveInstances(t *testing.T) {
	c := newCluster(t)
	register := func(version int, more string) {
		c.exec(`select sluice.register_pull_worker(jsonb_build_array($2::text::jsonb || jsonb_build_object(
			'worker', 'p', 'capability', 'work', 'backend', sluice.pull_backend(), 'priority', 0, 'concurrency', 0,
			'terms', jsonb_build_object('version', $1::int))), '1 hour', null, null, false)`, version, more)
	}
	leave := func() { c.exec(`select sluice.deregister(max(id)) from sluice.process`) }
	limit := func(when string, wanted int) {
		c.sweep()
		want(t, "the limit "+when, query[int](c, `select coalesce(max(concurrency), 0) from sluice.declared_limit`), wanted)
	}
	register(1, `{}`)
	register(2, `{"limit": {"concurrency": 4}}`)
	register(3, `{"limit": {"concurrency": 3}}`)
	limit("of three instances", 3)
	leave()
	limit("of two", 4)
	leave()
	limit("of the one that has none", 0)
	want(t, "declarers that are kept", query[int](c, `select count(*) from sluice.declarer`), 0)
}

func TestWorkersLimitEndsWhenTheWorkerIsRetired(t *testing.T) {
	c := newCluster(t)
	c.start(declaringAll("pod"))()
	c.exec(`select sluice.retire('a'), sluice.end_declarations()`)
	want(t, "workers' limits", query[int](c, `select count(*) from sluice.declared_limit`), 0)
}
