package dispatch

import (
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// blanked returns a result without the node's secrets. A success is left whole, since its output is data that others work on.
func (d *Dispatcher) blanked(r result) result {
	r.err = d.Secrets.Error(r.err)
	if done, ok := r.verdict.(routing.Done); ok && r.outcomeKind() != outcome.KindSuccess {
		record := done.Outcome.Record()
		record.Reason, record.Output = d.Secrets.Text(record.Reason), d.Secrets.JSON(record.Output)
		if o, err := record.Outcome(); err == nil {
			r.verdict = routing.Done{Outcome: o}
		}
	}
	return r
}
