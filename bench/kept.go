package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

// keepJobs adds the ended jobs $1 to $2, of $3 that are spread over the six days before $4. It leaves their changes
// to the tallies, and returns the faulted ones. Of a hundred jobs one has faulted, ten have a key, and twenty have tags.
// A customer has 100 jobs and a group has 10, however many are kept.
const keepJobs = `
	with added as (
		insert into sluice.history (
			id, created_at, run_at, started_at, finished_at, enqueued_event, started_event, succeeded_event, secret, attempts, assignment, errors, priority,
			has_parents, watched, state, capability, tenant, worker, backend, node, input, output, reason, key, key_hash, group_key, tags)
		select i, at, at, at, at + (1 + i % 997) * interval '1 ms', 3 * i - 2, 3 * i - 1, case when not faulted then 3 * i end,
		       '00000000-0000-0000-0000-000000000000', 1, 1, 0, 2, false, false, case when faulted then 'faulted' else 'succeeded' end,
		       capability, tenant, 'doer', 'local', 'node-1', '{}', 'null',
		       case when faulted then 'reroutes_exhausted: ' || ('{no answer,bad input,refused}'::text[])[1 + i % 3] end,
		       key, sluice.key_hash(tenant, capability, key), case when i % 100 = 1 then 'group-' || i / 1000 end,
		       case when i % 5 = 0 then jsonb_build_object('customer', 'c-' || i / 5 % greatest($3 / 500, 1), 'region', 'r-' || i % 3) end
		from (select i, $4::timestamptz - interval '1 s' - interval '144 hours' * (1 - i::float8 / $3::bigint) as at, i % 100 = 7 as faulted,
		             'kind-' || i % 7 as capability, 'tenant-' || i % 1009 as tenant, case when i % 10 = 3 then 'order-' || i end as key
		      from generate_series($1::bigint, $2::bigint) i offset 0) j
		returning id, started_at, finished_at, capability, worker, state),
	tallied as (
		insert into sluice.tally_change (at, capability, worker, what, count, classes)
		select min(finished_at), capability, worker, state, count(*),
		       array_agg(sluice.duration_class(finished_at - started_at)) filter (where state = 'succeeded')
		from added
		group by capability, worker, state,
		         date_bin(case when finished_at > $4::timestamptz - interval '1 hour' then interval '15 s' else '30 min' end, finished_at, 'epoch'))
	select array(select id from added where state = 'faulted')`

// kept gives an empty schema a history of n jobs, which are written by SQL and never run.
func kept(n int) step {
	return func(ctx context.Context, db *database) error {
		const batch = 20_000
		now := time.Now()
		group, filling := errgroup.WithContext(ctx)
		group.SetLimit(2)
		for first := 1; first <= n; first += batch {
			group.Go(func() error {
				faulted, err := queryValue[[]int64](filling, db, keepJobs, first, min(first+batch-1, n), n, now)
				if err == nil {
					_, err = db.Exec(filling, `select sluice.note_faults($1)`, faulted)
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return err
		}
		if _, err := db.Exec(ctx, `select setval('sluice.job_id_seq', $1), setval('sluice.event_id', 3 * $1)`, n); err != nil {
			return err
		}
		return poll(ctx, func() (bool, error) { return queryValue[bool](ctx, db, `select not sluice.fold_tallies()`) })
	}
}

// sluiceAfter is Sluice, for which only the jobs after a given one count.
func sluiceAfter(job int) *system {
	s := *sluiceSystem
	s.succeeded = succeededAfter(job)
	return &s
}

// succeededAfter counts a job only with its events.
func succeededAfter(job int) string {
	return fmt.Sprintf(`
		select least((select count(*) from sluice.jobs where state = 'succeeded' and id > %[1]d),
		             count(*) filter (where type = 'enqueued'), count(*) filter (where type = 'started'), count(*) filter (where type = 'succeeded'))
		from sluice.events where job_id > %[1]d`, job)
}
