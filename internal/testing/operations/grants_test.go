package operations_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/server/doctor"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule"
)

// estate is a database whose schema belongs to a role that is no superuser.
type estate struct{ admin, owner *db }

func newEstate(t *testing.T) estate {
	t.Helper()
	t.Parallel()
	e := estate{admin: connect(t, pgtest.Empty(t))}
	e.owner = e.role()
	e.admin.exec(`create schema sluice authorization ` + pgx.Identifier{e.owner.user()}.Sanitize())
	must(t, migrations.Up(t.Context(), e.owner.pool))
	return e
}

// role connects as a new role with the given profiles. Its name is unique on the server, and needs quoting.
func (e estate) role(profiles ...string) *db {
	t := e.admin.t
	t.Helper()
	name, password := `Sluice "test" `+rand.Text(), rand.Text()
	quoted := pgx.Identifier{name}.Sanitize()
	e.admin.exec(`create role ` + quoted + ` login password '` + password + `'`)
	t.Cleanup(func() {
		_, err := e.admin.pool.Exec(context.Background(), `drop owned by `+quoted+` cascade; drop role `+quoted)
		must(t, err)
	})
	for _, profile := range profiles {
		e.owner.exec(`call sluice.grant_profile($1, $2)`, profile, name)
	}
	return e.admin.edited(func(u *url.URL) { u.User = url.UserPassword(name, password) })
}

func (d *db) user() string { return d.pool.Config().ConnConfig.User }

// callable lists the functions and procedures that a role may call.
func (e estate) callable(role string) string {
	return query[string](e.admin, `select coalesce(string_agg(proname, ' ' order by proname), '') from pg_proc
		where pronamespace = 'sluice'::regnamespace and has_function_privilege($1::name, oid, 'execute')`, role)
}

// relations lists those on which a role has any of the given privileges.
func (e estate) relations(role, privileges string) string {
	return query[string](e.admin, `select coalesce(string_agg(relname, ' ' order by relname), '') from pg_class
		where relnamespace = 'sluice'::regnamespace and has_table_privilege($1::name, oid, $2::text)`, role, privileges)
}

const writing = "insert, update, delete, truncate, references, trigger"

