package cron_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/schedule/cron"
)

const stamp = "2006-01-02T15:04Z07:00"

type firing struct {
	name, expr, zone, after string
	want                    string // "end" where there are no more
}

func (c firing) check(t *testing.T) {
	expr, zone := load(t, c.expr, c.zone)
	at, err := time.Parse(stamp, c.after)
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Fields(c.want)
	var got []string
	for range want {
		var ok bool
		if at, ok = expr.Next(at, zone); !ok {
			got = append(got, "end")
			break
		}
		got = append(got, at.Format(stamp))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%q fires at\n%v, want\n%v", c.expr, got, want)
	}
}

func load(t *testing.T, text, name string) (*cron.Expr, *time.Location) {
	t.Helper()
	expr, err := cron.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	zone, err := cron.LoadZone(name)
	if err != nil {
		t.Fatal(err)
	}
	return expr, zone
}

func TestDialects(t *testing.T) {
	const friday = "2027-01-01T00:00Z"
	for _, c := range []firing{
		{"Unix 0 is Sunday", "0 9 * * 0", "", friday, "2027-01-03T09:00Z 2027-01-10T09:00Z"},
		{"Unix 7 is Sunday", "0 9 * * 6-7", "", friday, "2027-01-02T09:00Z 2027-01-03T09:00Z 2027-01-09T09:00Z"},
		{"Unix day fields mean either", "0 9 5 * MON", "", friday, "2027-01-04T09:00Z 2027-01-05T09:00Z 2027-01-11T09:00Z"},
		{"Unix starred step means both", "0 9 */2 * MON", "", friday, "2027-01-11T09:00Z 2027-01-25T09:00Z"},
		{"Unix step of a whole round", "*/60 * * * *", "", friday, "2027-01-01T01:00Z 2027-01-01T02:00Z"},
		{"Spring's step of a whole round", "0 0/60 * * * ?", "", friday, "2027-01-01T01:00Z 2027-01-01T02:00Z"},
		{"shorthand as saved on Windows", "\ufeff@Weekly\r\n", "", friday, "2027-01-03T00:00Z"},
		{"Quartz 1 is Sunday", "0 0 9 ? * 1", "", friday, "2027-01-03T09:00Z"},
		{"L alone is Saturday", "0 0 9 ? * L", "", friday, "2027-01-02T09:00Z 2027-01-09T09:00Z"},
		{"last Friday", "0 0 9 ? * fril", "", friday, "2027-01-29T09:00Z 2027-02-26T09:00Z"},
		{"days before the end", "0 0 9 L-30 * ?", "", friday, "2027-01-01T09:00Z 2027-03-01T09:00Z"},
		{"last workday", "0 0 9 LW * ?", "", friday, "2027-01-29T09:00Z 2027-02-26T09:00Z 2027-03-31T09:00Z"},
		{"W stays in its month", "0 0 9 1W 5 ?", "", friday, "2027-05-03T09:00Z"},
		{"W keeps every firing of its day", "0 0 9,17 3W * ?", "", friday, "2027-01-04T09:00Z 2027-01-04T17:00Z 2027-02-03T09:00Z"},
		{"wrapping range", "0 0 22-2/2 * * ?", "", friday, "2027-01-01T02:00Z 2027-01-01T22:00Z 2027-01-02T00:00Z"},
		{"years end", "0 0 0 1 1 ? 2028,2900", "Europe/Paris", friday, "2028-01-01T00:00+01:00 2900-01-01T00:00+01:00 end"},
		{"no ? and a named weekday", "0 0 9 * * MON#2", "", friday, "2027-01-11T09:00Z"},
		{"the rarest day", "0 0 0 ? FEB MON#5", "", "2072-03-01T00:00Z", "2112-02-29T00:00Z"},
		{"never", "0 0 0 30 2 ?", "Europe/Berlin", friday, "end"},
		{"only ever in a gap", "0 */24 * 3 0#2", "America/Havana", friday, "end"},
		{"last day of a distant leap year", "0 12 * * *", "Europe/Berlin", "2040-12-30T12:00Z", "2040-12-31T12:00+01:00 2041-01-01T12:00+01:00"},
		{"fixed offset", "0 9 * * *", "+05:30", friday, "2027-01-01T09:00+05:30"},
	} {
		t.Run(c.name, c.check)
	}
}

