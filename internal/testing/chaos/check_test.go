//go:build unix

package chaos

import (
	"context"
	_ "embed"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

var (
	//go:embed testdata/witness.sql
	witnessSQL string
	//go:embed testdata/violations.sql
	violationsSQL string
	//go:embed testdata/sound.sql
	soundSQL string
)

// prepare makes the tables that the checker reads beside Sluice's.
func prepare(t *testing.T, pool *pgxpool.Pool, limits map[string]flow.Limit, workerLimits map[string]routing.Limit) {
	t.Helper()
	_, err := pool.Exec(t.Context(), witnessSQL)
	must(t, err)
	for name, l := range limits {
		_, err := pool.Exec(t.Context(), `insert into bound values ($1, $2, $3, $4, $5)`, name, l.Concurrency, l.PerTenant, l.Rate.Starts, l.Rate.Per)
		must(t, err)
	}
	for name, l := range workerLimits {
		_, err := pool.Exec(t.Context(), `insert into worker_bound values ($1, $2, $3, $4)`, name, l.Concurrency, l.Rate.Starts, l.Rate.Per)
		must(t, err)
	}
	for _, cells := range legalCombinations(t) {
		_, err := pool.Exec(t.Context(), `
			insert into combination select * from unnest($1::text[]) state, unnest($2::text[]) step, unnest($3::text[]) hold, unnest($4::text[]) slot`,
			cells[0], cells[1], cells[2], cells[3])
		must(t, err)
	}
}

// legalCombinations reads the manual's table: for each line, the words under state, step, hold and slot.
func legalCombinations(t *testing.T) (lines [][4][]string) {
	t.Helper()
	page, err := os.ReadFile("../../../docs/architecture.md")
	must(t, err)
	_, section, _ := strings.Cut(string(page), "## Legal combinations")
	section, _, _ = strings.Cut(section, "\n## ")
	word := regexp.MustCompile(`\w+`)
	for line := range strings.Lines(section) {
		if strings.HasPrefix(line, "| `") {
			var cells [4][]string
			for i, cell := range strings.Split(line, "|")[1:5] {
				cells[i] = word.FindAllString(cell, -1)
			}
			lines = append(lines, cells)
		}
	}
	if len(lines) == 0 {
		t.Fatal(`docs/architecture.md has no table under "## Legal combinations"`)
	}
	return lines
}

type database interface {
	Begin(context.Context) (pgx.Tx, error)
}

// violations returns the jobs that break each rule.
func violations(t *testing.T, db database) map[string][]int64 {
	t.Helper()
	broken := map[string][]int64{}
	must(t, pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
		// A planted row is never committed, so its triggers are fired here. The rules join whole histories, whose sizes the planner cannot guess.
		_, err := tx.Exec(t.Context(), `set constraints all immediate; set local enable_nestloop = off; set local jit = off; set local work_mem = '64MB'`)
		must(t, err)
		var rule string
		var job int64
		rows, _ := tx.Query(t.Context(), violationsSQL)
		_, err = pgx.ForEachRow(rows, []any{&rule, &job}, func() error {
			broken[rule] = append(broken[rule], job)
			return nil
		})
		return err
	}))
	return broken
}

func describe(t *testing.T, pool *pgxpool.Pool, ids []int64) string {
	t.Helper()
	return pgtest.Value[string](t, pool, `
		select coalesce(string_agg(format(E'job %s of %s, %s (%s), input %s, output %s\n%s', j.id, j.capability, j.state, j.reason, j.input, j.output,
			(select string_agg(concat_ws(' ', E'\t', e.id, e.at::time, e.type, e.attempt, e.worker, e.node, left(e.reason, 80)), E'\n' order by e.id)
			 from sluice.events e where e.job_id = j.id)), E'\n'), 'none that exists')
		from sluice.jobs j where j.id = any($1)`, ids)
}

