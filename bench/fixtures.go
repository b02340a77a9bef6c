package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// copyJobs adds $3 copies of each of the waiting jobs $1 to $2, and of their tickets, with ids of their own.
// If $4 is not zero, the copies take that many keys of their limit in turn. A copy waits for room where its model does.
// Only this, [keepJobs] and [reminders] write to Sluice's private tables.
const copyJobs = `
	with copy as materialized (
		select j.id as model, nextval('sluice.job_id_seq') as id,
		       case when j.ticket is not null then sluice.next_ticket() end as ticket,
		       nextval('sluice.event_id') as enqueued_event,
		       gen_random_uuid() as secret, t as created_at, t as run_at, t as due_at
		from (select j.*, clock_timestamp() as t from generate_series(1, $3::integer) i, sluice.job j
		      where j.id between $1 and $2 order by i, j.id) j),
	model as materialized (
		select j.id, j as job, r as ticket, l as line from sluice.job j
		left join sluice.river_job r on r.id = j.ticket left join sluice.limit_line l on l.job_id = j.id where j.id between $1 and $2),
	jobs as (
		insert into sluice.job overriding system value
		select j.* from copy c join model m on m.id = c.model, jsonb_populate_record(m.job, to_jsonb(c) || jsonb_build_object(
			'limits', coalesce(jsonb_set((m.job).limits, '{0,key}', to_jsonb((c.id % nullif($4::integer, 0))::text)), (m.job).limits))) j),
	lines as (
		insert into sluice.limit_line
		select l.* from copy c join model m on m.id = c.model, jsonb_populate_record(m.line, jsonb_build_object(
			'job_id', c.id, 'place', sluice.place((m.job).priority, c.due_at, c.id))) l
		where (m.line).job_id is not null)
	insert into sluice.river_job
	select r.* from copy c join model m on m.id = c.model, jsonb_populate_record(m.ticket, jsonb_build_object(
		'id', c.ticket, 'scheduled_at', c.due_at, 'args', (m.ticket).args || jsonb_build_object('job', c.id))) r
	where c.ticket is not null`

// models is how many real jobs a large fixture is copied from. Its size is a multiple of this.
const models = 100

// large scales the size of a fixture that is made by copying.
func (b *bench) large(n int) int { return max(1, b.count(n)/models) * models }

// multiply copies the latest jobs until there are n of their kind, over that many keys if it is not zero.
func multiply(ctx context.Context, db *database, n, keys int) error {
	last, err := queryValue[int64](ctx, db, `select max(id) from sluice.jobs`)
	if err != nil {
		return err
	}
	const batch = 200
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(2)
	for left := n/models - 1; left > 0; left -= batch {
		group.Go(func() error {
			_, err := db.Exec(ctx, copyJobs, last-models+1, last, min(left, batch), keys)
			return err
		})
	}
	return group.Wait()
}

// A step is a part of filling a database.
type step func(context.Context, *database) error

// sluiceFixture is Sluice's schema, and then whatever the steps add.
func sluiceFixture(key string, steps ...step) fixture {
	return fixture{key, func(ctx context.Context, db *database) error {
		if err := sluiceSystem.empty().fill(ctx, db); err != nil {
			return err
		}
		for _, step := range steps {
			if err := step(ctx, db); err != nil {
				return err
			}
		}
		return nil
	}}
}

func running(statements ...string) step {
	return func(ctx context.Context, db *database) error { return db.exec(ctx, statements...) }
}

var vacuumed = running("vacuum analyze")

// waiting adds n jobs, of which the first are enqueued and the rest copied from those.
func waiting(n, tenants int) step {
	return func(ctx context.Context, db *database) error {
		if err := seedSluice(ctx, db, models, tenants); err != nil {
			return err
		}
		return multiply(ctx, db, n, 0)
	}
}

// enqueueUnderQuota adds $3 jobs, whose keys are $2 or else their numbers.
const enqueueUnderQuota = `
	select count(sluice.enqueue('noop', limits => jsonb_build_array(jsonb_build_object('name', $1::text, 'key', coalesce($2, i::text)))))
	from generate_series(1, $3::integer) i`

// waitingForKeys adds n jobs that take the keys of the quota in turn.
func waitingForKeys(n, keys int) step {
	return func(ctx context.Context, db *database) error {
		if _, err := db.Exec(ctx, enqueueUnderQuota, quota, nil, models); err != nil {
			return err
		}
		return multiply(ctx, db, n, keys)
	}
}

// behindFullKey has one job spend a key's rate for the day, and n wait for it.
func behindFullKey(config spec, n int) step {
	return func(ctx context.Context, db *database) error {
		if _, err := db.Exec(ctx, `select sluice.set_limit($1, 'full', rate => '1/24h')`, quota); err != nil {
			return err
		}
		err := withNode(ctx, db, config, func(node crew) error {
			if _, err := db.Exec(ctx, enqueueUnderQuota, quota, "full", 1); err != nil {
				return err
			}
			if err := node.await(ctx, 1); err != nil {
				return err
			}
			if _, err := db.Exec(ctx, enqueueUnderQuota, quota, "full", models); err != nil {
				return err
			}
			return poll(ctx, func() (bool, error) {
				return queryValue[bool](ctx, db, `select count(*) = $1 from sluice.jobs where state = 'held'`, models)
			})
		})
		if err != nil {
			return err
		}
		return multiply(ctx, db, n, 0)
	}
}

// declared has limits in force before any job comes.
func declared(config spec) step {
	return func(ctx context.Context, db *database) error {
		return withNode(ctx, db, config, func(crew) error {
			return poll(ctx, func() (bool, error) { return queryValue[bool](ctx, db, `select not sluice.release_is_due()`) })
		})
	}
}

// withNode runs a Sluice node for the length of run.
func withNode(ctx context.Context, db *database, config spec, run func(crew) error) (err error) {
	config.Name = "setup"
	c, err := spawn(ctx, sluiceSystem, db, config)
	if err != nil {
		return err
	}
	node := crew{c}
	defer func() { err = errors.Join(err, node.stop()) }()
	if err := node.start(); err != nil {
		return err
	}
	return run(node)
}

// staleBacklog has the statistics of empty tables, and keeps autovacuum from mending them.
func staleBacklog(n int) fixture {
	const noAutovacuum = `
		do $$ declare t regclass; begin
			for t in select oid from pg_class where relnamespace = 'sluice'::regnamespace and relkind = 'r' loop
				execute format('alter table %s set (autovacuum_enabled = off)', t);
			end loop;
		end $$`
	return sluiceFixture(fmt.Sprint("stale ", n), vacuumed, running(noAutovacuum),
		func(ctx context.Context, db *database) error { return seedSluice(ctx, db, n, 1) })
}
