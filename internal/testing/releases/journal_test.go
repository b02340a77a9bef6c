//go:build peers

package releases

import (
	"encoding/json"
	"fmt"
)

// claim has a pull worker take the one job of a capability, and returns its token.
func (n *node) claim(capability string) string {
	n.site.Helper()
	var claimed struct{ Attempts []struct{ Token string } }
	must(n.site.T, json.Unmarshal(n.call("POST", "/v1/claims", "",
		fmt.Sprintf(`{"worker": %q, "capabilities": [%[1]q], "wait": "60s", "heartbeat": "1h", "timeout": "1h"}`, capability)), &claimed))
	if len(claimed.Attempts) != 1 {
		n.site.Fatalf("%s was handed %d attempts", capability, len(claimed.Attempts))
	}
	return claimed.Attempts[0].Token
}

// beginPulled leaves three jobs half done, each with a step: one in a pull worker's hands with a signal that it has
// yet to take, one waiting for a signal, and one for its children. Finish does the rest, once the children can run.
func (s *site) beginPulled(n *node) (finish func(*node)) {
	ids, tokens := map[string]int64{}, map[string]string{}
	for _, capability := range []string{"in-hand", "waiting", "joining"} {
		ids[capability] = s.enqueue(`'%s'`, capability)
		tokens[capability] = n.claim(capability)
		s.exec(`select sluice.record_step($1, 'charge', '"first"')`, tokens[capability])
	}
	const (
		signal = `select sluice.signal($1, 'approved', '"yes"')`
		wait   = `select coalesce(payload::text, '') from sluice.wait_for($1, 'approved', '1 hour', 'approval')`
		spawn  = `select sluice.spawn($1, 'parts', '[{"capability": "pausable"}, {"capability": "pausable"}]')::text`
		join   = `select sluice.join($1, 'parts')`
	)
	s.exec(signal, ids["in-hand"])
	s.exec(wait, tokens["waiting"])
	children := query[string](s, spawn, tokens["joining"])
	s.exec(join, tokens["joining"])

	return func(n *node) {
		s.exec(signal, ids["waiting"])
		tokens["waiting"], tokens["joining"] = n.claim("waiting"), n.claim("joining")
		for capability, token := range tokens {
			got := query[string](s, `select coalesce(sluice.attempt($1) #> '{steps,charge,result}', 'null')::text`, token)
			want := `"first""yes"`
			if capability == "joining" {
				got, want = got+query[string](s, spawn, token), `"first"`+children
			} else {
				got += query[string](s, wait, token)
			}
			if got != want {
				s.Errorf("the job %s was given back %s, want %s", capability, got, want)
			}
			n.call("POST", "/v1/attempt/result", token, `{"outcome": "success"}`)
		}
	}
}
