package main

import (
	"testing"

	"github.com/jackc/pgx/v5"
)

func TestReplaySaysWhatItWouldRedoAndRefusesAStepThatAJobLacks(t *testing.T) {
	s := newSite(t, "")
	conn, err := pgx.Connect(t.Context(), s.url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	if _, err := conn.Exec(t.Context(), `
		select sluice.cancel(sluice.enqueue('order')) from generate_series(1, 2);
		update sluice.job set assignment = 1;
		insert into sluice.step (job_id, journal, attempt, name, kind, place, bytes, created_at, finished_at)
		select job, 1, 1, name, 'step', place, 0, now(), now() from (values (1, 'reserve', 1), (1, 'ship', 2), (2, 'reserve', 1)) s (job, name, place)`); err != nil {
		t.Fatal(err)
	}
	s.shows(s.run(0, "jobs", "replay", "1", "--from-step", "ship", "--dry-run"), "would replay job 1", `Done again: "ship"`, `not done again: "reserve"`)
	s.shows(s.run(0, "jobs", "replay", "--state", "cancelled", "--afresh", "--dry-run"), "would replay 2 jobs", `Done again: "reserve", "ship"`)
	const lacks = `job 2 has no step "ship": give one of "reserve"`
	s.shows(s.run(2, "jobs", "replay", "1", "2", "--from-step", "ship"), lacks)
	s.shows(s.run(2, "jobs", "replay", "--state", "cancelled", "--from-step", "ship"), lacks)

	s.shows(s.run(0, "jobs", "replay", "1", "--from-step", "ship"), "replayed job 1")
	s.shows(s.run(0, "jobs", "replay", "--state", "cancelled", "--afresh"), "replayed 1 job")
	if _, err := conn.Exec(t.Context(), `insert into sluice.child (parent, journal, step, place, child) values (1, 1, 'parts', 0, 2)`); err != nil {
		t.Fatal(err)
	}
	s.shows(s.run(0, "jobs", "cancel", "--parent-id", "1", "--dry-run"), "would cancel 1 job")
	var left string
	if err := conn.QueryRow(t.Context(), `select string_agg(job_id || ':' || name, ' ') from sluice.steps`).Scan(&left); err != nil || left != "1:reserve" {
		t.Errorf("the steps that are left are %q (%v), want 1:reserve", left, err)
	}
}
