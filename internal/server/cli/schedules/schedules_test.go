package schedules_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/schedules"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

// expect runs a command, and checks its exit code and that it prints each of want.
func expect(t *testing.T, args []string, code int, want ...string) string {
	t.Helper()
	root := command.Root("scheduler", "")
	root.AddCommand(schedules.Cron(), schedules.Schedules(), schedules.ImportQuartz())
	var out strings.Builder
	root.SetOut(&out)
	root.SetErr(&out)
	if got := command.Run(t.Context(), root, args); got != code {
		t.Errorf("%q exited %d, want %d:\n%s", args, got, code, &out)
	}
	for _, text := range want {
		if !strings.Contains(out.String(), text) {
			t.Errorf("%q did not print %q:\n%s", args, text, &out)
		}
	}
	return out.String()
}

// database returns the URL of a database on which sql has run, and a maker of arguments that name it.
func database(t *testing.T, sql string) (string, func(...string) []string) {
	url := pgtest.URL(t)
	if _, err := pgtest.Connect(t, url).Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
	return url, func(args ...string) []string { return append(args, "--database-url", url) }
}

func TestCronShowsFireTimes(t *testing.T) {
	berlin := []string{"cron", "30 2 * * *", "--zone", "Europe/Berlin", "--after", "2027-03-27T00:00:00Z", "--count", "2"}
	expect(t, berlin, 0, "Sat 2027-03-27 02:30:00 +01:00 CET\nSun 2027-03-28 03:00:00 +02:00 CEST\n")
	expect(t, append(berlin, "--json"), 0, `["2027-03-27T01:30:00Z","2027-03-28T01:00:00Z"]`)
	expect(t, []string{"cron", "0 0 30 2 *"}, 0, "no further fire times")
	expect(t, []string{"cron", "0 0 30 2 *", "--json"}, 0, "[]")
}

func TestCronRefusesBadUsage(t *testing.T) {
	for want, args := range map[string][]string{
		"in quotes":         {"0", "9", "*", "*", "*"},
		"want 0 to 23":      {"0 24 * * *"},
		"unknown time zone": {"@daily", "--zone", "Berlin"},
		"with its offset":   {"@daily", "--after", "2027-01-01"},
		"--count is 0":      {"@daily", "--count", "0"},
	} {
		expect(t, append([]string{"cron"}, args...), 2, want)
	}
}

func TestSchedulesAreManagedByName(t *testing.T) {
	_, in := database(t, `select sluice.schedule('a b', 'work', tenant => 'acme', at => '2090-01-01Z'),
	                             sluice.schedule(E'two\nlines', 'work', cron => '@daily')`)
	expect(t, in("schedules", "list"), 0, "at 2090-01-01T00:00:00Z", `"two\nlines"`, "@daily (UTC)")
	expect(t, in("schedules", "pause", "a b"), 1, "no such schedule", "`scheduler schedules list`")
	expect(t, in("schedules", "pause", "a b", "--tenant", "acme"), 0, "paused")
	expect(t, in("schedules", "list", "--state", "paused", "--json"), 0, `[{"name":"a b"`, `"next_fire_at":"2090-01-01T00:00:00Z"`)
	expect(t, in("schedules", "resume", "a b", "--tenant", "acme"), 0, "resumed")
	expect(t, in("schedules", "list", "--state", "paused", "--json"), 0, "[]")
	expect(t, in("schedules", "fire", "a b", "--tenant", "acme"), 0, "1\n")
	expect(t, in("schedules", "delete", "a b", "--tenant", "acme"), 0, "deleted")
	expect(t, in("schedules", "list", "--tenant", "acme", "--json"), 0, "[]")
	expect(t, in("schedules", "list", "--state", "asleep"), 2, "use active")
}

