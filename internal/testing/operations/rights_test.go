package operations_test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// Who has a right, beside a node, which has all but the owner's.
const (
	everyone  = "reporter reader producer operator quartz"
	bearers   = "reporter producer"
	readers   = "reader producer operator"
	watchers  = "reader operator"
	steerers  = "producer operator"
	producers = "producer"
	operators = "operator"
	jobStores = "quartz"
	ownerOnly = ""
)

// rights has every public function, procedure and view, and each private one that a profile holds.
// A routine has the arguments of a call that works, in which $1 is the token of job 1's attempt.
var rights = map[string]struct{ who, arguments string }{
	"schema_version": {everyone, `()`},

	"attempt":       {bearers, `($1)`},
	"complete":      {bearers, `($1)`},
	"emit":          {bearers, `($1, '1')`},
	"heartbeat":     {bearers, `($1, '{"done": 1}', '1')`},
	"join":          {bearers, `($1, 'parts')`},
	"log":           {bearers, `($1, 'line')`},
	"read_children": {bearers, `($1, 'parts')`},
	"record_cost":   {bearers, `($1, '{}')`},
	"record_step":   {bearers, `($1, 'step')`},
	"record_undo":   {bearers, `($1, 'step', '{"capability": "outside"}')`},
	"report":        {bearers, `($1, 'success')`},
	"sleep":         {bearers, `($1, 'nap', now())`},
	"spawn":         {bearers, `($1, 'more', '{"capability": "outside"}')`},
	"suspend_at":    {bearers, `($1, '{parts}')`},
	"take_report":   {bearers, `($1, 'success', null, null)`},
	"take_result":   {bearers, `($1, 'success')`},
	"wait_for":      {bearers, `($1, 'go')`},
	"wait_for_any":  {bearers, `($1, '{go}')`},

	"define_schedule": {producers, `('daily', 'work', every => '1 day')`},
	"enqueue":         {producers, `('work')`},
	"schedule":        {producers, `('daily', 'work', every => '1 day')`},
	"submit":          {producers, `('{"capability": "work"}')`},

	"act_for":         {steerers, `('Ada')`},
	"backfill":        {steerers, `('hourly', '-infinity', 'infinity')`},
	"dismiss_slots":   {steerers, `('hourly', '-infinity', 'infinity')`},
	"cancel":          {steerers, `(1)`},
	"cancel_group":    {steerers, `('case')`},
	"fire_schedule":   {steerers, `('hourly')`},
	"pause_schedule":  {steerers, `('hourly')`},
	"plan_replay":     {steerers, `(1)`},
	"replay":          {steerers, `(1)`},
	"resume_schedule": {steerers, `('hourly')`},
	"run_now":         {steerers, `(1)`},
	"signal":          {steerers, `(1, 'go')`},
	"signal_by_key":   {steerers, `('work', 'k', 'go')`},
	"unschedule":      {steerers, `('hourly')`},

	"erase":         {operators, `('acme')`},
	"movable_jobs":  {operators, `()`},
	"pause":         {operators, `('work')`},
	"pause_limit":   {operators, `('api', 'acme', 'infinity')`},
	"pause_worker":  {operators, `('outside')`},
	"probe":         {operators, `('outside')`},
	"resume":        {operators, `('work')`},
	"resume_worker": {operators, `('outside')`},
	"retire":        {operators, `('gone')`},
	"retire_node":   {operators, `('gone')`},
	"set_limit":     {operators, `('api', concurrency => 1)`},

	"adopt_schedules":   {jobStores, `('app')`},
	"check_in_quartz":   {jobStores, `('app', 15000, '{}', '{}', true)`},
	"claim_quartz_name": {jobStores, `('app', 'qrtz_')`},
	"end_firings":       {jobStores, `('app', '{1}', '{1}', '{null}', '{}', '{null}', '{null}')`},
	"fire_triggers":     {jobStores, `('app', 'default', 1, 15000, 0, '{}', '{}', '{}', '{}', '{}', '{}')`},
	"lock_due_triggers": {jobStores, `('app', 0, 0, 1)`},
	"log_firings":       {jobStores, `('app', '{1}', '{1}', '{}', '{info}', '{line}', '{0}')`},
	"resume_firings":    {jobStores, `('app', 1, 15000, 1)`},

	"quartz_calendar": {who: jobStores}, "quartz_firing": {who: jobStores}, "quartz_job_detail": {who: jobStores},
	"quartz_paused_group": {who: jobStores}, "quartz_trigger": {who: jobStores}, "quartz_declaration": {who: jobStores},

	"grant_profile":   {ownerOnly, `('node', current_user)`},
	"revoke_profiles": {ownerOnly, `(current_user)`},

	"job_token":       {readers, `(1)`},
	"schedule_exists": {readers, `('hourly')`},
	"watch":           {readers, `('{1}')`},

	"children": {who: readers}, "earlier_steps": {who: readers}, "events": {who: readers}, "groups": {who: readers}, "jobs": {who: readers},
	"logs": {who: readers}, "own_child": {who: readers}, "schedules": {who: readers}, "missed_slots": {who: readers}, "signals": {who: readers}, "steps": {who: readers},

	"capabilities": {who: watchers}, "nodes": {who: watchers}, "takers": {who: watchers}, "unserved": {who: watchers},
	"audit": {who: watchers}, "unserved_jobs": {who: watchers}, "workers": {who: watchers}, "held_tenants": {who: watchers},
	"limit_line": {who: watchers}, "limits": {who: watchers}, "erasures": {who: watchers},

	"capability": {who: operators}, "declarations": {who: operators}, "paused_capability": {who: operators}, "process": {who: operators},
	"serving": {who: operators}, "setting": {who: operators}, "terms": {who: operators}, "unattended_quartz": {who: operators},
	"missing_index": {who: operators},
}

