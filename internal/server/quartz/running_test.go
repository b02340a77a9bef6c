package quartz_test

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice/internal/server/quartz"
	"github.com/sluice/sluice/internal/testing/pgtest"
)

func TestIdleQuartzThatIsNotClusteredIsFoundByItsReads(t *testing.T) {
	pool := filled(t)
	w := quartz.Watch{Source: pool, Prefix: "QRTZ_"}
	needs := func(want bool, when string) {
		t.Helper()
		if needed, err := w.IsNeeded(t.Context()); err != nil || needed != want {
			t.Errorf("%s, whether a watch is needed is %t (%v)", when, needed, err)
		}
	}
	needs(false, "with no Java connected")

	config := pool.Config().ConnConfig
	config.RuntimeParams["application_name"] = "PostgreSQL JDBC Driver"
	java, err := pgx.ConnectConfig(t.Context(), config)
	must(t, err)
	defer java.Close(t.Context())
	needs(true, "with Java connected")
	must(t, w.For(t.Context(), time.Millisecond))

	verdict := make(chan error, 1)
	go func() { verdict <- w.For(t.Context(), quartz.Silence) }()
	pgtest.Eventually(t, "the watch to see a read", func() bool {
		_, err := java.Exec(t.Context(), `select from qrtz_triggers`)
		must(t, err)
		return len(verdict) > 0
	})
	if err := <-verdict; err == nil || !strings.Contains(err.Error(), "something keeps reading") {
		t.Errorf("the watch said %v", err)
	}

	run(t, pool, `insert into qrtz_job_details (sched_name) values ('other'); insert into qrtz_scheduler_state values ('other', 'one', 0, 7500)`)
	w.Scheduler = "main"
	needs(false, "with another scheduler in the tables")
	w.Scheduler = ""
	needs(true, "with one of two schedulers clustered")
	run(t, pool, `select sluice.register_quartz('main', 60000)`)
	must(t, w.AskMoved(t.Context(), pool))
	needs(false, "with one clustered, and the other on Sluice")
}
