//go:build unix

package lease_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func TestRule4RecoveryIsRoutedNeverBroadcast(t *testing.T) {
	c := newCluster(t)
	ids := c.interrupted("bank", "post", "work")
	bystander, bank, post := newBackend("bystander", echoKey), newBackend("bank", echoKey), newBackend("post", echoKey)
	c.start(sluice.Config{
		Workers:  []routing.Worker{external("bank"), external("post"), worker("work", attemptNumber)},
		Backends: []routing.Backend{bystander, bank, post},
	})
	for _, id := range ids {
		c.ends(id, ranAgain)
	}

	want(t, "the bystander's events", len(bystander.events), 0)
	for i, owner := range []*backend{bank, post} {
		if len(owner.events) != 1 {
			t.Fatalf("%s got %d events", owner.Name(), len(owner.events))
		}
		event := <-owner.events
		want(t, "the event's job", event.Task.JobID, ids[i])
		want(t, "its attempt", event.Task.Attempt, 1)
		want(t, "its input", string(event.Task.Input), "{}")
		want(t, "its backend", event.Backend, owner.Name())
		want(t, "its node", event.Node, "victim")
		want(t, "it has the stored time", event.At.Equal(c.at(ids[i], "interrupted")), true)
		key := query[string](c, `select key from note where job_id = $1`, ids[i])
		want(t, "its idempotency key", event.Task.IdempotencyKey, key)
		want(t, "the second attempt's key", c.output(ids[i]), key)
	}
}

func TestInterruptedJobWaitsForItsAbsentOwner(t *testing.T) {
	t.Parallel()
	var stoodIn atomic.Bool
	standIn := func(name string) routing.Worker {
		w := worker(name, func(context.Context, routing.Task) (outcome.Outcome, error) {
			stoodIn.Store(true)
			return outcome.Success{}, nil
		})
		w.Capabilities = []string{"bank"}
		return w
	}
	for name, present := range map[string]routing.Worker{
		"another worker has the capability":       standIn("other"),
		"the worker's name is now a Go function":  standIn("bank"),
		"the worker is there without its backend": external("bank"),
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			id := c.interrupted("bank")[0]
			c.start(serving(present))
			c.until(`select reason like 'unserved: waiting for worker "bank"%' is true from sluice.jobs where id = $1`, id)
			c.renews(1500*time.Millisecond, "survivor")
			c.until(`select exists (select from sluice.unserved where capability = 'bank' and jobs = 1)`)
			c.hasHistory(id, "enqueued started interrupted")

			bank := newBackend("bank", echoKey)
			c.start(sluice.Config{Name: "owner", Workers: []routing.Worker{external("bank")}, Backends: []routing.Backend{bank}})
			c.until(`select exists (select from sluice.events where type = 'recovered' and node = 'owner')`)
			c.ends(id, ranAgain)
			want(t, "the owner's events", len(bank.events), 1)
			want(t, "local ran it", stoodIn.Load(), false)
		})
	}
}

func TestOwnersVerdictDecidesWhatFollows(t *testing.T) {
	c := newCluster(t)
	ids := c.interrupted("bank", "bank", "bank", "bank", "bank")
	again, waiting, done, declined, unsure := ids[0], ids[1], ids[2], ids[3], ids[4]

	var asked atomic.Int32
	bank := newBackend("bank", echoKey)
	bank.verdict = func(event routing.Interruption) (routing.Verdict, error) {
		switch id := event.Task.JobID; {
		case id == waiting:
			return routing.Pending{}, nil
		case id == done:
			return routing.Done{Outcome: outcome.Succeed("paid before the crash")}, nil
		case id == declined:
			return routing.Done{Outcome: outcome.Decline("no funds")}, nil
		case id == unsure && asked.Add(1) == 1:
			return nil, errors.New("the bank is closed")
		}
		return routing.RunAgain{}, nil
	}
	fallback := worker("fallback", attemptNumber)
	fallback.Capabilities = []string{"bank"}
	c.start(sluice.Config{Workers: []routing.Worker{external("bank"), fallback}, Backends: []routing.Backend{bank}})

	c.ends(again, ranAgain)
	c.ends(done, "enqueued started interrupted recovered succeeded")
	want(t, "the owner's result", c.output(done), "paid before the crash")
	c.ends(declined, "enqueued started interrupted recovered declined started succeeded")
	want(t, "the worker after a decline", query[string](c, `select worker from sluice.jobs where id = $1`, declined), "fallback")
	c.ends(unsure, ranAgain)
	want(t, "times asked, after an error", asked.Load(), 2)

	c.reach(waiting, "awaiting")
	want(t, "the first attempt's token works", query[bool](c, `select sluice.report(token, 'success') from note where job_id = $1`, waiting), true)
	c.ends(waiting, "enqueued started interrupted recovered awaiting succeeded")
}

func TestTokensAndDeadlinesSurviveARestart(t *testing.T) {
	c := newCluster(t)
	process := c.spawn("victim", time.Second)
	early, late, missed := c.begin("courier"), c.begin("courier"), c.begin("hasty")
	c.until(`select count(*) = 3 from sluice.events where type = 'awaiting'`)
	process.Kill()

	const report = `select sluice.report(token, 'success', '"delivered"') from note where job_id = $1`
	want(t, "a report with no node running", query[bool](c, report, early), true)
	// Here "hasty" has six hours, which the job that began with a few seconds does not get.
	courier, hasty := newBackend("courier", echoKey), newBackend("hasty", echoKey)
	c.start(sluice.Config{Workers: []routing.Worker{external("courier"), external("hasty")}, Backends: []routing.Backend{courier, hasty}})
	c.ends(missed, "enqueued started awaiting expired faulted")
	if waited := c.at(missed, "expired").Sub(c.at(missed, "started")); waited < hastyTimeout {
		t.Errorf("it expired after %s", waited)
	}
	want(t, "a report after the restart", query[bool](c, report, late), true)
	for _, id := range []int64{early, late} {
		c.ends(id, "enqueued started awaiting succeeded")
		want(t, "the output", c.output(id), "delivered")
	}
	want(t, "interruptions of awaited work", len(courier.events)+len(hasty.events), 0)
}
