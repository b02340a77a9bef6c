//go:build peers

package quartz_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/pgtest"
	"github.com/sluice/sluice/internal/quartz"
	"github.com/sluice/sluice/schedule"
)

func output(t *testing.T, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = "testdata/peer", t.Output()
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

func TestImportFromRealQuartz(t *testing.T) {
	source, target, jars := pgtest.Empty(t), pgtest.Pool(t), t.TempDir()
	output(t, "mvn", "-q", "-B", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory="+jars)
	computed := output(t, "java", "-cp", filepath.Join(jars, "*"), "Fill.java", jdbc(t, source))

	var carried, refused []string
	for _, item := range importAll(t, pgtest.Connect(t, source), target) {
		if item.Verdict == quartz.Refused {
			refused = append(refused, item.Name)
		} else {
			carried = append(carried, item.Name)
		}
	}
	if got := strings.Join(refused, " "); got != "billing.monthly billing.workdays billing.laden" || len(carried) != 7 {
		t.Fatalf("refused %s and carried %v", got, carried)
	}

	if lines := strings.Count(computed, "\n"); lines != 6 {
		t.Fatalf("Quartz printed %q", computed)
	}
	for line := range strings.Lines(computed) {
		name, want, _ := strings.Cut(strings.TrimSpace(line), " ")
		var got []string
		for _, slot := range get(t, target, name).Upcoming(5) {
			got = append(got, fmt.Sprint(slot.UnixMilli()))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s fires at %v, and in Quartz at %s", name, got, want)
		}
	}

	nightly := get(t, target, "billing.nightly")
	var input map[string]string
	raw, _ := nightly.Input.(json.RawMessage)
	must(t, json.Unmarshal(raw, &input))
	if want := map[string]string{"format": "csv", "a key: =#": " Zürich 🌍\n\\u0041\t"}; !maps.Equal(input, want) {
		t.Errorf("the input is %q, want %q", input, want)
	}
	if nightly.Priority != 1 || nightly.Misfire != schedule.MisfireSkip || nightly.Overlap != schedule.OverlapAllow {
		t.Errorf("nightly is %+v", nightly.Schedule)
	}
	a, b := get(t, target, "billing.offset"), get(t, target, "billing.pacific")
	if a.Overlap != schedule.OverlapQueue || a.OrderKey == "" || a.OrderKey != b.OrderKey {
		t.Errorf("the triggers of a non-concurrent job are %+v and %+v", a.Schedule, b.Schedule)
	}
	if state := get(t, target, "billing.paused").State; state != schedule.StatePaused {
		t.Errorf("the paused trigger is %s", state)
	}
}
