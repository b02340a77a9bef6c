package pull

import (
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/server"
)

func TestRule17AConfinedTokenStopsASharedWorkerForNoOtherTenant(t *testing.T) {
	work := []server.Scope{server.Work}
	n := newCluster(t).start(sluice.Config{},
		server.Token{Secret: "all", Scopes: work},
		server.Token{Secret: "acme", Scopes: work, Confinement: server.Confinement{Tenants: []string{"acme"}}})
	claim := func(token, wait string) answer {
		return n.post("/v1/claims", token, `{"worker": "puller", "capabilities": ["work"], "heartbeat": "1h", "wait": "`+wait+`"}`)
	}
	claim("all", "0s")
	n.exec(`select sluice.enqueue('work', tenant => 'acme') from generate_series(1, 10)`)
	for range 5 {
		n.say(claim("acme", "60s").attempts()[0], "unavailable").is(200)
	}
	n.until(`select exists (select from sluice.held_tenants where tenant = 'acme')`)
	n.want("0", `select count(down_since) + count(cooling_until) from sluice.workers`)
}
