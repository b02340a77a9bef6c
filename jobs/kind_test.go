package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const halve = jobs.Kind[int, int]("halve")

func TestAKindsWorkerIsAPlainFunction(t *testing.T) {
	f, ctx := newFixture(t), t.Context()
	w := halve.Worker(func(_ context.Context, n int) (int, error) {
		switch {
		case n < 0:
			return 0, fmt.Errorf("halving %d: %w", n, outcome.FailWith(errors.New("negative")))
		case n%2 == 1:
			return 0, outcome.DeclineWith(errors.New("odd"))
		case n == 0:
			return 0, errors.New("nothing to halve")
		}
		return n / 2, nil
	})
	w.Retry = outcome.Retry{MaxAttempts: 2, Delay: time.Millisecond}
	f.run(sluice.Config{Workers: []routing.Worker{w}})

	id := sure(halve.Enqueue(ctx, f.Client, 8))
	if got, err := halve.Wait(ctx, f.Client, id); got != 4 || err != nil {
		t.Errorf("half of 8 is %d, %v", got, err)
	}
	for input, want := range map[any]string{
		-2: "failed: halving -2: negative", 3: "declined: odd", "8": "failed: the input does not fit int",
		0: "errored: nothing to halve errored: nothing to halve",
	} {
		id := f.add(jobs.Request{Capability: string(halve), Input: input})
		_, err := halve.Wait(ctx, f.Client, id)
		if ended, ok := errors.AsType[*jobs.StateError](err); !ok || ended.Job.State != jobs.Faulted {
			t.Errorf("%v: got %v", input, err)
		}
		got := f.text(`select string_agg(type || ': ' || reason, ' ' order by id) from sluice.events where job_id = $1 and type <> 'faulted'`, id)
		if !strings.HasPrefix(got, want) {
			t.Errorf("%v: got %s, want %s", input, got, want)
		}
	}

	if _, err := jobs.Kind[int, string](halve).Wait(ctx, f.Client, id); !strings.Contains(fmt.Sprint(err), "does not fit string") {
		t.Errorf("another type: %v", err)
	}
	if _, err := jobs.Kind[int, int]("double").Wait(ctx, f.Client, id); !strings.Contains(fmt.Sprint(err), `"halve", not "double"`) {
		t.Errorf("another capability: %v", err)
	}
}

func TestEachOptionSetsItsField(t *testing.T) {
	early, late, debounce := time.Unix(1, 0), time.Unix(2, 0), jobs.Debounce{Key: "d"}
	got := halve.Request(8, jobs.WithTenant("t"), jobs.WithKey("k"), jobs.WithRunAt(early), jobs.WithStartBy(late), jobs.WithPriority(1),
		jobs.WithGroupKey("g"), jobs.WithOrderKey("o"), jobs.WithAfter(1), jobs.WithAfter(2), jobs.WithAfterMode(jobs.AfterEnded), jobs.WithDebounce(debounce),
		jobs.WithTag("customer", "c-17"), jobs.WithTag("plan", "gold"), jobs.WithLimit("host", "a", 2))
	want := jobs.Request{
		Capability: "halve", Input: 8, Tenant: "t", Key: "k", RunAt: early, StartBy: late, Priority: 1,
		GroupKey: "g", OrderKey: "o", After: []int64{1, 2}, AfterMode: jobs.AfterEnded, Debounce: debounce,
		Tags: jobs.Tags{"customer": "c-17", "plan": "gold"}, Limits: []jobs.Limit{{Name: "host", Key: "a", Cost: 2}},
	}
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v", got)
	}
}