func TestGoClientsWorkAsFarAsTheProfileGoes(t *testing.T) {
	e := newEstate(t)
	ctx, id := t.Context(), e.owner.add(jobs.Request{Capability: "work"})
	hourly := schedule.Schedule{Name: "hourly", Capability: "work", Every: time.Hour}
	valve := func(d *db) *flow.Client { return flow.NewClient(d.pool) }
	timer := func(d *db) *schedule.Client { return schedule.NewClient(d.pool) }
	const readers, steerers = readers + " node", steerers + " node"
	calls := []struct {
		name, allowed string
		call          func(*db) error
	}{
		{"Check", "reporter " + readers, func(d *db) error { return migrations.Check(ctx, d.pool) }},
		{"Enqueue", "producer node", func(d *db) error {
			return errorOf(d.Enqueue(ctx, jobs.Request{Capability: "work", After: []int64{id}}))
		}},
		{"Report", "reporter producer node", func(d *db) error {
			if err := d.Report(ctx, "unknown", outcome.Success{}); !errors.Is(err, jobs.ErrUnknownToken) {
				return err
			}
			return nil
		}},
		{"Get", readers, func(d *db) error { return errorOf(d.Get(ctx, id)) }},
		{"Events", readers, func(d *db) error { return errorOf(d.Events(ctx, id)) }},
		{"List", readers, func(d *db) error { return errorOf(d.List(ctx, jobs.Filter{})) }},
		{"Cancel", steerers, func(d *db) error { return errorOf(d.Cancel(ctx, id)) }},
		{"Wait", readers, func(d *db) error { e.owner.exec(`select sluice.cancel($1)`, id); return errorOf(d.Wait(ctx, id)) }},
		{"Replay", steerers, func(d *db) error { return errorOf(d.Replay(ctx, id)) }},
		{"RunNow", steerers, func(d *db) error { return errorOf(d.RunNow(ctx, id)) }},
		{"CancelAll", steerers, func(d *db) error {
			return errorOf(d.CancelAll(ctx, jobs.Selection{Filter: jobs.Filter{Capability: "work"}}))
		}},
		{"ReplayAll", steerers, func(d *db) error {
			e.owner.exec(`select sluice.cancel($1)`, id)
			return errorOf(d.ReplayAll(ctx, jobs.Selection{Filter: jobs.Filter{State: jobs.Cancelled}}))
		}},
		{"CancelGroup", steerers, func(d *db) error { return errorOf(d.CancelGroup(ctx, "case", "")) }},
		{"flow.Progress", readers, func(d *db) error { return errorOf(valve(d).Progress(ctx, "case", "")) }},
		{"flow.Pause", "operator node", func(d *db) error { return errorOf(valve(d).Pause(ctx, "work")) }},
		{"flow.Resume", "operator node", func(d *db) error { return errorOf(valve(d).Resume(ctx, "work")) }},
		{"schedule.Put", "producer node", func(d *db) error { return timer(d).Put(ctx, hourly) }},
		{"schedule.Get", readers, func(d *db) error { return errorOf(timer(d).Get(ctx, "", "hourly")) }},
		{"schedule.List", readers, func(d *db) error { return errorOf(timer(d).List(ctx, schedule.Filter{})) }},
		{"schedule.Exists", readers, func(d *db) error { return errorOf(timer(d).Exists(ctx, "", "hourly")) }},
		{"schedule.Pause", steerers, func(d *db) error { return timer(d).Pause(ctx, "", "hourly") }},
		{"schedule.Resume", steerers, func(d *db) error { return timer(d).Resume(ctx, "", "hourly") }},
		{"schedule.Fire", steerers, func(d *db) error { return errorOf(timer(d).Fire(ctx, "", "hourly")) }},
		{"schedule.Delete", steerers, func(d *db) error { return timer(d).Delete(ctx, "", "hourly") }},
	}
	for _, profile := range []string{"reporter", "producer", "reader", "operator", "node"} {
		role := e.role(profile)
		must(t, timer(e.owner).Put(ctx, hourly))
		for _, c := range calls {
			err := c.call(role)
			if allowed := slices.Contains(strings.Fields(c.allowed), profile); allowed && err != nil || !allowed && sqlstate.Of(err) != pgerrcode.InsufficientPrivilege {
				t.Errorf("%s as %s: got %v, and allowed is %v", c.name, profile, err, allowed)
			}
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestEverythingWorksWithEachPartyInItsOwnProfile(t *testing.T) {
	e := newEstate(t)
	tour{owner: e.owner, node: e.role("node"), producer: e.role("producer"), reporter: e.role("reporter"), operator: e.role("operator")}.take()
}

func TestDoctorNeedsTheOperatorsProfileAndSaysSo(t *testing.T) {
	e := newEstate(t)
	for profile, refused := range map[string]bool{"operator": false, "node": false, "reader": true} {
		report, err := json.Marshal(doctor.Doctor{Pool: e.role(profile).pool, Patience: time.Hour}.Examine(t.Context()))
		must(t, err)
		if text := string(report); strings.Contains(text, "could not be checked") != refused || strings.Contains(text, "grant_profile('operator'") != refused {
			t.Errorf("as %s: %s", profile, text)
		}
	}
}

func TestNodeReadsEverythingAndCannotChangeTheSchemaOrItsLimits(t *testing.T) {
	e := newEstate(t)
	node := e.role("node")
	want(t, "reads", e.relations(node.user(), "select"), query[string](e.admin,
		`select string_agg(relname, ' ' order by relname) from pg_class where relnamespace = 'sluice'::regnamespace and relkind in ('r', 'v')`))
	want(t, "truncates or adds triggers to", e.relations(node.user(), "truncate, references, trigger"), "")
	for _, sql := range []string{
		`create table sluice.mine ()`,
		`alter table sluice.job add mine text`,
		`drop view sluice.unserved`,
		`create index on sluice.job (tenant)`,
		`alter function sluice.enqueue security invoker`,
		`delete from sluice.goose_db_version`,
		`delete from sluice.river_migration`,
		`update sluice.setting set max_input_bytes = 1`,
		`update sluice.setting set oldest_build = 0`,
		`call sluice.grant_profile('node', current_user)`,
		`call sluice.revoke_profiles(current_user)`,
	} {
		want(t, sql, sqlstate.Of(node.try(sql)), pgerrcode.InsufficientPrivilege)
	}
	err := migrations.Down(t.Context(), node.pool, migrations.DownOptions{DestroyJobs: true})
	want(t, "undoing a version", sqlstate.Of(err), pgerrcode.InsufficientPrivilege)
}

func TestGrantProfileExplainsItsRefusals(t *testing.T) {
	e := newEstate(t)
	role := e.role()
	const grant = `call sluice.grant_profile($1, $2)`
	wantError(t, e.owner.try(grant, "admin", role.user()), "use producer, reporter, reader, operator, quartz or node")
	wantError(t, e.owner.try(grant, nil, role.user()), "profile is NULL")
	wantError(t, e.owner.try(grant, "reader", "public"), "role 'public' does not exist")
	wantError(t, e.owner.try(grant, "node", e.owner.user()), "needs no profile")
	deputy := e.role("node")
	e.owner.exec(`grant execute on procedure sluice.grant_profile to ` + pgx.Identifier{deputy.user()}.Sanitize())
	wantError(t, deputy.try(grant, "reader", role.user()), "only the owner")
	want(t, "granted by a refusal", e.callable(role.user())+e.relations(role.user(), "select"), "")
}

func TestRevokedRoleHoldsNothingAndCanBeDropped(t *testing.T) {
	e := newEstate(t)
	role := e.role("node", "operator", "producer")
	e.owner.exec(`call sluice.revoke_profiles($1)`, role.user())
	want(t, "objects that name the role", query[int](e.admin,
		`select count(*) from pg_shdepend d join pg_roles r on r.oid = d.refobjid where r.rolname = $1`, role.user()), 0)
	want(t, "reading", sqlstate.Of(role.try(`select from sluice.jobs`)), pgerrcode.InsufficientPrivilege)
}

func TestPublicHoldsNothing(t *testing.T) {
	e := newEstate(t)
	want(t, "functions", e.callable("public"), "")
	want(t, "relations", e.relations("public", "select, "+writing), "")
	want(t, "the schema", query[bool](e.admin, `select has_schema_privilege('public', 'sluice', 'usage, create')`), false)
}

func TestGrantingClosesWhatARestoreWithoutPrivilegesOpened(t *testing.T) {
	e := newEstate(t)
	e.owner.exec(`grant execute on all routines in schema sluice to public`)
	want(t, "a reader calls", e.callable(e.role("reader").user()), "job_token schedule_exists schema_version watch")
}

func TestEverySecurityDefinerFunctionFixesItsSearchPath(t *testing.T) {
	d := newDB(t)
	const definers = `select coalesce(string_agg(proname, ' '), '') from pg_proc where pronamespace = 'sluice'::regnamespace and prosecdef
		and coalesce('search_path=pg_catalog, pg_temp' = any(proconfig), false) = $1`
	want(t, "without a fixed path", query[string](d, definers, false), "")
	want(t, "enqueue is among the rest", slices.Contains(strings.Fields(query[string](d, definers, true)), "enqueue"), true)
}

func TestTokensAndSecretsAreInNothingThatAProfileReads(t *testing.T) {
	e := newEstate(t)
	backend, awaited := newOutside()
	e.owner.start(sluice.Config{Workers: []routing.Worker{awaited}, Backends: []routing.Backend{backend}})
	var secrets []string
	for _, ending := range []jobs.State{jobs.Awaiting, jobs.Succeeded, jobs.Faulted} {
		id := e.owner.add(jobs.Request{Capability: "outside", GroupKey: "case"})
		token := receive(t, backend.tasks).CallbackToken
		e.owner.reach(id, jobs.Awaiting)
		if report := map[jobs.State]string{jobs.Succeeded: "success", jobs.Faulted: "failed"}[ending]; report != "" {
			e.owner.exec(`select sluice.report($1, $2), sluice.report($1, 'declined')`, token, report)
		}
		e.owner.reach(id, ending)
		secret := query[string](e.owner, `select secret::text from sluice.any_job where id = $1`, id)
		secrets = append(secrets, token[strings.LastIndex(token, ".")+1:], secret, strings.ReplaceAll(secret, "-", ""))
	}

	role := e.role("reporter", "producer", "reader", "operator")
	var seen strings.Builder
	for relation := range strings.FieldsSeq(e.relations(role.user(), "select")) {
		seen.WriteString(query[string](role, `select coalesce(string_agg(r::text, ''), '') from sluice.`+relation+` r`))
	}
	want(t, "the stale reports were read", strings.Count(seen.String(), "stale"), 2)
	for _, secret := range secrets {
		want(t, "a secret shows", strings.Contains(seen.String(), secret), false)
	}
}
