package pull

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/server"
)

func TestAClaimRegistersItsWorkerAndAnyNodeTakesTheResult(t *testing.T) {
	one := newNode(t)
	other := one.start(sluice.Config{Name: "other"})
	id := query[int64](one.cluster, `select sluice.enqueue('work', '{"n": 9007199254740993}', tenant => 'Zürich')`)
	one.want("1", `select count(*) from sluice.unserved`)

	a := one.take()
	if a.JobID != id || a.Attempt != 1 || a.Tenant != "Zürich" || string(a.Input) != `{"n":9007199254740993}` || a.IdempotencyKey == "" || a.JobKey == "" {
		t.Errorf("the attempt is %+v", a)
	}
	one.want("running", `select state from sluice.jobs`)
	one.want("(puller,work,sluice:pull,1)", `select (name, capability, backend, live_nodes) from sluice.workers`)
	one.want("{one,other}", `select array_agg(name order by name) from sluice.nodes`)

	other.post("/v1/attempt/heartbeat", a.Token, "").is(200)
	other.post("/v1/attempt/result", a.Token[:len(a.Token)-12]+"000000000000", `{"outcome": "success"}`).is(401)
	other.post("/v1/attempt/result", a.Token, `{"outcome": "success", "output": {"ok": true}}`).is(200)
	one.say(a, "failed").is(409)
	one.ends(id, "started:puller succeeded")
	one.want(`{"ok": true}`, `select output from sluice.jobs`)
	one.exec(`update sluice.pulled_attempt set check_at = now()`) // The next look may be a heartbeat away.
	one.until(`select not exists (select from sluice.pulled_attempt)`)
}

func TestRule3NothingStartsExceptIntoAWaitingClaim(t *testing.T) {
	n := newNode(t)
	n.none()
	n.exec(`select sluice.enqueue('work', priority => p) from unnest('{4,3,1,2,4}'::int[]) p; select sluice.enqueue('other')`)
	var ids []int64
	for len(ids) < 3 {
		for _, a := range n.post("/v1/claims", "", claimOf("60s", fmt.Sprintf(`"max": %d`, 3-len(ids)))).attempts() {
			ids = append(ids, a.JobID)
		}
	}
	if !slices.Equal(ids, []int64{3, 4, 2}) {
		t.Errorf("the claims got the jobs %v, want them by priority", ids)
	}
	n.none(`"tenants": ["another"]`)
	n.want("3", `select sum(attempts) from sluice.jobs`)
}

func TestAnAttemptComesWithItsScheduleParentsAndLargeInput(t *testing.T) {
	n := newNode(t)
	n.exec(`select sluice.schedule('once', 'work', at => now() + interval '100 ms')`)
	first := n.post("/v1/claims", "", claimOf("60s")).is(200, `"schedule":"once"`, `"run_at":"20`, `"deadline":"20`).attempts()[0]
	n.post("/v1/attempt/result", first.Token, `{"outcome": "success", "output": 7}`).is(200)

	large := query[string](n.cluster, `select string_agg(md5(i::text), '') from generate_series(1, 10000) i`)
	n.exec(`select sluice.enqueue('work', to_jsonb($1::text), after => array[$2::bigint])`, large, first.JobID)
	n.post("/v1/claims", "", claimOf("60s")).is(200, `"input":"`+large+`"`, `"parents":[{"id":1,"capability":"work","output":7}]`)
}

func TestAWrongClaimIsRefusedByItsCause(t *testing.T) {
	n := newNode(t)
	for body, cause := range map[string]string{
		`{"capabilities": ["work"]}`:                                "worker is empty",
		`{"worker": "w"}`:                                           "capabilities is empty",
		`{"worker": "w", "capabilities": [" "]}`:                    "capability is empty",
		claimOf("61s"):                                              "wait is 1m1s",
		claimOf("soon"):                                             "not a duration",
		claimOf("0s", `"max": 0`):                                   "max is 0",
		claimOf("0s", `"max": 1001`):                                "max is 1001",
		claimOf("0s", `"heartbeat": "10ms"`):                        "heartbeat is 10ms",
		claimOf("0s", `"timeout": "0s"`):                            "timeout is 0s",
		claimOf("0s", `"tenants": []`):                              "tenants is empty",
		claimOf("0s", `"priority": 99999999999`):                    "priority",
		claimOf("0s", `"retry": {"backoff": "linear"}`):             "backoff is",
		claimOf("0s", `"limit": {"rate": "fast"}`):                  "rate is",
		claimOf("0s", `"limit": {"concurrency": -1}`):               "concurrency is -1",
		claimOf("0s", `"map_input": "."`):                           "map_input",
		claimOf("0s", `"tenants": [`+repeated(1001)+`]`):            "tenants has 1001",
		`{"worker": "w", "capabilities": [` + repeated(1001) + `]}`: "capabilities has 1001",
	} {
		if a := n.post("/v1/claims", "", body); a.status != 400 && a.status != 422 || !strings.Contains(a.body, cause) {
			t.Errorf("%.100s: got %d %s, want %q", body, a.status, a.body, cause)
		}
	}
	n.want("0", `select count(*) from sluice.workers`)
}

func repeated(n int) string { return strings.Join(slices.Repeat([]string{`"x"`}, n), ",") }

