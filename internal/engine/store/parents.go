package store

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/routing"
)

// A page of parents ends with the one that brings it to either of these.
const (
	parentsPerPage     = 1000
	parentBytesPerPage = 4 << 20
)

// parentPage is a job's parents with an id above after, up to last.
type parentPage struct{ after, last, count, bytes int64 }

// Parents returns the jobs that a job ran after, in order of id. Their outputs are measured before any
// is read, and wait for room in memory or give [memory.ErrParentsTooLarge]. It outlasts outages.
func (s *Store) Parents(ctx context.Context, job int64) ([]routing.Parent, error) {
	pages, size, err := s.measureParents(ctx, job)
	if err != nil {
		return nil, err
	}
	done, err := memory.Parents.Take(ctx, size)
	if err != nil {
		return nil, err
	}
	defer done()
	parents := []routing.Parent{}
	for _, page := range pages {
		more, err := s.readParents(ctx, job, page)
		if err != nil {
			return nil, err
		}
		parents = append(parents, more...)
	}
	return parents, nil
}

// ReadParents is [Store.Parents] for a server that has only a pool.
func ReadParents(ctx context.Context, pool *pgxpool.Pool, job int64) ([]routing.Parent, error) {
	return (&Store{Pool: connect.To(pool), reading: make(chan struct{}, 1)}).Parents(ctx, job)
}

// measureParents divides a job's parents into pages, and stops as soon as they are past the limit.
func (s *Store) measureParents(ctx context.Context, job int64) (pages []parentPage, size int64, err error) {
	for page := (parentPage{}); ; page = (parentPage{after: page.last}) {
		// Only an output's text says how large it is, so the walk renders one at a time and can stop after any.
		err := s.read(ctx, func(ctx context.Context) error {
			return s.Pool.QueryRow(ctx, `
				with recursive walk (last, count, bytes) as (
					select $2::bigint, 0, 0::bigint
					union all
					select d.parent, w.count + 1,
					       w.bytes + coalesce((select octet_length(coalesce(p.output::text, p.reason)) from sluice.any_job p where p.id = d.parent), 0)
					from walk w
					cross join lateral (select d.parent from sluice.dependency d
					                    where d.child = $1 and d.parent > w.last order by d.parent limit 1) d
					where w.count < $3 and w.bytes < $4)
				select last, count, bytes from walk order by count desc limit 1`,
				job, page.after, parentsPerPage, parentBytesPerPage).Scan(&page.last, &page.count, &page.bytes)
		})
		if err != nil {
			return nil, 0, err
		}
		if size += page.bytes; size > memory.MostParents {
			return nil, 0, memory.ErrParentsTooLarge
		}
		pages = append(pages, page)
		if page.count < parentsPerPage && page.bytes < parentBytesPerPage {
			return pages, size, nil
		}
	}
}

func (s *Store) readParents(ctx context.Context, job int64, page parentPage) (parents []routing.Parent, err error) {
	err = s.read(ctx, func(ctx context.Context) error {
		rows, err := s.Pool.Query(ctx, `
			select p.id, p.capability, coalesce(p.output::text, 'null'),
			       case when c.after_ended then p.state else '' end, case when c.after_ended then coalesce(p.reason, '') else '' end
			from sluice.any_job p, (select (select j.after_ended from sluice.any_job j where j.id = $1)) c (after_ended)
			where p.id = any(array(select d.parent from sluice.dependency d where d.child = $1 and d.parent > $2 and d.parent <= $3))
			order by p.id`, job, page.after, page.last)
		if err != nil {
			return err
		}
		parents, err = pgx.CollectRows(rows, func(row pgx.CollectableRow) (p routing.Parent, err error) {
			err = row.Scan(&p.ID, &p.Capability, (*[]byte)(&p.Output), &p.State, &p.Reason)
			return p, err
		})
		return err
	})
	return parents, err
}
