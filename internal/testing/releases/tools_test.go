//go:build peers

package releases

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// The release's tools are used on its schema, and then the present ones in the same way on theirs.
func TestWhatAReleasesToolsPrintIsStillThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		use := func(b build) facts {
			s := newSite(t, release)
			s.migrate(b)
			n := s.start(b, "a", "node")
			printed := facts{}
			stored := s.fill()
			n.showsPages(stored, printed)
			n.obeysCommands(stored, printed)
			return printed
		}
		then := use(release)
		delete(then, "# TYPE sluice_jobs_truncated gauge") // The changelog has the upgrade step.
		release.kept(t, then, use(present), "jobs list --json prints [].capability string")
	})
}

func (n *node) showsPages(jobs stored, printed facts) {
	for path, text := range map[string]string{
		"/": "limited", "/jobs": "nobody", "/jobs?state=faulted": "work", "/waiting": "nobody", "/faulted": "work",
		"/schedules": "declared", "/workers": "patient", "/metrics": "sluice_database_up 1",
		fmt.Sprint("/jobs/", jobs.faulted): "second", fmt.Sprint("/jobs/", jobs.unserved): "nobody", fmt.Sprint("/jobs/", jobs.awaiting): "later",

		"/v1/jobs": "nobody", "/v1/jobs/1": "12345678901234567890.10", "/v1/jobs/1/events": "succeeded", "/v1/jobs/1/wait": "succeeded",
		"/v1/groups/stored": "awaiting", "/v1/schedules": "declared", "/v1/schedules/declared": "work", "/v1/workers": "patient",
		"/v1/nodes": "patient", "/v1/capabilities": "limited", "/v1/unserved": "nobody",
	} {
		// The dashboard reads its figures in the background.
		pgtest.Eventually(n.site.T, fmt.Sprintf("%s of %s to show %q", path, n.build.name, text), func() bool {
			page := n.call("GET", path, "", "")
			return bytes.Contains(page, []byte(text)) && !bytes.Contains(page, []byte("Still reading"))
		})
	}
	n.call("POST", "/v1/jobs", "", `{"capability": "echo", "input": 1}`)
	n.call("POST", "/v1/jobs/batch", "", `{"jobs": [{"capability": "echo"}]}`)
	n.call("PUT", "/v1/schedules/yearly", "", `{"capability": "echo", "cron": "0 0 1 1 *"}`)
	for _, metric := range regexp.MustCompile(`(?m)^# TYPE sluice_.*`).FindAll(n.call("GET", "/metrics", "", ""), -1) {
		printed[string(metric)] = true
	}
	if log := n.logged(); strings.Contains(log, "SQLSTATE 42") {
		n.site.Errorf("a statement of %s does not fit the schema:\n%s", n.build.name, log)
	}
}

// obeysCommands runs each command in the least profile that fits it.
func (n *node) obeysCommands(jobs stored, printed facts) {
	s := n.site
	s.exec(`select sluice.enqueue('work', tenant => t, group_key => 'case', run_at => now() + '1 hour') from unnest('{default,other}'::text[]) t`)
	for _, c := range []struct{ profile, lines string }{
		{"reader", "jobs list --json; jobs show 1 --json; jobs show 2; schedules list --json; workers list --json; capabilities list --json"},
		{"producer", "enqueue echo 1 --wait --json"},
		{"operator", fmt.Sprintf("jobs cancel %d; jobs replay %d; jobs cancel --group-key case; ", jobs.unserved, jobs.cancelled) +
			"capabilities pause echo; capabilities resume echo; schedules pause yearly; schedules resume yearly; " +
			"schedules fire yearly; schedules delete yearly; doctor --json --patience 1h"},
	} {
		for line := range strings.SplitSeq(c.lines, "; ") {
			out := n.run(s.T, "scheduler", append(strings.Fields(line), "--database-url", s.urls[c.profile])...)
			if strings.Contains(line, "--json") {
				var value any
				must(s.T, json.Unmarshal(out, &value))
				printed.addJSON(line+" prints ", value)
			}
		}
	}
	s.reach(jobs.unserved, "cancelled", "")
	s.until(`select array_agg(state order by tenant) = '{cancelled,queued}' from sluice.jobs where group_key = 'case'`)
	s.until(`select exists (select from sluice.events where job_id = $1 and type = 'replayed')`, jobs.cancelled)
	s.until(`select exists (select from sluice.jobs where schedule = 'yearly' and state = 'succeeded')`)
	n.run(s.T, "migrate", "up", "--database-url", s.urls["owner"])
	n.run(s.T, "migrate", "status", "--database-url", s.urls["owner"])
}

// addJSON adds the path and type of each value in a document.
func (f facts) addJSON(path string, value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			f.addJSON(path+"[]", element)
		}
	case map[string]any:
		for field, of := range value {
			f.addJSON(path+"."+field, of)
		}
	default:
		f[fmt.Sprintf("%s %T", path, value)] = true
	}
}
