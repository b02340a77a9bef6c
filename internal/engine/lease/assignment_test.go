//go:build unix

package lease_test

import (
	"context"
	"errors"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// A backend says "run again" because it knows the idempotency key. Another one, under the same worker's name, does not.
func TestAssignmentStaysOnItsBackendWhileANodeHasIt(t *testing.T) {
	t.Parallel()
	for name, story := range map[string]struct {
		ownerLeaves bool
		tenants     []string
		backend     string
	}{
		"the owner is only busy":                           {backend: "bank"},
		"the owner then leaves":                            {ownerLeaves: true, backend: "local"},
		"the owner has another backend for another tenant": {tenants: []string{"acme", routing.DefaultTenant}, backend: "bank"},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			id := c.interrupted("bank")[0]

			answer, free := make(chan struct{}), make(chan struct{})
			bank := newBackend("bank", func(ctx context.Context, task routing.Task) (routing.Reply, error) {
				o, err := until(free)(ctx, task)
				return routing.Done{Outcome: o}, err
			})
			bank.verdict = func(routing.Interruption) (routing.Verdict, error) {
				<-answer
				return routing.RunAgain{}, nil
			}
			acmes := newBackend("acme's", echoKey)
			acmes.Tenants = []string{"acme"}
			oneSlot := external("bank")
			oneSlot.Backend, oneSlot.Tenants, oneSlot.Concurrency = "", story.tenants, 1
			owner := c.start(sluice.Config{Name: "owner", Workers: []routing.Worker{oneSlot}, Backends: []routing.Backend{acmes, bank}})
			c.reach(c.add("bank"), "running")
			c.start(serving(worker("bank", attemptNumber)))

			close(answer)
			c.until(`select exists (select from sluice.events where type = 'recovered')`)
			// With the owner's slot taken, only the other node can claim the ticket and have it replaced.
			ticket := query[*int64](c, `select ticket from sluice.job where id = $1`, id)
			c.until(`select ticket <> $2 is not false from sluice.any_job where id = $1`, id, ticket)
			c.hasHistory(id, "enqueued started interrupted recovered")

			if story.ownerLeaves {
				owner.stop()
			}
			close(free)
			c.ends(id, ranAgain)
			want(t, "the backend that ran it again", query[string](c, `select backend from sluice.events where job_id = $1 and type = 'succeeded'`, id), story.backend)
		})
	}
}

func TestRetryMovesOnWhenItsBackendNoLongerSupportsTheTenant(t *testing.T) {
	c := newCluster(t)
	w := external("work")
	w.Backend, w.Retry = "", outcome.Retry{Delay: forever, MaxDelay: forever}
	refuse := func(context.Context, routing.Task) (routing.Reply, error) { return nil, errors.New("refused") }
	old := c.start(sluice.Config{Workers: []routing.Worker{w}, Backends: []routing.Backend{newBackend("eu", refuse)}})
	id := query[int64](c, `select sluice.enqueue('work', tenant => 'acme')`)
	c.until(`select exists (select from sluice.events where type = 'errored')`)
	old.stop()
	c.exec(`update sluice.job set due_at = now()`)
	c.exec(`select sluice.issue(array[$1::bigint])`, id)

	eu := newBackend("eu", refuse)
	eu.Tenants = []string{routing.DefaultTenant}
	c.start(sluice.Config{Workers: []routing.Worker{w}, Backends: []routing.Backend{eu, newBackend("us", echoKey)}})
	c.ends(id, "enqueued started errored started succeeded")
}