func TestAWorkTokenIsConfined(t *testing.T) {
	n := newCluster(t).start(sluice.Config{},
		server.Token{Secret: "enqueues", Scopes: []server.Scope{server.Enqueue}},
		server.Token{Secret: "acme", Scopes: []server.Scope{server.Work}, Confinement: server.Confinement{
			Capabilities: []string{"work"}, Tenants: []string{"acme"}, Workers: []string{"puller"},
		}})
	n.exec(`select sluice.enqueue('work', tenant => 'rival'); select sluice.enqueue('payroll', tenant => 'acme'); select sluice.enqueue('work', tenant => 'acme')`)

	n.post("/v1/claims", "", claimOf("0s")).is(401)
	n.post("/v1/claims", "enqueues", claimOf("0s")).is(403, "scope work")
	n.post("/v1/jobs", "acme", `{"capability": "work"}`).is(403)
	n.post("/v1/claims", "acme", claimOf("0s", `"tenants": ["acme", "rival"]`)).is(403, "rival", "tenants")
	n.post("/v1/claims", "acme", `{"worker": "puller", "capabilities": ["work", "payroll"]}`).is(403, "payroll", "capabilities")
	n.post("/v1/claims", "acme", `{"worker": "billing", "capabilities": ["work"]}`).is(403, "billing", "workers")
	a := n.post("/v1/claims", "acme", claimOf("60s", `"max": 10`)).is(200, `"job_id":3`).attempts()[0]
	n.post("/v1/claims", "acme", claimOf("0s", `"max": 10`)).is(200, `[]`)
	n.want("{3}", `select array_agg(id) from sluice.jobs where attempts > 0`)

	for _, job := range []string{`{"capability": "payroll"}`, `{"capability": "work", "tenant": "rival"}`, `{"capability": "work", "after": [1]}`} {
		n.post("/v1/attempt/children", a.Token, `{"name": "more", "jobs": [`+job+`]}`).is(403, "beyond")
		n.post("/v1/attempt/result", a.Token, `{"outcome": "success", "enqueue": [`+job+`]}`).is(403, "beyond")
	}
	n.post("/v1/attempt/result", a.Token, `{"outcome": "success", "enqueue": [{"capability": "work", "after": [3]}]}`).is(200)
	n.want("4", `select count(*) from sluice.jobs`)
}

func TestAConfiguredWorkersNameCannotBeTaken(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	a := n.take()
	refused := make(chan answer, 1)
	go func() {
		waiting, _ := n.send(t.Context(), "/v1/claims", "", claimOf("60s"))
		refused <- waiting
	}()
	owner := n.start(sluice.Config{Name: "owner", Workers: []routing.Worker{configured("puller", 0)}})
	(<-refused).is(409, "puller", "config")
	n.say(a, "success").is(200)
	n.ends(id, "started:puller succeeded")

	owner.stop()
	n.post("/v1/claims", "", `{"worker": "puller", "capabilities": ["another"]}`).is(409)
	n.want("true", `select sluice.retire('puller')`)
	n.none()
}

func TestManyResultsAreAnsweredOneByOne(t *testing.T) {
	n := newNode(t)
	n.add(4)
	var tokens []any
	for len(tokens) < 4 {
		tokens = append(tokens, n.take().Token)
	}
	n.exec(`select sluice.cancel(2)`)
	n.post("/v1/results", "", fmt.Sprintf(`{"results": [
		{"token": %q, "outcome": "success", "enqueue": [{"capability": "next"}]}, {"token": %q, "outcome": "success"},
		{"token": %q, "outcome": "success", "output": "\u0000"}, {"token": %q, "outcome": "fine"}, {"token": "x", "outcome": "success"}]}`, tokens...),
	).is(200, `[{"status":200,"enqueued":[5]},{"status":409,`, `},{"status":200},{"status":422,`, `{"status":401,`)
	n.ends(1, "started:puller succeeded")
	n.ends(3, "started:puller failed faulted")
	n.want("running", `select state from sluice.jobs where id = 4`)
}

func TestAThousandIdleClaimsHoldNoConnectionAndShareTheJobs(t *testing.T) {
	const claims, jobs = 1000, 100
	// It runs alone, since its goroutines would keep another test's node from the processor.
	n := (&cluster{t, pgtest.Pool(t)}).start(sluice.Config{})
	var (
		waiting sync.WaitGroup
		last    = make(chan answer, claims)
	)
	ctx, cancel := context.WithCancel(t.Context())
	defer waiting.Wait()
	defer cancel()
	for range claims {
		waiting.Go(func() { last <- n.keepClaiming(ctx) })
	}
	n.until(`select coalesce(sum(room), 0) = $1 from sluice.worker_load`, claims)
	// Beside the node's own are those of its server and of this test.
	n.want("true", `select count(*) <= $1 from pg_stat_activity where datname = current_database()`, store.MostConnections+10)

	n.add(jobs)
	pgtest.Eventually(t, "the jobs to be handed out", func() bool { return len(last) >= jobs })
	handedOut := map[int64]bool{}
	for range jobs {
		for _, a := range (<-last).attempts() {
			handedOut[a.JobID] = true
		}
	}
	if len(handedOut) != jobs {
		t.Errorf("%d different jobs were handed out, want %d", len(handedOut), jobs)
	}
	n.stop()
	for range claims - jobs {
		(<-last).is(503, "draining")
	}
}

// keepClaiming claims until it has an attempt or is refused. As a worker does, it outlasts its wait and a slow database.
func (n *node) keepClaiming(ctx context.Context) answer {
	for {
		a, err := n.send(ctx, "/v1/claims", "", claimOf("60s", patient))
		if err != nil {
			return answer{t: n.t, body: err.Error()}
		} else if !strings.Contains(a.body, `"attempts":[]`) && (a.status != 503 || strings.Contains(a.body, "draining")) {
			return a
		}
	}
}
