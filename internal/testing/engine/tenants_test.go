package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

var errRevoked = outcome.Unauthorized(errors.New("401 Unauthorized"))

// forTroubled gives the jobs of tenants whose names begin with "troubled" to a service, and has all others succeed.
func (s *service) forTroubled(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
	if strings.HasPrefix(task.Tenant, "troubled") {
		return s.run(ctx, task)
	}
	return outcome.Success{}, nil
}

func (c *cluster) servesTenant(tenant string) {
	c.t.Helper()
	c.until(`select bool_and(state = 'succeeded') from sluice.jobs where tenant = $1`, tenant)
}

// holds waits until so many tenants are held, and all their jobs that are due wait for that.
func (c *cluster) holds(tenants int) {
	c.t.Helper()
	c.until(`select count(*) = $1 and not exists (select from sluice.due_tickets) from sluice.held_tenants`, tenants)
}

func TestRule17ATenantsTroubleIsItsOwn(t *testing.T) {
	for name, trouble := range map[string]error{"credentials": errRevoked, "quota": outcome.RetryAfter(errDown, 0), "unavailable": errDown, "hangs": nil} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			var mended atomic.Bool
			w := worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
				if task.Tenant != "troubled" || mended.Load() {
					return outcome.Success{}, nil
				} else if trouble == nil {
					return hang(ctx, task)
				}
				return nil, trouble
			})
			if w.Concurrency = 5; trouble == nil {
				w.Timeout = 500 * time.Millisecond
			}
			c.serve(w)
			c.succeeds(c.add(jobs.Request{Tenant: "sound"}))
			troubled := c.addMany(60, jobs.Request{Tenant: "troubled"})
			c.holds(1)
			c.addMany(20, jobs.Request{Tenant: "sound"})
			c.servesTenant("sound")
			c.until(`select down_since is null and cooling_until is null from sluice.workers`)
			want(t, "outages", query[int](c, `select count(*) from sluice.outage`), 0)
			c.reach(troubled[59], jobs.Held, `unavailable: worker "a" has not answered tenant "troubled" since 2`)

			mended.Store(true)
			c.exec(`select sluice.probe('a')`)
			c.drains()
			c.holds(0)
			want(t, "retries spent", query[int](c, `select sum(errors) from sluice.any_job`), 0)
			if lost := c.jobsWhere(`state <> 'succeeded'`); lost > 0 && (trouble != nil || lost > 10) {
				t.Errorf("%d jobs did not succeed", lost)
			}
		})
	}
}

func TestSoundTenantRunsFromTheMiddleOfAnothersBacklog(t *testing.T) {
	// An only tenant's unavailability opens the breaker, so that the sound one has to be sought as the probe.
	for name, k := range map[string]struct {
		trouble error
		limit   int
	}{"credentials": {errRevoked, 0}, "unavailable": {errDown, 0}, "unavailable under a limit": {errDown, 5}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addMany(1000, jobs.Request{Tenant: "troubled"})
			c.addMany(100, jobs.Request{Tenant: "sound"})
			c.addMany(1000, jobs.Request{Tenant: "troubled"})
			w := worker("a", failing(k.trouble).forTroubled)
			w.Concurrency = 5
			c.start(sluice.Config{Workers: []routing.Worker{w}, Capabilities: []sluice.Capability{{Name: "work", Limit: limitOf(k.limit)}}})
			c.servesTenant("sound")
			want(t, "faults", c.jobsWhere(`state = 'faulted'`), 0)
		})
	}
}

// putsOffProbes waits for a condition, and meanwhile lets no probe fall due and none that is under way be given up.
func (c *cluster) putsOffProbes(sql string) {
	c.t.Helper()
	c.until(`
		with put_off as (
			update sluice.health set next_probe_at = now() + interval '50 seconds',
				probing_until = case when prober is null and probing_until > now() then now() + interval '50 seconds' else probing_until end
			where down_since is not null)
		` + sql)
}

func TestManyUnavailableTenantsOpenTheBreakerOnceAndASoundOneGoesAtOnce(t *testing.T) {
	c := newCluster(t)
	c.exec(`select sluice.enqueue('work', tenant => 'troubled ' || i % 6) from generate_series(1, 48) i`)
	w := worker("a", failing(errDown).forTroubled)
	w.Concurrency = 1
	c.serve(w)
	c.opens("a")
	c.putsOffProbes(`select count(*) = 6 from sluice.tenant_health`)
	c.add(jobs.Request{Tenant: "sound"})
	c.putsOffProbes(`select state = 'succeeded' from sluice.jobs where tenant = 'sound'`)

	c.putsOffProbes(`select count(*) = 6 from sluice.held_tenants`)
	want(t, "outages", query[int](c, `select count(*) from sluice.outage`), 1)
	want(t, "the worker is up", query[bool](c, `select down_since is null from sluice.workers`), true)
}

