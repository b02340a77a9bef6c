package main

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestOnlyEnqueueWorksOnASchemaThatHasLeftTheBuildBehind(t *testing.T) {
	s := newSite(t, "")
	pool := pgtest.Connect(t, s.url)
	if _, err := pool.Exec(t.Context(), `update sluice.setting set oldest_build = 90000`); err != nil {
		t.Fatal(err)
	}
	s.run(0, "enqueue", "work")
	if n := pgtest.Value[int](t, pool, `select count(*) from sluice.jobs`); n != 1 {
		t.Errorf("there are %d jobs", n)
	}
	s.shows(s.run(1, "run"), "upgrade this program")
	s.shows(s.run(1, "jobs", "list"), "upgrade this program")
}
