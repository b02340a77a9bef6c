package migrations_test

import (
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestEveryFormOfSubmitGivesItsTimeoutOnlyToANewJob(t *testing.T) {
	t.Parallel()
	pool := pgtest.Pool(t)
	for _, jobs := range []string{
		`{"capability": "work", "key": "a", "timeout": "1s"}`,
		`{"capability": "work", "key": "a", "timeout": "9s"}`,
		`{"capability": "work", "timeout": "2s", "debounce": {"key": "doc", "wait": "1h"}}`,
		`[{"capability": "work", "timeout": null}, {"capability": "work", "key": "a", "timeout": "9s"}, {"capability": "work", "timeout": "3s"}]`,
	} {
		run(t, pool, `select sluice.submit('`+jobs+`')`)
	}
	const want = "1 2 none 3"
	if got := ask[string](t, pool, `select string_agg(coalesce(timeout_seconds::text, 'none'), ' ' order by id) from sluice.jobs`); got != want {
		t.Errorf("the timeouts are %s, want %s", got, want)
	}
}
