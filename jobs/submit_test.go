package jobs_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/plumbing/batch"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
)

// submit calls the SQL function.
func (f *fixture) submit(document string) ([]jobs.Receipt, error) {
	rows, _ := f.pool.Query(f.t.Context(), `select id, created from sluice.submit($1::text::jsonb)`, document)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[jobs.Receipt])
}

func (f *fixture) text(sql string, args ...any) (answer string) {
	f.t.Helper()
	must(f.t, f.pool.QueryRow(f.t.Context(), sql, args...).Scan(&answer))
	return answer
}

func (f *fixture) awaitBlocked(sessions int) {
	pgtest.Eventually(f.t, "sessions to block", func() bool {
		return f.text(`select count(*)::text from pg_stat_activity where datname = current_database() and wait_event = 'transactionid'`) == strconv.Itoa(sessions)
	})
}

func keyed(key string) jobs.Request { return jobs.Request{Capability: "work", Key: key} }

func TestAGraphIsSubmittedInOrderAndSaysWhichJobsAreNew(t *testing.T) {
	f := newFixture(t)
	old, other := f.add(keyed("old")), f.add(work)
	got := sure(f.submit(fmt.Sprintf(`[
		{"capability": "work", "key": "z", "ref": "first", "tenant": null, "after": null},
		{"capability": "work", "key": "old", "ref": "again", "after": ["first"]},
		{"capability": "work", "key": "a", "input": null},
		{"capability": "work", "key": "z", "ref": "twin", "input": "ignored"},
		{"capability": "join", "after": ["first", "twin", "again", %d], "start_by": "2099-01-01 01:00:00+01"}]`, other)))
	first, join := got[0].ID, f.job(got[4].ID)
	want := []jobs.Receipt{{ID: first, Created: true}, {ID: old}, {ID: got[2].ID, Created: true}, {ID: first}, {ID: join.ID, Created: true}}
	if !slices.Equal(got, want) || !slices.IsSorted([]int64{other, first, got[2].ID, join.ID}) {
		t.Errorf("got %v", got)
	}
	if !slices.Equal(join.After, []int64{old, other, first}) || join.Cause != "after" || !slices.Contains(join.After, join.BlockedBy) ||
		!join.StartBy.Equal(time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)) {
		t.Errorf("the last job is %+v", join)
	}
	if a, b, c := f.job(first), f.job(got[2].ID), f.job(old); string(a.Input) != "{}" || string(b.Input) != "null" || c.After != nil {
		t.Errorf("the jobs are %+v, %+v and %+v", a, b, c)
	}
	if got := sure(f.submit(`{"capability": "work", "key": "z"}`)); !slices.Equal(got, []jobs.Receipt{{ID: first}}) {
		t.Errorf("one object gave %v", got)
	}
	if got := sure(f.submit(`[]`)); len(got) != 0 {
		t.Errorf("no objects gave %v", got)
	}
	f.wantJobs(5)
}

// bomb has 63 kB, and its text would have 917 MB.
var bomb = "[" + strings.Repeat("1e131071,", 7000) + "0]"

