package sluicetest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/sluicetest"
)

// A story is a job that does what its script says, and a test that acts on it, and runs it after each act.
type story struct{ script, acts, want string }

// stories end with the work that was done, the job's state, those of its children, and how many jobs undo it.
var stories = []story{
	{"a b fail c", "replay", "a b c: succeeded [] 0"},
	{"a b fail c", "from:b", "a b b c: succeeded [] 0"},
	{"a mark b fail", "from:b", "a at0 b at1 b: succeeded [] 0"},
	{"a mark b fail", "from:a", "a at0 b a at0 b: succeeded [] 0"},
	{"a mark nap fail", "afresh", "a at0 a at0: succeeded [] 0"},
	{"wait fail a", "yes replay", "a: succeeded [] 0"},
	{"wait fail a", "yes from:wait", ": queued [] 0"},
	{"wait a", "timeout replay no", "a: succeeded [] 0"},
	{"wait wait2", "yes:1 yes:1", ": queued [] 0"},
	{"wait wait2", "yes:1 no:2", ": succeeded [] 0"},
	{"either a", "no", "a: succeeded [] 0"},
	{"either a", "timeout", "a: succeeded [] 0"},
	{"a wait b", "cancel yes replay", "a: queued [] 0"},
	{"spawn join", "cancel", ": cancelled [cancelled queued] 0"},
	{"spawn join", "cancel replay", ": queued [queued queued] 0"},
	{"spawn join a fail", "timeout replay", "a: succeeded [queued queued] 0"},
	{"spawn join fail", "timeout replay", ": queued [queued queued] 0"},
	{"undo a wait", "cancel replay", "a: faulted [] 1"},
	{"undo a wait", "cancel from:a cancel", "a a: cancelled [] 2"},
	{"undo a fail b", "replay", "a b: succeeded [] 0"},
	{"undo a fail", "cancel", "a: cancelled [] 1"},
	{"undo a fail", "cancel afresh", "a a: succeeded [] 1"},
	{"a err b err2 c err3", "", "a b c: succeeded [] 0"},
	{"a err err2 b", "", "a: faulted [] 0"},
}

// actor plays scripts, and notes their work. A word that stops the job does so once.
type actor struct {
	mu      sync.Mutex
	work    map[int64][]string
	stopped map[string]bool
}

func (a *actor) worker() routing.Worker {
	a.work, a.stopped = map[int64][]string{}, map[string]bool{}
	w := play.Worker(func(ctx context.Context, script string) (string, error) {
		a.mu.Lock()
		defer a.mu.Unlock()
		for word := range strings.FieldsSeq(script) {
			if err := a.do(ctx, local.TaskFrom(ctx).JobID, word); err != nil {
				return "", err
			}
		}
		return "", nil
	})
	w.Retry.MaxAttempts = 2
	return w
}

func (a *actor) do(ctx context.Context, id int64, word string) (err error) {
	switch strings.TrimRight(word, "23") {
	case "fail", "err":
		if stop := fmt.Sprint(id, word); !a.stopped[stop] {
			if a.stopped[stop], err = true, errFlaky; word == "fail" {
				err = outcome.FailWith(err)
			}
		}
	case "mark":
		at, _, _ := job.LastCheckpoint[int](ctx)
		if nap := fmt.Sprint(id, "marked", local.TaskFrom(ctx).IdempotencyKey); !a.stopped[nap] {
			a.stopped[nap], a.work[id] = true, append(a.work[id], fmt.Sprint("at", at))
		}
		err = job.Checkpoint(ctx, 1)
	case "nap":
		err = job.Sleep(ctx, word, time.Hour)
	case "wait":
		if _, _, err = job.WaitForAny[int](ctx, word, []string{"yes", "no"}, time.Hour); errors.Is(err, job.ErrTimedOut) {
			err = outcome.FailWith(err)
		}
	case "either":
		var both sync.WaitGroup
		var yes, no error
		both.Go(func() { _, yes = job.WaitFor[int](ctx, "yes", time.Hour) })
		both.Go(func() { _, no = job.WaitFor[int](ctx, "no", 0) })
		if both.Wait(); errors.Is(yes, job.ErrSuspended) {
			err = no
		}
	case "spawn":
		err = job.Spawn(ctx, "parts", []jobs.Request{{Capability: "part"}, {Capability: "part", Detached: true}})
	case "join":
		if err = job.Join(ctx, "parts", time.Hour); errors.Is(err, job.ErrTimedOut) {
			err = nil
		}
	case "undo":
		err = job.Undo(ctx, "a", jobs.Request{Capability: "undo", Input: id})
	default:
		_, err = job.Step(ctx, word, func(context.Context) (int, error) {
			a.work[id] = append(a.work[id], word)
			return 0, nil
		})
	}
	return err
}

