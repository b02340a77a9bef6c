package main

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
)

const (
	tenants = 100
	// quota is the named limit, and fewKeys is how many keys it usually has.
	quota   = "quota"
	fewKeys = 1000

	colCost      = "µs/job"
	colJobBlocks = "blocks/job"
)

var (
	concurrencyLimit = sluice.Capability{Name: capability, Limit: &flow.Limit{Concurrency: 1000}}
	fairLimit        = sluice.Capability{Name: capability, Limit: &flow.Limit{Fair: true}}
)

func (b *bench) under(limit sluice.Capability) spec {
	return spec{Workers: b.workers, Capabilities: []sluice.Capability{limit}}
}

func (b *bench) underQuota() spec {
	return spec{Workers: b.workers, NamedLimits: map[string]flow.Quota{quota: {Concurrency: 2}}}
}

func (b *bench) limits() measure {
	const (
		plain, beside, limited, fair, keyed = "plain", "beside limits", "concurrency", "fair", "keyed"
		manyKeys, besideFull, old           = "many keys", "beside a full key", "old snapshot"
		others                              = 10
	)
	n, many := b.large(30_000), b.large(1_000_000)
	elsewhere := spec{Workers: b.workers, Others: others, NamedLimits: b.underQuota().NamedLimits}
	for i := range others {
		elsewhere.Capabilities = append(elsewhere.Capabilities, sluice.Capability{Name: otherName(i), Limit: &flow.Limit{Concurrency: 10, Fair: i%2 == 0}})
	}
	paused := running(`select sluice.pause('other-0')`, `select count(sluice.enqueue('other-0')) from generate_series(1, 1000)`)
	first := func(label, note string, config spec, steps ...step) trial {
		return b.firstJobs(label, note, config, n, sluiceFixture(fmt.Sprint("limits ", label), append(steps, vacuumed)...))
	}
	q := b.underQuota()
	return measure{
		name: "limits",
		about: fmt.Sprintf("The first %s jobs of a backlog in Sluice, under each kind of limit. "+
			"The old snapshot's trial counts the blocks that a steady stream reads, before and after many jobs have run under the snapshot.", whole(n)),
		columns: []string{colRate, colCost, colJobBlocks, colBlocksBefore, colBlocksLast, colBlocksGrowth},
		trials: []trial{
			first(plain, "10 other capabilities", spec{Workers: b.workers, Others: others}, waiting(n, tenants)),
			first(beside, "those have limits, and one holds 1,000 jobs", elsewhere, declared(elsewhere), paused, waiting(n, tenants)),
			first(limited, "a limit of 1,000 at once", b.under(concurrencyLimit), declared(b.under(concurrencyLimit)), waiting(n, tenants)),
			first(fair, "100 tenants take turns", b.under(fairLimit), declared(b.under(fairLimit)), waiting(n, tenants)),
			first(keyed, "two at once for each of 1,000 keys", q, declared(q), waitingForKeys(n, fewKeys)),
			first(manyKeys, whole(many)+" jobs, each with a key of its own", q, declared(q), waitingForKeys(many, many)),
			first(besideFull, "keyed, behind "+whole(many)+" jobs of one key", q, declared(q), behindFullKey(q, many), waitingForKeys(n, fewKeys)),
			b.keyedUnderSnapshot(old, b.count(50_000)),
		},
		targets: []target{
			{column: colRate, of: beside, against: plain, atLeast: 0.95},
			{column: colRate, of: limited, against: plain, atLeast: 0.5},
			{column: colRate, of: fair, against: plain, atLeast: 0.5},
			{column: colRate, of: keyed, against: plain, atLeast: 0.5},
			{column: colCost, of: manyKeys, against: keyed, atMost: 1.5},
			{column: colCost, of: besideFull, against: keyed, atMost: 1.5},
			{column: colJobBlocks, of: manyKeys, against: keyed, atMost: 1.5},
			{column: colJobBlocks, of: besideFull, against: keyed, atMost: 1.5},
			{column: colBlocksGrowth, of: old, atMost: 5},
		},
	}
}

// firstJobs times the first n calls, and then waits for their results.
func (b *bench) firstJobs(label, note string, config spec, n int, f fixture) trial {
	return trial{label, sluiceSystem, sluiceSystem.settings(config) + "; " + note, func(ctx context.Context) (figures, error) {
		return b.in(ctx, f, func(db *database) (figures, error) {
			before, err := blocksRead(ctx, db)
			if err != nil {
				return nil, err
			}
			got := figures{}
			err = b.withCrew(ctx, sluiceSystem, db, config, 1, func(node crew) error {
				began := time.Now()
				if err := node.start(); err != nil {
					return err
				}
				err := node.await(ctx, n)
				got[colRate] = float64(n) / time.Since(began).Seconds()
				got[colCost] = 1e6 / got[colRate]
				return err
			})
			if err != nil {
				return nil, err
			}
			after, err := blocksRead(ctx, db)
			if err != nil {
				return nil, err
			}
			succeeded, err := queryValue[int](ctx, db, `select count(*) from sluice.jobs where state = 'succeeded' and attempts = 1`)
			if err == nil && succeeded < n {
				err = fmt.Errorf("%d of %d jobs are stored as a success", succeeded, n)
			}
			got[colJobBlocks] = (after - before) / float64(succeeded)
			return got, err
		})
	}}
}

// keyedUnderSnapshot has n jobs leave their dead rows at full speed, which at the stream's rate would take minutes.
func (b *bench) keyedUnderSnapshot(label string, n int) trial {
	s := stream{system: sluiceSystem, spec: b.underQuota(), rate: 200, add: overKeys}
	note := fmt.Sprintf("; keyed, at %s jobs/s, before and after %s jobs", number(s.rate), whole(n))
	return trial{label, sluiceSystem, sluiceSystem.settings(s.spec) + note, func(ctx context.Context) (figures, error) {
		return b.in(ctx, sluiceSystem.empty(), func(db *database) (figures, error) {
			var before, after stretch
			err := b.withCrew(ctx, sluiceSystem, db, s.spec, 1, func(node crew) (err error) {
				if err := node.start(); err != nil {
					return err
				}
				f := flowing{stream: s, db: db, workers: node}
				if before, err = f.settled(ctx, b.span(lateCounts), b.span(5*time.Second)); err != nil {
					return err
				}
				return db.withSnapshot(ctx, func() (err error) {
					if err := f.rush(ctx, n); err != nil {
						return err
					}
					after, err = f.settled(ctx, b.span(lateCounts), b.span(5*time.Second))
					return err
				})
			})
			return figures{colRate: after.rate, colBlocksBefore: before.blocks, colBlocksLast: after.blocks, colBlocksGrowth: after.blocks / before.blocks}, err
		})
	}}
}

// overKeys adds jobs with keys picked at random.
func overKeys(ctx context.Context, db *database, n int) error {
	_, err := db.Exec(ctx, `
		select count(*) from sluice.submit((
			select jsonb_agg(jsonb_build_object('capability', 'noop', 'limits', jsonb_build_array(
				jsonb_build_object('name', $1::text, 'key', floor(random() * $2)::text))))
			from generate_series(1, $3::integer)))`, quota, fewKeys, n)
	return err
}
