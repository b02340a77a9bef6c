package firing_test

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/engine/firing"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func TestReplacingKeepsTheSlotUnlessTheTimingChanged(t *testing.T) {
	f := setUp(t)
	f.run(firing.Config{})
	s := schedule.Schedule{Name: "s", Every: 24 * time.Hour}
	f.put(s)
	f.age("s", "5 hours")
	must(t, f.Pause(t.Context(), "", "s"))
	slot := f.get("s").NextFireAt

	for _, c := range []struct {
		what   string
		change func()
		kept   bool
	}{
		{"nothing", func() {}, true},
		{"the input", func() { s.Input = 1 }, true},
		{"the excluded dates", func() { s.ExceptOn = []string{"2000-01-01"} }, true},
		{"the interval", func() { s.Every *= 2 }, false},
	} {
		c.change()
		f.put(s)
		f.settle()
		if got := f.get("s"); got.State != schedule.StatePaused || got.NextFireAt.Equal(slot) != c.kept {
			t.Errorf("after changing %s it is %s until %v; the slot was %v", c.what, got.State, got.NextFireAt, slot)
		}
	}
}

func TestFiredOneShotFiresAgainOnlyForANewTime(t *testing.T) {
	f := setUp(t)
	f.run(firing.Config{})
	for _, s := range []schedule.Schedule{
		{At: longAgo}, {At: longAgo}, {At: longAgo, Zone: "Asia/Tokyo"}, {At: longAgo, Zone: "Asia/Tokyo", MaxFires: 9},
	} {
		s.Name = "s"
		f.put(s)
		f.await("s", schedule.StateDone)
		f.wantJobs("s", 1)
	}
	f.put(schedule.Schedule{Name: "s", At: longAgo.Add(time.Hour)})
	f.await("s", schedule.StateDone)
	f.wantJobs("s", 2)
}

func TestResumeDropsPausedSlotsButNotAOneShot(t *testing.T) {
	f := setUp(t)
	f.put(schedule.Schedule{Name: "hourly", Every: time.Hour, Misfire: schedule.MisfireCatchUp})
	f.put(schedule.Schedule{Name: "once", At: longAgo})
	f.age("hourly", "210 minutes")
	onGrid := f.get("hourly").NextFireAt.Add(3 * time.Hour)
	f.exec(`select sluice.pause_schedule('hourly'), sluice.pause_schedule('once')`)
	f.run(firing.Config{})
	f.settle()
	f.wantJobs("once", 0)

	must(t, f.Resume(t.Context(), "", "hourly"))
	must(t, f.Resume(t.Context(), "", "once"))
	f.settle()
	f.wantJobs("hourly", 0)
	f.wantJobs("once", 1)
	if got := f.get("hourly").NextFireAt; !got.Equal(onGrid) {
		t.Errorf("the next slot is %v, want %v", got, onGrid)
	}
}

func TestPeriodsHoursAndCalendarsAreStoredAndFired(t *testing.T) {
	f := setUp(t)
	weekend := []schedule.Calendar{{Weekdays: []string{"SAT", "SUN"}}}
	start := time.Date(2019, time.December, 31, 0, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		schedule schedule.Schedule
		want     string
	}{
		{schedule.Schedule{Name: "period", Period: "1 month", Calendars: weekend}, "12-31T00 01-31T00 03-31T00"},
		{schedule.Schedule{Name: "hours", Every: 2 * time.Hour, Hours: "09:00-12:00", Weekdays: []string{"TUE"}}, "12-31T09 12-31T11 01-07T09"},
	} {
		s := c.schedule
		s.StartAt, s.Misfire, s.MaxFires = start, schedule.MisfireCatchUp, 3
		f.put(s)
		// As if it had been put before its start.
		f.exec(`update sluice.timetable set plan_after = $2 where name = $1`, s.Name, start.Add(-time.Hour))
		stop := f.run(firing.Config{})
		stored := f.await(s.Name, schedule.StateDone)
		stop()
		var got []string
		for _, slot := range f.slots(s.Name) {
			got = append(got, slot.UTC().Format("01-02T15"))
		}
		if strings.Join(got, " ") != c.want || stored.When() != s.When() || !reflect.DeepEqual(stored.Calendars, s.Calendars) {
			t.Errorf("%s, except %v, fired at %v, want %s", stored.When(), stored.Calendars, got, c.want)
		}
	}
}

func TestCalendarsThatCannotWorkSaySo(t *testing.T) {
	f := setUp(t)
	f.run(firing.Config{})
	for calendars, want := range map[string]string{
		`[{"holidays": ["2027-12-25"]}]`: `unknown field "holidays"`,
		`[{"month_days": "1"}]`:          "month_days cannot be a string",
		`[{"weekdays": ["MON-SUN"]}]`:    "leave it no slot",
	} {
		f.exec(`select sluice.define_schedule($1, 'work', period => '1 day', calendars => $1::text::jsonb)`, calendars)
		if got := f.awaitReason(calendars); !strings.Contains(got, want) || f.get(calendars).State == schedule.StateActive {
			t.Errorf("%s has reason %q, want %q", calendars, got, want)
		}
	}
}

func TestUnderCompatASlotWaitsUntilItsLineIsEmpty(t *testing.T) {
	f := setUp(t)
	for _, name := range []string{"a", "b"} {
		f.put(schedule.Schedule{Name: name, Every: 20 * time.Millisecond, Compat: schedule.CompatQuartz, Overlap: schedule.OverlapQueue, OrderKey: "line"})
	}
	f.run(firing.Config{})
	for made := 1; made <= 2; made++ {
		pgtest.Eventually(t, "both to wait behind a job", func() bool {
			return f.count(`select count(*) from sluice.jobs`) >= made &&
				f.count(`select count(*) from sluice.schedules where reason like 'waiting for an earlier job%'`) == 2
		})
		if got := f.count(`select count(*) from sluice.jobs`); got != made {
			t.Fatalf("%d jobs, want %d", got, made)
		}
		f.exec(`select sluice.cancel(id) from sluice.jobs`)
	}
}
