package pull

import (
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// The budgets are the process's, so the tests that fill one do not run beside others.

// fill takes all of a budget until free is called.
func fill(t *testing.T, b *memory.Budget) (free func()) {
	t.Helper()
	ctx, free := context.WithCancel(t.Context())
	t.Cleanup(free)
	must(t, b.Reserve(ctx, 1<<40, time.Minute))
	return free
}

var largeResult = strings.Repeat("x", 700_000)

func TestAClaimGetsLargeStepsOnlyWithRoomForThem(t *testing.T) { //nolint:paralleltest // See above.
	n := (&cluster{t, pgtest.Pool(t)}).start(sluice.Config{})
	large := n.add(1)
	a := n.take(`"heartbeat": "1h"`) // The wait for room goes by the claim that waits.
	n.post("/v1/attempt/steps", a.Token, `{"name": "step", "result": "`+largeResult+`"}`).is(200)
	n.exec(`select sluice.signal(1, 'go', to_jsonb(repeat('x', 700000)))`)
	n.post("/v1/attempt/wait", a.Token, `{"signal": "go"}`).is(200, `"done"`)
	n.post("/v1/attempt/result", a.Token, `{"outcome": "snooze", "delay": 0}`).is(200)

	free := fill(t, memory.Loading)
	n.post("/v1/claims", "", claimOf("60s", `"heartbeat": "1s"`)).is(200, `{"attempts":[]}`)
	free()
	a = n.take()
	for range 2 {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, n.url+"/v1/attempt", nil)
		must(t, err)
		request.Header.Set("Authorization", "Bearer "+a.Token)
		response, err := http.DefaultClient.Do(request)
		must(t, err)
		var read struct{ Steps map[string]json.RawMessage }
		must(t, json.NewDecoder(response.Body).Decode(&read))
		must(t, response.Body.Close())
		if len(read.Steps) != 2 {
			t.Errorf("the attempt has %d steps", len(read.Steps))
		}
	}
	fill(t, memory.Loading) // All room has been given back.
	n.say(a, "success").is(200)
	n.until(`select state = 'succeeded' from sluice.jobs where id = $1`, large)
	n.want("0", `select count(*) from sluice.events where type in ('errored', 'expired')`)
}

func TestAGoFunctionWhoseStepsFindNoRoomSnoozes(t *testing.T) { //nolint:paralleltest // See above.
	free := fill(t, memory.Kept)
	n := (&cluster{t, pgtest.Pool(t)}).start(sluice.Config{Workers: []routing.Worker{{
		Name: "stepper", Capabilities: []string{"work"}, Timeout: 24 * time.Second,
		Function: local.Func(func(ctx context.Context, _ json.RawMessage) (outcome.Outcome, error) {
			for _, name := range []string{"one", "two"} {
				if _, err := job.Step(ctx, name, func(context.Context) (string, error) { return largeResult, nil }); err != nil {
					return nil, err
				}
			}
			return outcome.Success{}, job.Sleep(ctx, "nap", 300*time.Millisecond)
		}),
	}}})
	id := n.add(1)
	n.until(`select exists (select from sluice.events where type = 'suspended' and attempt = 2)`)
	free()
	n.until(`select state = 'succeeded' from sluice.jobs where id = $1`, id)
	n.want("0", `select count(*) from sluice.events where type in ('errored', 'expired')`)
	fill(t, memory.Kept) // All room has been given back.
}
