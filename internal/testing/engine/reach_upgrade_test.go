package engine_test

import "testing"

func TestAPulledAttemptKeepsItsCapabilitiesButNoOtherTenantOverTheUpgrade(t *testing.T) {
	c := upgraded(t, 13, `
		select sluice.register_pull_worker('[{"worker": "p", "capability": "work", "backend": "sluice:pull", "priority": 0,
			"concurrency": 0, "terms": {"pull": {"digest": "d"}}}]', '1 hour', null, null), sluice.enqueue('work', tenant => 'acme');
		update sluice.job set state = 'running', attempts = 1, assignment = 1, started_at = now(), worker = 'p', backend = 'sluice:pull',
		                      terms = (select id from sluice.terms);
		insert into sluice.pulled_attempt (ticket, job_id, terms, heartbeat, heard_at, check_at)
		select ticket, id, terms, '1 hour', now(), now() from sluice.job`)
	token := query[string](c, `select 'attempt.1.1.' || encode(sha256('attempt'::bytea || uuid_send(secret) || int4send(1)), 'hex') from sluice.job`)
	const spawn = `select sluice.spawn($1, $2, jsonb_build_object('capability', 'other', 'tenant', $2::text))`
	c.exec(spawn, token, "acme")
	c.wantRefusal("42501", spawn, token, "rival")
}
