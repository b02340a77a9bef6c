// Package catalogue is a node's copy of what all nodes have published, and has the one answer
// in Go to "who can take this job?". The view sluice.takers has the one in SQL, and a test holds them equal.
package catalogue

import (
	"cmp"
	"slices"

	"github.com/sluice/sluice/internal/engine/store"
)

// Catalogue does not change once made.
type Catalogue struct {
	store.Catalogue
	offers map[string][]store.Offer
	self   Self
}

// Self is the process that holds the copy. Its backends are asked about each job, since
// they may accept less than it published. The zero value is no process.
type Self struct {
	Process func() int32
	// Backend names the one that would run a worker's attempts for a capability and tenant.
	Backend func(worker, capability, tenant string) (name string, ok bool)
}

// New indexes what was read from the database.
func New(stored store.Catalogue, self Self) *Catalogue {
	c := &Catalogue{stored, map[string][]store.Offer{}, self}
	for _, offer := range stored.Offers {
		c.offers[offer.Capability] = append(c.offers[offer.Capability], offer)
	}
	return c
}

// Job is what decides who can take a job.
type Job struct {
	Capability, Tenant string
	Tried              []string
	// Worker and Backend are those of its open assignment, if it has one.
	Worker, Backend string
	// Resumes says that its next step is to recover or poll an attempt, which only that Backend can.
	Resumes bool
}

// A Taker is a worker that could take a job.
type Taker struct {
	Worker   string
	Priority int
	// Servers are the processes that can. With none, the worker is absent.
	Servers []store.Server
}

// Takers returns who can take a job. One with an open assignment is for that worker alone, and any other
// for each worker of its capability and tenant that has not tried it. Only the backend on which an
// assignment began knows its idempotency key, so another may run it only when no process has the first.
func (c *Catalogue) Takers(job Job) []Taker {
	var takers []Taker
	for _, offer := range c.offers[job.Capability] {
		if job.Worker != "" && offer.Worker != job.Worker || job.Worker == "" && slices.Contains(job.Tried, offer.Worker) {
			continue
		}
		var servers, owners []store.Server
		for _, s := range offer.Servers {
			if backend, ok := c.backend(offer, s, job.Tenant); ok && backend == job.Backend {
				owners = append(owners, s)
			} else if ok {
				servers = append(servers, s)
			}
		}
		if len(owners) > 0 || job.Resumes {
			servers = owners
		}
		if len(servers) > 0 || covers(offer.Tenants, job.Tenant) {
			takers = append(takers, Taker{offer.Worker, offer.Priority, servers})
		}
	}
	return takers
}

// Processes returns the processes that can take a job, on any worker.
func (c *Catalogue) Processes(job Job) []int32 {
	var processes []int32
	for _, taker := range c.Takers(job) {
		for _, s := range taker.Servers {
			processes = append(processes, s.Process)
		}
	}
	return processes
}

// Offers returns a capability's catalogued workers, for any tenant.
func (c *Catalogue) Offers(capability string) []store.Offer { return c.offers[capability] }

// HasRegistration reports whether a pull worker is registered with the settings that a digest stands for.
func (c *Catalogue) HasRegistration(worker, digest string) bool {
	return slices.Contains(c.PullWorkers[worker].Digests, digest)
}

func (c *Catalogue) backend(offer store.Offer, s store.Server, tenant string) (string, bool) {
	if c.self.Process != nil && s.Process == c.self.Process() {
		return c.self.Backend(offer.Worker, offer.Capability, tenant)
	}
	return cmp.Or(s.Diverted[tenant], s.Backend), covers(s.Tenants, tenant)
}

func covers(tenants []string, tenant string) bool {
	return len(tenants) == 0 || slices.Contains(tenants, tenant)
}
