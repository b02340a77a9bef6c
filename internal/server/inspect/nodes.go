package inspect

import (
	"context"
	"time"
)

// Node is a process that holds a lease, or has let it run out.
type Node struct {
	Name      string    `json:"name" doc:"Its node.name."`
	Live      bool      `json:"live" doc:"Its lease has not run out."`
	Draining  bool      `json:"draining" doc:"It is stopping, and takes no new jobs."`
	Process   int64     `json:"process" doc:"Tells apart the processes that have had one name."`
	StartedAt time.Time `json:"started_at" doc:"When the process took its lease."`
	RenewedAt time.Time `json:"renewed_at" doc:"When it last renewed it."`
	Workers   []string  `json:"workers" nullable:"false" doc:"The names of those that it serves."`
	Stalled   []string  `json:"stalled" nullable:"false" doc:"What it has been failing to record or release for over five seconds."`
	// Silent says that it has missed several renewals of its lease.
	Silent bool `json:"-"`
}

// IsStalled reports whether it is live and failing to record or release some work.
func (n Node) IsStalled() bool { return n.Live && len(n.Stalled) > 0 }

// Nodes lists them by name.
func Nodes(ctx context.Context, db DB) ([]Node, error) {
	return collect[Node](ctx, db, `
		select n.name, n.live, n.draining, n.process, n.workers, n.stalled, n.renewed_at + least(n.lease / 2, '3 seconds') < now() as silent,
		       n.started_at at time zone 'UTC' as started_at, n.renewed_at at time zone 'UTC' as renewed_at
		from sluice.nodes n order by n.name, n.process`)
}

// CountLive counts the nodes whose lease holds.
func CountLive(nodes []Node) (live int64) {
	for _, n := range nodes {
		if n.Live {
			live++
		}
	}
	return live
}

// GoneNode is a process that has stopped, or whose lease has run out.
type GoneNode struct {
	Name                  string
	Process               int64
	Workers               []string
	StartedAt, LastSeenAt time.Time
	// Age is the time since it was last seen.
	Age time.Duration
	// Died says that it went without draining.
	Died bool
	// BackAt is when a live node of the same name started, if one has since.
	BackAt *time.Time
}

// GoneNodes lists those of the last week: the latest limit that died, and as many that stopped, latest first.
// While no node is left to remove a dead one, [Nodes] has it too. It needs the node's profile.
func GoneNodes(ctx context.Context, db DB, limit int) ([]GoneNode, error) {
	return collect[GoneNode](ctx, db, `
		with node as materialized (select name, process, workers, started_at, renewed_at, live from sluice.nodes),
		gone as (
			select n.name, n.process, n.workers, n.started_at, n.renewed_at as last_seen_at, true as died from node n where not n.live
			union all
			select g.node, g.id, g.workers, g.started_at, g.last_seen_at, g.died
			from unnest('{true,false}'::boolean[]) way (died), lateral (
				select * from sluice.gone_process g
				where g.died = way.died and g.last_seen_at > now() - interval '7 days' and not exists (select from sluice.process p where p.id = g.id)
				order by g.last_seen_at desc limit $1) g)
		select g.name, g.process, g.workers, g.started_at at time zone 'UTC' as started_at, g.last_seen_at at time zone 'UTC' as last_seen_at,
		       now() - g.last_seen_at as age, g.died,
		       (select min(n.started_at) from node n where n.live and n.name = g.name and n.started_at > g.last_seen_at) at time zone 'UTC' as back_at
		from gone g order by g.last_seen_at desc`, limit)
}
