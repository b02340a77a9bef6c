package pull

import (
	"fmt"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/testing/pullworker"
)

// spawn has an attempt spawn a group. Only children of the capability "work" are ever claimed.
func (n *node) spawn(a pullworker.Attempt, name string, children ...string) answer {
	n.t.Helper()
	return n.post("/v1/attempt/children", a.Token, fmt.Sprintf(`{"name": %q, "jobs": [%s]}`, name, strings.Join(children, ",")))
}

func (n *node) join(a pullworker.Attempt, name, status string) {
	n.t.Helper()
	n.post("/v1/attempt/join", a.Token, fmt.Sprintf(`{"name": %q}`, name)).is(200, status)
}

// next claims an attempt that needs no heartbeats.
func (n *node) next() pullworker.Attempt { n.t.Helper(); return n.take(`"heartbeat": "1h"`) }

// states has the first letter of each job's state, with "-" for one that waits.
const states = `(select string_agg(case when state in ('queued', 'held') then '-' else left(state, 1) end, '' order by id) from sluice.jobs)`

const (
	work  = `{"capability": "work"}`
	other = `{"capability": "other"}`
)

func TestCancelReachesEveryGenerationButNotADetachedOrSharedChild(t *testing.T) {
	for door, cancel := range map[string]string{"job": `select sluice.cancel(2)`, "group": `select sluice.cancel_group('case')`} {
		t.Run(door, func(t *testing.T) {
			n := newNode(t)
			n.exec(`select sluice.enqueue('other', key => 'old'), sluice.enqueue('work', group_key => 'case')`)
			root := n.next()
			n.spawn(root, "parts", work, `{"capability": "work", "detached": true}`, `{"capability": "other", "key": "old"}`, other).is(200)
			n.join(root, "parts", "suspended")
			child, detached := n.next(), n.next()
			n.spawn(child, "parts", work).is(200)
			n.say(child, "success").is(200)
			n.spawn(detached, "parts", other).is(200)
			grandchild := n.next()
			n.spawn(grandchild, "parts", other).is(200)
			n.until(`select state = 'succeeded' from sluice.jobs where id = $1`, child.JobID)
			n.want(fmt.Sprintf("{0,0,2,2,2,3,4,%d}", grandchild.JobID), `select array_agg(coalesce(parent_id, 0) order by id) from sluice.jobs`)

			n.exec(cancel)
			n.want("-cs"+query[string](n.cluster, `select left(state, 1) from sluice.jobs where id = $1`, detached.JobID)+"cc-c", `select `+states)
			n.want("parent: stopped by the cancel of job 2", `select reason from sluice.jobs where id = $1`, grandchild.JobID)
			n.spawn(grandchild, "more", other).is(409)
			n.say(detached, "success").is(200)
		})
	}
}

func TestCancelCatchesChildrenThatAreSpawnedInARaceWithIt(t *testing.T) {
	n := newNode(t)
	root := n.add(1)
	a := n.next()
	old, err := n.pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	must(t, err)
	defer func() { _ = old.Rollback(t.Context()) }()
	must(t, old.QueryRow(t.Context(), `select from sluice.jobs`).Scan())

	n.spawn(a, "parts", work, other).is(200)
	spawning := n.open(`select sluice.spawn($1, 'parts', $2)`, n.next().Token, other)
	_, err = old.Exec(t.Context(), `select sluice.cancel($1)`, root)
	must(t, err)
	must(t, old.Commit(t.Context()))
	n.until(`select state = 'cancelled' from sluice.jobs where id = $1`, root+2)
	must(t, spawning.Commit(t.Context()))
	n.until(`select ` + states + ` = 'cccc'`)
}

func TestReplayRevivesTheSameChildrenAtAnyDepthAndJoinsAgain(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	root := n.next()
	n.spawn(root, "settled", other).is(200)
	n.exec(`select sluice.cancel($1)`, id+1)
	n.join(root, "settled", "done")
	n.post("/v1/attempt/steps", root.Token, `{"name": "noted"}`).is(200)
	ids := n.spawn(root, "parts", work, work, work).is(200).body
	n.join(root, "parts", "suspended")
	good, bad, middle := n.next(), n.next(), n.next()
	n.say(good, "success").is(200)
	n.say(bad, "failed").is(200)
	n.spawn(middle, "leaves", other).is(200)
	n.join(middle, "leaves", "suspended")
	n.until(`select ` + states + ` = '-csf--'`)
	n.exec(`select sluice.cancel($1)`, id)
	n.until(`select ` + states + ` = 'ccsfcc'`)

	n.exec(`select sluice.replay($1)`, id)
	n.until(`select ` + states + ` = '-cs---'`)
	for range 3 {
		switch a := n.next(); a.JobID {
		case id:
			n.spawn(a, "parts", work, work, work).is(200, ids)
			n.join(a, "parts", "suspended")
		case middle.JobID:
			n.join(a, "leaves", "suspended")
		default:
			n.say(a, "success").is(200)
		}
	}
	n.until(`select ` + states + ` = '-css--'`)
}

