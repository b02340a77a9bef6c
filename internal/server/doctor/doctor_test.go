package doctor_test

import (
	"cmp"
	"context"
	"encoding/json"
	"log/slog"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/doctor"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// patient is a database and a doctor with an hour's patience.
type patient struct {
	doctor.Doctor
	t *testing.T
}

func admit(t *testing.T, address string) *patient {
	t.Helper()
	// As on the command's connections. Compiling the checks would take longer than all else.
	address = edit(t, address, func(u *url.URL) { u.RawQuery += "&jit=off" })
	return &patient{doctor.Doctor{Pool: pgtest.Connect(t, address), Patience: time.Hour}, t}
}

func newPatient(t *testing.T) *patient {
	t.Helper()
	t.Parallel()
	return admit(t, pgtest.URL(t))
}

// findings returns a check's findings, a line each.
func (p *patient) findings(check string) []string {
	p.t.Helper()
	for _, c := range p.Examine(p.t.Context()).Checks {
		if c.Name != check {
			continue
		}
		var lines []string
		for _, f := range c.Findings {
			lines = append(lines, map[bool]string{true: "urgent: ", false: "note: "}[f.Urgent]+f.Problem+" => "+f.Cure)
		}
		return lines
	}
	p.t.Fatalf("the check %q was not made", check)
	return nil
}

// finds waits until a check has one finding for each pattern, in which * stands for any text.
func (p *patient) finds(check string, patterns ...string) {
	p.t.Helper()
	var lines []string
	defer func() {
		if p.t.Failed() {
			p.t.Logf("%s found:\n%s", check, strings.Join(lines, "\n"))
		}
	}()
	pgtest.Eventually(p.t, check+" to find "+strings.Join(patterns, " and "), func() bool {
		lines = p.findings(check)
		matched := len(lines) == len(patterns)
		for i := 0; matched && i < len(lines); i++ {
			rest := lines[i]
			for part := range strings.SplitSeq(patterns[i], "*") {
				if _, rest, matched = strings.Cut(rest, part); !matched {
					break
				}
			}
		}
		return matched
	})
}

func (p *patient) exec(sql string) {
	p.t.Helper()
	_, err := p.Pool.Exec(p.t.Context(), sql)
	must(p.t, err)
}

// passTransactions lets n transactions go by.
func (p *patient) passTransactions(n int) {
	p.t.Helper()
	p.exec(`do $$ begin for i in 1..` + strconv.Itoa(n) + ` loop perform pg_current_xact_id(); commit; end loop; end $$`)
}

// spendTickets leaves 60,000 dead rows in the table of tickets.
func (p *patient) spendTickets() {
	p.t.Helper()
	p.exec(`insert into sluice.river_job (kind, args, max_attempts) select 'ticket', '{}', 1 from generate_series(1, 60000);
		delete from sluice.river_job; select pg_stat_force_next_flush()`)
}

// hold begins a transaction with a snapshot, and returns it with its session's id.
func hold(t *testing.T, pool *pgxpool.Pool, sql string) (pgx.Tx, string) {
	t.Helper()
	tx, err := pool.BeginTx(t.Context(), pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	must(t, err)
	t.Cleanup(func() { _ = tx.Rollback(context.Background()) })
	_, err = tx.Exec(t.Context(), sql)
	must(t, err)
	return tx, strconv.Itoa(int(tx.Conn().PgConn().PID()))
}

func (p *patient) start(config sluice.Config) (stop func()) {
	p.t.Helper()
	config.Logger, config.Lease = slog.New(slog.DiscardHandler), time.Minute
	config.MaxConnections = cmp.Or(config.MaxConnections, pgtest.NodeConnections)
	node, err := sluice.New(p.Pool, config)
	must(p.t, err)
	return pgtest.Run(p.t, node)
}

func workers(timeout time.Duration, concurrency int) []routing.Worker {
	return []routing.Worker{{
		Name: "reader", Capabilities: []string{"read"}, Timeout: timeout, Concurrency: concurrency,
		Function: local.Func(func(context.Context, json.RawMessage) (outcome.Outcome, error) { return outcome.Success{}, nil }),
	}}
}

func edit(t *testing.T, address string, change func(*url.URL)) string {
	t.Helper()
	u, err := url.Parse(address)
	must(t, err)
	change(u)
	return u.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSoundClusterHasNoFindings(t *testing.T) {
	t.Parallel()
	p := admit(t, pgtest.NewServer(t, nil).URL())
	declared := []sluice.Capability{
		{Name: "read", Policy: outcome.Policy{MaxRerouteAttempts: 2}, Limit: &flow.Limit{Concurrency: 3, Fair: true, Rate: flow.Rate{Starts: 9, Per: 36 * time.Hour}}},
		{Name: "write", Limit: &flow.Limit{}},
	}
	p.start(sluice.Config{Name: "a", Workers: workers(time.Minute, 1), Capabilities: declared})
	p.start(sluice.Config{Name: "b", Workers: workers(time.Minute, 50)})
	p.exec(`select sluice.enqueue('read'), sluice.enqueue('later', run_at => now() + '1 day'), sluice.schedule('hourly', 'read', every => '1 hour')`)

	// On a machine that stalls, a check may for a moment have something to say.
	pgtest.Eventually(t, "a report with no findings", func() bool {
		report := p.Examine(t.Context())
		sound := !report.Urgent && len(report.Checks) == 13
		for _, check := range report.Checks {
			sound = sound && len(check.Findings) == 0
		}
		if !sound {
			t.Logf("got %+v", report)
		}
		return sound
	})
}

func TestMissingSchemaEndsTheExamination(t *testing.T) {
	t.Parallel()
	p := admit(t, pgtest.Empty(t))
	p.finds("schema", "urgent: database is at schema 0*=> run `migrate up`")
	if report := p.Examine(t.Context()); !report.Urgent || len(report.Checks) != 1 {
		t.Errorf("got %+v", report)
	}
}

func TestNewerSchemaIsUrgentOnlyOnceItLeavesThisBuildBehind(t *testing.T) {
	p := newPatient(t)
	p.exec(`insert into sluice.goose_db_version (version_id, is_applied) values (90000, true)`)
	p.finds("schema", "note: database is at schema 90000*=> deploy the build")
	p.exec(`update sluice.setting set oldest_build = 90000`)
	p.finds("schema", "urgent: database is at schema 90000*=> deploy the build")
}

func TestDeadNodeIsUrgentWhenNoneIsLeftToRecoverIt(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.register('gone', '1 millisecond', '[]', '[]', true, null, '{}', '[]')`)
	p.finds("nodes", `urgent: node "gone" is dead*no node is live => start a node`)
	p.exec(`select sluice.register('here', '1 hour', '[]', '[]', true, null, '{}', '[]')`)
	p.finds("nodes", `note: node "gone" is dead`)
	p.start(sluice.Config{Name: "fresh"})
	p.finds("nodes")
}

func TestUnservedWorkIsUrgentUnlessItsWorkerHasJustLeft(t *testing.T) {
	p := newPatient(t)
	p.start(sluice.Config{Workers: workers(time.Minute, 1)})()
	p.exec(`select sluice.enqueue('read'), sluice.enqueue('read'), sluice.enqueue('raed', tenant => 'acme')`)
	const typo = `urgent: no live node accepts "raed" for tenant "acme": 1 job due*=> start a node*cancel the jobs`
	p.finds("unserved", typo, `note: no live node accepts "read"*2 jobs due*["reader"]*retire`)
	p.Patience = 0
	p.finds("unserved", `urgent: no live node accepts "read"`, typo)
	p.start(sluice.Config{Workers: workers(time.Minute, 1)})
	p.finds("unserved", typo)
}

func TestManyFindingsAreCutShort(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.enqueue('read', tenant => n::text) from generate_series(1, 50) n`)
	if lines := p.findings("unserved"); len(lines) != 21 || !strings.HasPrefix(lines[20], "urgent: there are 30 more") {
		t.Errorf("got %q", lines)
	}
}

func TestDisagreeingNodesAreNamedWithWhatIsInForce(t *testing.T) {
	p := newPatient(t)
	declare := func(starts, reroutes int) []sluice.Capability {
		return []sluice.Capability{{
			Name: "read", Policy: outcome.Policy{MaxRerouteAttempts: reroutes}, Limit: &flow.Limit{Rate: flow.Rate{Starts: starts, Per: time.Second}},
		}}
	}
	p.start(sluice.Config{Name: "old", Workers: workers(time.Minute, 1), Capabilities: declare(5, 2)})
	stop := p.start(sluice.Config{Name: "canary", Workers: workers(1500*time.Millisecond, 1), Capabilities: declare(7, 4)})
	p.finds("configuration",
		`note: *the limit of capability "read": {"rate": 7, "rate_period": "1s"} on ["canary"]; {"rate": 5*on ["old"] (in force) =>`,
		`note: *the policy of capability "read": *"max_reroute_attempts": 4} on ["canary"] (in force); *2} on ["old"] =>`,
		`note: *the timeout of worker "reader": 1.5s on ["canary"]; 60s on ["old"] =>`)

	stop()
	p.exec(`select sluice.end_declarations()`)
	p.finds("configuration")
}

func TestNodesThatDisagreeOnRoutingAreNamed(t *testing.T) {
	p := newPatient(t)
	heavy := workers(time.Minute, 1)
	heavy[0].Weight, heavy[0].Limit.Concurrency = 3, 7
	p.start(sluice.Config{Name: "new", Workers: heavy, Capabilities: []sluice.Capability{{Name: "read", Strategy: routing.Weighted}}})
	p.start(sluice.Config{Name: "old", Workers: workers(time.Minute, 1), Capabilities: []sluice.Capability{{Name: "read", Overflow: true}}})
	p.finds("configuration", `the overflow of capability "read": false on ["new"]; true on ["old"] (in force)`,
		`the strategy of capability "read": "weighted" on ["new"]; "priority" on ["old"] (in force)`,
		`the limit of worker "reader": {"concurrency": 7} on ["new"]; {} on ["old"]`, `the weight of worker "reader": 3 on ["new"]; 1 on ["old"]`)
}

func TestLimitOfANodeThatLeftIsNamedWithACureThatWorks(t *testing.T) {
	p := newPatient(t)
	p.start(sluice.Config{Name: "it's gone", Capabilities: []sluice.Capability{{Name: "read", Limit: &flow.Limit{Concurrency: 1}}}})()
	p.start(sluice.Config{Name: "new", Workers: workers(time.Minute, 1)})
	const cure = `select sluice.retire_node('it''s gone')`
	p.finds("configuration", `limit*{} on ["new"]; {"concurrency": 1} from ["it's gone"], which left (in force) =>*`+cure)
	p.exec(cure + `, sluice.end_declarations()`)
	p.finds("configuration")
}

func TestNodesThatDisagreeOnRetentionAreNamed(t *testing.T) {
	p := newPatient(t)
	p.start(sluice.Config{Name: "books", Retention: sluice.Retention{Succeeded: 8760 * time.Hour, Faulted: 720 * time.Hour}})
	p.start(sluice.Config{Name: "hasty", Retention: sluice.Retention{Succeeded: 20 * time.Second, Cancelled: time.Hour}})
	p.finds("configuration",
		`note: *the retention of cancelled jobs: 168h on ["books"] (in force); 1h on ["hasty"] =>`,
		`note: *the retention of succeeded jobs: 8760h on ["books"] (in force); 20s on ["hasty"] =>*the longest holds`)
}

func TestNotificationsAreSentToWhereNodesListen(t *testing.T) {
	p := newPatient(t)
	p.Pooler = true
	p.finds("notifications", "note: notifications do not pass through a pooler*database.listen_url")
	p.ListenURL = p.Pool.Config().ConnString()
	p.finds("notifications")
	p.ListenURL = pgtest.Empty(t)
	p.finds("notifications", "note: notifications do not arrive at database.listen_url*never came*the same database")

	p.ListenURL = "postgres://sluice:hunter2@[nowhere"
	if lines := p.findings("notifications"); len(lines) != 1 || !strings.HasPrefix(lines[0], "urgent: ") || strings.Contains(lines[0], "hunter2") {
		t.Errorf("got %q", lines)
	}
}

func TestNotificationsThatAreSwitchedOffAreNamed(t *testing.T) {
	p := newPatient(t)
	p.exec(`alter database ` + p.Pool.Config().ConnConfig.Database + ` set sluice.notify = 'OFF'`)
	p.Pool.Reset()
	p.finds("notifications", "note: sluice.notify is off*ALTER DATABASE")
}

func TestInvalidSchedulesAreUrgent(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.schedule('a', 'read', cron => '61 * * * *'), sluice.schedule('b', 'read', every => '1 hour', condition => 'unheard-of')`)
	p.start(sluice.Config{})
	p.finds("schedules", `urgent: schedule "a"*invalid*61*=> correct it`, `urgent: schedule "b"*unheard-of`)
}

func TestDueSchedulesWithoutANodeAreUrgentAfterAWhile(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.schedule('a', 'read', at => now() - interval '1 second')`)
	p.finds("schedules", "note: no node is live to fire schedules: 1 schedule due")
	p.exec(`select sluice.schedule('b', 'read', at => now() - interval '2 hours')`)
	p.finds("schedules", "urgent: no node is live to fire schedules: 2 schedules due, the oldest for 2h")
}

func TestPausedCapabilityIsNamedWithACureThatWorks(t *testing.T) {
	p := newPatient(t)
	p.exec(`select sluice.pause('it''s'), sluice.enqueue('it''s')`)
	p.finds("paused", `note: capability "it's" has been paused*1 job unfinished`)
	p.exec(strings.Split(p.findings("paused")[0], "`")[1])
	p.finds("paused")
}

// Old transactions count across a server, so these cases share one that is theirs alone.
func TestOldSnapshotIsNamed(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t, map[string]string{
		"max_prepared_transactions": "1", "autovacuum_naptime": "1h",
		"hot_standby_feedback": "on", "primary_slot_name": "replica", "wal_receiver_status_interval": "1s",
	})
	admit(t, server.URL()).exec(`create database other`)

	t.Run("a session, urgently once dead tickets pile up", func(t *testing.T) {
		p := admit(t, server.URL())
		tx, pid := hold(t, p.Pool, `select from sluice.jobs`)
		p.finds("snapshots")
		p.Patience = 0
		p.finds("snapshots", "note: session "+pid+"*idle in transaction*pg_terminate_backend("+pid+")")
		p.spendTickets()
		p.finds("snapshots", "urgent: session "+pid+"*(60000 now)")
		must(t, tx.Rollback(t.Context()))
		p.finds("snapshots")
		p.exec(`vacuum sluice.river_job`)
	})
	t.Run("a session of another database, only once it has written", func(t *testing.T) {
		p := admit(t, server.URL())
		p.Patience = 0
		tx, pid := hold(t, pgtest.Connect(t, edit(t, server.URL(), func(u *url.URL) { u.Path = "/other" })), `select`)
		p.finds("snapshots")
		_, err := tx.Exec(t.Context(), `create table written ()`)
		must(t, err)
		p.finds("snapshots", "session "+pid+`*database "other"`)
	})
	t.Run("a session whose time the role may not see", func(t *testing.T) {
		p := admit(t, server.URL())
		p.exec(`create role watcher login password 'watcher'; call sluice.grant_profile('operator', 'watcher')`)
		watcher := admit(t, edit(t, server.URL(), func(u *url.URL) { u.User = url.UserPassword("watcher", "watcher") }))
		_, pid := hold(t, p.Pool, `select pg_current_xact_id()`)
		watcher.finds("snapshots")
		p.passTransactions(10_000)
		hold(t, p.Pool, `select`) // This later snapshot is not to blame.
		watcher.finds("snapshots", "note: session "+pid+"*for 100*transactions")
	})
	t.Run("a prepared transaction", func(t *testing.T) {
		p := admit(t, server.URL())
		p.Patience = 0
		p.exec(`begin; select pg_current_xact_id(); prepare transaction 'left behind'`)
		p.finds("snapshots", "prepared transaction 'left behind'*`rollback prepared 'left behind'`")
		p.exec(`rollback prepared 'left behind'`)
		p.finds("snapshots")
	})
	t.Run("the slot of a standby that is gone", func(t *testing.T) {
		p := admit(t, server.URL())
		p.exec(`select pg_create_physical_replication_slot('replica')`)
		standby := server.Standby()
		pgtest.Eventually(t, "the standby's feedback", func() bool {
			var fed bool
			must(t, p.Pool.QueryRow(t.Context(), `select xmin is not null from pg_replication_slots`).Scan(&fed))
			return fed
		})
		p.finds("snapshots")
		standby.Crash()
		p.finds("snapshots", "replication slot 'replica' (unused)*pg_drop_replication_slot('replica')")
	})
}

