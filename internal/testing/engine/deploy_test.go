package engine_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func forTenant(tenant string, w routing.Worker) routing.Worker {
	w.Tenants = []string{tenant}
	return w
}

func TestRestartOfOneTenantsNodeFaultsNothing(t *testing.T) {
	c := newCluster(t)
	c.serve(forTenant("x", worker("b", succeed)))()
	c.serve(worker("a", gives(outcome.Decline("no"), nil)), forTenant("y", worker("b", succeed)))
	id := c.add(jobs.Request{Tenant: "x"})
	c.reach(id, jobs.Held, "unserved")
	c.serve(forTenant("x", worker("b", succeed)))
	c.succeeds(id)
}

func TestJobOfADroppedTenantHoldsNoSlotAndEndsOnRetirement(t *testing.T) {
	c := newCluster(t)
	before := worker("a", gives(nil, errors.New("refused")))
	before.Retry.Delay = time.Hour
	stop := c.start(limited(flow.Limit{Concurrency: 1}, before))
	old := c.add(jobs.Request{Tenant: "old"})
	c.reach(old, jobs.Queued, "retry")
	stop()

	c.serve(forTenant("new", worker("a", succeed)))
	c.exec(`update sluice.job set due_at = now(); update sluice.river_job set state = 'available', scheduled_at = now()`)
	c.until(`select hold is not distinct from 'unserved' from sluice.job where id = $1`, old)
	c.succeeds(c.add(jobs.Request{Tenant: "new"}))

	c.exec(`select sluice.retire('a')`)
	c.reach(old, jobs.Faulted, "reroutes_exhausted")
}

func TestAwaitedWorkExpiresThoughItsWorkerHasChangedBackend(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	stop := c.serveOutside(b, w)
	id := c.add(jobs.Request{})
	c.reach(id, jobs.Awaiting, "")
	stop()

	c.serve(worker("a", succeed), worker("b", succeed))
	// A node or a database that has only just come would give the worker half a minute to repeat its result.
	c.exec(`update sluice.process set started_at = now() - interval '1 hour', steady_since = now() - interval '1 hour';
		update sluice.uptime set since = now() - interval '1 hour'`)
	c.exec(`update sluice.job set started_at = now() - interval '2 hours'; update sluice.river_job set state = 'available', scheduled_at = now()`)
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a awaiting expired started:b succeeded")
}

// mute cannot answer an interruption, and adopter keeps waiting for the work.
type (
	mute    struct{ *outside }
	adopter struct{ *outside }
)

func (mute) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return nil, errors.New("the token was revoked")
}

func (adopter) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.Pending{Handle: "run 7"}, nil
}

func TestInterruptionThatItsOwnerNeverAnswersExpiresInTheEnd(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	b.execute = func(ctx context.Context, _ routing.Task) (routing.Reply, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	c.serveOutside(mute{b}, w, worker("b", succeed))
	id := c.add(jobs.Request{})
	receive(t, b.tasks)
	c.exec(`select sluice.interrupt(array[$1::bigint], 'taken back', null)`, id)
	c.exec(`update sluice.job set started_at = now() - interval '2 hours'; update sluice.event set at = now() - interval '2 hours'`)
	c.succeeds(id)
	c.wantHistory(id, "enqueued started:a interrupted expired started:b succeeded")
}

func TestLateDispatchDoesNotStopWorkThatRecoveryAdopted(t *testing.T) {
	c := newCluster(t)
	b, w := newOutside("a")
	adopted := make(chan struct{})
	b.execute = func(ctx context.Context, _ routing.Task) (routing.Reply, error) {
		<-ctx.Done()
		<-adopted
		return routing.Pending{Handle: "run 7"}, nil
	}
	c.serveOutside(adopter{b}, w)
	id := c.add(jobs.Request{})
	token := receive(t, b.tasks).CallbackToken
	c.exec(`select sluice.interrupt(array[$1::bigint], 'taken back', null)`, id)
	c.reach(id, jobs.Awaiting, "")
	close(adopted)
	c.until(`select now() > max(at) + interval '1 second' from sluice.events`)

	must(t, c.Report(t.Context(), token, outcome.Success{}))
	c.succeeds(id)
	want(t, "runs abandoned", len(b.abandoned), 0)
}

func TestNodeBehindAPoolerWorksUnderAnotherIsolationLevel(t *testing.T) {
	c := newCluster(t)
	c.exec(`alter database ` + pgx.Identifier{c.pool.Config().ConnConfig.Database}.Sanitize() + ` set default_transaction_isolation = 'repeatable read'`)
	c.start(sluice.Config{Pooler: true, Workers: []routing.Worker{worker("a", succeed)}})
	c.succeeds(c.add(jobs.Request{}))
}
