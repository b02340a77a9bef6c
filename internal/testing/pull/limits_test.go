package pull

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/server"
)

// limited claims a new job that costs 100 tokens of a key, and returns its attempt's token.
func (n *node) limited(key string) string {
	n.exec(`select sluice.set_limit('tokens', rate => '1000/h')`)
	n.exec(`select sluice.enqueue('work', limits => jsonb_build_array(jsonb_build_object('name', 'tokens', 'key', $1::text, 'cost', 100)))`, key)
	return n.take().Token
}

func (n *node) spends(key string, tokens int) {
	n.until(`select exists (select from sluice.limits where (name, key, spent) = ('tokens', $1, $2))`, key, tokens)
}

func TestEveryCallOfAPullWorkerCarriesItsTrueCost(t *testing.T) {
	n := newNode(t)
	n.post("/v1/results", "", fmt.Sprintf(`{"results": [{"token": %q, "outcome": "success", "used": {"tokens": 11}}]}`, n.limited("batch"))).is(200)
	n.spends("batch", 11)

	token := n.limited("sleeps")
	n.post("/v1/attempt/sleep", token, `{"name": "nap", "duration": "1h", "suspend": false}`).is(200)
	n.post("/v1/attempt/suspend", token, `{"names": ["nap"], "used": {"tokens": 12}}`).is(200)
	n.spends("sleeps", 12)

	token = n.limited("beats")
	n.post("/v1/attempt/heartbeat", token, `{"used": {"tokens": 13}}`).is(200)
	n.spends("beats", 13)
	tx := n.open(`select sluice.complete($1, used => '{"tokens": 14}')`, token)
	n.post("/v1/attempt/heartbeat", token, `{"used": {"tokens": 13}}`).is(200)
	must(t, tx.Commit(t.Context()))
	n.spends("beats", 14)
}

func TestTheLongerOfTwoPausesAtOnceStands(t *testing.T) {
	n := newNode(t)
	const pause = `select sluice.record_cost($1, null, 'tokens', $2::text::interval)`
	first, second := n.limited("acme"), n.limited("acme")
	long, short := n.open(pause, first, "1 hour"), n.open(`select`)
	paused := make(chan error, 1)
	go func() {
		_, err := short.Exec(t.Context(), pause, second, "1 minute")
		paused <- err
	}()
	n.until(`select cardinality(pg_blocking_pids($1)) > 0`, short.Conn().PgConn().PID())
	must(t, long.Commit(t.Context()))
	must(t, <-paused)
	must(t, short.Commit(t.Context()))
	n.want("true", `select paused_until > now() + interval '30 minutes' from sluice.limits where key = 'acme'`)
}

func TestRule18ChildrenUndoJobsAndSchedulesKeepTheirLimitsAndNameNoOthersKey(t *testing.T) {
	n := newCluster(t).start(sluice.Config{},
		server.Token{Secret: "acme", Scopes: []server.Scope{server.Work}, Confinement: server.Confinement{Tenants: []string{"acme"}}})
	n.exec(`select sluice.enqueue('work', tenant => 'acme')`)
	token := n.post("/v1/claims", "acme", claimOf("60s")).attempts()[0].Token
	for key, status := range map[string]int{"rival": 403, "acme:eu": 200} {
		limits := fmt.Sprintf(`"limits": [{"name": "l", "key": %q, "cost": 2}]`, key)
		n.post("/v1/attempt/children", token, fmt.Sprintf(`{"name": %q, "jobs": [{"capability": "work", %s}]}`, key, limits)).is(status)
		n.post("/v1/attempt/steps", token, fmt.Sprintf(`{"name": "step %s"}`, key)).is(200)
		n.post("/v1/attempt/undo", token, fmt.Sprintf(`{"name": "step %s", "job": {"capability": "work", %s}}`, key, limits)).is(status)
		n.post("/v1/claims", "acme", claimOf("0s", scheduling(`"every": "1000h", `+limits))).is(status)
	}
	n.exec(`select sluice.cancel(1)`)
	const stored = `'[{"name": "l", "key": "acme:eu", "cost": 2}]'`
	n.until(`select count(*) = 2 from sluice.jobs where schedule is null and limits = ` + stored)
	n.until(`select exists (select from sluice.schedules where limits = ` + stored + `)`)
}
