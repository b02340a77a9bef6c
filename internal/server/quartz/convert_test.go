package quartz

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/server/quartz/serial"
	"github.com/sluice/sluice/schedule"
)

func TestMisfireInstructions(t *testing.T) {
	const once, skip, all = schedule.MisfireOnce, schedule.MisfireSkip, schedule.MisfireCatchUp
	for _, c := range []struct {
		trigger Trigger
		want    []schedule.Misfire // for the instructions from -1 up
	}{
		{Trigger{Type: "CRON", Repeat: -1}, []schedule.Misfire{all, once, once, skip}},
		{Trigger{Type: "SIMPLE", Repeat: 0}, []schedule.Misfire{all, once, once, once, once, skip, skip}},
		{Trigger{Type: "SIMPLE", Repeat: -1}, []schedule.Misfire{all, skip, once, once, once, skip, skip}},
	} {
		for i, want := range c.want {
			c.trigger.Misfire = i - 1
			if got := misfire(c.trigger); got != want {
				t.Errorf("%s repeating %d with instruction %d is %s, want %s", c.trigger.Type, c.trigger.Repeat, i-1, got, want)
			}
		}
	}
}

var noon = time.Date(2027, time.June, 1, 12, 0, 0, 0, time.UTC).UnixMilli()

var toWork = Mapping{Capabilities: map[string]string{"Job": "work"}}

func planOne(t *testing.T, o Options, change func(*Trigger)) Item {
	t.Helper()
	trigger := Trigger{Group: "g", Name: "t", Type: "CRON", Cron: "0 0 9 * * ?", Zone: "GMT-03:00", Start: noon, Next: noon, Class: "Job"}
	change(&trigger)
	store := Store{Triggers: []Trigger{trigger}, calendars: map[key]parsedCalendar{}}
	for _, name := range []string{"all", "custom", "circle"} {
		stored := sample(t, "calendar-"+name)
		parts, err := readCalendar(stored)
		store.calendars[key{name: name}] = parsedCalendar{stored, parts, err}
	}
	o.Tenant = cmp.Or(o.Tenant, "default")
	return Plan(store, o).Items[0]
}

