package server_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/server"
)

// Beside the scopes, a route may need nothing, or an attempt's token, which no caller here has.
const (
	nothing   server.Scope = "nothing"
	attempt   server.Scope = "attempt"
	formToken server.Scope = "a token in the form"
)

// A door is what a route asks of its caller.
type door struct {
	needs server.Scope
	// query and body complete a request that is about the tenant acme, whose job is 1.
	query, body string
	// confined is empty for a route that is refused to a caller who is confined to acme.
	// Otherwise it has that caller's tries at the tenant rival, whose job is 2, and at leaving the tenant out.
	confined []try
}

// A try is a request to a door's route, and the status and some text of its answer.
type try struct {
	id, query, body string
	status          int
	has             string
}

var (
	byID     = []try{{id: "2", body: "=", status: 404, has: "job 2: no such job"}, {id: "99", body: "=", status: 404, has: "job 99: no such job"}}
	byTenant = []try{{query: "tenant=rival", body: "=", status: 403, has: "tenants"}, {body: "=", status: 200}}
	byFilter = []try{
		{query: "tenant=rival", status: 403}, {query: "parent_id=2", status: 404}, {status: 422, has: "the filter is empty"},
		{query: "text=rival", status: 200, has: `"matched":0`}, {query: "capability=work", status: 200}, {query: "group_key=g", status: 200},
	}
)

