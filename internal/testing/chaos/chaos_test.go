//go:build unix

package chaos

import (
	"context"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

var (
	jobCount   = flag.Int("jobs", 2400, "how many jobs to enqueue, besides those of schedules and open transactions")
	faultCount = flag.Int("faults", len(faults), "how many faults to cause")
	seed       = flag.Uint64("seed", 1, "decides the jobs and the faults, though not how they interleave")
)

// round is how long the jobs that go with one fault take to enqueue.
const round = 2 * time.Second

func TestNothingIsLostOrRecordedTwiceUnderFaults(t *testing.T) {
	if *faultCount < 1 || *jobCount < 100**faultCount+backlog {
		t.Fatalf("%d jobs are too few for %d faults: give at least one fault, and %d jobs and 100 for each", *jobCount, *faultCount, backlog)
	}
	began := time.Now()
	// Frequent checkpoints keep the database's own recovery short. Compiling the checker's queries would take longer than running them.
	server := pgtest.NewServer(t, map[string]string{"max_wal_size": "64MB", "min_wal_size": "32MB", "jit": "off"})
	c := &cluster{t: t, server: server, pool: pgtest.Connect(t, server.URL()), random: rand.New(rand.NewPCG(*seed, 1)), journals: t.TempDir()}
	c.sockets = sockets(t)
	w := &workload{t: t, pool: pgtest.Connect(t, server.URL()+"&pool_max_conns=20"), random: rand.New(rand.NewPCG(*seed, 2))}
	w.client, w.needs = jobs.NewClient(w.pool), rand.New(rand.NewPCG(*seed, 10))
	bounds := maps.Clone(workerLimits)
	bounds["puller"] = pullerLimit
	prepare(t, c.pool, limits, bounds)
	c.forceBookmarks()

	ctx, stop := context.WithCancel(t.Context())
	var parties sync.WaitGroup
	defer w.background.Wait()
	defer parties.Wait()
	defer stop()
	parties.Go(func() { w.answer(ctx) })

	c.begin(ctx, w)
	struck := c.rage(ctx, w, &parties)
	c.comeToRest(w)
	stop()
	parties.Wait()
	for _, puller := range c.pullers {
		puller.Stop()
	}
	for i := range c.nodes {
		c.nodes[i].Stop()
	}

	c.testify(w)
	broken := violations(t, c.pool)
	for rule, ids := range broken {
		t.Errorf("%s: %d jobs, such as\n%s", rule, len(ids), describe(t, c.pool, ids[:min(len(ids), 3)]))
	}
	// A run that met none of these would prove nothing about them.
	for _, event := range []string{"declined", "failed", "expired", "errored", "awaiting", "interrupted", "recovered", "stale", "suspended", "signalled", "faulted", "cancelled"} {
		if !pgtest.Value[bool](t, c.pool, `select exists (select from sluice.events where type = $1)`, event) {
			t.Errorf("no job has the event %s", event)
		}
	}
	if !pgtest.Value[bool](t, c.pool, `select exists (select from sluice.jobs where cause = 'start_by') and exists (select from sluice.events where reason = 'outage')`) {
		t.Error("no job was late, or none met an outage")
	}
	if !pgtest.Value[bool](t, c.pool, `select exists (select from call where method = 'success')`) {
		t.Error("no pull worker's result was taken")
	}
	c.leftBookmarks()
	c.quotasWereReached()
	c.ordersMetEverything()
	if w.straddled.Load() == 0 {
		t.Error("no transaction stayed open while a parent finished")
	}
	fmt.Printf("Seed %d, %s: %d faults (%s). %s %d children were enqueued in a transaction that stayed open while their parent finished. "+
		"Rules broken: %d.\n", *seed, time.Since(began).Round(time.Second), *faultCount, struck, pgtest.Value[string](t, c.pool, summary), w.straddled.Load(), len(broken))
}

// backlog is how many jobs wait under the limits before any node has declared them.
const backlog = 3 * 3 * burst

func (c *cluster) begin(ctx context.Context, w *workload) {
	w.shut(ctx)
	for _, capability := range []string{"limited", "rated", "fair"} {
		w.burst(ctx, capability, backlog/3)
	}
	must(c.t, schedule.NewClient(c.pool).Put(ctx, schedule.Schedule{
		Name: "each second", Capability: "tricky", Cron: "* * * * * ?", Misfire: schedule.MisfireCatchUp, Overlap: schedule.OverlapQueue,
	}))
	for i, name := range []string{"one", "two", "three"} {
		c.nodes[i] = node{proxy: NewProxy(c.t, c.server.URL()), name: name}
		c.start(&c.nodes[i], roles[0])
	}
	for i := range c.pullers {
		c.startPuller(i)
	}
	// These take long, so they come first.
	w.placeOrders(ctx, w.random, "order", "stumble", "stumble", "fail", "bug", "endless", "second thoughts")
	w.placeOrders(ctx, w.random, "rush order", "", "")
	weather{workload: w, worker: "flaky", journals: c.journals}.outageUnderKey(ctx)
}

// rage causes each fault while its share of the jobs arrives. The kinds are dealt like cards, so that all come up.
func (c *cluster) rage(ctx context.Context, w *workload, parties *sync.WaitGroup) (tally string) {
	counts := make([]int, len(faults))
	var deck []int
	// The workers' last spells begin some rounds before the end, so that probes find them back by then.
	calm := make(chan struct{})
	for i, worker := range append(slices.Sorted(maps.Keys(workerLimits)), "clerk") {
		bad := weather{w, worker, c.journals, rand.New(rand.NewPCG(*seed, uint64(3+i)))}
		w.background.Go(func() { bad.last(ctx, calm) })
	}
	for i, name := range quotaNames {
		w.background.Go(func() { w.turnDial(ctx, name, rand.New(rand.NewPCG(*seed, uint64(11+i))), calm) })
	}
	w.background.Go(func() { w.keepSnapshots(ctx, calm) })
	calmDown := sync.OnceFunc(func() { close(calm) })
	defer calmDown()
	for i, left := 0, *jobCount-backlog; i < *faultCount && !c.t.Failed(); i++ {
		if *faultCount-i <= 5 {
			calmDown()
		}
		share := left / (*faultCount - i)
		left -= share
		produced := make(chan struct{})
		w.background.Go(func() { w.straddle(ctx, i%2 == 1) })
		parties.Go(func() {
			defer close(produced)
			w.produce(ctx, share, round*burst/time.Duration(share))
		})

		if i%len(faults) == 0 {
			deck = c.random.Perm(len(faults))
		}
		kind := deck[i%len(faults)]
		counts[kind]++
		pause(ctx, round/10+time.Duration(c.random.Int64N(int64(round/4))))
		faults[kind].strike(c, &c.nodes[c.random.IntN(len(c.nodes))])
		<-produced
	}
	var parts []string
	for kind, n := range counts {
		parts = append(parts, fmt.Sprintf("%d × %s", n, faults[kind].name))
	}
	return strings.Join(parts, ", ")
}

// comeToRest waits until nothing is left to do, or nothing has ended for a minute. The shut keys open last.
func (c *cluster) comeToRest(w *workload) {
	c.nodes[0].Stop()
	c.start(&c.nodes[0], "temp")
	pgtest.Eventually(c.t, "temp to be retired", c.retireTemp)
	for _, name := range []string{"tick", "each second"} {
		must(c.t, schedule.NewClient(c.pool).Pause(c.t.Context(), "", name))
	}
	clientsDone := make(chan struct{})
	go func() {
		w.background.Wait()
		close(clientsDone)
	}()
	open := sync.OnceFunc(func() { w.open(c.t.Context()) })
	widen, began := sync.OnceFunc(func() { w.widen(c.t.Context()) }), time.Now()
	for rested := false; !rested; pause(c.t.Context(), 100*time.Millisecond) {
		select {
		case <-clientsDone:
			if time.Since(began) > 20*time.Second {
				widen()
			}
			if pgtest.Value[bool](c.t, c.pool, `select not exists (select from sluice.jobs where finished_at is null and group_key is distinct from 'shut')`) {
				open()
			}
			rested = pgtest.Value[bool](c.t, c.pool, `
				select not exists (select from sluice.jobs where finished_at is null) and not exists (select from sluice.river_job)`)
		default:
		}
		if pgtest.Value[bool](c.t, c.pool, `select max(finished_at) < now() - interval '1 minute' from sluice.jobs`) {
			c.t.Error("no job has ended for a minute")
			return
		}
	}
}

// testify puts what the clients were told and what the backends saw where the checker reads it.
func (c *cluster) testify(w *workload) {
	ctx := c.t.Context()
	w.mu.Lock()
	defer w.mu.Unlock()
	must(c.t, pgx.BeginFunc(ctx, c.pool, func(tx pgx.Tx) error {
		journals, err := os.ReadDir(c.journals)
		must(c.t, err)
		for _, entry := range journals {
			calls, err := os.ReadFile(filepath.Join(c.journals, entry.Name()))
			must(c.t, err)
			// A kill can cut the last line short.
			whole := string(calls[:strings.LastIndexByte(string(calls), '\n')+1])
			if _, err := tx.Conn().PgConn().CopyFrom(ctx, strings.NewReader(whole), `copy call from stdin`); err != nil {
				return err
			}
		}
		_, err = tx.CopyFrom(ctx, pgx.Identifier{"promise"}, []string{"job_id", "what", "output"}, pgx.CopyFromRows(w.promises))
		return err
	}))
}

const summary = `
	select format('%s jobs, %s of them from schedules: %s succeeded, %s were cancelled and %s faulted (%s as their input asked, '
	              '%s after a parent, %s for start_by, %s as crash_loop). They took %s attempts, of which %s were interrupted and %s met an outage; '
	              '%s started jobs left a stopped worker; %s late results were recorded as stale. '
	              'Pull workers had %s of the attempts, of which %s were interrupted. '
	              '%s jobs kept steps, waited and completed in a transaction, of which %s were interrupted. '
	              '%s orders kept steps and spawned children, of which %s left a retired worker; %s jobs were replayed, and %s were cancelled with a parent.',
	    count(*), count(schedule), count(*) filter (where state = 'succeeded'), count(*) filter (where state = 'cancelled'),
	    count(*) filter (where state = 'faulted'), count(*) filter (where cause in ('reroutes_exhausted', 'retries_exhausted')),
	    count(*) filter (where reason like 'dependency%'), count(*) filter (where cause = 'start_by'),
	    count(*) filter (where reason like 'crash_loop%'), sum(attempts),
	    (select count(*) from sluice.events where type = 'interrupted'), (select count(*) from sluice.events where reason = 'outage'),
	    (select count(*) from diversion), (select count(*) from sluice.events where type = 'stale'),
	    (select count(*) from sluice.events where type = 'started' and worker = 'puller'),
	    (select count(*) from sluice.events where type = 'interrupted' and worker = 'puller'),
	    count(*) filter (where capability = 'resumed' and state = 'succeeded'),
	    count(*) filter (where capability = 'resumed' and state = 'succeeded' and id in (select job_id from sluice.events where type = 'interrupted')),
	    count(*) filter (where capability like '%order'), (select count(*) from sluice.events where type = 'expired' and worker = 'temp'),
	    (select count(*) from sluice.events where type = 'replayed'), (select count(*) from sluice.events where reason like 'parent:%'))
	from sluice.jobs`