func mapFile(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "map.yaml")
	if err := os.WriteFile(path, []byte("com.example.ReportJob: send-report\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestImportIsRefusedWhileQuartzIsRunning(t *testing.T) {
	store, err := os.ReadFile("../../quartz/testdata/store.sql")
	if err != nil {
		t.Fatal(err)
	}
	url, in := database(t, string(store)+`delete from qrtz_triggers where trigger_type = 'BLOB'`)
	pool, args := pgtest.Connect(t, url), in("import-quartz", "--from", url, "--map", mapFile(t))
	for _, c := range []struct{ sign, sql string }{
		{"has just checked in", `insert into qrtz_scheduler_state values ('main', 'one', 1000 * extract(epoch from now()), 60000)`},
		{"is firing a trigger", `update qrtz_scheduler_state set last_checkin_time = last_checkin_time - 70000;
			insert into qrtz_fired_triggers (sched_name, sched_time) values ('main', 1000 * extract(epoch from now()) + 60000)`},
	} {
		if _, err := pool.Exec(t.Context(), c.sql); err != nil {
			t.Fatal(err)
		}
		expect(t, args, 1, `instance "one" of scheduler "main" is running`, c.sign)
		expect(t, append(args, "--dry-run"), 0, "would be refused", "3 carried")
		expect(t, in("schedules", "list", "--json"), 0, "[]")
	}
	if _, err := pool.Exec(t.Context(), `update qrtz_fired_triggers set sched_time = sched_time - 70000`); err != nil {
		t.Fatal(err)
	}
	expect(t, args, 0, "3 carried")
}

func TestImportCarriesWhatItCanAndFailsForTheRest(t *testing.T) {
	store, err := os.ReadFile("../../quartz/testdata/store.sql")
	if err != nil {
		t.Fatal(err)
	}
	url, in := database(t, string(store))
	expect(t, in("import-quartz", "--from", url, "--dry-run"), 1, "3 carried, 0 idle, 1 refused", "its type is BLOB")
	expect(t, in("schedules", "list", "--json"), 0, "[]")
	expect(t, in("import-quartz", "--from", url, "--map", mapFile(t), "--json"), 1, `{"name":"billing.custom","verdict":"refused"`)
	expect(t, in("schedules", "list", "--capability", "send-report"), 0, "billing.hourly", "billing.nightly")

	if _, err := pgtest.Connect(t, url).Exec(t.Context(), `delete from qrtz_triggers where trigger_type = 'BLOB'`); err != nil {
		t.Fatal(err)
	}
	expect(t, in("import-quartz", "--from", "jdbc:"+url, "--prefix", "public.qrtz_", "--scheduler", "main"), 0, "0 refused")
}

func TestImportRefusesABadSource(t *testing.T) {
	url := pgtest.Empty(t)
	expect(t, []string{"import-quartz"}, 2, "--from")
	expect(t, []string{"import-quartz", "--from", url}, 1, "set --prefix")
	expect(t, []string{"import-quartz", "--from", url, "--prefix", "a b"}, 2, "a table prefix has")
	expect(t, []string{"import-quartz", "--from", url, "--map", "absent.yaml"}, 2, "absent.yaml")
	_, server, _ := strings.Cut(url, "@")
	if out := expect(t, []string{"import-quartz", "--from", "postgres://u:x@hunter2@" + server}, 2, "percent-encode"); strings.Contains(out, "hunter2") {
		t.Errorf("the password is in %q", out)
	}
}

func TestCronWarnsThatSpringCountsWeekdaysOtherwise(t *testing.T) {
	expect(t, []string{"cron", "0 0 0 ? * 1"}, 0, "in Spring's @Scheduled, 1 is Monday", "Sun ")
	if out := expect(t, []string{"cron", "0 0 0 ? * MON#1"}, 0); strings.Contains(out, "Spring") {
		t.Errorf("a name drew a warning: %s", out)
	}
}

func TestImportTakesTheURLOfAJavaApplication(t *testing.T) {
	store, err := os.ReadFile("../../quartz/testdata/store.sql")
	if err != nil {
		t.Fatal(err)
	}
	url, in := database(t, `create schema quartz; set local search_path = quartz;`+string(store))
	from := "jdbc:" + url + "&currentSchema=quartz&ssl=false&ApplicationName=billing&prepareThreshold=0&stringtype=unspecified"
	expect(t, in("import-quartz", "--from", from), 1, "3 carried")
	expect(t, in("import-quartz", "--from", from, "--zone", "Berlin"), 2, "--zone: unknown time zone")
}

func TestDryRunGivesTheVerdictsOfTheImport(t *testing.T) {
	store, err := os.ReadFile("../../quartz/testdata/store.sql")
	if err != nil {
		t.Fatal(err)
	}
	url, in := database(t, string(store)+`
		update sluice.setting set max_input_bytes = 100;
		update qrtz_triggers set job_data = convert_to('long=' || repeat('x', 100), 'UTF8') where trigger_name = 'hourly'`)
	args := in("import-quartz", "--from", url, "--map", mapFile(t), "--json")
	rehearsed := expect(t, append(args, "--dry-run"), 1, `"billing.hourly","verdict":"refused"`, "over the limit of 100 bytes")
	expect(t, in("schedules", "list", "--json"), 0, "[]")
	if done := expect(t, args, 1); done != rehearsed {
		t.Errorf("the dry run said\n%s\nand the import\n%s", rehearsed, done)
	}
	expect(t, []string{"import-quartz", "--from", url, "--dry-run", "--database-url", pgtest.Empty(t)}, 1, "default limits", "3 carried")
}

func TestImportSaysWhatBecomesOfARunThatIsCutOff(t *testing.T) {
	store, err := os.ReadFile("../../quartz/testdata/store.sql")
	if err != nil {
		t.Fatal(err)
	}
	url, in := database(t, string(store)+`delete from qrtz_triggers where trigger_type = 'BLOB'`)
	dryRun := in("import-quartz", "--from", url, "--map", mapFile(t), "--dry-run")
	expect(t, dryRun, 0, "2 of these triggers will differ from Quartz after a crash", "3 carried")
	expect(t, append(dryRun, "--json"), 0, "a run that is cut off starts again, where Quartz drops it")

	// Quartz was killed while it ran one trigger for the last time, and had only acquired the other.
	if _, err := pgtest.Connect(t, url).Exec(t.Context(), `
		update qrtz_job_details set requests_recovery = true;
		update qrtz_triggers set trigger_state = 'COMPLETE', next_fire_time = -1 where trigger_name = 'hourly';
		insert into qrtz_fired_triggers values ('main', 'hourly', 'billing', 'EXECUTING', true), ('main', 'nightly', 'billing', 'ACQUIRED', false)`); err != nil {
		t.Fatal(err)
	}
	out := expect(t, dryRun, 1, "a run of it in Quartz is unfinished", "2 carried, 0 idle, 1 refused")
	if strings.Contains(out, "after a crash") || strings.Contains(out, "starts again") {
		t.Errorf("a job that requests recovery drew a warning: %s", out)
	}
}
