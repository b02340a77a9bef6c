//go:build unix

package lease_test

import (
	"context"
	"net/url"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/chaos"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// lasts lets an outage go on for a period.
func lasts(period time.Duration) { <-time.After(period) }

func TestRunningWorkOutlastsADatabaseCrashLongerThanTheLease(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	c := clusterAt(t, server.URL())
	began, open := make(chan struct{}, 2), make(chan struct{})
	n := c.start(sluice.Config{Lease: time.Second, Workers: []routing.Worker{
		worker("work", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
			began <- struct{}{}
			return until(open)(ctx, task)
		}),
	}})
	id := c.add("work")
	pgtest.Eventually(t, "the attempt to begin", func() bool { return len(began) > 0 })

	server.Crash()
	pgtest.Eventually(t, "the node to be unready", func() bool { return !n.Health().Ready && !n.Health().Database })
	lasts(2 * time.Second)
	close(open)
	server.Restart()
	c.pool.Reset()
	c.ends(id, ranOnce)
	pgtest.Eventually(t, "the node to be ready", func() bool { return n.Health().Ready })
}

func TestNobodyIsDeclaredDeadForALeaseAfterADatabaseCrash(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, nil)
	c := clusterAt(t, server.URL())
	const lease = 2 * time.Second
	process := c.spawn("victim", lease)
	id := c.begin("work")
	server.Crash()
	process.Kill()
	lasts(lease)
	server.Restart()
	c.pool.Reset()

	// This judge is new, so it has only the database's word that there was an outage.
	back := c.now()
	c.start(serving(worker("work", attemptNumber)))
	c.ends(id, ranAgain)
	if waited := c.at(id, "interrupted").Sub(back); waited < lease {
		t.Errorf("the victim had %s to come back, of a lease of %s", waited, lease)
	}
}

func TestNobodyIsDeclaredDeadForALeaseAfterANetworkOutage(t *testing.T) {
	t.Parallel()
	const lease = 6 * time.Second
	for name, judges := range map[string]time.Duration{"by a judge with the same lease": lease, "by a judge with a longer one": forever} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			process := c.spawn("victim", lease)
			id := c.begin("work")
			proxy := chaos.NewProxy(t, c.url)
			n := c.startAt(proxy.URL(), sluice.Config{Lease: judges, Workers: []routing.Worker{worker("work", attemptNumber)}})
			proxy.Silence(chaos.Everything)
			process.Kill()
			c.until(`select max(renewed_at) + $1::interval < now() from sluice.nodes`, lease)
			pgtest.Eventually(t, "the judge to notice", func() bool { return !n.Health().Database })

			back := c.now()
			proxy.Restore()
			proxy.Cut()
			c.until(`select not exists (select from sluice.nodes where name = 'victim')`)
			if waited := c.now().Sub(back); waited < lease {
				t.Errorf("the victim had %s to come back, of a lease of %s", waited, lease)
			}
			c.ends(id, ranAgain)
		})
	}
}

func TestNodeGetsOverConnectionsThatStaySilent(t *testing.T) {
	c := newCluster(t)
	proxy := chaos.NewProxy(t, c.url)
	c.startAt(proxy.URL(), serving(worker("work", attemptNumber)))
	c.ends(c.add("work"), ranOnce)
	// Statements still commit, so claims are made that the node never hears of.
	proxy.Silence(chaos.Replies)
	proxy.Restore()
	c.reach(c.add("work"), "succeeded") // If such a claim started it, that takes a second attempt.
	c.renews(0, "survivor")
}

func TestJobsStartAndListeningResumesWhenItsConnectionFails(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*chaos.Proxy){"killed": (*chaos.Proxy).Cut, "silent": func(*chaos.Proxy) {}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			proxy := chaos.NewProxy(t, c.url)
			c.start(sluice.Config{ListenURL: proxy.URL(), Workers: []routing.Worker{worker("work", attemptNumber)}})
			const listening = `
				select exists (select from pg_stat_activity
				               where datname = current_database() and query = 'listen sluice_wake' and backend_start > $1)`
			c.until(listening, time.Time{})

			proxy.Silence(chaos.Everything)
			fail(proxy)
			c.ends(c.add("work"), ranOnce)
			back := c.now()
			proxy.Restore()
			c.until(listening, back)
		})
	}
}

