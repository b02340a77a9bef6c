package sluice_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestExampleReroutesItsJob(t *testing.T) {
	url := pgtest.Empty(t)
	t.Setenv("DATABASE_URL", url)
	Example()
	history := pgtest.Value[string](t, pgtest.Connect(t, url),
		`select string_agg(type || case when type = 'started' then ':' || worker else '' end, ' ' order by id) from sluice.events`)
	if want := "enqueued started:quick-reader declined started:careful-reader succeeded"; history != want {
		t.Errorf("the history is %q, want %q", history, want)
	}
}