func TestSubmitRefusesABadObjectByItsPlaceAndField(t *testing.T) {
	f := newFixture(t)
	for fields, want := range map[string]string{
		`"priorty": null`:                      `unknown field "priorty"`,
		`"capability": null`:                   "capability is empty",
		`"tenant": 7`:                          "tenant is 7: use a string",
		`"tenant": ` + bomb:                    "tenant is an array: use a string",
		`"key": ""`:                            "key is empty",
		`"group_key": true`:                    "group_key is true",
		`"order_key": {}`:                      "order_key is an object",
		`"priority": "1"`:                      `priority is "1"`,
		`"priority": 1.5`:                      "priority is 1.5",
		`"priority": 5`:                        "priority is 5",
		`"priority": 1e40`:                     "priority is 1000",
		`"run_at": "2030-01-01T09:00:00"`:      "run_at is",
		`"run_at": "2030-02-30T09:00:00Z"`:     "run_at is",
		`"start_by": "tomorrow"`:               `start_by is "tomorrow"`,
		`"start_by": 1900000000`:               "start_by is 1900000000",
		`"start_by": "9999-12-31T23:00:00-05"`: "start_by is",
		`"after": 1`:                           "after is 1: use an array",
		`"after": [1.5]`:                       "after holds 1.5",
		`"after": [null]`:                      "after holds null",
		`"after": [` + bomb + `]`:              "after holds an array",
		`"after": [999]`:                       "after names job 999",
		`"after": ["later"]`:                   `after names the ref "later"`,
		`"ref": "me", "after": ["me"]`:         `after names the ref "me"`,
		`"ref": ""`:                            "ref is empty",
		`"ref": ` + bomb:                       "ref is an array",
		`"input": ` + bomb:                     "input is over the limit",
	} {
		bad := `{"capability": "c", ` + fields + `}`
		for place, document := range map[string]string{"": bad, "jobs[1]: ": `[{"capability": "c"}, ` + bad + `, {"capability": "c", "ref": "later"}]`} {
			if _, err := f.submit(document); !sqlstate.Is(err, "22023") || !strings.HasPrefix(err.Error(), "ERROR: "+place+want) {
				t.Errorf("%.50s: got %.200v, want %s%s", fields, err, place, want)
			}
		}
	}
	for document, want := range map[string]string{
		`"{}"`: `a job is "{}"`, `null`: "a job is null", `[[]]`: "jobs[0]: a job is an array",
		`[{"capability": "c", "ref": "a"}, {"capability": "c", "ref": "a"}]`: `jobs[1]: ref "a" is that of an earlier job`,
	} {
		if _, err := f.submit(document); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", document, err, want)
		}
	}
	f.wantJobs(0)
}

func TestJobsAreStoredAlikeOneAtATimeAndAsASet(t *testing.T) {
	const stored = `
		with job as (select j.*, rank() over (order by j.id) as n from sluice.job j)
		select string_agg(concat_ws(' ',
			to_jsonb(j) - '{id,created_at,run_at,due_at,ticket,enqueued_event,secret}'::text[], nullif(j.run_at, j.created_at), j.due_at = j.run_at,
			(select (t.queue, t.priority, t.state, t.scheduled_at = j.due_at, t.args - 'job', t.args -> 'job' = to_jsonb(j.id))
			 from sluice.river_job t where t.id = j.ticket),
			array(select p.n from sluice.dependency d join job p on p.id = d.parent where d.child = j.id order by p.n),
			array(select d.start_by from sluice.start_deadline d where d.job_id = j.id),
			exists (select from sluice.changed_order_key k where (k.tenant, k.order_key) = (j.tenant, j.order_key))), E'\n' order by j.id)
		from job j`
	single := newFixture(t)
	pool := pgtest.Pool(t)
	set := &fixture{jobs.NewClient(pool), t, pool}
	random := rand.New(rand.NewPCG(11, 1))
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	when := func() time.Time {
		return []time.Time{{}, {}, time.Unix(1e9, 0), time.Unix(4e9, 0)}[random.IntN(4)]
	}
	ctx := trace.ContextWithSpanContext(t.Context(), trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceState: sure(trace.ParseTraceState("vendor=7")),
	}))
	for _, f := range []*fixture{single, set} {
		f.text(`select sluice.pause('paused')::text`)
	}

	var requests []jobs.Request
	var receipts []jobs.Receipt
	for i := range 150 {
		r := jobs.Request{
			Capability: pick("a", "b", "paused"), Tenant: pick("", "acme"), Key: pick("", "", "k", strconv.Itoa(i)), Input: i, Priority: random.IntN(5),
			RunAt: when(), StartBy: when(), GroupKey: pick("", "g"), OrderKey: pick("", "", "", strconv.Itoa(i/9)), Ref: strconv.Itoa(i),
		}
		r.AfterMode = jobs.AfterMode(pick("", "ended"))
		alone := r
		for i > 0 && random.IntN(4) == 0 {
			parent := random.IntN(i)
			r.AfterRefs, alone.After = append(r.AfterRefs, strconv.Itoa(parent)), append(alone.After, receipts[parent].ID)
		}
		requests, receipts = append(requests, r), append(receipts, sure(single.Submit(ctx, alone))...)
	}
	if got := sure(set.Submit(ctx, requests...)); !slices.EqualFunc(got, receipts, func(a, b jobs.Receipt) bool { return a.Created == b.Created }) {
		t.Errorf("the receipts are %v, and one at a time %v", got, receipts)
	}
	// A list that has only the usual fields is read in another way.
	usual := []jobs.Request{{Capability: "a"}, {Capability: "b", Tenant: "acme", Key: "usual", Input: "text"}, {Capability: "paused", Input: json.RawMessage("null")}}
	sure(set.Submit(ctx, usual...))
	for _, r := range usual {
		sure(single.Submit(ctx, r))
	}
	want := strings.Split(single.text(stored), "\n")
	for i, got := range strings.Split(set.text(stored), "\n") {
		if got != want[i] || !strings.Contains(got, `"tracestate": "vendor=7"`) {
			t.Fatalf("in a set: %s\n   alone: %s", got, want[i])
		}
	}
}