// doors has every route. In a try, the body "=" is the door's own.
var doors = map[string]door{
	"POST /v1/jobs": {server.Enqueue, "", `{"capability": "other", "tenant": "acme", "after": [1]}`, []try{
		{body: `{"capability": "work", "tenant": "rival", "key": "k"}`, status: 403, has: "tenants"},
		{body: `{"capability": "work", "limits": [{"name": "l", "key": "acme2"}]}`, status: 403, has: "limits[0].key"},
		{body: `{"capability": "work", "limits": [{"name": "l"}]}`, status: 403, has: "limits[0].key"},
		{body: `{"capability": "work", "key": "k", "limits": [{"name": "l", "key": "acme:eu"}]}`, status: 200},
		{body: `{"capability": "work", "after": [1, 2]}`, status: 422, has: "after names job 2, which does not exist"},
		{body: `{"capability": "work", "after": [1, 99]}`, status: 422, has: "after names job 99, which does not exist"},
		{body: `{"capability": "work", "key": "k"}`, status: 200, has: `"id":1,`},
	}},
	"POST /v1/jobs/batch": {server.Enqueue, "", `{"jobs": [{"capability": "other", "tenant": "acme"}]}`, []try{
		{body: `{"jobs": [{"capability": "work"}, {"capability": "work", "tenant": "rival"}]}`, status: 403, has: "jobs[1]"},
		{body: `{"jobs": [{"capability": "work", "ref": "a"}, {"capability": "work", "after": ["a", 2]}]}`, status: 422, has: "jobs[1]: after names job 2"},
		{body: `{"jobs": [{"capability": "work", "key": "k"}]}`, status: 200, has: `"ids":[1]`},
	}},
	"GET /v1/jobs": {server.Read, "", "", []try{
		{status: 200, has: `"id":1,`}, {query: "tenant=rival", status: 403}, {query: "parent_id=2", status: 404},
		{query: "text=rival", status: 200, has: `"jobs":[]`}, {query: "key=k&limit=1", status: 200, has: `"id":1,`},
	}},
	"GET /v1/jobs/{id}":          {server.Read, "", "", byID},
	"GET /v1/jobs/{id}/logs":     {server.Read, "", "", byID},
	"GET /v1/jobs/{id}/events":   {server.Read, "", "", byID},
	"GET /v1/jobs/{id}/steps":    {server.Read, "", "", byID},
	"GET /v1/jobs/{id}/wait":     {server.Read, "timeout=0s", "", byID},
	"GET /v1/jobs/{id}/stream":   {server.Read, "", "", byID},
	"POST /v1/jobs/{id}/token":   {server.Read, "", "", byID},
	"POST /v1/jobs/{id}/cancel":  {server.Admin, "", "", byID},
	"POST /v1/jobs/{id}/replay":  {server.Admin, "", "", append([]try{{id: "2", query: "dry_run=true", status: 404}}, byID...)},
	"POST /v1/jobs/{id}/run-now": {server.Admin, "", "", byID},
	"POST /v1/jobs/{id}/signal":  {server.Enqueue, "", `{"name": "go"}`, byID},
	"POST /v1/jobs/signal": {server.Enqueue, "", `{"capability": "work", "key": "k", "tenant": "acme", "name": "go"}`, []try{
		{body: `{"capability": "work", "key": "k", "tenant": "rival", "name": "go"}`, status: 404, has: "no such job"},
		{body: `{"capability": "work", "key": "k", "name": "go"}`, status: 200},
	}},
	"POST /v1/jobs/cancel":               {server.Admin, "tenant=acme", "", byFilter},
	"POST /v1/jobs/replay":               {server.Admin, "tenant=acme", "", byFilter},
	"GET /v1/groups/{group_key}":         {server.Read, "tenant=acme", "", byTenant},
	"POST /v1/groups/{group_key}/cancel": {server.Admin, "tenant=acme", "", byTenant},

	"GET /v1/schedules":                  {server.Read, "", "", byTenant},
	"GET /v1/schedules/{name}":           {server.Read, "tenant=acme", "", byTenant},
	"PUT /v1/schedules/{name}":           {server.Admin, "tenant=acme", `{"capability": "work", "every": "1000h"}`, byTenant},
	"DELETE /v1/schedules/{name}":        {server.Admin, "tenant=acme", "", byTenant},
	"POST /v1/schedules/{name}/pause":    {server.Admin, "tenant=acme", "", byTenant},
	"POST /v1/schedules/{name}/resume":   {server.Admin, "tenant=acme", "", byTenant},
	"GET /v1/schedules/{name}/missed":    {server.Read, "tenant=acme", "", byTenant},
	"POST /v1/schedules/{name}/backfill": {server.Admin, "tenant=acme", `{"since": "2020-01-01T00:00:00Z", "until": "2021-01-01T00:00:00Z"}`, byTenant},
	"POST /v1/schedules/{name}/dismiss":  {server.Admin, "tenant=acme", `{"since": "2020-01-01T00:00:00Z", "until": "2021-01-01T00:00:00Z"}`, byTenant},
	"POST /v1/schedules/{name}/fire":     {server.Admin, "tenant=acme", "", byTenant},

	"POST /v1/claims": {server.Work, "", `{"worker": "p", "capabilities": ["idle"], "wait": "0s"}`, []try{
		{body: `{"worker": "p", "capabilities": ["work"], "tenants": ["rival"]}`, status: 403, has: "tenants"},
	}},
	"POST /v1/results": {server.Work, "", `{"results": []}`, []try{
		{body: `{"results": [{"token": "attempt.2", "outcome": "success"}]}`, status: 200, has: `"status":401`},
	}},

	"GET /v1/audit": {server.Read, "", "", []try{{query: "tenant=rival", status: 403, has: "tenants"}, {query: "job_id=2", status: 200, has: `"acts":[]`}}},

	"GET /v1/limits": {server.Read, "", "", []try{{query: "key=rival", status: 200, has: `"limits":[]`}}},

	"PUT /v1/limits/{name}":         {needs: server.Admin, body: `{"concurrency": 1}`},
	"DELETE /v1/limits/{name}":      {needs: server.Admin},
	"POST /v1/limits/{name}/pause":  {needs: server.Admin, body: `{"key": "acme", "duration": "1s"}`},
	"POST /v1/limits/{name}/resume": {needs: server.Admin, body: `{"key": "acme"}`},

	"POST /v1/tenants/{tenant}/erase":  {needs: server.Admin},
	"GET /v1/tenants/{tenant}/erasure": {server.Read, "", "", []try{{id: "rival", status: 403, has: "tenants"}}},

	"GET /v1/workers":                     {needs: server.Read},
	"GET /v1/nodes":                       {needs: server.Read},
	"GET /v1/unserved":                    {needs: server.Read},
	"GET /v1/capabilities":                {needs: server.Read},
	"GET /metrics":                        {needs: server.Read},
	"POST /v1/workers/{name}/pause":       {needs: server.Admin},
	"POST /v1/workers/{name}/resume":      {needs: server.Admin},
	"POST /v1/workers/{name}/probe":       {needs: server.Admin},
	"POST /v1/capabilities/{name}/pause":  {needs: server.Admin},
	"POST /v1/capabilities/{name}/resume": {needs: server.Admin},

	"POST /v1/callback":          {needs: attempt, body: `{"outcome": "success"}`},
	"GET /v1/attempt":            {needs: attempt},
	"GET /v1/attempt/children":   {needs: attempt},
	"GET /v1/attempt/quartz":     {needs: attempt},
	"POST /v1/attempt/children":  {needs: attempt},
	"POST /v1/attempt/hand-back": {needs: attempt},
	"POST /v1/attempt/heartbeat": {needs: attempt},
	"POST /v1/attempt/join":      {needs: attempt},
	"POST /v1/attempt/quartz":    {needs: attempt},
	"POST /v1/attempt/result":    {needs: attempt},
	"POST /v1/attempt/sleep":     {needs: attempt},
	"POST /v1/attempt/steps":     {needs: attempt},
	"POST /v1/attempt/suspend":   {needs: attempt},
	"GET /v1/attempt/input":      {needs: attempt},
	"POST /v1/attempt/log":       {needs: attempt},
	"POST /v1/attempt/emit":      {needs: attempt},
	"POST /v1/attempt/undo":      {needs: attempt},
	"POST /v1/attempt/wait":      {needs: attempt},

	"OPTIONS /v1/jobs/{id}/stream": {needs: nothing},

	"GET /healthz":       {needs: nothing},
	"GET /readyz":        {needs: nothing},
	"GET /openapi.json":  {needs: nothing},
	"GET /assets/{name}": {needs: nothing},
	"GET /":              {needs: nothing}, // The page for an address that has none.
	"POST /logout":       {needs: nothing},
	"POST /login":        {needs: formToken},

	"GET /{$}":                  {needs: server.Read},
	"GET /activity":             {needs: server.Read},
	"GET /audit":                {needs: server.Read},
	"GET /faulted":              {needs: server.Read},
	"GET /find":                 {needs: server.Read},
	"GET /jobs":                 {needs: server.Read},
	"GET /jobs/{id}":            {needs: server.Read},
	"GET /jobs/{id}/{part}":     {needs: server.Read},
	"GET /limits":               {needs: server.Read},
	"GET /schedules":            {needs: server.Read},
	"GET /waiting":              {needs: server.Read},
	"GET /workers":              {needs: server.Read},
	"POST /capabilities/pause":  {needs: server.Admin},
	"POST /capabilities/resume": {needs: server.Admin},
	"POST /faulted/replay":      {needs: server.Admin, query: "tenant=acme"},
	"POST /jobs/cancel":         {needs: server.Admin},
	"POST /jobs/replay":         {needs: server.Admin},
	"POST /jobs/replay-found":   {needs: server.Admin},
	"POST /jobs/run-now":        {needs: server.Admin},
	"POST /jobs/signal":         {needs: server.Admin},
	"POST /limits/pause":        {needs: server.Admin},
	"POST /limits/remove":       {needs: server.Admin},
	"POST /limits/resume":       {needs: server.Admin},
	"POST /limits/set":          {needs: server.Admin},
	"POST /schedules/replay":    {needs: server.Admin},
	"POST /schedules/backfill":  {needs: server.Admin},
	"POST /schedules/dismiss":   {needs: server.Admin},
	"POST /schedules/fire":      {needs: server.Admin},
	"POST /schedules/pause":     {needs: server.Admin},
	"POST /schedules/resume":    {needs: server.Admin},
	"POST /tenants/erase":       {needs: server.Admin},
	"POST /workers/pause":       {needs: server.Admin},
	"POST /workers/probe":       {needs: server.Admin},
	"POST /workers/resume":      {needs: server.Admin},
}