func TestPlanSaysWhatBecomesOfEachTrigger(t *testing.T) {
	mapping := Mapping{Capabilities: map[string]string{"Job": "work"}, Calendars: map[string][]string{"known": {"2027-12-25"}}}
	half := []byte(strings.Repeat("x", maxData/2))
	for want, change := range map[string]func(*Trigger){
		"carried: its worker's timeout":                   func(t *Trigger) { t.Calendar = "known" },
		"refused: it is from Quartz.NET":                  func(t *Trigger) { t.Start, t.Next = 639e15, 639e15 },
		"carried: it is ERROR":                            func(t *Trigger) { t.State = "ERROR" },
		"changed: with W":                                 func(t *Trigger) { t.Cron = "0 0 9,17 LW * ?" },
		"changed: its job's data is kept":                 func(t *Trigger) { t.PersistsData = true },
		"changed: a misfire will not":                     func(t *Trigger) { t.Type, t.Repeat, t.Interval, t.Calendar = "SIMPLE", 5, 1000, "known" },
		"changed: a run of it in Quartz":                  func(t *Trigger) { t.AwaitsRecovery = true },
		"idle: it has finished":                           func(t *Trigger) { t.State = "COMPLETE" },
		"refused: its type is BLOB":                       func(t *Trigger) { t.Type = "BLOB" },
		"refused: its job's data is malf":                 func(t *Trigger) { t.JobData = []byte(serial.Magic) },
		"refused: its data is not in":                     func(t *Trigger) { t.Data = []byte("no pair") },
		"refused: its data, with its job's, is too large": func(t *Trigger) { t.Data, t.JobData = append([]byte("a="), half...), append([]byte("b="), half...) },
		"refused: its name":                               func(t *Trigger) { t.Name = strings.Repeat("n", 201) },
		"refused: it repeats":                             func(t *Trigger) { t.Type, t.Repeat = "SIMPLE", 1 },
		"refused: it starts after":                        func(t *Trigger) { t.Next = math.MaxInt64 },
		"refused: its days":                               func(t *Trigger) { t.Type, t.Count, t.Unit, t.ZoneOrDays = "DAILY_I", 1, "HOUR", "8" },
		"refused: invalid schedule":                       func(t *Trigger) { t.Zone = "SystemV/Nowhere" },

		`refused: its calendar "other" is not in the store`:                       func(t *Trigger) { t.Calendar = "other" },
		`refused: its calendar "custom" holds an object of class "Samples$Lunar"`: func(t *Trigger) { t.Calendar = "custom" },
		`refused: its calendar "circle" has more than 20 base calendars`:          func(t *Trigger) { t.Calendar = "circle" },
		`refused: its calendar "all" has holidays that do not start at midnight`:  func(t *Trigger) { t.Calendar = "all" },
	} {
		item := planOne(t, Options{Mapping: mapping, Zone: "UTC"}, change)
		if got := string(item.Verdict) + ": " + item.Note; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestStoredCalendarIsCarriedWithAllItsBases(t *testing.T) {
	item := planOne(t, Options{Mapping: toWork, Zone: "GMT+02:00"}, func(t *Trigger) { t.Calendar = "all" })
	const jvm = "+02:00"
	want := []schedule.Calendar{
		{Cron: "* * 3 ? * *", Zone: jvm},
		{During: "12:00-13:30:15", Zone: jvm},
		{During: "23:59:59.999-00:00", Zone: jvm},
		{MonthDays: []int{31}, Zone: "-03:30"},
		{Weekdays: []string{"SUN", "SAT"}, Zone: jvm},
		{Dates: []string{"2027-01-01"}, Zone: jvm},
		{Annual: []string{"12-25"}, Zone: jvm},
	}
	if item.Verdict != Carried || !reflect.DeepEqual(item.schedule.Calendars, want) {
		t.Errorf("it is %s (%s), with %q", item.Verdict, item.Note, item.schedule.Calendars)
	}
}

func TestJobStoreTakesWhateverOnlyAJVMCanRead(t *testing.T) {
	for _, c := range []struct {
		want   string
		change func(*Trigger)
	}{
		{"carried: ", func(c *Trigger) { c.JobData, c.Data = sample(t, "data-list"), sample(t, "data-enum") }},
		{"carried: ", func(c *Trigger) {
			c.Calendar, c.Cron, c.Name = "custom", "0 0 9 ? * MON-FRI/2", strings.Repeat("n", 201)
		}},
		{"carried: it is ERROR in Quartz, and stays so", func(c *Trigger) { c.State = "ERROR" }},
		{"carried: a job without a trigger", func(c *Trigger) { c.Type = "" }},
		{"refused: it is from Quartz.NET", func(c *Trigger) { c.Type, c.Class = "", "Billing.Job, Billing" }},
		{"refused: its type is BLOB", func(c *Trigger) { c.Type = "BLOB" }},
		{"refused: its data is not in", func(c *Trigger) { c.Data = []byte("no pair") }},
		{`refused: its calendar "other" is not in the store`, func(c *Trigger) { c.Calendar = "other" }},
	} {
		item := planOne(t, Options{Zone: "UTC"}, c.change)
		if got := string(item.Verdict) + ": " + item.Note; !strings.HasPrefix(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestZoneOfTheJVMMustBeTheOnlyOneThatExplainsQuartzsOwnTimes(t *testing.T) {
	t.Setenv("TZ", "UTC")
	// Daily at an hour, and next at noon UTC.
	daily := func(hour string) Trigger {
		return Trigger{Class: "Job", Type: "DAILY_I", Count: 24, Unit: "HOUR", TimesOfDay: hour + ",0,0,15,0,0", DailyRepeat: -1, Start: noon, Next: noon}
	}
	hint := func(zone string) Trigger {
		return Trigger{Name: zone, Class: "Job", Type: "CRON", Cron: "0 0 * * * ?", Zone: zone, Next: noon}
	}
	berlin := hint("Europe/Berlin")
	for _, c := range []struct {
		verdict    Verdict
		note, zone string
		triggers   []Trigger
	}{
		{Carried, "taken to be Europe/Berlin", "", []Trigger{daily("14"), berlin, hint("Europe/Paris")}},
		{Refused, "both Europe/Berlin and Africa/Maputo fit", "", []Trigger{daily("14"), berlin, hint("Africa/Maputo")}},
		{Refused, "UTC fits its times, but so does any", "", []Trigger{daily("12"), berlin}},
		{Refused, "no zone that was tried fits", "", []Trigger{daily("14")}},
		{Carried, "", "ECT", []Trigger{daily("14")}},
		{Changed, "in zone Asia/Tokyo", "Asia/Tokyo", []Trigger{daily("14"), berlin}},
	} {
		for _, mapping := range []Mapping{{}, toWork} {
			item := Plan(Store{Triggers: c.triggers}, Options{Mapping: mapping, Tenant: "default", Zone: c.zone}).Items[0]
			if item.Verdict != c.verdict || !strings.Contains(item.Note, c.note) {
				t.Errorf("got %s: %s, want %s: %s", item.Verdict, item.Note, c.verdict, c.note)
			}
		}
	}
}

func TestDefaultPriorityOfQuartzAndOfSpringIsTheOrdinaryOne(t *testing.T) {
	for quartz, want := range map[int]int{9: 1, 5: 2, 0: 2, 4: 3, 1: 4, -1: 4} {
		if got := priority(quartz); got != want {
			t.Errorf("priority %d becomes %d, want %d", quartz, got, want)
		}
	}
}

func TestTriggersOfOneNameReplaceNoneOfEachOther(t *testing.T) {
	twins := []Trigger{{Scheduler: "a"}, {Scheduler: "b"}}
	for i := range twins {
		twins[i].Name, twins[i].Type, twins[i].Next, twins[i].Class = "t", "SIMPLE", 1, "Job"
	}
	for _, item := range Plan(Store{Triggers: twins}, Options{Mapping: toWork, Tenant: "default"}).Items {
		if item.Verdict != Refused || !strings.Contains(item.Note, "--scheduler") {
			t.Errorf("got %s: %s", item.Verdict, item.Note)
		}
	}
}

func TestMappingFile(t *testing.T) {
	want := Mapping{Capabilities: map[string]string{"a.B$C": "work"}, Calendars: map[string][]string{"x": {"2027-12-25"}}}
	for content, problem := range map[string]string{
		"\ufeffa.B$C: work\r\n\r\ncalendars:\r\n  x: [2027-12-25]\r\n": "",
		`{"a.B$C": "work", "calendars": {"x": ["2027-12-25"]}}`:        "",
		"a.B=work":                     "write one line like",
		"a.B: x\na.B: y":               "already defined",
		"a.B: ''":                      "has no capability",
		"calendars: {x: [25.12.2027]}": "like 2027-12-25",
	} {
		path := filepath.Join(t.TempDir(), "map.yaml")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := LoadMapping(path)
		if problem == "" && (err != nil || !reflect.DeepEqual(got, want)) || problem != "" && (err == nil || !strings.Contains(err.Error(), problem)) {
			t.Errorf("%q: got %v, %v", content, got, err)
		}
	}
}
