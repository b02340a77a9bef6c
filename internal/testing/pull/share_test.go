package pull

import (
	"fmt"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/server"
)

func TestATokenThatRegistersWithoutEndStopsOnlyItself(t *testing.T) {
	work := []server.Scope{server.Work}
	confined := server.Confinement{Tenants: []string{"acme"}}
	for token, share := range map[string]int{"confined": 200, "free": 2000} {
		t.Run(token, func(t *testing.T) {
			n := newCluster(t).start(sluice.Config{},
				server.Token{Secret: "confined", Scopes: work, Confinement: confined}, server.Token{Secret: "free", Scopes: work},
				server.Token{Secret: "other", Scopes: work, Confinement: confined})
			claim := func(token string, timeout int) answer {
				return n.post("/v1/claims", token, claimOf("0s", `"heartbeat": "24h"`, fmt.Sprintf(`"timeout": %d`, timeout)))
			}
			claim(token, 1).is(200)
			// Copies of that registration stand for all but one of the claims that would use up the share.
			n.exec(`with copies as (
					insert into sluice.terms (spec)
					select jsonb_set(t.spec, '{pull,digest}', to_jsonb(i::text))
					from sluice.process p join sluice.terms t on t.id = p.pull_terms, generate_series(3, $1) i returning id)
				insert into sluice.process (node, lease, pull_terms)
				select p.node, p.lease, c.id from copies c, sluice.process p where p.pull_terms is not null`, share)
			claim(token, 2).is(200)
			terms := query[string](n.cluster, `select count(*)::text from sluice.terms`)
			claim(token, 3).is(429, "this token")
			n.want(terms, `select count(*) from sluice.terms`)
			claim(token, 1).is(200)
			claim("other", 3).is(200)
		})
	}
}