// A visitor is one kind of caller, at the server that knows it.
type visitor struct {
	server.Caller
	at http.Handler
	// token is sent as its bearer, and user for the application's own session.
	token, user string
}

// A leaver goes away once a stream has begun.
type leaver struct {
	*httptest.ResponseRecorder
	leave func()
}

func (l leaver) Flush() { l.leave() }

func (v visitor) send(t *testing.T, route, id, query, body string) (status int, answer string) {
	method, path, _ := strings.Cut(route, " ")
	if route == "GET /" {
		path = "/nowhere"
	}
	path = strings.NewReplacer("{id}", cmp.Or(id, "1"), "{tenant}", cmp.Or(id, "acme"), "{group_key}", "g", "{name}", "echoer", "{$}", "").Replace(path)
	contentType := "application/json"
	if route == "POST /login" {
		contentType, body = "application/x-www-form-urlencoded", "token="+v.token
	}
	ctx, leave := context.WithCancel(t.Context())
	defer leave()
	r, w := httptest.NewRequestWithContext(ctx, method, path+"?"+query, strings.NewReader(body)), leaver{httptest.NewRecorder(), leave}
	r.Header = http.Header{"Authorization": {"Bearer " + v.token}, "User": {v.user}, "Content-Type": {contentType}}
	v.at.ServeHTTP(w, r)
	return w.Code, w.Body.String()
}

