package pull

import (
	"context"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/internal/testing/pullworker"
	"github.com/sluice/sluice/routing"
)

const oneTry = `"retry": {"max_attempts": 1}`

func TestSilenceIsAnInterruptionAndTheNextAttemptResumes(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	first := n.take(oneTry)
	n.post("/v1/attempt/heartbeat", first.Token, `{"checkpoint": {"row": 4}}`).is(200)
	n.post("/v1/attempt/steps", first.Token, `{"name": "fetch", "result": 1}`).is(200)
	n.silence()

	second := n.post("/v1/claims", "", claimOf("60s", oneTry)).
		is(200, `"checkpoint":{"row":4}`, `"steps":{"fetch":{"kind":"step","result":1}}`, `"repeated":true`).attempts()[0]
	if second.IdempotencyKey != first.IdempotencyKey || second.Attempt != 2 {
		t.Errorf("after %+v came %+v", first, second)
	}
	n.post("/v1/attempt/heartbeat", first.Token, "").is(409)
	n.say(first, "failed").is(409)
	n.say(second, "success").is(200)
	n.ends(id, "started:puller interrupted recovered started:puller succeeded")
}

// silence has every attempt miss its heartbeat.
func (c *cluster) silence() {
	c.t.Helper()
	c.exec(`update sluice.pulled_attempt set heartbeat = '1 ms', check_at = now()`)
}

func TestHeartbeatsKeepAnAttemptAndItsWorkerWhenItsNodeHasGone(t *testing.T) {
	c := newCluster(t)
	first, other := c.start(sluice.Config{}), c.start(sluice.Config{Name: "other"})
	id := c.add(1)
	a := first.take(`"heartbeat": "1h"`)
	first.stop()
	first.post("/v1/claims", "", claimOf("0s")).is(503, "draining")

	c.exec(`update sluice.pulled_attempt set heard_at = now() - interval '20 seconds'`)
	c.exec(`update sluice.process set renewed_at = now() - interval '20 seconds' where pull_terms is not null`)
	c.want("true", `select sluice.heartbeat($1)`, a.Token)
	c.until(`select max(heard_at) > now() - interval '20 seconds' from sluice.pulled_attempt`)
	c.until(`select renewed_at > now() - interval '20 seconds' from sluice.process where pull_terms is not null`)
	other.say(a, "success").is(200)
	c.ends(id, "started:puller succeeded")
}

func TestHeartbeatsCountWhileTheWorkersOwnTransactionIsOpen(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	a := n.take(`"heartbeat": "1h"`, `"timeout": "1h"`)
	n.until(`select check_at > now() + interval '1 minute' from sluice.pulled_attempt`) // The sweep's first look locks the row too.
	for _, c := range []struct {
		open, body string
		status     int
	}{
		{`heartbeat($1, checkpoint => '1')`, ``, 200},
		{`heartbeat($1, checkpoint => '1')`, `{"progress": {"done": 2}}`, 200},
		{`heartbeat($1, '{"done": 1}')`, `{"progress": {"done": 3}}`, 200},
		{`complete($1)`, `{"progress": {"done": 4}}`, 200},
		{`heartbeat($1, checkpoint => '1')`, `{"checkpoint": 2}`, 503},
	} {
		tx := n.open(`select sluice.`+c.open, a.Token)
		before := query[time.Time](n.cluster, `select clock_timestamp()`)
		n.post("/v1/attempt/heartbeat", a.Token, c.body).is(c.status)
		must(t, tx.Rollback(t.Context()))
		n.want("true", `select heard_at > $1 from sluice.pulled_attempt`, before)
	}
	n.want(`{"done": 2}`, `select sluice.attempt($1) -> 'progress'`, a.Token)
	n.say(a, "success").is(200)
	n.ends(id, "started:puller succeeded")
}

func TestACheckpointFromAnOlderSnapshotCommitsAndCountsAsAHeartbeat(t *testing.T) {
	n := newNode(t)
	n.add(1)
	a := n.take(`"heartbeat": "1h"`, `"timeout": "1h"`)
	tx := n.open(`set transaction isolation level repeatable read; select from sluice.jobs`)
	n.post("/v1/attempt/heartbeat", a.Token, "").is(200)
	before := query[time.Time](n.cluster, `select clock_timestamp()`)
	_, err := tx.Exec(t.Context(), `select sluice.heartbeat($1, checkpoint => '1')`, a.Token)
	must(t, err)
	must(t, tx.Commit(t.Context()))

	n.until(`select heard_at > $1 from sluice.pulled_attempt`, before)
	n.say(a, "success").is(200)
}

