package dashboard

import (
	"fmt"
	"testing"
)

func TestTheOverviewNamesJobsThatKeepErring(t *testing.T) {
	s := newSite(t)
	s.exec(`
		select sluice.enqueue('mail', run_at => now() + interval '1 hour') from generate_series(1, 7);
		update sluice.job set errors = id`)
	s.shows("/", "Keeps erring mail : 3 jobs erred five times", "Backing off mail : 7 jobs")
}

func TestTheOverviewCountsTheAlertsThatItHasNoRoomFor(t *testing.T) {
	s := newSite(t)
	for n := range 7 {
		s.fault(1, fmt.Sprint("c", n), "policy: no")
	}
	s.exec(`select sluice.register('north', '1 hour', jsonb_agg(jsonb_build_object('capability', 'c' || n, 'worker', 'w' || n) ||
		'{"backend": "local", "tenants": [], "priority": 0, "concurrency": 1, "terms": {}}'), '[]', true, null, '{}', '[]') from generate_series(1, 7) n;
		insert into sluice.health (worker, down_since, last_error, next_probe_at, waits_until)
		select 'w' || n, now(), 'refused', now(), now() + interval '1 hour' from generate_series(1, 7) n`)
	s.shows("/", "And 2 more of the workers that are down.", "And 2 more of the capabilities with faulted jobs.")
}
