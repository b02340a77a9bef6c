package job_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/sluicetest"
)

const play = jobs.Kind[struct{}, string]("play")

func newJob(t *testing.T, fn func(context.Context) (string, error)) *sluicetest.Job[string] {
	return sluicetest.NewJob(t, play, play.Worker(func(ctx context.Context, _ struct{}) (string, error) { return fn(ctx) }), struct{}{})
}

func wantFailed(t *testing.T, err error, parts ...string) {
	t.Helper()
	ended, ok := errors.AsType[*sluicetest.OutcomeError](err)
	for _, part := range parts {
		if !ok || ended.Kind != outcome.KindFailed || !strings.Contains(ended.Reason, part) {
			t.Errorf("got %v, want Failed with %q", err, part)
		}
	}
}

type (
	address struct {
		City string `json:"city"`
		Note string `json:"note,omitempty"`
	}
	parcel struct {
		address
		*Label
		Stops  []address
		hidden int //nolint:unused // JSON must pass over it.
	}
	Label struct{ Code int }
	// upgraded reads any earlier form.
	upgraded struct{ Now int }
)

func (*upgraded) UnmarshalJSON([]byte) error { return nil }

func read[T any](ctx context.Context) error {
	_, err := job.Step(ctx, "kept", func(context.Context) (none T, _ error) { return none, errors.New("it ran again") })
	return err
}

func TestAKeptResultFitsOrFailsTheJobByName(t *testing.T) {
	for _, c := range []struct {
		kept   string
		read   func(context.Context) error
		misfit string
	}{
		{`{"city": "Oslo"}`, read[address], ""},
		{`{"CITY": "Oslo", "note": null}`, read[*address], ""},
		{`{"city": "Oslo", "Stops": null}`, read[parcel], ""},
		{`{"city": "Oslo", "Code": 1, "Stops": [{"city": ""}]}`, read[parcel], ""},
		{`{"then": 1}`, read[upgraded], ""},
		{`{"a": [null]}`, read[any], ""},
		{`"aGk="`, read[[]byte], ""},
		{`null`, read[*address], ""},
		{`null`, read[struct{}], ""},
		{`{"town": "Oslo"}`, read[address], `it has the unknown field "town", and lacks the field "city"`},
		{`{"city": "Oslo", "zip": 1}`, read[address], `unknown field "zip"`},
		{`{}`, read[address], `lacks the field "city"`},
		{`{"city": null}`, read[address], "city is null"},
		{`{"city": 7}`, read[address], "city"},
		{`{"city": "Oslo", "Stops": [{"city": ""}, {}]}`, read[parcel], `Stops[1] lacks the field "city"`},
		{`{"home": {}}`, read[map[string]*address], "home lacks"},
		{`{"city": "Oslo"}`, read[struct{}], "unknown field"},
		{`[1, 2, 3]`, read[[2]int], "3 elements"},
		{`1.5`, read[int], "1.5"},
		{`null`, read[int], "it is null"},
		{`null`, read[time.Time], "it is null"},
		{`1`, func(ctx context.Context) error { return job.Sleep(ctx, "kept", time.Hour) }, `now used with "sleep"`},
	} {
		t.Run(c.kept, func(t *testing.T) {
			j := newJob(t, func(ctx context.Context) (string, error) {
				_ = c.read(ctx)
				return job.Step(ctx, "ship", func(context.Context) (string, error) { return "shipped", nil })
			})
			j.SetStep("kept", json.RawMessage(c.kept))
			if _, err := j.Run(); c.misfit != "" {
				wantFailed(t, err, `"kept"`, c.misfit)
				want(t, "the steps", fmt.Sprint(j.Steps()), "[kept]")
			} else if err != nil {
				t.Error(err)
			}
		})
	}
}

func TestACheckpointASignalAndAChildsOutputMustFitToo(t *testing.T) {
	renamed := json.RawMessage(`{"town": "Oslo"}`)
	j := newJob(t, func(ctx context.Context) (string, error) {
		_, _, _ = job.LastCheckpoint[address](ctx)
		return "", job.CompleteTx(ctx, nil, "done")
	})
	j.SetCheckpoint(renamed)
	_, err := j.Run()
	wantFailed(t, err, "the checkpoint", `"town"`)

	j = newJob(t, func(ctx context.Context) (string, error) {
		_, bare := job.WaitFor[address](ctx, "bare", 0)
		_, unread := job.WaitFor[struct{}](ctx, "unread", 0)
		_, _ = job.WaitFor[address](ctx, "moved", 0)
		return "", errors.Join(bare, unread)
	})
	j.Signal("bare", nil)
	j.Signal("unread", renamed)
	j.Signal("moved", renamed)
	_, err = j.Run()
	wantFailed(t, err, `the signal "moved"`, `"town"`)

	j = newJob(t, func(ctx context.Context) (string, error) {
		err := errors.Join(job.Spawn(ctx, "parts", []jobs.Request{{Capability: "part"}}), job.Join(ctx, "parts", 0))
		for child := range job.Children[address](ctx, "parts") {
			want(t, "the city", child.Output.City, "")
		}
		return "", err
	})
	_, _ = j.Run()
	j.SucceedChild("parts", 0, renamed)
	_, err = j.Run()
	wantFailed(t, err, `the group "parts"`, `"town"`)
}

func TestASignalAndAChildsOutputMayHaveMoreFieldsThanAreReadOrFewer(t *testing.T) {
	type event struct {
		To     address
		Remark string
	}
	sent := json.RawMessage(`{"id": "evt_81", "to": {"city": "Oslo", "zip": 1}}`)
	j := newJob(t, func(ctx context.Context) (string, error) {
		moved, err := job.WaitFor[event](ctx, "moved", 0)
		if err = errors.Join(err, job.Spawn(ctx, "parts", []jobs.Request{{Capability: "part"}}), job.Join(ctx, "parts", 0)); err != nil {
			return "", err
		}
		for child, err := range job.Children[*event](ctx, "parts") {
			if err != nil {
				return "", err
			}
			moved.To.City += child.Output.To.City
		}
		return moved.To.City, nil
	})
	j.Signal("moved", sent)
	_, _ = j.Run()
	j.SucceedChild("parts", 0, sent)
	cities, err := j.Run()
	want(t, "the result", fmt.Sprint(cities, err), "OsloOslo<nil>")
}

type explosive struct{}

func (explosive) MarshalJSON() ([]byte, error) { panic("oops") }

func TestAResultThatCannotBeKeptFailsTheJobAfterOneRun(t *testing.T) {
	for _, result := range []any{math.NaN(), make(chan int), "\x00", "\xff", strings.Repeat("x", 1<<20), explosive{}, time.Now().AddDate(9000, 0, 0)} {
		runs := 0
		_, err := newJob(t, func(ctx context.Context) (string, error) {
			if _, err := job.Step(ctx, "charge", func(context.Context) (any, error) { runs++; return result, nil }); err != nil {
				return "", errors.New("an error that would be retried")
			}
			return "", nil
		}).Run()
		wantFailed(t, err, `step "charge"`)
		want(t, "its runs", runs, 1)
	}
}

func want[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
