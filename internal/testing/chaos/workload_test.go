//go:build unix

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
)

// workload is the applications and outside parties of a run. They reach the database
// directly, and repeat what a crash of it cuts short.
type workload struct {
	t      *testing.T
	pool   *pgxpool.Pool
	client *jobs.Client
	// random, needs and bursts belong to the producer.
	random, needs *rand.Rand
	bursts        int
	background    sync.WaitGroup
	keys          atomic.Int64
	// straddled counts the children whose transaction stayed open while their parent finished.
	straddled atomic.Int64

	mu       sync.Mutex
	promises [][]any
}

func (w *workload) promise(job int64, what string, o *output) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.promises = append(w.promises, []any{job, what, o})
}

// insist repeats call through outages, and reports whether it worked.
func (w *workload) insist(ctx context.Context, call func() error) bool {
	for ctx.Err() == nil {
		err := call()
		if err == nil {
			return true
		} else if !store.Transient(err) {
			w.t.Errorf("a client was refused: %v", err)
			return false
		}
		pause(ctx, 20*time.Millisecond)
	}
	return false
}

// do insists on a statement.
func (w *workload) do(ctx context.Context, sql string, args ...any) {
	w.insist(ctx, func() error {
		_, err := w.pool.Exec(ctx, sql, args...)
		return err
	})
}

func (w *workload) key() string { return strconv.FormatInt(w.keys.Add(1), 10) }

func (w *workload) enqueue(ctx context.Context, requests ...jobs.Request) (ids []int64) {
	for i := range requests {
		requests[i].Key = w.key()
	}
	w.insist(ctx, func() (err error) {
		ids, err = w.client.EnqueueMany(ctx, requests)
		return err
	})
	for _, id := range ids {
		w.promise(id, "enqueued", nil)
	}
	return ids
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func (w *workload) request(capability string) jobs.Request {
	r := w.random
	p := plan{Takes: time.Duration(r.IntN(30)) * time.Millisecond}
	if (capability == "plain" || capability == "pulled") && r.IntN(10) == 0 {
		p.Takes *= 40
	} else if !slices.Contains([]string{"plain", "exposed", "sticky", "resumed"}, capability) && r.IntN(3) == 0 {
		p.Trouble = pick(r, "decline", "decline", "fail", "fail", "stumble", "stumble", "stumble", "error", "hang", "doom")
	}
	request := jobs.Request{Capability: capability, Input: p, Tenant: pick(r, "a", "a", "a", "b", "c", "d"), Priority: 1 + r.IntN(4)}
	if r.IntN(12) == 0 {
		request.StartBy = time.Now().Add(pick(r, 20*time.Millisecond, 100*time.Millisecond, 500*time.Millisecond, 2*time.Second))
	}
	if w.bursts%4 == 0 {
		return needing(request, someNeeds(w.needs)...)
	}
	return request
}

const burst = 20

// mix is the kinds of burst, in their proportions.
var mix = []string{
	"plain", "plain", "plain", "plain", "plain", "plain", "plain", "tricky", "tricky", "tricky",
	"awaited", "awaited", "polled", "limited", "rated", "fair", "ordered", "ordered", "family", "family",
	"unreliable", "unreliable", "unreliable", "unreliable", "unreliable", "pulled", "pulled", "pulled", "pulled", "resumed", "resumed",
	"order", "order", "rush order",
}

// produce enqueues n jobs in bursts, one to each gap.
func (w *workload) produce(ctx context.Context, n int, gap time.Duration) {
	for next := time.Now(); n > 0 && ctx.Err() == nil; n -= burst {
		w.burst(ctx, pick(w.random, mix...), min(n, burst))
		next = next.Add(gap)
		pause(ctx, time.Until(next))
	}
}

func (w *workload) burst(ctx context.Context, kind string, n int) {
	r := w.random
	w.bursts++
	if kind == "order" || kind == "rush order" {
		// With their children these come to about a burst.
		w.placeOrders(ctx, r, kind, "fail", "bug", "endless", "second thoughts", pick(r, "", "second thoughts"))
		return
	}
	var ids []int64
	var requests []jobs.Request
	for i := range n {
		switch kind {
		case "ordered":
			request := w.request(pick(r, "plain", "tricky", "awaited", "fair"))
			// Lines give way to new ones, so that none grows without end.
			request.OrderKey = fmt.Sprintf("line %d.%d", w.bursts/100, r.IntN(6))
			requests = append(requests, request)
		case "family":
			request := w.request(pick(r, "plain", "plain", "tricky", "rated"))
			if len(ids) > 0 {
				request.After = []int64{pick(r, ids...), pick(r, ids...)}
			}
			if requests = append(requests, request); i%7 == 6 {
				ids, requests = append(ids, w.enqueue(ctx, requests...)...), nil
			}
		case "unreliable":
			requests = append(requests, w.request(pick(r, append(names(shared), "exposed")...)))
		default:
			requests = append(requests, w.request(kind))
		}
	}
	if ids = append(ids, w.enqueue(ctx, requests...)...); len(ids) == 0 {
		return
	}
	if kind == "resumed" {
		w.signal(ctx, ids)
	}
	// The delay is about as long as a job takes, so that the cancel races its settle.
	victim, delay := pick(r, ids...), time.Duration(r.IntN(80))*time.Millisecond
	replay := kind == "resumed" && requests[slices.Index(ids, victim)].StartBy.IsZero()
	if replay {
		delay *= 10
	}
	w.background.Go(func() {
		pause(ctx, delay)
		w.cancel(ctx, victim)
		if replay {
			w.replay(ctx, victim)
			w.send(ctx, victim) // It took no signal while it was cancelled.
		}
	})
}

func (w *workload) cancel(ctx context.Context, id int64) {
	w.promise(id, "cancelling", nil)
	w.insist(ctx, func() error {
		cancelled, err := w.client.Cancel(ctx, id)
		if cancelled && err == nil {
			w.promise(id, "cancelled", nil)
		}
		return err
	})
}

// straddle enqueues a child in a REPEATABLE READ transaction that stays open while the parent
// finishes. If late, the child is added only then, from the old snapshot. Another job is rolled back.
func (w *workload) straddle(ctx context.Context, late bool) {
	parent := w.enqueue(ctx, jobs.Request{Capability: "plain", Input: plan{Takes: 300 * time.Millisecond}})
	child := jobs.Request{Capability: "plain", After: parent, Key: w.key()}
	var id int64
	var going bool
	committed := w.insist(ctx, func() error {
		return pgx.BeginTxFunc(ctx, w.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			err := tx.QueryRow(ctx, `select finished_at is null from sluice.jobs where id = $1`, parent[0]).Scan(&going)
			if err == nil && !late {
				id, err = w.client.EnqueueTx(ctx, tx, child)
			}
			if err == nil {
				_, err = w.client.Wait(ctx, parent[0])
			}
			if err == nil && late {
				id, err = w.client.EnqueueTx(ctx, tx, child)
			}
			return err
		})
	})
	if committed {
		w.promise(id, "enqueued", nil)
	}
	if committed && going {
		w.straddled.Add(1)
	}
	w.do(ctx, `begin; select sluice.enqueue('plain'); rollback`)
}

