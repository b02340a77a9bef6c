package pull

import (
	"fmt"
	"testing"
)

func TestAGroupsNameUsedAgainForOtherChildrenIsRefused(t *testing.T) {
	n := newNode(t)
	n.add(1)
	a := n.take()
	const (
		plain     = `{"capability": "pay", "input": 1}, {"capability": "pay"}`
		keyed     = `{"capability": "pay", "key": "k", "input": 2}, {"capability": "pay", "key": "k", "input": 3}`
		debounced = `{"capability": "pay", "debounce": {"key": "d", "wait": "1h"}, "input": 4}, {"capability": "pay", "debounce": {"key": "d", "wait": "1h"}, "input": 5}`
		all       = plain + "," + keyed + "," + debounced
	)
	spawn := func(jobs string) answer {
		t.Helper()
		return n.post("/v1/attempt/children", a.Token, `{"name": "payouts", "jobs": [`+jobs+`]}`)
	}
	first := spawn(all).is(200).body
	spawn(all).is(200, first)
	for _, other := range []string{
		`{"capability": "pay", "input": 9}`, `{"capability": "refund", "input": 1}`, plain + `, {"capability": "pay", "key": "other"}`, all + "," + plain,
	} {
		spawn(other).is(422, "has other children")
	}

	n.post("/v1/attempt/result", a.Token, `{"outcome": "snooze", "delay": 0}`).is(200)
	a = n.take()
	spawn(`{"capability": "pay", "input": 9}`).is(200, `"ids":[2]`)
	n.want("4", `select count(*) from sluice.jobs where capability <> 'work'`)
}

func TestAChildThatWouldWaitForItsParentIsRefused(t *testing.T) {
	n := newNode(t)
	parent := n.add(1)
	a := n.take(`"heartbeat": "1h"`)
	next := query[int64](n.cluster, `select sluice.enqueue('other', key => 'next', after => array[$1::bigint])`, parent)
	unrelated := query[int64](n.cluster, `select sluice.enqueue('other')`)
	spawn := func(fields string) answer {
		t.Helper()
		return n.post("/v1/attempt/children", a.Token, `{"name": "parts", "jobs": [{"capability": "other"}, {"capability": "other", `+fields+`}]}`)
	}
	for _, fields := range []string{
		fmt.Sprintf(`"after": [%d, %d]`, unrelated, parent), fmt.Sprintf(`"after": [%d], "after_mode": "ended"`, parent),
		fmt.Sprintf(`"after": [%d]`, next), `"key": "next"`,
	} {
		spawn(fields).is(422, "the child at index 1 is to run after its parent")
	}
	n.want("(3,0)", `select (count(*), (select count(*) from sluice.steps)) from sluice.jobs`)

	spawn(fmt.Sprintf(`"after": [%d]`, unrelated)).is(200)
	n.post("/v1/attempt/result", a.Token, fmt.Sprintf(`{"outcome": "success", "enqueue": [{"capability": "other", "after": [%d]}]}`, parent)).is(200)
	n.ends(parent, "started:puller succeeded")
}

func TestRetentionSparesAnOldJobThatIsBecomingAChild(t *testing.T) {
	n := newNode(t)
	n.exec(`select sluice.cancel(sluice.enqueue('pay', key => 'k')); select sluice.archive_page()`)
	n.add(1)
	a := n.take()
	tx := n.open(`select sluice.spawn($1, 'payouts', '{"capability": "pay", "key": "k"}')`, a.Token)

	n.exec(`select sluice.cancel(sluice.enqueue('other'))`)
	n.exec(`update sluice.setting set keep_cancelled = '0'`)
	n.until(`select not exists (select from sluice.jobs where capability = 'other') from sluice.purge('cancelled')`)
	must(t, tx.Commit(t.Context()))
	n.want("{cancelled}", `select array_agg(state) from sluice.read_children($1, 'payouts')`, a.Token)
}

func TestAnOpenReplayOfAChildKeepsNoNodeWaitingForItsSibling(t *testing.T) {
	n := newNode(t)
	parent := n.add(1)
	a := n.take()
	n.post("/v1/attempt/children", a.Token, `{"name": "parts", "jobs": [{"capability": "other"}, {"capability": "work"}]}`).is(200)
	n.post("/v1/attempt/join", a.Token, `{"name": "parts"}`).is(200, "suspended")
	n.exec(`select sluice.cancel($1)`, parent+1)
	sibling := n.take(`"heartbeat": "1h"`)
	n.until(`select blocked_by is not distinct from $2 from sluice.jobs where id = $1`, parent, sibling.JobID)
	n.until(`select child is not null from sluice.joining`)

	tx := n.open(`select sluice.replay($1)`, parent+1)
	n.want("{}", `select sluice.succeed(array[id], array[ticket], '{}') from sluice.job
		where id = $1 and set_config('lock_timeout', '1s', true) is not null`, sibling.JobID)
	must(t, tx.Commit(t.Context()))

	n.say(sibling, "success").is(200)
	n.until(`select blocked_by is not distinct from $2 from sluice.jobs where id = $1`, parent, parent+1)
}