func TestATracestateIsKeptOnlyIfItIsFitForAHeader(t *testing.T) {
	f := newFixture(t)
	const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	for _, c := range [][3]string{{parent, "a=1,b=2", "a=1,b=2"}, {parent, "a=1\r\nX: y", ""}, {parent, strings.Repeat("a", 513), ""}, {"bad", "a=1", ""}} {
		id := f.text(`select sluice.enqueue('work')::text
			where set_config('sluice.traceparent', $1, true) || set_config('sluice.tracestate', $2, true) is not null`, c[0], c[1])
		if got := f.text(`select coalesce(tracestate, '') from sluice.job where id = $1::text::bigint`, id); got != c[2] {
			t.Errorf("%.20q was kept as %q", c[1], got)
		}
	}
}

func TestRefsAndRefusalsReachAcrossPages(t *testing.T) {
	f := newFixture(t)
	requests := slices.Repeat([]jobs.Request{work}, batch.Jobs+3)
	last := len(requests) - 1
	requests[7].Ref, requests[last-1].Ref = "far", `"near"`
	for want, bad := range map[string]jobs.Request{
		`ref "far" is that of an earlier job`: {Capability: "work", Ref: "far"},
		`after names the ref "none"`:          {Capability: "work", AfterRefs: []string{"none"}},
		"tenant is empty":                     {Capability: "work", Tenant: " "},
	} {
		requests[last] = bad
		_, err := f.Submit(t.Context(), requests...)
		if refused, ok := errors.AsType[*jobs.RequestError](err); !ok || refused.Index != last || !strings.HasPrefix(refused.Err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	f.wantJobs(0)

	requests[last] = jobs.Request{Capability: "work", AfterRefs: []string{"far", `"near"`}, Input: json.RawMessage(`{}`)}
	got := sure(f.Submit(t.Context(), requests...))
	if after := f.job(got[last].ID).After; !slices.Equal(after, []int64{got[7].ID, got[last-1].ID}) {
		t.Errorf("the parents are %v", after)
	}
}

func TestBatchesWithTheSameKeysInOppositeOrderBothSucceed(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	var forward []jobs.Request
	for i := range batch.Jobs + 100 {
		forward = append(forward, keyed(strconv.Itoa(i)))
	}
	backward := slices.Clone(forward)
	slices.Reverse(backward)
	// Both stop at this key, with whatever they take before it.
	gate := sure(f.pool.Begin(ctx))
	sure(f.EnqueueTx(ctx, gate, forward[len(forward)/2]))
	var both errgroup.Group
	for _, rs := range [][]jobs.Request{forward, backward} {
		both.Go(func() error {
			return pgx.BeginFunc(ctx, f.pool, func(tx pgx.Tx) error { return errorOf(f.SubmitTx(ctx, tx, rs...)) })
		})
	}
	f.awaitBlocked(2)
	must(t, gate.Rollback(ctx))
	must(t, both.Wait())
	f.wantJobs(len(forward))
}

func TestABatchThatIsEndedForDeadlockIsRunAgain(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	// Each takes one key, and waits until the other has too before it goes for the second.
	var taken sync.WaitGroup
	taken.Add(2)
	var both errgroup.Group
	for _, keys := range [][2]string{{"a", "b"}, {"b", "a"}} {
		meet := sync.OnceFunc(func() { taken.Done(); taken.Wait() })
		both.Go(func() error {
			return batch.Transact(ctx, f.pool, true, func(tx pgx.Tx) error {
				sure(f.SubmitTx(ctx, tx, keyed(keys[0])))
				meet()
				return errorOf(f.SubmitTx(ctx, tx, keyed(keys[1])))
			})
		})
	}
	must(t, both.Wait())
	f.wantJobs(2)
}

func errorOf[T any](_ T, err error) error { return err }

func TestAChildIsYoungerThanAParentThatARivalMadeMeanwhile(t *testing.T) {
	f := newFixture(t)
	ctx := t.Context()
	keys := strings.Fields(f.text(`select string_agg(k, ' ' order by sluice.key_hash('default', 'work', k)) from unnest('{a,b}'::text[]) k`))
	gate := sure(f.pool.Begin(ctx))
	sure(f.EnqueueTx(ctx, gate, keyed(keys[0])))
	answered := make(chan []jobs.Receipt)
	go func() {
		answered <- sure(f.Submit(ctx, keyed(keys[0]),
			jobs.Request{Capability: "work", Key: keys[1], Ref: "parent"}, jobs.Request{Capability: "work", AfterRefs: []string{"parent"}}))
	}()
	f.awaitBlocked(1)
	parent := f.add(keyed(keys[1]))
	must(t, gate.Rollback(ctx))
	if got := <-answered; got[1] != (jobs.Receipt{ID: parent}) || got[2].ID < parent || !got[0].Created || !slices.Equal(f.job(got[2].ID).After, []int64{parent}) {
		t.Errorf("the parent is %d, and the receipts are %v", parent, got)
	}
	f.wantJobs(3)
}

func TestNumbersThatSwellAreRefusedBeforeTheyAreWrittenOut(t *testing.T) {
	f := newFixture(t)
	// The text of either is past the 1 GB that PostgreSQL can hold, so writing it out gives another error.
	for _, document := range []string{"[" + strings.Repeat("1e131071,", 9000) + "0]", `{"a": [` + strings.Repeat("0e-16383,", 70_000) + "0]}"} {
		for _, call := range []string{
			`sluice.enqueue('work', $1::text::jsonb)`,
			`sluice.submit(jsonb_build_object('capability', 'work', 'input', $1::text::jsonb))`,
			`sluice.schedule('often', 'work', $1::text::jsonb, every => '1 hour')`,
		} {
			if _, err := f.pool.Exec(t.Context(), `select `+call, document); !strings.Contains(fmt.Sprint(err), "input is over the limit of 1048576 bytes") {
				t.Errorf("%s: got %v", call, err)
			}
		}
		if got := f.text(`select sluice.take_report('1.1.wrong', 'success', $1::text::jsonb, null)`, document); got != "unknown" {
			t.Errorf("a report got %s", got)
		}
	}
	f.add(jobs.Request{Capability: "work", Input: json.RawMessage("[1e131071" + strings.Repeat(", 1.5", 1000) + "]")})
}
