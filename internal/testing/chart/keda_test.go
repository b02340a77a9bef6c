package chart

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/server"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestKEDACountsTheJobsThatNeedAnInstance(t *testing.T) {
	var example struct {
		Spec struct {
			Triggers []struct{ Metadata struct{ Query string } }
		}
	}
	text, err := os.ReadFile("../../../examples/keda/resizer.yaml")
	check(t, err)
	check(t, yaml.Unmarshal(text, &example))

	pool := pgtest.Pool(t)
	node, err := sluice.New(pool, sluice.Config{})
	check(t, err)
	handler, err := server.New(node, server.Options{Open: true})
	check(t, err)
	pgtest.Run(t, node)
	web := httptest.NewServer(handler)
	defer web.Close()

	run := func(sql string) {
		t.Helper()
		_, err := pool.Exec(t.Context(), sql)
		check(t, err)
	}
	counts := func(want int, what string) {
		t.Helper()
		pgtest.Eventually(t, fmt.Sprintf("a count of %d for %s", want, what), func() bool {
			return pgtest.Value[int](t, pool, example.Spec.Triggers[0].Metadata.Query) == want
		})
	}
	run(`select sluice.enqueue('resize', '{}', run_at => now() + interval '1 hour'), sluice.enqueue('other', '{}')`)
	counts(0, "a future job and another capability's")
	run(`select sluice.enqueue('resize', '{}', order_key => 'a') from generate_series(1, 2)`)
	counts(1, "a due job, with one behind it")
	run(`select sluice.set_limit('gpu', concurrency => 1)`)
	run(`select sluice.enqueue('resize', '{}', limits => '[{"name": "gpu", "key": "a"}]') from generate_series(1, 3)`)
	counts(4, "limited jobs too, while there is no instance")

	claimed := 0
	pgtest.Eventually(t, "two attempts", func() bool {
		reply, err := http.Post(web.URL+"/v1/claims", "application/json",
			strings.NewReader(`{"worker": "resizer", "capabilities": ["resize"], "max": 10, "wait": "1s"}`))
		check(t, err)
		defer reply.Body.Close()
		var claim struct{ Attempts []json.RawMessage }
		check(t, json.NewDecoder(reply.Body).Decode(&claim))
		claimed += len(claim.Attempts)
		return claimed == 2
	})
	counts(2, "the running jobs, without those that the limit holds")
	run(`select sluice.cancel(id) from sluice.jobs where run_at is null or run_at <= now()`)
	counts(0, "jobs that have ended")
}
