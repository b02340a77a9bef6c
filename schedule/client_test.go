package schedule_test

import (
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/schedule"
)

func TestScheduleReadsBackAsItWasPut(t *testing.T) {
	f := setUp(t)
	start := time.Date(2090, time.December, 24, 9, 0, 0, 0, time.UTC)
	want := schedule.Schedule{
		Name: "請求: it's due", Tenant: "acme", Capability: "bill", Input: json.RawMessage(`{"id": 7}`), Priority: 1, GroupKey: "g",
		Every: 24 * time.Hour, Zone: "Europe/Berlin", StartAt: start, EndAt: start.AddDate(1, 0, 0), MaxFires: 2,
		ExceptOn: []string{"2090-12-25"}, Misfire: schedule.MisfireCatchUp, Overlap: schedule.OverlapQueue, OrderKey: "k", Condition: "open",
	}
	must(t, f.Put(t.Context(), want))
	got, err := f.Get(t.Context(), "acme", want.Name)
	must(t, err)
	got.StartAt, got.EndAt = got.StartAt.UTC(), got.EndAt.UTC()
	if !reflect.DeepEqual(got.Schedule, want) {
		t.Errorf("got %+v\nwant %+v", got.Schedule, want)
	}
	if coming := got.Upcoming(5); !slices.EqualFunc(coming, []time.Time{start, start.AddDate(0, 0, 2)}, time.Time.Equal) {
		t.Errorf("coming slots are %v", coming)
	}
}

func TestScheduleIsPutAndDeletedWithItsTransaction(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "old", Every: time.Hour})
	for _, commit := range []bool{false, true} {
		tx := f.begin()
		must(t, f.PutTx(t.Context(), tx, schedule.Schedule{Name: "new", Capability: "work", Every: time.Hour}))
		must(t, f.DeleteTx(t.Context(), tx, "", "old"))
		end := tx.Rollback
		if commit {
			end = tx.Commit
		}
		must(t, end(t.Context()))
		for name, want := range map[string]bool{"new": commit, "old": !commit} {
			if got, err := f.Exists(t.Context(), "", name); err != nil || got != want {
				t.Errorf("after commit = %v, %s exists = %v, %v", commit, name, got, err)
			}
		}
	}
}

func TestFireMakesAJobAndLeavesTheSlots(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "s", Every: time.Hour, Input: 7, Priority: 4, GroupKey: "g", Overlap: schedule.OverlapSkip})
	must(t, f.Pause(t.Context(), "", "s"))
	before := f.get("s")
	id, err := f.Fire(t.Context(), "", "s")
	must(t, err)
	if f.count(`select count(*) from sluice.job where (id, input, priority, group_key, schedule) = ($1, '7', 4, 'g', 's')`, id) != 1 {
		t.Error("the job does not carry the schedule's input, priority, group and name")
	}
	if after := f.get("s"); !reflect.DeepEqual(after, before) {
		t.Errorf("the schedule changed from %+v to %+v", before, after)
	}
	if _, err := f.Fire(t.Context(), "", "s"); !errors.Is(err, schedule.ErrOverlap) {
		t.Errorf("firing over an unfinished job: %v", err)
	}
}

func TestAnotherTenantsScheduleIsNotFound(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "s", Tenant: "other", Every: time.Hour})
	ctx := t.Context()
	_, fire := f.Fire(ctx, "", "s")
	_, get := f.Get(ctx, "", "s")
	for i, err := range []error{fire, get, f.Pause(ctx, "", "s"), f.Resume(ctx, "", "s"), f.Delete(ctx, "", "s")} {
		if !errors.Is(err, schedule.ErrNotFound) {
			t.Errorf("call %d: %v", i, err)
		}
	}
}

func TestListPagesThroughWhatMatches(t *testing.T) {
	f := setUp(t)
	f.exec(`select sluice.schedule(n, 'work', tenant => t, every => '1 hour') from unnest('{c,a,b}'::text[]) n, unnest('{y,x}'::text[]) t`)
	f.exec(`select sluice.pause_schedule('b', 'y')`)
	for want, filter := range map[string]schedule.Filter{
		"xa xb xc ya yb yc": {},
		"ya yc":             {Tenant: "y", State: schedule.StateActive},
		"":                  {Capability: "other"},
	} {
		var got []string
		for filter.Limit = 2; ; {
			page, err := f.List(t.Context(), filter)
			must(t, err)
			for _, s := range page.Schedules {
				got = append(got, s.Tenant+s.Name)
			}
			if filter.Cursor = page.Next; page.Next == "" {
				break
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%+v lists %v, want %s", filter, got, want)
		}
	}
	if _, err := f.List(t.Context(), schedule.Filter{Cursor: "?"}); !errors.Is(err, schedule.ErrCursor) {
		t.Errorf("a malformed cursor: %v", err)
	}
}

func TestBadDefinitionIsRefusedWithItsCause(t *testing.T) {
	f := setUp(t)
	for args, want := range map[string]string{
		`zone => 'UTC'`:                                        "exactly one",
		`every => '1 hour', cron => '@daily'`:                  "exactly one",
		`every => '1 month'`:                                   "use cron",
		`every => '-1 second'`:                                 "between 10 ms",
		`at => 'infinity'`:                                     "1970 to 9999",
		`at => now(), misfire => 'never'`:                      "once, skip or catch_up",
		`at => now(), overlap => 'never'`:                      "allow, skip or queue",
		`at => now(), priority => 5`:                           "1 (first) to 4",
		`at => now(), except_on => '{null}'`:                   "except_on",
		`at => now(), group_key => repeat('g', 201)`:           "at most 200",
		`at => now(), input => to_jsonb(repeat('x', 1 << 20))`: "over the limit",
	} {
		if _, err := f.pool.Exec(t.Context(), `select sluice.schedule('s', 'work', `+args+`)`); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
	for want, s := range map[string]schedule.Schedule{
		"exactly one":       {},
		"want 0 to 59":      {Cron: "60 * * * *"},
		"unknown time zone": {Cron: "@daily", Zone: "Berlin"},
		"like 2027-12-25":   {Cron: "@daily", ExceptOn: []string{"25.12.2027"}},
		"not valid UTF-8":   {Cron: "@daily", Input: "caf\xe9"},
		"as JSON":           {Cron: "@daily", Input: json.RawMessage(`{`)},
		"at most 200":       {Cron: "@daily", Tenant: strings.Repeat("t", 201)},
	} {
		s.Name, s.Capability = "s", "work"
		if err := f.Put(t.Context(), s); !errors.Is(err, schedule.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want %q", s, err, want)
		}
	}
}