func TestOutageThatComesBackIsNotChargedToTheTenantsThatMetTheFirst(t *testing.T) {
	// Each tenant's only job misses, and this counts those for which that spends a retry.
	const allMiss = `
		select count(*) filter (where miss -> 'own' = 'true')
		from (select id, tenant from sluice.job order by id) j, sluice.record_miss(jsonb_build_object(
			'worker', 'w', 'job', j.id, 'tenant', j.tenant, 'error', 'down', 'ago', 0, 'wait', 3600000000, 'shared', true)) miss`
	for tenants, opens := range map[int]bool{10: false, 40: true} {
		t.Run(fmt.Sprint(tenants), func(t *testing.T) {
			c := newByHand(t).cluster
			c.exec(`select sluice.enqueue('work', tenant => 'tenant ' || i) from generate_series(1, $1::integer) i`, tenants)
			c.exec(allMiss)
			c.exec(`update sluice.job set missed_at = now()`)
			c.exec(`select sluice.record_answer('w', '{"began": 0, "ended": 0, "steady": 0}')`)
			want(t, "outages that are over", query[int](c, `select count(*) from sluice.outage`), 1)

			want(t, "retries spent, by the first to miss", query[int](c, allMiss), 1)
			want(t, "the breaker is open", query[bool](c, `select down_since is not null from sluice.health`), opens)
			want(t, "retries spent after that", query[int](c, allMiss), 0)
		})
	}
}

func TestSoundTenantDoesNotWaitForAnothersProbeThatHangs(t *testing.T) {
	c, s := newCluster(t), failing(errDown)
	var hangs atomic.Bool
	probes := newDoor()
	c.serve(worker("a", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
		if hangs.Load() && task.Tenant == "troubled" {
			return probes.run(ctx, task)
		}
		return s.forTroubled(ctx, task)
	}))
	c.addMany(10, jobs.Request{Tenant: "troubled"})
	c.opens("a")
	hangs.Store(true)
	pgtest.Eventually(t, "a probe", func() bool { return len(probes.entered) > 0 })
	c.add(jobs.Request{Tenant: "sound"})
	c.putsOffProbes(`select state = 'succeeded' from sluice.jobs where tenant = 'sound'`)
}

func TestTenantsThatAreToldToWaitMakeAHandfulOfCallsAndHoldUpNoOther(t *testing.T) {
	for _, tenants := range []int{1, 10} {
		t.Run(fmt.Sprint(tenants), func(t *testing.T) {
			c, s := newCluster(t), failing(outcome.RetryAfter(errDown, 10*time.Minute))
			w := worker("a", s.forTroubled)
			w.Concurrency = 5
			c.serve(w)
			for i := range tenants {
				c.addMany(300/tenants, jobs.Request{Tenant: fmt.Sprint("troubled ", i)})
			}
			c.holds(tenants)
			want(t, "a worker that answers nobody is down", query[bool](c, `select down_since is not null from sluice.workers`), true)
			want(t, "attempts of a sound tenant's job", c.succeeds(c.add(jobs.Request{Tenant: "sound"})).Attempts, 1)
			c.until(`select down_since is null from sluice.workers`)
			calls := len(s.called(0))
			if calls > 15*tenants {
				t.Errorf("%d calls", calls)
			}
			want(t, "Retry-After is honoured", query[bool](c, `select bool_and(next_probe_at > now() + interval '9 minutes') from sluice.held_tenants`), true)

			c.exec(`select sluice.probe('a')`)
			c.until(`select sum(attempts) = $1 and count(*) filter (where state = 'running') = 0 from sluice.any_job where tenant <> 'sound'`, calls+tenants)
			want(t, "faults", c.jobsWhere(`state = 'faulted'`), 0)
		})
	}
}

func TestHeldTenantsJobsGoToAnotherWorker(t *testing.T) {
	c := newCluster(t)
	a := worker("a", failing(outcome.RetryAfter(errDown, time.Hour)).forTroubled)
	a.Concurrency = 2
	c.serve(a)
	c.addMany(50, jobs.Request{Tenant: "troubled"})
	c.holds(1)
	c.serve(worker("b", succeed))
	c.until(`select not exists (select from sluice.jobs where attempts = 0)`)
	want(t, "the worker of its next job", c.succeeds(c.add(jobs.Request{Tenant: "troubled"})).Worker, "b")
	want(t, "the worker of another tenant's", c.succeeds(c.add(jobs.Request{Tenant: "sound"})).Worker, "a")
}

func TestJobThatAloneHasItsTenantHeldPausesNoOtherJob(t *testing.T) {
	c := newCluster(t)
	c.serve(worker("a", func(_ context.Context, task routing.Task) (outcome.Outcome, error) {
		if task.JobID == 2 {
			return nil, errDown
		}
		return outcome.Success{}, nil
	}))
	c.succeeds(c.add(jobs.Request{Tenant: "other"}))
	c.add(jobs.Request{})
	c.until(`select exists (select from sluice.held_tenants)`)
	want(t, "pauses", query[int](c, `select count(paused_until) from sluice.limits`), 0)
	c.succeeds(c.add(jobs.Request{}))
}

func TestHoldEndsWithTheOutagesWait(t *testing.T) {
	c := newCluster(t)
	w := worker("a", failing(outcome.RetryAfter(errDown, 0)).run)
	w.Outage = &routing.Outage{Wait: time.Second}
	c.serve(w)
	c.addMany(8, jobs.Request{})
	c.drains()
	want(t, "jobs that ran out of retries", c.jobsWhere(`cause = 'retries_exhausted'`), 8)
}
