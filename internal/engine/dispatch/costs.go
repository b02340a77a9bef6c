package dispatch

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/sluice/sluice/internal/plumbing/journal"
	"github.com/sluice/sluice/outcome"
)

// recordCosts tells a job's limits what its attempt has used, and pauses the key that its error names, before the attempt's
// room is given to another. It returns that error, which names a limit only if a key was paused. A failure here never costs the result.
func (d *Dispatcher) recordCosts(ctx context.Context, a *attempt, costs *journal.Costs, ended error) error {
	used, err := costs.Totals()
	limit, delay, paused := outcome.PausedLimit(ended), outcome.RequestedDelay(ended), "false"
	if used != nil || limit != "" {
		encoded, _ := json.Marshal(used) // Names and numbers always can be.
		last, cancel := context.WithTimeout(d.recording, lastWords)
		defer cancel()
		var callErr error
		paused, callErr = d.store.Call(last, `sluice.record_cost($1, $2::text::jsonb, nullif($3, ''), $4::text::interval)`,
			a.task.AttemptToken, string(encoded), limit, journal.Interval(delay))
		err = errors.Join(err, callErr)
	}
	if err != nil {
		d.Logger.WarnContext(ctx, "what an attempt says of its limits was not recorded, so the job's own costs stand", "job_id", a.Job, "error", d.Secrets.Error(err))
	}
	if limit != "" && paused != "true" {
		return outcome.PauseLimit(ended, "", delay)
	}
	return ended
}