func TestCancelsReplaysAndSignalsMeanTheSameInMemoryAndOnADatabase(t *testing.T) {
	t.Parallel()
	var stored actor
	undo := jobs.Kind[int64, bool]("undo").Worker(func(context.Context, int64) (bool, error) { return true, nil })
	pool, config := pgtest.Pool(t), sluice.Config{Workers: []routing.Worker{stored.worker(), undo}}
	var ids []int64
	for _, s := range stories {
		ids = append(ids, sure(play.Enqueue(t.Context(), jobs.NewClient(pool), s.script)))
	}
	sluicetest.Drain(t, pool, config)
	for round := range 3 {
		for i, s := range stories {
			if acts := strings.Fields(s.acts); round < len(acts) {
				actOnDatabase(t, pool, ids[i], acts[round])
			}
		}
		sluicetest.Drain(t, pool, config)
	}

	for i, s := range stories {
		var end string
		if err := pool.QueryRow(t.Context(), `
			select format('%s [%s] %s', state,
				(select string_agg(k.state, ' ' order by c.index) from sluice.children c join sluice.jobs k on k.id = c.job_id where c.parent_id = j.id),
				(select count(*) from sluice.jobs u where u.capability = 'undo' and u.input = to_jsonb(j.id)))
			from sluice.jobs j where id = $1`, ids[i]).Scan(&end); err != nil {
			t.Fatal(err)
		}
		want(t, fmt.Sprint(s, " on a database"), strings.Join(stored.work[ids[i]], " ")+": "+end, s.want)

		var a actor
		j := sluicetest.NewJob(t, play, a.worker(), s.script)
		_, _ = j.Run()
		for act := range strings.FieldsSeq(s.acts) {
			if actInMemory(j, act); !j.State().Final() {
				_, _ = j.Run()
			}
		}
		want(t, fmt.Sprint(s, " in memory"), fmt.Sprintf("%s: %s %s %d", strings.Join(a.work[1], " "), j.State(), j.ChildStates("parts"), len(j.Undone())), s.want)
	}
}

func actOnDatabase(t *testing.T, pool *pgxpool.Pool, id int64, act string) {
	switch verb, name, _ := strings.Cut(act, ":"); verb {
	case "cancel":
		sure(pool.Exec(t.Context(), `select sluice.cancel($1)`, id))
	case "replay", "from", "afresh":
		sure(pool.Exec(t.Context(), `select sluice.replay($1, nullif($2, ''), $3)`, id, name, verb == "afresh"))
	case "timeout":
		sluicetest.TimeOut(t, pool, id)
	default:
		sure(jobs.NewClient(pool).Signal(t.Context(), id, verb, 1, jobs.WithSignalID(name)))
	}
}

func actInMemory(j *sluicetest.Job[string], act string) {
	switch verb, name, _ := strings.Cut(act, ":"); verb {
	case "cancel":
		j.Cancel()
	case "replay":
		j.Replay()
	case "from":
		j.ReplayFrom(name)
	case "afresh":
		j.ReplayAfresh()
	case "timeout":
		j.TimeOut()
	default:
		j.SignalWithID(verb, 1, name)
	}
}

func TestAJobStartsFromKeptStepsAndIsReplayedOnlyFromOneThatItHas(t *testing.T) {
	var a actor
	j := sluicetest.NewJob(t, play, a.worker(), "a nap b")
	j.SetStep("a", 0)
	j.SetSleep("nap")
	sure(j.Attempt())
	want(t, "the work", fmt.Sprint(a.work[1]), "[b]")

	wantFatal(t, func(t testing.TB) {
		j := sluicetest.NewJob(t, play, a.worker(), "a b fail")
		_, _ = j.Run()
		j.ReplayFrom("c")
	}, `no step "c"`, `["a" "b"]`)
	wantFatal(t, func(t testing.TB) { sluicetest.NewJob(t, play, a.worker(), "").Replay() }, "is queued")
}

func TestAWaitInsideAStepFailsTheJobWhicheverContextItUses(t *testing.T) {
	_, err := sluicetest.Run(t, play, play.Worker(func(ctx context.Context, _ string) (string, error) {
		return job.Step(ctx, "outer", func(context.Context) (string, error) { return "", job.Sleep(ctx, "inner", time.Hour) })
	}), "")
	want(t, "the error", strings.Contains(fmt.Sprint(err), `failed: "inner" is inside a step`), true)
}
