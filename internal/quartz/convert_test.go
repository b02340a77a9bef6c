package quartz

import (
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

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

func TestPropertiesAreUnescaped(t *testing.T) {
	got := map[string]string{}
	err := readData([]byte("#\r\n#a date\r\n\r\na\\ b\\==x\\:y\\\\u0041\\n\r\nglobe=\\uD83C\\uDF0D \xfc\nempty=\n"), got)
	if want := map[string]string{"a b=": "x:y\\u0041\n", "globe": "🌍 ü", "empty": ""}; err != nil || !maps.Equal(got, want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
}

func TestPlanSaysWhatBecomesOfEachTrigger(t *testing.T) {
	mapping := Mapping{Capabilities: map[string]string{"Job": "work"}, Calendars: map[string][]string{"known": {"2027-12-25"}}}
	for want, change := range map[string]func(*Trigger){
		"carried: ":                        func(t *Trigger) { t.Calendar = "known" },
		"carried: its class is not mapped": func(t *Trigger) { t.Class = "Other" },
		"carried: it is ERROR":             func(t *Trigger) { t.State = "ERROR" },
		"idle: it has finished":            func(t *Trigger) { t.State = "COMPLETE" },
		"refused: its type is BLOB":        func(t *Trigger) { t.Type = "BLOB" },
		"refused: its calendar":            func(t *Trigger) { t.Calendar = "other" },
		"refused: its job's data is Java":  func(t *Trigger) { t.JobData = serialMagic },
		"refused: its data is not in":      func(t *Trigger) { t.Data = []byte("no pair") },
		"refused: its name":                func(t *Trigger) { t.Key = strings.Repeat("n", 201) },
		"refused: it repeats":              func(t *Trigger) { t.Type, t.Repeat = "SIMPLE", 1 },
		"refused: invalid schedule":        func(t *Trigger) { t.Zone = "SystemV/Nowhere" },
	} {
		trigger := Trigger{Key: "g.t", Type: "CRON", Cron: "0 0 9 * * ?", Zone: "GMT-03:30", Next: 1, Class: "Job"}
		change(&trigger)
		item := Plan([]Trigger{trigger}, mapping, "default")[0]
		if got := string(item.Verdict) + ": " + item.Note; !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestTriggersOfOneNameReplaceNoneOfEachOther(t *testing.T) {
	twins := []Trigger{{Scheduler: "a"}, {Scheduler: "b"}}
	for i := range twins {
		twins[i].Key, twins[i].Type, twins[i].Next, twins[i].Class = "g.t", "SIMPLE", 1, "Job"
	}
	for _, item := range Plan(twins, Mapping{}, "default") {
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
