//go:build unix

package chaos

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
)

const (
	// quotaPeriod is that of every rate here, and the checker's window.
	quotaPeriod = 200 * time.Millisecond
	// greatestCost is below whatever a limit is lowered to.
	greatestCost = 3
)

// quotas are the named limits, which jobs of any capability and tenant share.
var (
	quotas = map[string]flow.Quota{
		"seats": {Concurrency: 8},
		"calls": {Rate: flow.Rate{Starts: 8, Per: quotaPeriod}},
		"desks": {Concurrency: 10, Rate: flow.Rate{Starts: 10, Per: quotaPeriod}},
	}
	quotaNames = []string{"seats", "calls", "desks"}
	quotaKeys  = []string{"", "x", "y"}
)

// need is a job's share of a limit. The checker reads it from the input, and so trusts none of the limiter's tables.
type need struct {
	Name string `json:"name"`
	Key  string `json:"key"`
	Cost int    `json:"cost"`
}

func needing(request jobs.Request, needs ...need) jobs.Request {
	p, _ := request.Input.(plan)
	p.Needs = needs
	request.Input = p
	for _, n := range needs {
		jobs.WithLimit(n.Name, n.Key, n.Cost)(&request)
	}
	return request
}

// someNeeds names one to all of the limits, in any order.
func someNeeds(r *rand.Rand) (needs []need) {
	for _, i := range r.Perm(len(quotas))[r.IntN(len(quotas)):] {
		needs = append(needs, need{quotaNames[i], pick(r, quotaKeys...), 1 + r.IntN(greatestCost)})
	}
	return needs
}

// allow tells the checker that a key may be under this limit from now on, and returns the row that says so.
func (w *workload) allow(ctx context.Context, name, key string, q flow.Quota) (row int64) {
	w.insist(ctx, func() error {
		return w.pool.QueryRow(ctx, `insert into key_bound (name, key, concurrency, rate) values ($1, $2, $3, $4) returning id`,
			name, key, q.Concurrency, q.Rate.Starts).Scan(&row)
	})
	return row
}

// disallow tells it that whatever was allowed up to that row is certainly over.
func (w *workload) disallow(ctx context.Context, name, key string, row int64) {
	w.do(ctx, `update key_bound set until = clock_timestamp() where (name, key) = ($1, $2) and id <= $3 and until = 'infinity'`, name, key, row)
}

// turnDial raises, lowers, resets and pauses one limit, for a key or for all, until calm is closed.
func (w *workload) turnDial(ctx context.Context, name string, r *rand.Rand, calm <-chan struct{}) {
	client, declared := flow.NewClient(w.pool), quotas[name]
	var ofAll flow.Quota
	ofKey := map[string]flow.Quota{}
	for ctx.Err() == nil {
		select {
		case <-calm:
			return
		case <-time.After(time.Duration(200+r.IntN(600)) * time.Millisecond):
		}
		var q flow.Quota
		n, key := pick(r, 0, 0, greatestCost+1, 6, 16), pick(r, quotaKeys...)
		if n > 0 && declared.Concurrency > 0 {
			q.Concurrency = n
		}
		if n > 0 && declared.Rate.Starts > 0 {
			q.Rate = flow.Rate{Starts: n, Per: quotaPeriod}
		}
		change := func() error { return client.SetKeyLimit(ctx, name, key, q) }
		switch r.IntN(4) {
		case 0:
			w.pauseKey(ctx, name, key, cmp.Or(ofKey[key], ofAll, declared))
			continue
		case 1:
			ofAll, change = q, func() error { return client.SetLimit(ctx, name, q) }
		default:
			ofKey[key] = q
		}
		rows := map[string]int64{}
		for _, key := range quotaKeys {
			rows[key] = w.allow(ctx, name, key, cmp.Or(ofKey[key], ofAll, declared))
		}
		w.insist(ctx, change)
		for key, row := range rows {
			w.disallow(ctx, name, key, row-1)
		}
	}
}