// refusal is the status with which d must turn v away, or 0.
func (d door) refusal(route string, v visitor) int {
	has := func(scope server.Scope) bool {
		return slices.Contains(v.Scopes, scope) || slices.Contains(v.Scopes, server.Admin)
	}
	confined := v.Confinement.Tenants != nil
	signsIn := !strings.Contains(route, " /v1/") && route != "GET /metrics" // The dashboard offers that to whoever may not read.
	switch {
	case d.needs == nothing, d.needs == formToken && v.token != "" && has(server.Read) && !confined:
		return 0
	case d.needs == attempt, d.needs == formToken, v.Scopes == nil, signsIn && !has(server.Read) && !confined:
		return http.StatusUnauthorized
	case !has(d.needs), confined && d.confined == nil:
		return http.StatusForbidden
	}
	return 0
}

// visitors returns strangers, and for each scope a token, a confined token, and a confined caller of the application's.
func visitors(a *application) []visitor {
	var (
		all    []visitor
		tokens []server.Token
		users  = map[string]server.Caller{"of no tenant": {Scopes: []server.Scope{server.Admin}, Confinement: server.Confinement{Tenants: []string{}}}}
	)
	for _, scope := range []server.Scope{server.Read, server.Enqueue, server.Work, server.Admin} {
		free := server.Caller{Name: string(scope), Scopes: []server.Scope{scope}}
		confined := server.Caller{Name: "acme-" + free.Name, Scopes: free.Scopes, Confinement: server.Confinement{Tenants: []string{"acme"}}}
		for _, c := range []server.Caller{free, confined} {
			tokens = append(tokens, server.Token{Name: c.Name, Secret: c.Name, Scopes: c.Scopes, Confinement: c.Confinement})
			all = append(all, visitor{Caller: c, token: c.Name})
		}
		users[confined.Name] = confined
		all = append(all, visitor{Caller: confined, user: confined.Name})
	}
	all = append(all, visitor{}, visitor{token: "unknown"}, visitor{user: "of no tenant"})
	closed := a.server(server.Options{})
	s := a.server(server.Options{Tokens: tokens, Authorize: func(r *http.Request) server.Caller { return users[r.Header.Get("User")] }})
	for i := range all {
		all[i].at = s
	}
	return append(all, visitor{at: closed}, visitor{at: closed, token: "admin"})
}

