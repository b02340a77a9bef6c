package main

import (
	"fmt"
)

func (b *bench) stale() measure {
	const stale = "Sluice with stale statistics"
	n := b.count(100_000)
	return measure{
		name:    "stale",
		about:   "The tuned backlog again. Sluice's tables were last analyzed while empty and autovacuum is off for them; River's statistics are current.",
		columns: []string{colJobs, colRate},
		trials: []trial{
			b.drain(drain{system: sluiceSystem, label: stale, spec: b.tuned(), jobs: n, fixture: staleBacklog(n)}),
			b.drain(drain{system: riverSystem, spec: b.tuned(), jobs: n}),
		},
		targets: []target{{column: colRate, of: stale, against: "River", atLeast: 0.6}},
	}
}

func (b *bench) backlog() measure {
	const small, large = "small backlog", "large backlog"
	n := b.large(1_000_000)
	return measure{
		name: "backlog", once: true,
		about: "Sluice works off the whole of a large backlog, beside as many finished jobs. " +
			"The finished ones are written by SQL, and all but 100 of the others are copies. It is too long to repeat.",
		columns: []string{colJobs, colRate, colMemory},
		trials: []trial{
			b.drain(drain{system: sluiceSystem, label: small, spec: b.tuned(), jobs: b.count(100_000)}),
			b.drain(drain{
				system: sluiceAfter(n), label: large, note: whole(n) + " finished jobs kept", spec: b.tuned(), jobs: n,
				fixture: sluiceFixture(fmt.Sprint("large ", n), kept(n), waiting(n, 1), vacuumed),
			}),
		},
		targets: []target{
			{column: colRate, of: large, against: small, atLeast: 0.8},
			{column: colMemory, of: large, atMost: 200},
		},
	}
}

func (b *bench) routes() measure {
	const direct, rerouted, remote = "direct", "rerouted once", "HTTP worker"
	n := b.count(20_000)
	return measure{
		name:    "routes",
		about:   "A backlog in Sluice, by the way that its jobs take. The HTTP worker is a server on loopback that answers at once, on the same cores.",
		columns: []string{colJobs, colRate, colWorkerCost, colServerCost},
		trials: []trial{
			b.drain(drain{system: sluiceSystem, label: direct, spec: b.tuned(), jobs: n}),
			b.drain(drain{system: sluiceSystem, label: rerouted, note: "the first worker declines", spec: spec{Workers: b.workers, Decline: true}, jobs: n}),
			b.drain(drain{system: sluiceSystem, label: remote, spec: spec{Workers: min(b.workers, 500), HTTP: true}, jobs: n}),
		},
		targets: []target{{column: colRate, of: rerouted, against: direct, atLeast: 0.45}, {column: colRate, of: remote, against: direct}},
	}
}

func (b *bench) nodes() measure {
	on := func(label string, nodes int) trial {
		return b.drain(drain{system: sluiceSystem, label: label, note: "per node", spec: b.tuned(), jobs: b.count(30_000), nodes: nodes})
	}
	return measure{
		name:    "nodes",
		about:   "A backlog in Sluice on several node processes. They share this machine's cores, so this shows what they cost each other, not what more machines would add.",
		columns: []string{colJobs, colRate, colMemory},
		trials:  []trial{on("1 node", 1), on("2 nodes", 2), on("4 nodes", 4)},
		targets: []target{{column: colRate, of: "2 nodes", against: "1 node"}, {column: colRate, of: "4 nodes", against: "1 node"}},
	}
}