func TestARedoneGroupStopsItsOldChildrenAndRevivesThoseWithAKey(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	children := []string{work, `{"capability": "other", "key": "open"}`, `{"capability": "other", "key": "ended"}`}
	root := n.next()
	n.post("/v1/attempt/steps", root.Token, `{"name": "count"}`).is(200)
	n.spawn(root, "parts", children...).is(200)
	n.spawn(n.next(), "leaves", other).is(200)
	n.exec(`select sluice.cancel($1)`, id+3)
	n.say(root, "failed").is(200)
	n.until(`select state = 'faulted' from sluice.jobs where id = $1`, id)

	n.exec(`select sluice.replay($1, afresh => true)`, id)
	n.want("-c-cc", `select `+states)
	n.want(fmt.Sprint("parent: stopped by the replay of job ", id), `select reason from sluice.jobs where id = $1`, id+4)
	claimed := n.post("/v1/claims", "", claimOf("60s", `"heartbeat": "1h"`)).is(200, `"redone":{"count":1}`)
	root = claimed.attempts()[0]
	children[0] = other
	n.spawn(root, "parts", children...).is(200)
	n.join(root, "parts", "suspended")
	n.until(`select ` + states + ` = '-c--c-'`)
	n.want("{enqueued}", `select array_agg(type) from sluice.events where job_id = $1`, id+2)
}

func TestAReplayDuringTheCancelWaitsForItAndItsJoinForBoth(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	n.spawn(n.next(), "parts", other, other).is(200)
	inTheWay := n.open(`select from sluice.job where id = $1 for share`, id+1)
	n.exec(`select sluice.cancel($1)`, id)
	n.want("c-c", `select `+states)
	n.exec(`select sluice.replay($1)`, id)
	a := n.next()
	n.spawn(a, "later", other).is(200)
	n.join(a, "parts", "suspended")

	must(t, inTheWay.Commit(t.Context()))
	n.until(`select not exists (select from sluice.cascade)`)
	n.want("----", `select `+states)
	n.want("{enqueued,cancelled,replayed}", `select array_agg(type order by id) from sluice.events where job_id = $1`, id+1)
	n.want("{enqueued}", `select array_agg(type) from sluice.events where job_id = $1`, id+3)
	n.until(`select blocked_by is not distinct from $2 from sluice.jobs where id = $1`, id, id+1)
}

func TestAJoinDoesNotTakeChildrenThatAReplayHasYetToReachForFinal(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	n.spawn(n.next(), "parts", other).is(200)
	n.exec(`select sluice.cancel($1)`, id)
	inTheWay := n.open(`select from sluice.job where id = $1 for share`, id+1)
	n.exec(`select sluice.replay($1)`, id)
	n.join(n.next(), "parts", "suspended")
	n.exec(`select sluice.release_joins()`)
	n.want("false", `select finished_at is not null from sluice.steps where job_id = $1`, id)
	must(t, inTheWay.Commit(t.Context()))
	n.until(`select blocked_by is not distinct from $2 from sluice.jobs where id = $1`, id, id+1)
}

func TestRevivedChildrenKeepTheirOrder(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	n.spawn(n.next(), "parts", `{"capability": "other", "ref": "a"}`,
		`{"capability": "other", "after": ["a"]}`, `{"capability": "other", "after": ["a"], "after_mode": "ended"}`).is(200)
	n.exec(`select sluice.cancel($1)`, id)
	n.until(`select array_agg(status order by child) = '{broken,met}' from sluice.dependency`)
	n.want("cccc", `select `+states)
	n.exec(`select sluice.replay($1)`, id)
	n.until(`select array_agg(status) = '{waiting,waiting}' from sluice.dependency`)
	n.want("{after,after}", `select array_agg(cause) from sluice.jobs where id > $1`, id+1)
}

func TestAChildThatWouldWaitForAnAncestorIsRefused(t *testing.T) {
	n := newNode(t)
	root := query[int64](n.cluster, `select sluice.enqueue('work', key => 'k', order_key => 'o')`)
	a := n.next()
	for range 3 {
		n.spawn(a, "parts", work).is(200)
		a = n.next()
	}
	for fields, refusal := range map[string]string{
		`"key": "k"`: "has the key or order_key of", `"order_key": "o"`: "has the key or order_key of", fmt.Sprintf(`"after": [%d]`, root): "is to run after",
	} {
		n.spawn(a, "parts", other, `{"capability": "work", `+fields+`}`).is(422, fmt.Sprintf("the child at index 1 %s its ancestor, job %d", refusal, root))
	}
	n.want("4", `select count(*) from sluice.jobs`)
	n.spawn(a, "parts", `{"capability": "other", "key": "k"}`, `{"capability": "other", "order_key": "o", "tenant": "acme"}`).is(200)

	// The root gets so many ancestors that the last job is 999 generations deep.
	n.exec(`insert into sluice.child (parent, journal, step, place, child) select $1::bigint - i, 1, 'parts', 0, $1::bigint - i + 1 from generate_series(1, 996) i`, root)
	n.spawn(a, "deepest", work).is(200)
	n.spawn(n.next(), "parts", work).is(422, "more than 1000 generations deep")
}

func TestDescendantsOfAJobForAFaultGetNone(t *testing.T) {
	n := newNode(t)
	n.add(1)
	a := n.next()
	n.exec(`insert into sluice.capability (name, on_fault) values ('work', 'work') on conflict (name) do update set on_fault = 'work'`)
	n.say(a, "failed").is(200)
	n.spawn(n.next(), "parts", work).is(200)
	child := n.next()
	n.post("/v1/attempt/result", child.Token, `{"outcome": "failed", "enqueue": [`+work+`]}`).is(200)
	n.say(n.next(), "failed").is(200)
	n.until(`select count(*) = 3 from sluice.jobs where state = 'faulted'`)
	n.want("(4,1)", `select (count(*), count(fault_of)) from sluice.jobs`)
}
