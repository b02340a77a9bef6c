package pull

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

// neighbours are jobs 1 to 3, which an attempt at a job of acme's might reach for.
const neighbours = `
	select sluice.enqueue('payroll', tenant => 'rival', key => 'k'),
	       sluice.enqueue('payroll', tenant => 'acme', key => 'k', order_key => 'theirs', group_key => 'theirs'),
	       sluice.enqueue('payroll', tenant => 'acme', group_key => 'ours')`

// The reaches, each wider than the last.
const (
	own = iota
	payroll
	everything
)

// reaches has the least reach that each job needs.
var reaches = map[string]int{
	`{"capability": "work", "key": "k", "order_key": "new", "group_key": "new", "run_at": "2099-01-01T00:00:00Z"}`: own,
	`{"capability": "sibling", "tenant": "acme", "group_key": "ours", "run_at": "2099-01-01T00:00:00Z"}`:           own,

	`{"capability": "payroll", "key": "k"}`:                                                    payroll,
	`{"capability": "payroll", "debounce": {"key": "d", "wait": "1h"}}`:                        payroll,
	`{"capability": "work", "after": [2]}`:                                                     payroll,
	`{"capability": "work", "order_key": "theirs"}`:                                            payroll,
	`{"capability": "work", "group_key": "theirs", "run_at": "2099-01-01T00:00:00Z"}`:          payroll,
	`{"capability": "payroll", "tenant": "rival", "key": "k"}`:                                 everything,
	`{"capability": "work", "tenant": "rival", "debounce": {"key": "d", "wait": "1h"}}`:        everything,
	`{"capability": "work", "after": [1], "after_mode": "ended"}`:                              everything,
	`{"capability": "work", "ref": "a", "after": [1]}, {"capability": "work", "after": ["a"]}`: everything,
}

// checkReach tries every way to enqueue with the token of an attempt at a job of acme's.
func (n *node) checkReach(token string, reach int, setting string) {
	n.t.Helper()
	group := 0
	for list, needs := range reaches {
		group++
		list = "[" + list + "]"
		spawn := fmt.Sprintf(`{"name": "group %d", "jobs": %s}`, group, list)
		if needs <= reach {
			n.post("/v1/attempt/children", token, spawn).is(200)
			n.want("true", `select count(*) > 0 from sluice.read_children($1, $2)`, token, fmt.Sprint("group ", group))
			continue
		}
		before := query[string](n.cluster, `select count(*)::text from sluice.jobs`)
		n.post("/v1/attempt/children", token, spawn).is(403, setting)
		n.post("/v1/attempt/result", token, `{"outcome": "success", "enqueue": `+list+`}`).is(403, setting)
		n.refused(setting, `select sluice.spawn($1, 'other', $2)`, token, list)
		n.refused(setting, `select sluice.take_result($1, 'snooze', enqueue => $2)`, token, list)
		n.want(before, `select count(*) from sluice.jobs`)
	}
	if reach < everything {
		after := func(id string) string {
			refusal := n.post("/v1/attempt/children", token, `{"name": "other", "jobs": [{"capability": "work", "after": [`+id+`]}]}`).is(403)
			return strings.Replace(refusal.body, "job "+id, "job", 1)
		}
		if foreign, missing := after("1"), after("999"); foreign != missing {
			n.t.Errorf("another tenant's job gets %s, and none at all %s", foreign, missing)
		}
	}
}

func (n *node) refused(setting, sql string, args ...any) {
	n.t.Helper()
	_, err := n.pool.Exec(n.t.Context(), sql, args...)
	if refusal, ok := errors.AsType[*pgconn.PgError](err); !ok || refusal.Code != pgerrcode.InsufficientPrivilege || !strings.Contains(refusal.Message, setting) {
		n.t.Errorf("%s: got %v, want a refusal that names %s", sql, err, setting)
	}
}

func TestRule18APullWorkersAttemptReachesAsFarAsItsToken(t *testing.T) {
	work, enqueue := []server.Scope{server.Work}, []server.Scope{server.Work, server.Enqueue}
	tokens := []server.Token{
		{Secret: "work", Scopes: work},
		{Secret: "lists", Scopes: work, Confinement: server.Confinement{Capabilities: []string{"work", "sibling", "payroll"}}},
		{Secret: "acme", Scopes: enqueue, Confinement: server.Confinement{Tenants: []string{"acme"}}},
		{Secret: "enqueue", Scopes: enqueue},
	}
	n := newCluster(t).start(sluice.Config{}, tokens...)
	n.exec(neighbours)
	n.exec(`select sluice.set_limit('l', concurrency => 10)`)
	// The widest comes first, and the others share its worker's name.
	for _, c := range []struct {
		token string
		reach int
	}{{"enqueue", everything}, {"acme", payroll}, {"lists", payroll}, {"work", own}} {
		n.exec(`select sluice.enqueue('work', tenant => 'acme', group_key => 'ours', limits => '[{"name": "l", "key": "given"}]')`)
		a := n.post("/v1/claims", c.token, `{"worker": "puller", "capabilities": ["work", "sibling"], "wait": "60s", "heartbeat": "1h"}`).attempts()[0]
		n.checkReach(a.Token, c.reach, "http.tokens")
		for _, key := range []string{"acme", "acme:eu", "given", "rival", ""} {
			status := 200
			if c.token == "acme" && (key == "rival" || key == "") {
				status = 403
			}
			n.post("/v1/attempt/children", a.Token, fmt.Sprintf(`{"name": "key %s", "jobs": [
				{"capability": "work", "run_at": "2099-01-01T00:00:00Z", "limits": [{"name": "l", "key": %[1]q}]}]}`, key)).is(status)
		}
	}
}

