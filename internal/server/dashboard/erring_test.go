package dashboard

import "testing"

func TestTheOverviewNamesJobsThatKeepErring(t *testing.T) {
	s := newSite(t)
	s.exec(`
		select sluice.enqueue('mail', run_at => now() + interval '1 hour') from generate_series(1, 7);
		update sluice.job set errors = id`)
	s.shows("/", "Keeps erring mail : 3 jobs erred five times or more", "Backing off mail : 7 jobs")
}