// A sweep judges silence only once it has heard every heartbeat.
func TestASweepThatLosesAPageOfHeartbeatsToAnotherGoesOnToTheNext(t *testing.T) {
	n := newNode(t)
	n.add(1)
	attempt := n.take(`"heartbeat": "1h"`)
	n.stop()
	n.exec(`select sluice.heartbeat($1) from generate_series(0, sluice.page_size())`, attempt.Token)
	first := n.open(`select sluice.hear_sent()`)
	var more bool
	second := make(chan error)
	go func() { second <- n.pool.QueryRow(t.Context(), `select sluice.hear_sent()`).Scan(&more) }()
	n.until(`select exists (select from pg_stat_activity where datname = current_database() and wait_event_type = 'Lock')`)
	must(t, first.Commit(t.Context()))
	must(t, <-second)
	if !more {
		t.Error("the second sweep would judge silence with a heartbeat unheard")
	}
}

func TestSilenceDoesNotCountWhileNoNodeCouldHear(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	a := n.take(`"timeout": "24h"`)
	n.stop()
	n.exec(`update sluice.pulled_attempt set heard_at = now() - interval '1 hour', check_at = now() - interval '1 hour'`)
	n.exec(`update sluice.process set renewed_at = now() - interval '1 hour'`)

	next := n.start(sluice.Config{})
	n.until(`select check_at > now() - interval '1 minute' from sluice.pulled_attempt`)
	n.want("1", `select count(*) from sluice.serving`)
	next.say(a, "success").is(200)
	n.ends(id, "started:puller succeeded")
}

func TestAJobThatKillsItsWorkerFaultsAlone(t *testing.T) {
	n := newNode(t)
	n.add(2)
	for range 3 {
		n.take()
		n.take()
		n.silence()
	}
	for crashes := 3; crashes < 5; {
		a := n.take(`"max": 2`)
		if a.JobID == 2 {
			n.say(a, "success").is(200)
			continue
		}
		crashes++
		n.silence()
	}
	n.work(pullworker.Claim{}, succeed)
	n.drains()
	n.want("{crash_loop,succeeded}", `select array_agg(coalesce(cause, state) order by id) from sluice.jobs`)
}

func TestATimeoutIsExpiredWhateverTheHeartbeats(t *testing.T) {
	n := newCluster(t).start(sluice.Config{Workers: []routing.Worker{configured("fallback", -1)}})
	n.none(`"timeout": "500ms"`)
	id := n.add(1)
	a := n.take(`"timeout": "500ms"`)
	n.until(`select not sluice.heartbeat($1)`, a.Token)
	n.say(a, "success").is(409)
	n.ends(id, "started:puller expired started:fallback succeeded")
}

func TestHandingBackSnoozingAndCompletingSpendNoRetry(t *testing.T) {
	n := newNode(t)
	id := n.add(1)
	a := n.take(oneTry)
	n.post("/v1/attempt/hand-back", a.Token, "").is(200)
	n.post("/v1/attempt/hand-back", a.Token, "").is(409)
	n.post("/v1/attempt/result", n.take(oneTry).Token, `{"outcome": "snooze", "delay": 0}`).is(200)
	n.exec(`select sluice.complete($1, '3')`, n.take(oneTry).Token)
	n.ends(id, "started:puller interrupted recovered started:puller suspended started:puller succeeded")
}

// patient is a heartbeat that no test outlasts, so an attempt that reaches no worker is not saved by its silence.
const patient = `"heartbeat": "24h"`

// startIsHeld returns once claim has been called, and the start of a new job for it waits for the transaction.
func (n *node) startIsHeld(claim func()) (lock pgx.Tx, id int64) {
	n.t.Helper()
	n.none(patient)
	lock, id = n.open(`select pg_advisory_xact_lock(1397511491, 0)`), n.add(1)
	claim()
	n.until(`select exists (` + heldStarts + `)`)
	return lock, id
}

const heldStarts = `select from pg_stat_activity where datname = current_database() and wait_event = 'advisory' and query like '%start_attempts%'`

func TestACutClaimLosesNothing(t *testing.T) {
	n := newNode(t)
	ctx, cut := context.WithCancel(t.Context())
	defer cut()
	lock, id := n.startIsHeld(func() {
		go func() { _, _ = n.send(ctx, "/v1/claims", "", claimOf("60s", patient, `"max": 5`)) }()
	})
	cut()
	pgtest.Eventually(t, "the node to see the cut", func() bool { return n.requests.Load() == 0 })
	must(t, lock.Rollback(t.Context()))

	a, history := n.take(patient), "started:puller interrupted recovered started:puller succeeded"
	if a.Attempt == 1 {
		history = "started:puller succeeded" // The machine is so slow that the held start timed out.
	}
	n.say(a, "success").is(200)
	n.ends(id, history)
}