func TestBloatIsUrgentOnlyWhereAutovacuumIsOff(t *testing.T) {
	t.Parallel()
	p := admit(t, pgtest.NewServer(t, map[string]string{"autovacuum_naptime": "1h"}).URL())
	p.exec(`alter table sluice.river_job set (autovacuum_enabled = off)`)
	p.finds("bloat", "note: table sluice.river_job*its autovacuum is off")
	p.spendTickets()
	p.finds("bloat", "urgent: table sluice.river_job has 60000 dead rows*reset (autovacuum_enabled)")
	p.exec(`alter table sluice.river_job reset (autovacuum_enabled)`)
	p.finds("bloat", "note: table sluice.river_job has 60000 dead rows*`vacuum sluice.river_job`")
	p.exec(`vacuum sluice.river_job`)
	p.finds("bloat")

	p.exec(`alter system set autovacuum = off`)
	p.exec(`select pg_reload_conf()`)
	p.finds("bloat", "urgent: autovacuum is off on this server")
}

func TestWorkerThatHasTriedAJobIsNotWaitedFor(t *testing.T) {
	p := newPatient(t)
	both := append(workers(time.Minute, 1), workers(time.Minute, 1)...)
	both[1].Name = "spare"
	p.start(sluice.Config{Workers: both})()
	p.exec(`select sluice.enqueue('read'); update sluice.job set tried = '{reader}'`)
	p.finds("unserved", `note: no live node accepts "read"*one of the workers ["spare"]`)
}