// use runs an entry of rights in a transaction that is rolled back, and returns all that it shows.
func (d *db) use(name, token string) (shown string, err error) {
	tx, err := d.pool.Begin(d.t.Context())
	must(d.t, err)
	defer func() { must(d.t, tx.Rollback(d.t.Context())) }()
	right := rights[name]
	target := "sluice." + name + strings.ReplaceAll(right.arguments, "$1", "'"+token+"'")
	if right.who == ownerOnly {
		return "", errorOf(tx.Exec(d.t.Context(), `call `+target))
	}
	err = tx.QueryRow(d.t.Context(), `select coalesce(string_agg(r::text, ''), '') from `+target+` r`).Scan(&shown)
	return shown, err
}

func TestRule18EveryPublicFunctionAndViewAgainstEveryCaller(t *testing.T) {
	e := newEstate(t)
	public := query[[]string](e.admin, `
		select array(select proname::text from pg_proc where pronamespace = 'sluice'::regnamespace and obj_description(oid, 'pg_proc') !~ '^Private'
		             union select relname from pg_class
		                   where relnamespace = 'sluice'::regnamespace and relkind = 'v' and coalesce(obj_description(oid, 'pg_class'), '') !~ '^Private'
		             union select name from sluice.profile_object)`)
	want(t, "the entries of rights", strings.Join(slices.Sorted(maps.Keys(rights)), " "), strings.Join(slices.Sorted(slices.Values(public)), " "))

	backend, awaited := newOutside()
	awaited.Name = "outside"
	e.owner.start(sluice.Config{Workers: []routing.Worker{awaited}, Backends: []routing.Backend{backend}})
	id := e.owner.add(jobs.Request{Capability: "outside"})
	token := receive(t, backend.tasks).AttemptToken
	e.owner.reach(id, jobs.Awaiting)
	e.owner.exec(`select sluice.spawn($1, 'parts', '{"capability": "outside", "run_at": "2099-01-01T00:00:00Z"}'),
		sluice.heartbeat($1, jsonb_build_object('message', 'given ' || $1)), sluice.record_step($1, 'order', jsonb_build_object('report to', $1)),
		sluice.schedule('hourly', 'work', every => '1 hour'), sluice.enqueue('outside', tenant => 'rival', run_at => '2099-01-01')`, token)
	hash, secret := token[strings.LastIndex(token, ".")+1:], query[string](e.owner, `select secret::text from sluice.any_job where id = 1`)
	forged := strings.Replace(token, "attempt.1.", "attempt.3.", 1)

	for _, profile := range []string{"none", "reporter", "reader", "producer", "operator", "quartz", "node"} {
		role := e.role(slices.DeleteFunc([]string{profile}, func(p string) bool { return p == "none" })...)
		e.owner.exec(`grant usage on schema sluice to ` + pgx.Identifier{role.user()}.Sanitize())
		var held []string
		for name, right := range rights {
			what := name + " as " + profile
			shown, err := role.use(name, token)
			if !slices.Contains(strings.Fields(right.who), profile) && (profile != "node" || right.who == ownerOnly) {
				want(t, what, sqlstate.Of(err), pgerrcode.InsufficientPrivilege)
				continue
			} else if held = append(held, name); err != nil {
				t.Errorf("%s: %v", what, err)
			}
			// A token's bearer is given back what it has kept.
			bears := strings.Contains(right.arguments, "$1")
			want(t, what+" shows a token or a secret", strings.Contains(shown, secret) || !bears && strings.Contains(shown, hash), false)
			if bears {
				want(t, what+" shows another tenant", strings.Contains(shown, "rival"), false)
				shown, err = role.use(name, forged)
				want(t, what+" refuses a token for another job", sqlstate.Is(err, "SL401") || shown == "false" || shown == "unknown", true)
			}
		}
		if profile == "node" {
			continue
		}
		granted := strings.Fields(e.callable(role.user()) + " " + e.relations(role.user(), "select"))
		want(t, profile+" holds", strings.Join(slices.Sorted(slices.Values(granted)), " "), strings.Join(slices.Sorted(slices.Values(held)), " "))
		writes := map[string]string{"quartz": "quartz_calendar quartz_declaration quartz_job_detail quartz_paused_group quartz_trigger"}
		want(t, profile+" writes", e.relations(role.user(), writing), writes[profile])
		for _, sql := range []string{
			`select secret from sluice.job`, `update sluice.jobs set tenant = 'mine'`, `create table sluice.mine ()`,
			`select sluice.add_children('', true, '', '[]', 0)`,
		} {
			want(t, profile+": "+sql, sqlstate.Of(role.try(sql)), pgerrcode.InsufficientPrivilege)
		}
	}
}
