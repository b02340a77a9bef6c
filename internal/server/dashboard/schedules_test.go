package dashboard

import (
	"net/url"
	"strings"
	"testing"
)

func TestSchedulesShowTheirComingTimesAndObey(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.schedule('close', 'c', tenant => 'acme', cron => '0 30 2 1 1,7 ? 2090-2099', zone => 'Europe/Berlin', overlap => 'skip')`)
	s.shows("/schedules", "1 Jan 2090, 02:30:00 CET", "1 Jul 2090, 02:30:00 CEST", "1 Jan 2091, 02:30:00 CET")

	form := url.Values{"tenant": {"acme"}, "name": {"close"}, "back": {"/schedules"}}
	s.act("/schedules/pause", form, "Paused schedule “close”.")
	s.act("/schedules/pause", form, "“close” was paused already.")
	s.shows("/schedules?state=paused", "close c · acme paused")
	s.act("/schedules/resume", form, "Resumed schedule “close”.")
	s.act("/schedules/resume", form, "“close” was not paused.")
	s.act("/schedules/fire", form, "Fired “close” as job 1 .")
	s.shows("/jobs/1", "Schedule close")
	s.shows("/schedules", "queued", "1 job kept")
	s.act("/schedules/fire", form, "“close” was not fired, since its overlap is skip")

	s.exec(`update sluice.timetable set next_fire_at = now() - interval '1 hour'`)
	s.shows("/", "close is over a minute late")
	s.shows("/schedules", "active Late")

	s.exec(`select sluice.finish('{1}', 'faulted', 'policy: no total')`)
	s.act("/schedules/fire", form, "as job 2 .")
	s.shows("/schedules", "active, faulting", "An earlier one faulted policy: no total", "2 jobs kept, 1 faulted")
}

func TestScheduleIsDescribedAsItWasMeant(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.schedule('india', 'c', cron => '0 0 9 1 1 ? 2090', zone => '+05:30'),
		sluice.schedule('monthly', 'c', every => '720 hours', except_on => '{2090-12-25}', max_fires => 12),
		sluice.schedule('odd', 'c', every => '25:00:01.5')`)
	s.shows("/schedules", "1 Jan 2090, 09:00:00 +05:30", "Every 30 days", "except on 2090-12-25", "0 of 12 slots fired", "Every 1 day 1 hour 1 second 500 milliseconds")
}

func TestScheduleIsFoundByPartOfItsNameUnderTheOtherFilters(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.schedule('billing-run', c, tenant => t, every => '1 day') from (values ('acme', 'a'), ('globex', 'b')) v (t, c)`)
	for query, want := range map[string]int{
		"name=billing-run": 2, "name=BILLING": 2, "name=bill&tenant=acme": 1, "name=billing-run&capability=b": 1, "name=billing-run&state=paused": 0, "name=%25": 0,
	} {
		if got := strings.Count(s.shows("/schedules?"+query).Body.String(), "<tr data-key"); got != want {
			t.Errorf("%s lists %d, want %d", query, got, want)
		}
	}
}

func TestPausedScheduleWithAnUnknownConditionShowsBoth(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.announce_schedules(sluice.register('n', '1 hour', '[]', '[]', true, null, '{}', '[]'), null);
		select sluice.schedule('gated', 'c', every => '1 day', condition => 'open'), sluice.pause_schedule('gated')`)
	s.shows("/schedules", "invalid paused", "no live node knows condition", "Resume")
}

func TestTroubledSchedulesComeFirstUntilTheirSlotsAreDealtWith(t *testing.T) {
	s := newSite(t)
	s.exec(`select sluice.schedule('a' || n, 'c', every => '1 day') from generate_series(1, 300) n;
		select sluice.schedule('nightly', 'c', every => '1 day'), sluice.fire_schedule('nightly') from generate_series(1, 4);
		select sluice.finish('{1,2,3}', 'faulted', 'policy: no total');
		select sluice.archive(array(select ctid from sluice.job where id = 4));
		insert into sluice.gap (schedule_id, since, until, step, slots, cause)
		select id, '2020-01-01Z', '2020-01-05Z', '24 hours', 5, 'down' from sluice.timetable where name = 'nightly'`)
	s.shows("/", "nightly is in trouble: a job has faulted, no node fired some slots")
	form := formAfter(s.shows("/schedules", "active, faulting", "5 slots missed", "Replay faulted"), `/schedules/backfill`)
	s.act("/schedules/replay", form, "Replayed 3 faulted jobs of “nightly”.")
	s.act("/schedules/backfill", formAfter(s.shows("/schedules"), `/schedules/backfill`), "Backfilled 5 slots of “nightly”.")
	if left := s.count(`select count(*) from sluice.schedules where troubled`); left != 0 {
		t.Errorf("%d schedules are still troubled", left)
	}
}
