package timing

import "time"

// How many slots [Slots.Runs] goes through, and how many runs it returns.
const (
	maxCounted = 100_000
	maxRuns    = 500
)

// Run is a span of evenly spaced slots, with both its ends.
type Run struct {
	Since time.Time `json:"since"`
	Until time.Time `json:"until"`
	// Step is in microseconds. It is 0 for a span that is only summed up, and Slots is 0 too if they were not counted.
	Step  int64 `json:"step,omitempty"`
	Slots int64 `json:"slots,omitempty"`
}

// Runs returns the slots from first, which is one, to until. Of too many, the oldest are only summed up.
func (t *Slots) Runs(first, until time.Time) []Run {
	if t.end.Before(until) {
		until = t.end
	}
	if first.After(until) {
		return nil
	}
	if step := t.every.Microseconds(); step > 0 && len(t.exclusions) == 0 {
		steps := (until.UnixMicro() - first.UnixMicro()) / step
		return []Run{{first, time.UnixMicro(first.UnixMicro() + steps*step).UTC(), step, steps + 1}}
	}
	slots := append([]time.Time{first}, t.Between(first, until, maxCounted)...)
	if len(slots) <= maxCounted {
		return Pack(slots)
	}
	// About as many lie in as long a time at the end. The margin is for a timing that is denser there.
	from := until.Add(-slots[maxCounted].Sub(first))
	if slots = t.Between(from, until, 2*maxCounted); len(slots) == 2*maxCounted {
		return []Run{{Since: first, Until: until}}
	}
	return append([]Run{{Since: first, Until: later(first, from)}}, Pack(slots)...)
}

// Pack turns slots, which are in order, into runs.
func Pack(slots []time.Time) []Run {
	var runs []Run
	for _, slot := range slots {
		if len(runs) > 0 {
			last := &runs[len(runs)-1]
			if step := slot.UnixMicro() - last.Until.UnixMicro(); last.Slots == 1 || step == last.Step {
				last.Until, last.Step, last.Slots = slot, step, last.Slots+1
				continue
			}
		}
		runs = append(runs, Run{slot, slot, 1, 1})
	}
	for ; len(runs) > maxRuns; runs = runs[1:] {
		runs[1] = Run{Since: runs[0].Since, Until: runs[1].Until, Slots: runs[0].Slots + runs[1].Slots}
	}
	return runs
}