func TestClockChanges(t *testing.T) {
	const berlin, spring, autumn = "Europe/Berlin", "2027-03-28T01:10+01:00", "2027-10-31T01:50+02:00"
	for _, c := range []firing{
		{"missing time fires at the end of the gap", "30 2 * * *", berlin, spring, "2027-03-28T03:00+02:00 2027-03-29T02:30+02:00"},
		{"several missing times fire once", "0,30 2,3 * * *", berlin, spring, "2027-03-28T03:00+02:00 2027-03-28T03:30+02:00"},
		{"gap months ahead", "30 2 28 3 *", berlin, "2026-06-01T00:00Z", "2027-03-28T03:00+02:00"},
		{"real time passes over the gap", "30 * * * *", berlin, spring, "2027-03-28T01:30+01:00 2027-03-28T03:30+02:00"},
		{"hours with a step are fixed", "15 2-23/24 * * *", berlin, autumn, "2027-10-31T02:15+02:00 2027-11-01T02:15+01:00"},
		{"hours that cover the day are not", "15 0-23 * * *", berlin, "2027-10-31T02:00+02:00", "2027-10-31T02:15+02:00 2027-10-31T02:15+01:00"},
		{"repeated time fires the first time", "30 2 * * *", berlin, autumn, "2027-10-31T02:30+02:00 2027-11-01T02:30+01:00"},
		{"not again when asked in the second pass", "30 2 * * *", berlin, "2027-10-31T02:10+01:00", "2027-11-01T02:30+01:00"},
		{"a step fires in both passes", "30 0/2 * * *", berlin, autumn, "2027-10-31T02:30+02:00 2027-10-31T02:30+01:00 2027-10-31T04:30+01:00"},
		{"both passes of the very last match", "0 30 */23 30 10 ? 2027", "America/Nuuk", "2027-10-30T12:00-01:00", "2027-10-30T23:30-01:00 2027-10-30T23:30-02:00 end"},
		{"gap at midnight", "@daily", "America/Havana", "2027-03-13T12:00Z", "2027-03-14T01:00-04:00 2027-03-15T00:00-04:00"},
		{"gap of half an hour", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T00:00Z", "2027-10-03T02:30+11:00"},
		{"gap of a whole day", "0 9 * * *", "Pacific/Apia", "2011-12-29T10:00-10:00", "2011-12-31T00:00+14:00 2011-12-31T09:00+14:00"},
	} {
		t.Run(c.name, c.check)
	}
}

func TestEveryMinuteFiresThroughBothPassesOfTheRepeatedHour(t *testing.T) {
	expr, zone := load(t, "0 * * * * ?", "America/New_York")
	at := time.Date(2027, time.November, 7, 0, 0, 0, 0, zone)
	for range 4 * 60 {
		next, _ := expr.Next(at, zone)
		if next.Sub(at) != time.Minute {
			t.Fatalf("after %v comes %v", at, next)
		}
		at = next
	}
}

func TestRefusalNamesTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"":                        "not 0",
		"* * * *":                 "not 4",
		"@reboot":                 "@daily",
		"61 * * * *":              `minute "61": want 0 to 59`,
		"+1 * * * *":              `not "+1"`,
		"1,,2 * * * *":            `not ""`,
		"*/0 * * * *":             "a step is",
		"*/90 * * * *":            "interval schedule",
		"0 0 9 * * 1":             "1 is Sunday in Quartz",
		"0 0 9 * * */2":           "ambiguous",
		"0 0 9 1 * MON":           "write ? for one",
		"0 0 9 ? * ?":             "only one",
		"0 ? 9 * * ?":             "? stands alone",
		"0 0 9 ? * 0":             "want 1 to 7 or SUN to SAT",
		"0 0 9 ? * MON#0":         "# takes",
		"0 0 9 ? * 2L,3":          "part of a list",
		"0 0 9 ? * MON-FRI/2":     "ignored by Quartz",
		"0 0 9 1-5W * ?":          "single day",
		"0 0 9 L5 * ?":            "L-n",
		"0 0 9 * * ? 2030-2028":   "ends before",
		strings.Repeat("1,", 501): "the limit is 1000",
	} {
		if _, err := cron.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", text, err, want)
		}
	}
}

