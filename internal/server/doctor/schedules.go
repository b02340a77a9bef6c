package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/schedule"
)

// mostSchedules is how many troubled schedules are counted.
const mostSchedules = 100_000

const startQuartz = "start the application, with SluiceJobStore and this scheduler's name: no node runs Quartz's jobs"

func (d Doctor) schedules(ctx context.Context) ([]Finding, error) {
	troubled, err := d.troubledSchedules(ctx)
	if err != nil {
		return nil, err
	}
	lapsed, err := d.lapsedSchedules(ctx)
	if troubled = append(troubled, lapsed...); err != nil {
		return troubled, err
	}
	stranded, err := d.strandedSchedules(ctx)
	if err != nil {
		return append(troubled, stranded...), err
	}
	unattended, err := d.unattendedQuartz(ctx)
	return slices.Concat(troubled, stranded, unattended), err
}

// unattendedQuartz finds due triggers whose application is away. They make no job, so nothing else shows them.
func (d Doctor) unattendedQuartz(ctx context.Context) ([]Finding, error) {
	type row struct {
		Scheduler string
		Late      time.Duration
	}
	return each(ctx, d.Pool, func(q row) Finding {
		return Finding{q.Late >= d.Patience,
			fmt.Sprintf("no JVM runs the Quartz scheduler %q, whose first trigger has been due for %s", q.Scheduler, rounded(q.Late)), startQuartz}
	}, `select scheduler, late from sluice.unattended_quartz order by late desc`)
}

// troubledSchedules finds those that cannot fire, and those that are late.
func (d Doctor) troubledSchedules(ctx context.Context) (found []Finding, err error) {
	troubled, err := inspect.TroubledSchedules(ctx, d.Pool, 0, mostSchedules)
	if err != nil {
		return nil, err
	}
	nodes, err := inspect.Nodes(ctx, d.Pool)
	if err != nil {
		return nil, err
	}
	for i, s := range troubled {
		switch {
		case s.Invalid:
			found = append(found, Finding{true, fmt.Sprintf("schedule %q of tenant %q is invalid and never fires: %s", s.Name, s.Tenant, s.Reason),
				"correct it and declare it again, or remove it with `scheduler schedules delete`"})
		case inspect.CountLive(nodes) == 0:
			// This one is the latest, and the rest are late too.
			return append(found, Finding{s.Late >= d.Patience, fmt.Sprintf("no node is live to fire schedules: %s due, the oldest for %s",
				count(int64(len(troubled)-i), "schedule"), rounded(s.Late)), "start a node"}), nil
		case s.Late >= max(d.Patience, leastStall):
			found = append(found, Finding{true,
				fmt.Sprintf("schedule %q of tenant %q is %s late: %s", s.Name, s.Tenant, rounded(s.Late), cmp.Or(s.Reason, "no node has fired it")),
				"put right what the reason names, or else look in pg_stat_activity for a transaction that has changed it; " + resume(s.Name, s.Tenant) + " tries it at once"})
		}
	}
	return found, nil
}

// lapsedSchedules finds the slots that have not succeeded in time, and notes those that no node was there to fire.
func (d Doctor) lapsedSchedules(ctx context.Context) (found []Finding, err error) {
	lapsed, err := inspect.LapsedSchedules(ctx, d.Pool, mostSchedules)
	for _, s := range lapsed {
		advice := fmt.Sprintf("`scheduler schedules missed %s --tenant %s` lists the slots without a job: `backfill` or `dismiss` them",
			shellWord(s.Name), shellWord(s.Tenant))
		if s.LateSlot != nil {
			found = append(found, Finding{true,
				fmt.Sprintf("schedule %q of tenant %q did not succeed in time for its slot at %s", s.Name, s.Tenant, s.LateSlot.UTC().Format(time.RFC3339)),
				"see why its job waits, or replay it if it has faulted; " + advice})
		} else {
			found = append(found, Finding{false,
				fmt.Sprintf("schedule %q of tenant %q missed %s that no node fired in time", s.Name, s.Tenant, count(s.Down, "slot")), advice})
		}
	}
	return found, err
}

// strandedSchedules finds those that a clock which was ahead has moved past slots that are still to come.
func (d Doctor) strandedSchedules(ctx context.Context) (found []Finding, err error) {
	client := schedule.NewClient(d.Pool)
	for filter := (schedule.Filter{Limit: 1000}); ; {
		page, err := client.List(ctx, filter)
		if err != nil {
			return found, err
		}
		// Read after the page, it is later than any moment at which a sound clock planned these.
		now, err := inspect.Now(ctx, d.Pool)
		if err != nil {
			return found, err
		}
		for _, s := range page.Schedules {
			if slot, skips := skippedSlot(s, now); skips {
				stands := "it has ended"
				if s.State == schedule.StateActive {
					stands = "it waits until " + s.NextFireAt.UTC().Format(time.RFC3339)
				}
				found = append(found, Finding{true,
					fmt.Sprintf("schedule %q of tenant %q is stranded in the future, as when the database's clock was ahead: its next slot is %s, but %s",
						s.Name, s.Tenant, slot.UTC().Format(time.RFC3339), stands),
					"make sure that the clock is right, and run " + resume(s.Name, s.Tenant)})
			}
		}
		if filter.Cursor = page.Next; page.Next == "" {
			return found, nil
		}
	}
}

// skippedSlot returns the first slot after now, and whether s would pass it by.
func skippedSlot(s schedule.Status, now time.Time) (time.Time, bool) {
	waits := s.State == schedule.StateActive && s.NextFireAt.Sub(now) > leastStall
	endedEarly := s.State == schedule.StateDone && s.LastFireAt.After(now) && (s.MaxFires == 0 || s.Fired < s.MaxFires)
	if !s.At.IsZero() || !waits && !endedEarly {
		return time.Time{}, false
	}
	// Were now its next slot, the one after that would be the answer.
	present := s
	present.State, present.NextFireAt, present.MaxFires = schedule.StateActive, now, 0
	slots := present.Upcoming(2)
	if len(slots) < 2 {
		return time.Time{}, false
	}
	return slots[1], endedEarly || slots[1].Before(s.NextFireAt)
}

func resume(name, tenant string) string {
	return fmt.Sprintf("`scheduler schedules resume %s --tenant %s`", shellWord(name), shellWord(tenant))
}
