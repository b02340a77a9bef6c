//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// The workers "flaky" and "remote" have limits, go down and are paused.
var workerLimits = map[string]routing.Limit{
	"flaky":  {Concurrency: 6},
	"remote": {Concurrency: 12, Rate: routing.Rate{Starts: 8, Per: 200 * time.Millisecond}},
}

var (
	reroute = outcome.Policy{OnError: outcome.Reroute}
	// shared are the capabilities that "flaky" shares with "steady" and, but for the first, with "remote".
	// It has "exposed" to itself. The jobs of those two meet no trouble but outages.
	shared = []sluice.Capability{
		{Name: "sticky", Limit: new(limits["sticky"])},
		{Name: "spilling", Policy: reroute, Overflow: true},
		{Name: "weighted", Policy: reroute, Strategy: routing.Weighted},
		{Name: "least busy", Policy: reroute, Strategy: routing.LeastBusy},
		{Name: "fastest", Policy: reroute, Strategy: routing.Fastest, Overflow: true},
	}
)

func names(capabilities []sluice.Capability) (names []string) {
	for _, c := range capabilities {
		names = append(names, c.Name)
	}
	return names
}

var errOutage = outcome.Unavailable(errors.New("outage"))

// downFile exists for as long as a worker is down, or a spell lasts.
func downFile(journals, worker string) string { return filepath.Join(journals, worker+".down") }

func (j journal) isDown(worker string) bool {
	_, err := os.Stat(downFile(filepath.Dir(j.file.Name()), worker))
	return err == nil
}

func (j journal) flaky(ctx context.Context, p plan) (outcome.Outcome, error) {
	if task := local.TaskFrom(ctx); j.isDown(task.Worker) {
		j.note("execute", local.Name, task)
		return nil, errOutage
	}
	return j.function(ctx, p)
}

// remote is a callback whose outside party may report an error, so each attempt is a commitment of its own.
// While it is down it refuses half of the jobs, and accepts the rest only to report that it is unavailable.
type remote struct{ callback }

func (r remote) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	p := r.note("execute", r.Name(), task)
	switch down := r.isDown(task.Worker); {
	case down && task.JobID%2 == 0:
		return nil, errOutage
	case down:
		p.Trouble = "outage"
	case p.Trouble == "error", p.Trouble == "stumble" && task.Attempt == 1:
		p.Trouble = "mishap"
	}
	return routing.Pending{}, r.commit(ctx, task, p, &task.CallbackToken)
}

func newRemote(j journal, pool *pgxpool.Pool) remote {
	return remote{callback{routing.External{BackendName: "remote"}, j, pool, func(task routing.Task) string {
		return fmt.Sprint(task.IdempotencyKey, "/", task.Attempt)
	}}}
}

// weather is one worker's bad days, which come on top of the nodes' and the database's.
type weather struct {
	*workload
	worker, journals string
	random           *rand.Rand
}

// last goes through each kind of spell in turn until calm is closed, and at least once. It leaves the worker sound.
func (w weather) last(ctx context.Context, calm <-chan struct{}) {
	spells := []func(context.Context){w.outage, w.flap, w.outOfService}
	if w.worker == "clerk" {
		spells = w.orderSpells()
	}
	for ctx.Err() == nil {
		for _, kind := range w.random.Perm(len(spells)) {
			pause(ctx, w.between(time.Second, 2*time.Second))
			spells[kind](ctx)
		}
		select {
		case <-calm:
			return
		default:
		}
	}
}

func (w weather) between(least, most time.Duration) time.Duration {
	return least + time.Duration(w.random.Int64N(int64(most-least)))
}

func (w weather) down(ctx context.Context, name string, d time.Duration, meanwhile ...func()) {
	file := downFile(w.journals, name)
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		w.t.Error(err)
	}
	for _, do := range meanwhile {
		do()
	}
	pause(ctx, d)
	if err := os.Remove(file); err != nil {
		w.t.Error(err)
	}
}

func (w weather) outage(ctx context.Context) {
	w.down(ctx, w.worker, w.between(time.Second, 3*time.Second))
}

// outageUnderKey lasts until a job that needs a key has met it, which the spells leave to chance.
func (w weather) outageUnderKey(ctx context.Context) {
	w.down(ctx, w.worker, 0, func() {
		ids := w.enqueue(ctx, needing(jobs.Request{Capability: "exposed"}, need{"seats", "x", 1}))
		pgtest.Eventually(w.t, "a job under a key to meet an outage", func() bool {
			return pgtest.Value[bool](w.t, w.pool, `select exists (select from sluice.events where job_id = any($1) and reason = 'outage')`, ids)
		})
	})
}

func (w weather) flap(ctx context.Context) {
	for range 3 {
		w.down(ctx, w.worker, w.between(50*time.Millisecond, 400*time.Millisecond))
		pause(ctx, w.between(50*time.Millisecond, 300*time.Millisecond))
		w.exec(ctx, `select sluice.probe($1)`)
	}
}

// outOfService has its row in the table pause only while the pause is certainly in force.
func (w weather) outOfService(ctx context.Context) {
	w.exec(ctx, `select sluice.pause_worker($1)`)
	w.exec(ctx, `insert into pause values ($1, now())`)
	pause(ctx, w.between(300*time.Millisecond, time.Second))
	w.exec(ctx, `delete from pause where worker = $1`)
	w.exec(ctx, `select sluice.resume_worker($1)`)
}

func (w weather) exec(ctx context.Context, sql string) { w.do(ctx, sql, w.worker) }
