package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
)

// lookEvery is the pause between looks at work that should move.
const lookEvery = 250 * time.Millisecond

// writes makes one and rolls it back, so that whatever would refuse a node's refuses it.
func (d Doctor) writes(ctx context.Context) ([]Finding, error) {
	tx, err := d.Pool.Begin(ctx)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback(ctx)
	_, err = tx.Exec(ctx, `select sluice.pause($1)`, "doctor "+rand.Text())
	switch {
	case sqlstate.Is(err, pgerrcode.ReadOnlySQLTransaction):
		return []Finding{{true, "the database is read-only, so no job can start or end: " + err.Error(),
			"point database.url at the primary; if this is it, reset default_transaction_read_only, which hosts set when the disk is nearly full"}}, nil
	case sqlstate.Of(err) != "" && !sqlstate.Is(err, pgerrcode.InsufficientPrivilege):
		return []Finding{{true, "the database refuses writes: " + err.Error(), "put right what the error names, such as a full disk; the server's log has more"}}, nil
	}
	return nil, err
}

// A movable is the jobs of one capability that should move on at once, for one kind of reason.
type movable struct {
	Kind, Capability string
	Jobs             int64
	// The rest is of the first of them.
	JobID    int64
	Attempts int
	Node     string
}

const movableSQL = `
	select distinct on (capability, kind) kind, capability, count(*) over (partition by capability, kind) as jobs, job_id, attempts, node
	from sluice.movable_jobs() order by capability, kind, job_id`

// stuck watches work that nothing should be holding back, and names what is still there after leastStall.
// It returns as soon as all has moved, which in a sound cluster is at once.
func (d Doctor) stuck(ctx context.Context) ([]Finding, error) {
	look := func() ([]movable, error) {
		rows, _ := connect.To(d.Pool).Query(ctx, movableSQL)
		return pgx.CollectRows(rows, pgx.RowToStructByName[movable])
	}
	still, err := look()
	for began, last := time.Now(), false; err == nil && len(still) > 0 && !last; {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lookEvery):
		}
		last = time.Since(began) >= leastStall
		var now []movable
		now, err = look()
		still = slices.DeleteFunc(still, func(was movable) bool { return !slices.ContainsFunc(now, was.persistsAs) })
	}
	var found []Finding
	for _, m := range still {
		found = append(found, m.finding())
	}
	return found, err
}

// persistsAs reports whether nothing has moved between m and a later look.
func (m movable) persistsAs(later movable) bool {
	return later.JobID == m.JobID && later.Attempts == m.Attempts && (later.Kind != m.Kind || later.Jobs >= m.Jobs)
}

func (m movable) finding() Finding {
	const locks = "look in pg_stat_activity for an open transaction that has changed the job, and read the nodes' logs for what the database refuses"
	what, cure := "it is due, and no node has put it in a queue", locks
	switch m.Kind {
	case "unclaimed":
		what, cure = "no node claims it, though a worker has room", locks+"; restart a node whose functions ignore their timeout"
	case "unstarted":
		what = fmt.Sprintf("node %q has claimed it and does not start it, though its worker has room", m.Node)
	case "unsettled":
		what = fmt.Sprintf("its attempt on node %q is past its timeout or its node's lease, and nothing is recorded", m.Node)
	case "unreleased":
		what = "it is held, though what it waited for is over"
	}
	return Finding{true, fmt.Sprintf("work of %q is not moving: job %d has stood still for over %s: %s", m.Capability, m.JobID, leastStall, what), cure}
}
