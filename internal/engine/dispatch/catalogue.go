package dispatch

import (
	"context"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/engine/catalogue"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/outcome"
)

// snapshot is the catalogue as this node last read it.
type snapshot struct {
	*catalogue.Catalogue
	readAt time.Time
	node   *Dispatcher
}

// refresh reads the catalogue, unless another goroutine has replaced the one seen meanwhile.
func (d *Dispatcher) refresh(ctx context.Context, seen *snapshot) error {
	d.reading.Lock()
	defer d.reading.Unlock()
	if d.catalogue.Load() != seen {
		return nil
	}
	stored, err := d.store.Catalogue(ctx)
	if err != nil {
		return err
	}
	self := catalogue.Self{Process: d.process, Backend: func(worker, capability, tenant string) (string, bool) {
		if backend, ok := d.backendFor(d.workers[worker], capability, tenant); ok {
			return backend.Name(), true
		}
		return "", false
	}}
	c := &snapshot{Catalogue: catalogue.New(stored, self), readAt: time.Now(), node: d}
	if seen != nil {
		d.followPullWorkers(c)
	}
	d.catalogue.Store(c)
	return nil
}

func (c *snapshot) version() int64 { return c.Version }

func (c *snapshot) policy(capability string) outcome.Policy {
	return outcome.Policy(c.Policies[capability])
}

// serves reports whether some process would run the job on a worker.
func (c *snapshot) serves(worker string, t *store.Ticket) bool {
	return len(c.Processes(catalogue.Job{Capability: t.Capability, Tenant: t.Tenant, Worker: worker})) > 0
}

// ownedElsewhere reports whether another process has the backend of an attempt.
func (c *snapshot) ownedElsewhere(a *attempt) bool {
	job := catalogue.Job{Capability: a.ticket.Capability, Tenant: a.ticket.Tenant, Worker: a.Worker, Backend: a.Backend, Resumes: true}
	return slices.ContainsFunc(c.Processes(job), func(process int32) bool { return process != c.node.process() })
}
