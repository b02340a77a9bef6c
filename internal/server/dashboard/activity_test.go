package dashboard

import (
	"fmt"
	"strings"
	"testing"
)

func TestChartsCountAllOfTheirSpanAlsoAfterAReplayAndAFold(t *testing.T) {
	s := newSite(t)
	s.fault(1, "c", "policy: no")
	s.exec(`insert into sluice.event (job_id, at, type)
		select 1, now() - ago, 'expired' from unnest('{10 min,16 min,55 min,62 min,23:55:00,24:31:00,167:55:00,175:00:00}'::interval[]) ago`)
	s.exec(`select sluice.replay(1)`)
	for range 2 {
		for i, span := range spans {
			s.shows("/?span="+span.Name, "succeeded 0 faulted 1 cancelled", fmt.Sprintf("declined 0 expired %d errored", 2*i+1))
		}
		s.exec(`select sluice.fold_tallies()`)
	}
	s.exec(`update sluice.tally set at = at - interval '3 hours'; select sluice.fold_tallies()`)
	if n := s.count(`select count(*) from sluice.tally where width < '30 min'`); n != 0 {
		t.Errorf("after three hours, %d tallies are still narrow", n)
	}
	s.shows("/?span=24h", "succeeded 0 faulted 1 cancelled", "declined 0 expired 4 errored")
}

func TestActivityHasRateFailuresAndDurationsOfEachCapabilityAndWorker(t *testing.T) {
	s := newSite(t)
	// Of read's 120 successes, slow has 12.
	s.exec(`insert into sluice.job (created_at, run_at, due_at, started_at, priority, has_parents, state, capability, tenant, input, worker, terms, ticket, watched)
		select now(), now(), now(), now() - took, 2, false, 'running', 'read', 'default', '{}', worker, 1, 0, n % 2 = 0
		from (values ('quick', interval '20 s', 108), ('slow', '50 min', 12)) w (worker, took, jobs), generate_series(1, jobs) n;
		insert into sluice.event (job_id, type, worker) select 1, t, 'slow' from unnest('{failed,expired,errored,declined,interrupted}'::text[]) t, generate_series(1, 12);
		select sluice.succeed(array_agg(id), array_agg(ticket), '{}') from sluice.job where id <= 50;
		select sluice.fold_tallies();
		select sluice.succeed(array_agg(id), array_agg(ticket), '{}') from sluice.job where id > 50`)
	s.fault(30, "send", "start_by: too late")

	s.shows("/activity", "read 168 2.8/min 21.4% 0 20 s 50 min", "send 0 0.0/d 0% 30 – –", "quick 108 1.8/min 0% 0 20 s 20 s", "slow 60 1.0/min 60% 0 50 min 50 min")
	s.shows("/", "Share faulted 20% 30 in the last 1h", "Median run 20 s 95% within 50 min")
	if page := words(s.shows("/activity?worker=slow", "succeeded 12 faulted 0", "failed 60%", "median 50 min")); strings.Contains(page, "quick") {
		t.Errorf("another worker is shown: %s", page)
	}
}