// widen raises the limits of the keys that are not shut, or a long run's backlog would take minutes at the dials' last rates.
func (w *workload) widen(ctx context.Context) {
	wide := flow.Quota{Concurrency: 64, Rate: flow.Rate{Starts: 64, Per: quotaPeriod}}
	for _, name := range quotaNames {
		for _, key := range quotaKeys {
			w.allow(ctx, name, key, wide)
			w.insist(ctx, func() error { return flow.NewClient(w.pool).SetKeyLimit(ctx, name, key, wide) })
		}
	}
}

// pauseKey pauses a key for a moment. The pause then runs out, with no call to tell the nodes.
func (w *workload) pauseKey(ctx context.Context, name, key string, q flow.Quota) {
	w.do(ctx, `select sluice.pause_limit($1, $2, now() + '1 hour')`, name, key)
	w.disallow(ctx, name, key, math.MaxInt64)
	pause(ctx, 300*time.Millisecond)
	w.allow(ctx, name, key, q)
	w.do(ctx, `select sluice.pause_limit($1, $2, now() + '50 milliseconds')`, name, key)
}

// keepSnapshots has some transaction keep an old snapshot until calm is closed, but while the database is down.
func (w *workload) keepSnapshots(ctx context.Context, calm <-chan struct{}) {
	w.insist(ctx, func() error {
		return pgx.BeginTxFunc(ctx, w.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead}, func(tx pgx.Tx) error {
			for {
				if _, err := tx.Exec(ctx, `select`); err != nil {
					return err
				}
				select {
				case <-calm:
					return nil
				case <-time.After(200 * time.Millisecond):
				}
			}
		})
	})
}

// shutKeys stay shut for the whole run: one is paused, and the other's rate is spent by one job.
var shutKeys = []need{{"seats", "paused", 1}, {"calls", "spent", 1}}

// shut puts jobs for the shut keys ahead of all others. Each also wants much of a key that others need. So the run comes to
// rest only if a full key holds up no other, and a job that waits for one limit keeps nothing of another.
func (w *workload) shut(ctx context.Context) {
	for name, q := range quotas {
		for _, key := range quotaKeys {
			w.allow(ctx, name, key, q)
		}
	}
	w.do(ctx, `select sluice.pause_limit('seats', 'paused', now() + '1 day'), sluice.set_limit('calls', 'spent', rate => '1/24h')`)
	w.allow(ctx, "calls", "spent", flow.Quota{Rate: flow.Rate{Starts: 1}})
	var requests []jobs.Request
	for i := range 12 {
		needs := []need{shutKeys[i/6], {"desks", quotaKeys[i%3], greatestCost}}
		requests = append(requests, needing(jobs.Request{Capability: "plain", Priority: 1, GroupKey: "shut"}, needs[i%2], needs[1-i%2]))
	}
	w.enqueue(ctx, requests...)
}

// open lets those jobs go.
func (w *workload) open(ctx context.Context) {
	if started := pgtest.Value[int](w.t, w.pool, `select sum(attempts) from sluice.jobs where group_key = 'shut'`); started != 1 {
		w.t.Errorf("the shut keys had room for one attempt, and %d were made", started)
	}
	w.allow(ctx, "seats", "paused", quotas["seats"])
	w.allow(ctx, "calls", "spent", quotas["calls"])
	w.do(ctx, `select sluice.pause_limit('seats', 'paused', now()), sluice.set_limit('calls', 'spent')`)
}

// quotasWereReached fails a run that proved nothing about them, or that left something of them in use.
func (c *cluster) quotasWereReached() {
	for what, sql := range map[string]string{
		"no key ever reached its concurrency":    `select from key_start where in_use = concurrency`,
		"no key ever reached its rate":           `select from key_start where spent = rate`,
		"no job under a key met an outage":       `select from key_start k join sluice.events e using (job_id) where e.reason = 'outage'`,
		"a key is in use or waited for, at rest": `select where not exists (select from sluice.limits where waiting > 0 or concurrency > 0 and in_use > 0)`,
	} {
		if !pgtest.Value[bool](c.t, c.pool, `select exists (`+sql+`)`) {
			c.t.Error(what)
		}
	}
}