func TestCheckerCatchesEachPlantedViolation(t *testing.T) {
	pool := pgtest.Pool(t)
	prepare(t, pool, map[string]flow.Limit{"work": {Concurrency: 2, PerTenant: 1, Rate: flow.Rate{Starts: 2, Per: 2 * time.Second}}},
		map[string]routing.Limit{"w": {Concurrency: 1, Rate: routing.Rate{Starts: 2, Per: 2 * time.Second}}})
	_, err := pool.Exec(t.Context(), soundSQL)
	must(t, err)
	if broken := violations(t, pool); len(broken) > 0 {
		t.Fatalf("a sound run breaks rules: %v", broken)
	}

	// secondStartsEarly moves the start of job 2 to before the end of job 1.
	const secondStartsEarly = `update sluice.event set id = 105 where job_id = 2 and type = 'started'`
	// firstMeetsAnOutage has job 1 find its worker down, in place of being interrupted.
	const firstMeetsAnOutage = `delete from sluice.event where type = 'recovered';
		update sluice.event set type = 'errored', reason = 'outage' where type = 'interrupted'; `
	const firstIsAssigned = `update sluice.job set state = 'queued', step = 'run', ticket = 1, terms = 1, finished_at = null where id = 1; `
	const firstIsResumed = `update sluice.job set capability = 'resumed' where id = 1; `
	const secondIsSpawned = `insert into sluice.child (parent, child, journal, place, step) values (1, 2, 0, 0, 'parts'); `
	plants := map[string]string{
		"a committed job is missing":                     `insert into promise values (99, 'enqueued')`,
		"a job exists that was never committed":          `delete from promise where job_id = 1`,
		"a job is not final exactly once":                `insert into sluice.event (job_id, id, type) values (1, 999, 'succeeded')`,
		"a job stayed held or kept its place":            `update sluice.job set slot = 'taken' where id = 1`,
		"a ticket is left":                               `select sluice.add_tickets(array[(1, 'common', 1, now(), '{}')::sluice.ticket])`,
		"a job ended otherwise than its input asks":      `update sluice.job set output = output || '{"attempt": 1}' where id = 1`,
		"a cancel or report was taken and then lost":     `insert into promise values (1, 'cancelled')`,
		"an event may not follow the one before":         `delete from sluice.event where type = 'recovered'`,
		"an event is not of the latest attempt":          `update sluice.event set attempt = 1 where job_id = 1 and type = 'succeeded'`,
		"attempts does not count the starts":             `update sluice.job set attempts = 3 where id = 1`,
		"an outcome was retried":                         `update sluice.event set type = 'expired' where type = 'interrupted'`,
		"an interrupted job changed worker":              `update sluice.event set worker = 'other' where job_id = 1 and attempt = 2`,
		"a backend saw what was not its own":             `insert into call values ('recover', 'other', 1, 1, 'w', 'key', '1')`,
		"an interruption was answered without its owner": `delete from call where method = 'recover'`,
		"one attempt was executed twice":                 `insert into call select * from call where job_id = 2`,
		"an idempotency key changed":                     `update call set key = 'another' where attempt = 2`,
		"a slot has no job, or two":                      `update sluice.job set run_at = run_at + interval '1 second' where id = 3`,
		"concurrency was exceeded":                       `update bound set concurrency = 1; ` + secondStartsEarly,
		"per_tenant was exceeded":                        secondStartsEarly,
		"the rate was exceeded":                          `update bound set rate = 1`,
		"an order key overlapped or went out of order":   secondStartsEarly,
		"a child started early":                          secondStartsEarly,

		"a row was committed that is no legal combination": `update sluice.job set hold = 'limit' where id = 1`,
		"a pulled result was taken and then lost":          `insert into call values ('success', 'b', 1, 1, 'w', 'key', '1')`,
		"a job key changed, is missing or is shared":       `update call set job_key = 'another' where attempt = 2`,
		"the concurrency of a worker was exceeded":         secondStartsEarly,
		"the rate of a worker was exceeded":                `update worker_bound set rate = 1`,
		"a paused worker started a job":                    `insert into pause values ('w', now() - interval '1 second'); update sluice.job set attempts = 3 where id = 1`,
		"a started job left its worker against its policy": firstIsAssigned + `update sluice.job set terms = null where id = 1`,
		"a job faulted for an outage":                      firstMeetsAnOutage + `update sluice.job set state = 'faulted', reason = 'retries_exhausted: outage' where id = 1`,
		"a job paid for its first miss":                    firstMeetsAnOutage + `update sluice.job set errors = 1 where id = 1`,
		"a job started after its start_by":                 firstMeetsAnOutage + `update sluice.job set start_by = created_at + interval '0.5 seconds' where id = 1`,
		"a job faulted as late, and was not":               `update sluice.job set state = 'faulted', reason = 'start_by: late', start_by = created_at - interval '1 second' where id = 1`,

		"a finished step ran again":                        `insert into call values ('kept first', 'b', 1, 1, 'w', 'key', '1'), ('run first', 'b', 1, 2, 'w', 'key', '1')`,
		"a signal was lost":                                `insert into promise values (1, 'signalled')`,
		"a transactional write is missing, or there twice": firstIsResumed + `insert into ledger select 1, unnest('{0,1,2,3,3}'::integer[])`,
		"a completion left a stale event":                  firstIsResumed + `update sluice.event set attempt = 2 where type = 'stale'`,
		"a parent did not spawn once, or went on early":    firstIsResumed + `update sluice.job set group_key = 'of 1' where id > 1`,

		"the concurrency of a key was exceeded": secondStartsEarly,
		"the rate of a key was exceeded":        `update sluice.event set at = at - interval '0.9 seconds' where job_id = 2`,
		"a paused key started a job":            `update sluice.job set attempts = 3, input = '{"needs": [{"name": "n", "key": "k", "cost": 1}]}' where id = 1`,

		"a replay was taken and then lost":  `insert into promise values (1, 'replayed')`,
		"a job faulted for a passing error": firstIsResumed + `insert into sluice.event (job_id, id, type, reason) values (1, 104, 'faulted', 'retries_exhausted: 500')`,
		"a child was doubled":               `update sluice.job set group_key = 'of 9'`,
		"a cancel did not reach a child": secondIsSpawned + `update sluice.job set state = 'cancelled' where id = 1;
			update sluice.job set state = 'held', hold = 'parents', finished_at = null where id = 2`,
		"a replay did not bring a child back": secondIsSpawned + `update sluice.job set state = 'cancelled' where id = 2`,
	}
	for _, rule := range regexp.MustCompile(`(?m)^select '([^']+)'`).FindAllStringSubmatch(violationsSQL, -1) {
		tx, err := pool.Begin(t.Context())
		must(t, err)
		_, err = tx.Exec(t.Context(), plants[rule[1]])
		if err != nil || len(violations(t, tx)[rule[1]]) == 0 {
			t.Errorf("not caught: %s (%v)", rule[1], err)
		}
		must(t, tx.Rollback(t.Context()))
		defer delete(plants, rule[1])
	}
	t.Cleanup(func() {
		if len(plants) > 0 {
			t.Errorf("the checker has no rule for %v", plants)
		}
	})
}
