package config_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/sluice/sluice/routing"
)

func TestWorkerMeansTheSameWithItsDefaultsWritten(t *testing.T) {
	worker := func(settings string) routing.Worker {
		c := mustLoad(t, `workers: [{name: a, capabilities: [work], http: {url: "http://localhost"}, `+settings+`}]`)
		return c.Workers[0].Routing().WithDefaults(nil)
	}
	plain := worker("")
	for _, written := range []string{
		"priority: 0, weight: 1, concurrency: 100, timeout: 60s", "limit: {concurrency: 0}", "outage: {wait: 6h}", "outage: {}, retry: {}",
		"retry: {max_attempts: 20, delay: 1s, backoff: exponential_jitter, max_delay: 1h}",
	} {
		if diff := cmp.Diff(plain, worker(written)); diff != "" {
			t.Errorf("%s:\n%s", written, diff)
		}
	}
}

func TestStatementThatCompletesItsJobMayHaveTheDefaultMapping(t *testing.T) {
	mustLoad(t, `workers: [{name: a, capabilities: [work], map_output: ., sql: {query: select 1, complete: true}}]`)
}