func TestASlowStartReachesItsClaim(t *testing.T) {
	n := newNode(t)
	claimed := make(chan answer, 1)
	lock, id := n.startIsHeld(func() {
		go func() {
			a, _ := n.send(t.Context(), "/v1/claims", "", claimOf("60s", patient))
			a.t = t
			claimed <- a
		}()
	})
	// That is longer than the node goes on trying to start a job that is locked.
	n.until(`select not exists (` + heldStarts + ` and query_start > now() - interval '2.2 seconds')`)
	must(t, lock.Rollback(t.Context()))

	attempts := (<-claimed).attempts()
	if len(attempts) != 1 {
		t.Fatalf("the claim got %d attempts, want 1", len(attempts))
	}
	n.say(attempts[0], "success").is(200)
	n.ends(id, "started:puller succeeded")
}

// retire has the worker "puller" absent for so long that it is forgotten.
func (c *cluster) retire() {
	c.t.Helper()
	c.until(`
		with silent as (update sluice.process set lease = '1 ms' where pull_terms is not null)
		select not exists (select from sluice.process where pull_terms is not null)`)
	c.exec(`select sluice.retire('puller')`)
}

func TestASuspendedJobOutlastsItsWorkersAbsence(t *testing.T) {
	const sleep = `{"name": "nap", "duration": "720h"}`
	asleep := func(t *testing.T, workers ...routing.Worker) (*node, int64) {
		n := newCluster(t).start(sluice.Config{Workers: workers})
		n.none()
		id := n.add(1)
		a := n.take()
		n.post("/v1/attempt/steps", a.Token, `{"name": "charge", "result": 1}`).is(200)
		n.post("/v1/attempt/sleep", a.Token, sleep).is(200, "suspended")
		n.retire()
		n.exec(`select sluice.repair(null, null)`)
		n.until(`select step = 'expire' from sluice.job`)
		return n, id
	}
	resumes := func(n *node, id int64) {
		n.t.Helper()
		n.until(`select step is distinct from 'expire' from sluice.any_job`)
		if query[bool](n.cluster, `select exists (select from sluice.events where type = 'expired')`) {
			n.t.Fatal("the job has expired")
		}
		a := n.post("/v1/claims", "", claimOf("60s")).is(200, `"charge":{"kind":"step","result":1}`).attempts()[0]
		n.say(a, "success").is(200)
		n.ends(id, "started:puller suspended started:puller succeeded")
	}

	t.Run("it is back before the job wakes", func(t *testing.T) {
		n, id := asleep(t)
		n.none()
		n.exec(`with due as (update sluice.job set due_at = now() returning ticket)
			update sluice.river_job set scheduled_at = now() where id = (select ticket from due)`)
		resumes(n, id)
	})
	t.Run("it is started for the job", func(t *testing.T) {
		n, id := asleep(t)
		n.exec(`select sluice.run_now($1)`, id)
		n.until(`select exists (select from sluice.any_job where hold = 'unserved' or finished_at is not null)`)
		n.want("1", `select jobs from sluice.unserved`)
		resumes(n, id)
	})
	t.Run("another has taken its place", func(t *testing.T) {
		n, id := asleep(t, configured("fallback", -1))
		n.exec(`select sluice.run_now($1)`, id)
		n.ends(id, "started:puller suspended expired started:fallback succeeded")
	})
}

func TestAJobThatHasKeptSomethingHasStartedForItsStartBy(t *testing.T) {
	n := newNode(t)
	for _, c := range []struct{ path, body, history string }{
		{"steps", `{"name": "charge"}`, "started:puller errored started:puller succeeded"},
		{"heartbeat", `{"checkpoint": 1}`, "started:puller errored started:puller succeeded"},
		{"heartbeat", `{}`, "started:puller errored faulted"},
	} {
		id := query[int64](n.cluster, `select id from sluice.submit('{"capability": "work", "start_by": "2999-01-01T00:00:00Z"}')`)
		a := n.take()
		n.post("/v1/attempt/"+c.path, a.Token, c.body).is(200)
		n.exec(`update sluice.job set start_by = now() - interval '1 second' where id = $1`, id)
		n.say(a, "unavailable").is(200)
		n.until(`select not exists (select from sluice.start_deadline where start_by < now())`)
		if query[bool](n.cluster, `select finished_at is null from sluice.jobs where id = $1`, id) {
			n.say(n.take(), "success").is(200)
		}
		n.ends(id, c.history)
	}
}
