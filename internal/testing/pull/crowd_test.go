package pull

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

// It counts the process's allocations, so it is not parallel.
func TestPullWorkersThatHaveEachClaimedOnceCostOtherJobsNothing(t *testing.T) {
	const crowd = 200
	var sent atomic.Uint64
	config := pgtest.Pool(t).Config()
	config.PrepareConn = func(context.Context, *pgx.Conn) (bool, error) { // The node's pools have it too.
		sent.Add(1)
		return true, nil
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	must(t, err)
	t.Cleanup(pool.Close)
	n := (&cluster{t, pool}).start(sluice.Config{Workers: []routing.Worker{configured("own", 0)}})

	// A slow machine makes more pulses and polls for a job, so the measure is bytes for a statement.
	allocated := func() uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		first := sent.Load()
		for range 5 {
			n.add(1)
			n.drains()
		}
		runtime.ReadMemStats(&after)
		return (after.TotalAlloc - before.TotalAlloc) / (sent.Load() - first)
	}
	alone := uint64(math.MaxUint64)
	for range 3 {
		alone = min(alone, allocated())
	}

	var claims sync.WaitGroup
	for i := range crowd {
		claims.Go(func() {
			a, err := n.send(t.Context(), "/v1/claims", "", fmt.Sprintf(
				`{"worker": "pod-%d", "capabilities": ["shared", "own-%[1]d"], "wait": "0s", "heartbeat": "10m", "limit": {"concurrency": 2}}`, i))
			if err != nil || a.status != http.StatusOK {
				t.Errorf("claim %d got %d %s %v", i, a.status, a.body, err)
			}
		})
	}
	claims.Wait()
	n.until(`select count(*) = $1 and not exists (select from sluice.worker_load where room > 0) from sluice.process where pull_terms is not null`, crowd)

	// The node reads the whole catalogue now and then, so the least of a few rounds counts.
	crowded := uint64(math.MaxUint64)
	for round := 0; round < 20 && crowded > alone*3/2; round++ {
		crowded = min(crowded, allocated())
	}
	if t.Logf("a statement allocates %d bytes, and %d among %d pull workers", alone, crowded, crowd); crowded > alone*3/2 {
		t.Error("the pull workers make other work dearer")
	}

	for call, most := range map[string]int{
		`select sluice.read_pulse(1, '{}', '{}', 'none', 0, '{}', '{}', '{}', '{}', '{}')`: crowd / 2,
		`select sluice.renew_pull_workers(1, '{}', '{}', '{}')`:                            crowd / 2,
		`select sluice.read_catalogue()`:                                                   30 * crowd,
	} {
		const rows = `select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class where relnamespace = 'sluice'::regnamespace`
		var before, after int
		tx := n.open(call)
		must(t, tx.QueryRow(t.Context(), rows).Scan(&before))
		_, err := tx.Exec(t.Context(), call)
		must(t, err)
		must(t, tx.QueryRow(t.Context(), rows).Scan(&after))
		must(t, tx.Rollback(t.Context()))
		if after-before >= most {
			t.Errorf("%s reads %d rows", call, after-before)
		}
	}
}

func TestPullWorkersThatWaitToRegisterLeaveTheNodeItsConnections(t *testing.T) {
	const crowd = 4 * pgtest.NodeConnections
	n := newCluster(t).start(sluice.Config{Workers: []routing.Worker{configured("own", 0)}})
	locked := n.open(`select from sluice.catalogue for no key update`)
	var claims sync.WaitGroup
	for i := range crowd {
		claims.Go(func() {
			if _, err := n.send(t.Context(), "/v1/claims", "", fmt.Sprintf(`{"worker": "pod-%d", "capabilities": ["other"], "wait": "0s"}`, i)); err != nil {
				t.Error(err)
			}
		})
	}
	const waiting = `select count(*) from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock'`
	pgtest.Eventually(t, "the claims", func() bool { return n.requests.Load() == crowd && query[int](n.cluster, waiting) > 0 })
	id, held := n.add(1), 0
	pgtest.Eventually(t, "the job", func() bool {
		held = max(held, query[int](n.cluster, waiting))
		return query[bool](n.cluster, `select state = 'succeeded' from sluice.jobs where id = $1`, id)
	})
	// One that has timed out may not have gone yet.
	if held > 2 {
		t.Errorf("registrations hold %d of the node's connections", held)
	}
	must(t, locked.Rollback(t.Context()))
	claims.Wait()
}