func TestForeignNotationIsRefusedWithItsEquivalent(t *testing.T) {
	for text, want := range map[string]string{
		"CRON_TZ=Europe/Berlin 0 9 * * *": `write "0 9 * * *", with zone Europe/Berlin`,
		"TZ=UTC @daily":                   `write "@daily", with zone UTC`,
		"cron(15 10 ? * 6L 2027)":         `write "0 15 10 ? * 6L 2027"`,
		"rate(5 minutes)":                 "give every 5m",
		"rate(1 hour)":                    "give every 1h",
		"rate(7 days)":                    `give period "7 days"`,
		"at(2027-01-01T09:00:00)":         "give at 2027-01-01T09:00:00Z",
		"@every 90s":                      "give every 90s",
		"H H(2-4) H * THU":                `write "0 2 1 * THU"`,
		"H/15 H(9-16)/2 * * 1-5":          `write "*/15 9-16/2 * * 1-5"`,
	} {
		if _, err := cron.Parse(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Parse(%q) = %v, want an error with %q", text, err, want)
		}
		if quoted, ok := strings.CutPrefix(want, `write "`); ok {
			equivalent, _, _ := strings.Cut(quoted, `"`)
			load(t, equivalent, "")
		}
	}
}

func TestZoneMustMeanTheSameOnEveryHost(t *testing.T) {
	for _, name := range []string{"Local", "localtime", "Mars/Olympus", "./UTC"} {
		if _, err := cron.LoadZone(name); err == nil {
			t.Errorf("LoadZone(%q) succeeded", name)
		}
	}
}

// FuzzNext checks that the fire times are one fixed set, wherever the search starts.
func FuzzNext(f *testing.F) {
	zones := []string{"UTC", "Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Casablanca"}
	for i, text := range []string{"@hourly", "30 2 * * 0", "0 */20 0-3 ? * 1L", "0 15 2 L-3W,1 NOV-MAR ? 2027/2", "* * */5 * * SUN#1"} {
		f.Add(text, uint8(i), uint32(1806190000), uint8(200))
	}
	f.Fuzz(func(t *testing.T, text string, zoneIndex uint8, seconds uint32, share uint8) {
		if _, err := cron.Parse(text); err != nil {
			return
		}
		expr, zone := load(t, text, zones[int(zoneIndex)%len(zones)])
		after := time.Unix(int64(seconds), 0)
		next, ok := expr.Next(after, zone)
		if !ok {
			if late, ok := expr.Next(after.AddDate(int(share), 0, 0), zone); ok {
				t.Fatalf("nothing after %v, yet it fires at %v", after, late)
			}
			return
		}
		if !next.After(after) {
			t.Fatalf("Next(%v) = %v", after, next)
		}
		for _, between := range []time.Time{after.Add(next.Sub(after) / 256 * time.Duration(share)), next.Add(-time.Nanosecond)} {
			if again, _ := expr.Next(between, zone); !again.Equal(next) {
				t.Fatalf("Next(%v) = %v, but Next(%v) = %v", after, next, between, again)
			}
		}
	})
}
