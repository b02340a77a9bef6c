package timing

import (
	"flag"
	"log"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// TestMain fixes the seed of the property tests. -rapid.seed overrides it.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

var noon = time.Date(2027, time.June, 1, 12, 0, 0, 0, time.UTC)

func TestBoundsAndExcludedDates(t *testing.T) {
	for name, c := range map[string]struct {
		schedule Spec
		want     []string
	}{
		"start and end are slots": {
			Spec{Every: time.Hour, StartAt: noon.Add(90 * time.Minute), EndAt: noon.Add(150 * time.Minute)},
			[]string{"06-01 13:30", "06-01 14:30"},
		},
		"a past start sets only the phase": {
			Spec{Every: 24 * time.Hour, StartAt: noon.AddDate(-5, 0, 0).Add(time.Hour)},
			[]string{"06-01 13:00", "06-02 13:00", "06-03 13:00"},
		},
		"dates are those of the zone": {
			Spec{Cron: "@daily", Zone: "Asia/Tokyo", ExceptOn: []string{"2027-06-04", "2027-06-02"}},
			[]string{"06-02 15:00", "06-04 15:00", "06-05 15:00"},
		},
		"a day of 25 hours is excluded whole": {
			Spec{Cron: "@hourly", Zone: "Europe/Berlin", StartAt: time.Date(2027, 10, 30, 21, 0, 0, 0, time.UTC), ExceptOn: []string{"2027-10-31"}},
			[]string{"10-30 21:00", "10-31 23:00", "11-01 00:00"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			timing, err := New(c.schedule, noon, time.Time{})
			if err != nil {
				t.Fatal(err)
			}
			var got []string
			for _, slot := range timing.Between(noon, EndOfTime, 3) {
				got = append(got, slot.Format("01-02 15:04"))
			}
			if !slices.Equal(got, c.want) {
				t.Errorf("slots are %v, want %v", got, c.want)
			}
		})
	}
}

func TestLatestSlotsAreTheTailOfAllSlots(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := rapid.SampledFrom([]Spec{
			{Every: 77 * time.Minute},
			{Cron: "*/10 3 4 ? * MON,TUE", Zone: "Europe/Berlin"},
			{Cron: "0 */3 * * *", ExceptOn: []string{"2027-06-03"}, EndAt: noon.AddDate(0, 0, 9)},
		}).Draw(t, "schedule")
		until := noon.Add(time.Duration(rapid.IntRange(0, 30000).Draw(t, "minutes")) * time.Minute)
		n := rapid.IntRange(1, 20).Draw(t, "n")
		timing, err := New(s, noon, time.Time{})
		if err != nil {
			t.Fatal(err)
		}
		all := timing.Between(noon, until, 1000)
		if got, want := timing.Latest(noon, until, n), all[max(0, len(all)-n):]; !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
