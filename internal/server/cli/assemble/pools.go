package assemble

import (
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/config"
)

const (
	// conditionConnections is the size of each condition's pool, of which it uses half at a time.
	conditionConnections = 4
	// forCallbacks is the connection that the API opens beside its pool.
	forCallbacks = 1
)

// budget is how many connections each part of a node may have to its own database.
type budget struct{ node, requests, workers, conditions int }

// divide shares total among the parts. SQL workers and conditions get none unless they need some.
func divide(total int, workers, conditions bool) (budget, error) {
	b := budget{node: store.FewestConnections, requests: 1}
	turns := []*int{&b.node, &b.requests, &b.node}
	if workers {
		b.workers, turns = 1, []*int{&b.node, &b.requests, &b.workers, &b.node, &b.workers}
	}
	if conditions {
		b.conditions = 1 + total/20
	}
	least := b.node + b.requests + forCallbacks + b.workers + b.conditions
	if total < least {
		return b, fmt.Errorf("database.max_connections is %d, and this node needs at least %d", total, least)
	}
	for turn, left := 0, total-least; left > 0; turn++ {
		if part := turns[turn%len(turns)]; part != &b.node || b.node < store.MostConnections {
			*part++
			left--
		}
	}
	return b, nil
}

// shareConnections keeps the node within database.max_connections, if that is set.
func (p *Parts) shareConnections(c *config.Config) error {
	if c.Database.MaxConnections == 0 {
		return nil
	}
	b, err := divide(c.Database.MaxConnections,
		slices.ContainsFunc(c.Workers, func(w config.Worker) bool { return w.SQL != nil && p.isOwn(w.SQL.URL) }),
		slices.ContainsFunc(c.Conditions, func(e config.Condition) bool { return p.isOwn(e.URL) }))
	p.MaxConnections, p.RequestConnections, p.ReadConnections = b.node, b.requests-b.requests/2, b.requests/2
	if err == nil && b.workers > 0 {
		p.sharedByWorkers, err = p.pool("", b.workers, nil)
	}
	if err == nil && b.conditions > 0 {
		p.sharedByConditions, err = p.pool("", b.conditions, nil)
	}
	return err
}

func (p *Parts) isOwn(url string) bool { return url == "" || url == p.database.URL }

// pool returns a pool for users' SQL, which connects when it is first used. On the node's own database it is shared, unless that is nil.
func (p *Parts) pool(url string, size int, shared *pgxpool.Pool) (*pgxpool.Pool, error) {
	db, use := p.database, connect.UserSQL
	if !p.isOwn(url) {
		db.URL, use = url, connect.Elsewhere
	} else if shared != nil {
		return shared, nil
	}
	pool, err := command.Pool(db, connect.Options{Use: use, Size: size})
	if err == nil {
		p.pools = append(p.pools, pool)
	}
	return pool, err
}
