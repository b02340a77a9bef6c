package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

func TestTicketsThatAReleaseLeftRunningAreTakenBack(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	must(t, migrations.Down(t.Context(), pool, migrations.DownOptions{To: 13}))
	run(t, pool, `
		select sluice.enqueue('work') from generate_series(1, 3);
		select sluice.add_ticket(sluice.next_ticket(), 'q', 1, now(), '{"job": 9, "step": "abandon", "handle": "run 7"}');
		update sluice.job set state = 'running', attempts = 1, worker = 'w', backend = 'local' where id in (1, 3);
		with claimed as (delete from sluice.river_job where id = 3) insert into sluice.claim (process, jobs, tickets) values (7, '{3}', '{3}');
		update sluice.river_job set state = 'running', attempted_by = '{7}'`)
	must(t, migrations.Up(t.Context(), pool))

	if got := ask[int](t, pool, `select sluice.take_back(null, null, 'its node died')`); got != 4 {
		t.Errorf("%d tickets were taken back, want 4", got)
	}
	const want = "1 recover, 2 route, 3 recover, 9 abandon run 7"
	if got := ask[string](t, pool, `
		select string_agg(concat_ws(' ', args ->> 'job', args ->> 'step', args ->> 'handle'), ', ' order by args -> 'job') from sluice.due_tickets`); got != want {
		t.Errorf("the due tickets are %q, want %q", got, want)
	}
}