// served returns the routes of the OpenAPI document, and those that the source hands to a mux itself.
func served(t *testing.T, v visitor) []string {
	var document struct {
		Paths map[string]map[string]struct{}
	}
	_, text := v.send(t, "GET /openapi.json", "", "", "")
	must(t, json.Unmarshal([]byte(text), &document))
	var routes []string
	for path, methods := range document.Paths {
		for method := range methods {
			routes = append(routes, strings.ToUpper(method)+" "+path)
		}
	}
	files, err := filepath.Glob("../internal/server/*/*.go")
	must(t, err)
	for _, file := range append(files, "server.go") {
		source, err := os.ReadFile(file)
		must(t, err)
		for _, match := range regexp.MustCompile(`\.Handle(?:Func)?\("([A-Z]+ /[^"]*)"`).FindAllSubmatch(source, -1) {
			if !strings.HasSuffix(file, "_test.go") {
				routes = append(routes, string(match[1]))
			}
		}
	}
	return routes
}

func TestRule18EveryRouteGivesEachCallerOnlyWhatItWasGiven(t *testing.T) {
	a := newApplication(t)
	callers := visitors(a)
	a.run()
	pgtest.Eventually(t, "the node to start", func() bool { return a.node.Health().Ready })
	value := func(sql string) (text string) {
		must(t, a.pool.QueryRow(t.Context(), sql).Scan(&text))
		return text
	}
	value(`insert into sluice.act (actor, role, action, kind, subject, tenant, detail)
		values ('a', 'a', 'erase', 'tenant', 'acme', 'acme', jsonb_build_object('jobs', 0, 'finished_at', now())) returning ''`)
	const schedule = `sluice.schedule('echoer', 'work', every => '1000h', group_key => 'g', tenant => '%s')::text`
	for _, tenant := range []string{"acme", "rival"} {
		value(fmt.Sprintf(`select sluice.enqueue('work', '"%s"', tenant => '%[1]s', key => 'k', group_key => 'g', run_at => '2100-01-01')::text`, tenant))
	}
	value(`select sluice.cancel(sluice.enqueue('work', tenant => 'rival'))::text || ` + fmt.Sprintf(schedule, "rival"))
	const others = `select concat(
		(select jsonb_agg(j order by id) from sluice.jobs j where tenant <> 'acme'), (select jsonb_agg(s) from sluice.schedules s where tenant <> 'acme'),
		(select count(*) from sluice.events where job_id in (2, 3)))`
	before := value(others)

	routes := served(t, callers[0])
	for _, route := range routes {
		if _, listed := doors[route]; !listed {
			t.Errorf("%s has no entry in doors: say there what it needs, and how it keeps a confined caller to its tenants", route)
		}
	}
	for _, route := range slices.Sorted(maps.Keys(doors)) {
		if !slices.Contains(routes, route) {
			t.Errorf("%s is not served: take it out of doors", route)
		}
		d := doors[route]
		for _, v := range callers {
			tries := []try{{query: d.query, body: d.body, status: d.refusal(route, v)}}
			if tries[0].status == 0 && d.confined != nil {
				tries[0].status = http.StatusOK
				if v.Confinement.Tenants != nil {
					tries = append(tries, d.confined...)
				}
			}
			for _, try := range tries {
				if try.status == http.StatusOK && strings.Contains(route, "schedules") {
					value(`select ` + fmt.Sprintf(schedule, "acme")) // An earlier request may have deleted it.
				}
				if try.status == 0 && route == "POST /v1/tenants/{tenant}/erase" {
					try.id = "gone" // The other routes need acme.
				}
				if try.body == "=" {
					try.body = d.body
				}
				status, answer := v.send(t, route, try.id, try.query, try.body)
				admitted := status != http.StatusUnauthorized && status != http.StatusForbidden && status < http.StatusInternalServerError
				leaks := v.Confinement.Tenants != nil && status == http.StatusOK && strings.Contains(answer, "rival")
				if status != try.status && (try.status != 0 || !admitted) || !strings.Contains(answer, try.has) || leaks {
					t.Errorf("%s, by the token %q or the user %q: want %+v, got %d %.300s", route, v.token, v.user, try, status, answer)
				}
			}
		}
	}
	if after := value(others); after != before {
		t.Errorf("what other tenants have was\n%s\nand is\n%s", before, after)
	}
}