// outside is a backend whose work goes on elsewhere. It passes on each attempt's token.
type outside struct {
	routing.External
	tokens chan string
}

func (o outside) Execute(_ context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	o.tokens <- task.AttemptToken
	return routing.Pending{}, nil
}

func (outside) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.Pending{}, nil
}

func (o outside) config(mayEnqueue ...string) sluice.Config {
	return sluice.Config{Backends: []routing.Backend{o}, Workers: []routing.Worker{{
		Name: "far", Capabilities: []string{"work", "sibling"}, MayEnqueue: mayEnqueue, Function: routing.None{}, Timeout: time.Hour,
	}}}
}

func newOutside() outside {
	return outside{routing.External{BackendName: "far"}, make(chan string, 10)}
}

func TestRule18AnAttemptReachesAsFarAsItsWorkersMayEnqueue(t *testing.T) {
	c, far := newCluster(t), newOutside()
	c.exec(neighbours)
	for reach, mayEnqueue := range [][]string{own: nil, payroll: {"payroll"}, everything: {"*"}} {
		n := c.start(far.config(mayEnqueue...))
		n.exec(`select sluice.enqueue('work', tenant => 'acme', group_key => 'ours')`)
		n.checkReach(receive(t, far.tokens), reach, "may_enqueue")
		n.stop()
	}
}

func TestAChangeOfMayEnqueueHoldsForAnAttemptUnderWay(t *testing.T) {
	c, far := newCluster(t), newOutside()
	c.exec(neighbours)
	n := c.start(far.config("*"))
	id := query[int64](c, `select sluice.enqueue('work', tenant => 'acme')`)
	token := receive(t, far.tokens)
	n.until(`select state = 'awaiting' from sluice.jobs where id = $1`, id)
	n.stop()
	c.exec(`select sluice.spawn($1, 'new', '{"capability": "payroll"}'), sluice.spawn($1, 'old', '{"capability": "payroll", "key": "k"}'),
	               sluice.spawn($1, 'foreign', '{"capability": "payroll", "tenant": "rival"}')`, token)

	n = c.start(far.config())
	n.refused("may_enqueue", `select sluice.spawn($1, 'more', '{"capability": "payroll"}')`, token)
	n.refused("may_enqueue", `select * from sluice.read_children($1, 'old')`, token)
	n.refused("may_enqueue", `select * from sluice.read_children($1, 'foreign')`, token)
	n.want("1", `select count(*) from sluice.read_children($1, 'new')`, token)
}

func TestACapabilityThatIsTakenFromAWorkerLeavesItsReach(t *testing.T) {
	c, far := newCluster(t), newOutside()
	n := c.start(far.config())
	id := query[int64](c, `select sluice.enqueue('work')`)
	token := receive(t, far.tokens)
	n.until(`select state = 'awaiting' from sluice.jobs where id = $1`, id)
	n.stop()
	c.exec(`select sluice.spawn($1, 'while no node runs', '{"capability": "sibling", "run_at": "2099-01-01T00:00:00Z"}')`, token)

	narrowed := far.config()
	narrowed.Workers[0].Capabilities = []string{"work"}
	c.start(narrowed).refused("may_enqueue", `select sluice.spawn($1, 'more', '{"capability": "sibling"}')`, token)
}

func TestAGoFunctionSpawnsAndReadsAnyJob(t *testing.T) {
	w := configured("near", 0)
	w.Function = local.Func(func(ctx context.Context, _ json.RawMessage) (outcome.Outcome, error) {
		if err := job.Spawn(ctx, "parts", []jobs.Request{{Capability: "payroll", Tenant: "rival", Key: "k"}}); err != nil {
			return nil, err
		}
		for child, err := range job.Children[struct{}](ctx, "parts") {
			return outcome.Success{Output: fmt.Append(nil, child.ID)}, err
		}
		return outcome.Fail("there is no child"), nil
	})
	n := newCluster(t).start(sluice.Config{Workers: []routing.Worker{w}})
	n.exec(neighbours)
	n.until(`select output is not distinct from '1' from sluice.jobs where id = $1`, n.add(1))
}
