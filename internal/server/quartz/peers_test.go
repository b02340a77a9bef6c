//go:build peers

package quartz_test

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/server/quartz"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/schedule"
)

func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
	return string(out)
}

func jdbc(t *testing.T, address string) string {
	u, err := url.Parse(address)
	must(t, err)
	password, _ := u.User.Password()
	return "jdbc:postgresql://" + u.Host + u.Path + "?" + url.Values{"user": {u.User.Username()}, "password": {password}}.Encode()
}

// sameTimes checks a schedule's next 200 slots against a line of Quartz's times in milliseconds.
func sameTimes(t *testing.T, s schedule.Status, times []string) {
	t.Helper()
	var want []time.Time
	for _, text := range times {
		milliseconds, err := strconv.ParseInt(text, 10, 64)
		must(t, err)
		want = append(want, time.UnixMilli(milliseconds))
	}
	// The peer stops short of the year in which Quartz gives up.
	afar := func(slot time.Time) bool { return slot.UTC().Year() >= 2100 }
	got := slices.DeleteFunc(s.Upcoming(200), afar)
	want = slices.DeleteFunc(want, afar)
	for i := range max(len(got), len(want)) {
		if i >= len(got) || i >= len(want) || !got[i].Equal(want[i]) {
			around := func(slots []time.Time) []time.Time { return slots[max(0, i-1):min(i+2, len(slots))] }
			t.Errorf("%s %s, %s from %v to %v, except %v, differs at slot %d:\n got %v\nwant %v",
				s.Tenant, s.Name, s.When(), s.StartAt, s.EndAt, s.Calendars, i, around(got), around(want))
			return
		}
	}
}

func TestEveryKindOfTriggerAndCalendarGivesQuartzsOwnTimes(t *testing.T) {
	t.Parallel()
	// Their clocks change at 2:00 in either half of the world, at midnight, by half an hour, and never.
	zones := []string{"Europe/Berlin", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "UTC"}
	source, target, jars := pgtest.Empty(t), pgtest.Pool(t), t.TempDir()
	output(t, "testdata/peer", "mvn", "-q", "-B", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory="+jars)
	computed := output(t, "testdata/peer", "java", append([]string{"-cp", filepath.Join(jars, "*"), "Fill.java", jdbc(t, source)}, zones...)...)

	whole, err := quartz.Read(t.Context(), pgtest.Connect(t, source), "qrtz_")
	must(t, err)
	for _, zone := range zones {
		mapping := quartz.Mapping{Capabilities: map[string]string{"Fill$Report": "report"}}
		move := quartz.Plan(whole.Only(zone), quartz.Options{Mapping: mapping, Tenant: zone, Zone: zone})
		must(t, move.Apply(t.Context(), target))
		for _, item := range move.Items {
			if item.Verdict != quartz.Carried && !strings.HasPrefix(item.Note, "a misfire will not put off") {
				t.Errorf("%s %s is %s: %s", zone, item.Name, item.Verdict, item.Note)
			}
		}
	}

	if lines := strings.Count(computed, "\n"); lines < 400 || lines != len(whole.Triggers) {
		t.Fatalf("Quartz printed %d lines for %d triggers", lines, len(whole.Triggers))
	}
	for line := range strings.Lines(computed) {
		words := strings.Fields(line)
		s, err := schedule.NewClient(target).Get(t.Context(), words[0], words[1])
		must(t, err)
		sameTimes(t, s, words[2:])

		var input map[string]string
		raw, _ := s.Input.(json.RawMessage)
		must(t, json.Unmarshal(raw, &input))
		if want := map[string]string{"format": "csv", "a key: =#": " Zürich 🌍\n\\u0041\t"}; !maps.Equal(input, want) {
			t.Fatalf("the input is %q, want %q", input, want)
		}
	}
}