func TestWorkGoesOnWhenAStandbyIsPromotedUnderLoad(t *testing.T) {
	t.Parallel()
	for name, retire := range map[string]func(*cluster, *pgtest.Server){
		"the primary crashes": func(_ *cluster, primary *pgtest.Server) { primary.Crash() },
		"the primary stays up, read-only, with its connections open": func(c *cluster, _ *pgtest.Server) {
			c.exec(`alter system set default_transaction_read_only = on`)
			c.exec(`select pg_reload_conf()`)
			c.until(`select current_setting('default_transaction_read_only')::boolean`)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary := pgtest.NewServer(t, nil)
			before := clusterAt(t, primary.URL())
			standby := primary.Standby()
			before.exec(`alter system set synchronous_standby_names = '*'`)
			before.exec(`select pg_reload_conf()`)
			before.until(`select exists (select from pg_stat_replication where sync_state = 'sync') and current_setting('synchronous_standby_names') = '*'`)

			both := multiHost(t, primary.URL(), standby.URL())
			work := worker("work", func(ctx context.Context, task routing.Task) (outcome.Outcome, error) {
				<-time.After(time.Duration(task.JobID%50) * time.Millisecond)
				return attemptNumber(ctx, task)
			})
			for _, name := range []string{"one", "two"} {
				before.startAt(both, sluice.Config{Name: name, Workers: []routing.Worker{work}})
			}
			stop := produce(t, pgtest.Connect(t, both+"&target_session_attrs=read-write"))
			before.until(`select count(*) > 300 from sluice.jobs where state = 'succeeded'`)

			retire(before, primary)
			standby.Promote()
			after := &cluster{t, standby.URL(), pgtest.Connect(t, standby.URL())}
			after.until(`select count(*) > 300 from sluice.jobs where state = 'succeeded' and created_at > $1`, after.now())
			committed := stop()
			after.drains()
			want(t, "jobs", query[int](after, `select count(*) from sluice.jobs`), committed)
			want(t, "jobs that succeeded once, with the output of their last attempt", query[int](after, `
				select count(*) from sluice.jobs j
				where output = to_jsonb(attempts) and (select count(*) from sluice.events where job_id = j.id and type = 'succeeded') = 1`), committed)
			after.renews(0, "one", "two")
		})
	}
}

func multiHost(t *testing.T, first, second string) string {
	t.Helper()
	a, errA := url.Parse(first)
	b, errB := url.Parse(second)
	if errA != nil || errB != nil {
		t.Fatal(errA, errB)
	}
	a.Host += "," + b.Host
	return a.String()
}

// produce enqueues jobs until stop is called, which returns how many. It repeats a batch until it hears of its
// commit, and otherwise keeps no more than 200 jobs ahead of the nodes.
func produce(t *testing.T, pool *pgxpool.Pool) (stop func() int) {
	const batch = 10
	wanted, enough := context.WithCancel(t.Context())
	var committed int
	var producing sync.WaitGroup
	producing.Go(func() {
		for unsure := false; t.Context().Err() == nil && (unsure || wanted.Err() == nil); <-time.After(20 * time.Millisecond) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
			added, err := pool.Exec(ctx, `select sluice.enqueue('work', key => $1 || '.' || n) from generate_series(1, $2) n
				where $3 or (select count(*) < 200 from sluice.job where finished_at is null)`, strconv.Itoa(committed), batch, unsure)
			cancel()
			if unsure = err != nil; unsure {
				pool.Reset()
			} else {
				committed += int(added.RowsAffected())
			}
		}
	})
	t.Cleanup(producing.Wait)
	return func() int {
		enough()
		producing.Wait()
		return committed
	}
}