// answer is the outside party that reports on commitments, until ctx ends.
func (w *workload) answer(ctx context.Context) {
	type commitment struct {
		Key, Token, Trouble, Worker string
		Job                         int64
	}
	for ; ctx.Err() == nil; pause(ctx, 20*time.Millisecond) {
		w.insist(ctx, func() error {
			rows, _ := w.pool.Query(ctx, `
				update commitment set answered = true where token is not null and not answered and due_at <= now()
				returning key, token, trouble, worker, job_id`)
			due, err := pgx.CollectRows(rows, pgx.RowToStructByPos[commitment])
			var reporting sync.WaitGroup
			for _, c := range due {
				reporting.Go(func() { w.report(ctx, c.Token, c.Trouble, output{Job: c.Job, Worker: c.Worker}) })
				if c.Job%5 == 0 {
					reporting.Go(func() { w.report(ctx, c.Token, c.Trouble, output{Job: c.Job, Worker: c.Worker, Rival: true}) })
				}
			}
			reporting.Wait()
			return err
		})
	}
}

func (w *workload) report(ctx context.Context, token, trouble string, o output) {
	if word, erred := map[string]string{"outage": "unavailable", "mishap": "error"}[trouble]; erred {
		w.do(ctx, `select sluice.report($1, $2, reason => $3)`, token, word, trouble)
		return
	}
	result := concluded(trouble, o)
	w.insist(ctx, func() error {
		err := w.client.Report(ctx, token, result)
		if _, success := result.(outcome.Success); success && err == nil {
			w.promise(o.Job, "reported", &o)
		} else if errors.Is(err, jobs.ErrUnknownToken) {
			w.t.Errorf("job %d: %v", o.Job, err)
		} else if !errors.Is(err, jobs.ErrAssignmentOver) {
			return err
		}
		return nil
	})
}
