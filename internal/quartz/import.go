package quartz

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/schedule"
)

// Verdict is what becomes of a trigger.
type Verdict string

// The verdicts.
const (
	Carried Verdict = "carried" // it becomes a schedule
	Idle    Verdict = "idle"    // it would never fire, so there is nothing to carry
	Refused Verdict = "refused" // it cannot be carried over
)

// Item is one line of an import's report.
type Item struct {
	Name       string  `json:"name"`
	Verdict    Verdict `json:"verdict"`
	Capability string  `json:"capability,omitempty"`
	Note       string  `json:"note,omitempty"`

	trigger  Trigger
	schedule schedule.Schedule
}

// Plan decides what becomes of each trigger, in the given tenant.
func Plan(triggers []Trigger, m Mapping, tenant string) []Item {
	uses := map[string]int{}
	for _, t := range triggers {
		uses[t.Key]++
	}
	items := make([]Item, 0, len(triggers))
	for _, t := range triggers {
		item := Item{Name: t.Key, trigger: t}
		s, err := convert(t, m, tenant)
		switch {
		case t.Type == "":
			item.Name, item.Verdict, item.Note = t.JobKey, Idle, "a job without a trigger: enqueue it when you need it"
		case t.Next <= 0 || t.State == "COMPLETE" || t.State == "DELETED":
			item.Verdict, item.Note = Idle, "it has finished"
		case uses[t.Key] > 1:
			item.Verdict, item.Note = Refused, fmt.Sprintf(
				"another trigger has the same group and name as this one of scheduler %q: import each --scheduler into its own --tenant", t.Scheduler)
		case err != nil:
			item.Verdict, item.Note = Refused, err.Error()
		default:
			item.Verdict, item.Capability, item.Note, item.schedule = Carried, s.Capability, notes(t, m), s
		}
		items = append(items, item)
	}
	return items
}

func notes(t Trigger, m Mapping) string {
	var notes []string
	if t.stopped() {
		notes = append(notes, "it is "+t.State+" in Quartz, and starts paused")
	}
	if m.Capabilities[t.Class] == "" {
		notes = append(notes, "its class is not mapped")
	}
	if t.Type == "CRON" && t.Zone == "" {
		notes = append(notes, "it has no zone, and gets UTC")
	}
	return strings.Join(notes, "; ")
}

func (t Trigger) stopped() bool {
	return t.State == "PAUSED" || t.State == "PAUSED_BLOCKED" || t.State == "ERROR"
}

// Apply stores the carried items, each in a transaction of its own. One that
// the database refuses is changed to [Refused].
func Apply(ctx context.Context, target *pgxpool.Pool, items []Item) error {
	client := schedule.NewClient(target)
	for i, item := range items {
		if item.Verdict != Carried {
			continue
		}
		err := pgx.BeginFunc(ctx, target, func(tx pgx.Tx) error { return store(ctx, client, tx, item) })
		if errors.Is(err, schedule.ErrInvalid) {
			items[i] = Item{Name: item.Name, Verdict: Refused, Note: err.Error()}
		} else if err != nil {
			return fmt.Errorf("the import stopped at trigger %q, and can be run again: %w", item.Name, err)
		}
	}
	return nil
}

func store(ctx context.Context, client *schedule.Client, tx pgx.Tx, item Item) error {
	s, t := item.schedule, item.trigger
	var existed bool
	if err := tx.QueryRow(ctx, `select sluice.schedule_exists($1, $2)`, s.Name, s.Tenant).Scan(&existed); err != nil {
		return err
	}
	if err := client.PutTx(ctx, tx, s); err != nil {
		return err
	}
	// Once a schedule is here, whoever runs Sluice decides about its pause.
	if t.stopped() && !existed {
		if _, err := tx.Exec(ctx, `select sluice.pause_schedule($1, $2)`, s.Name, s.Tenant); err != nil {
			return err
		}
	}
	_, err := tx.Exec(ctx, `select sluice.adopt_progress($1, $2, $3, $4, $5)`,
		s.Name, s.Tenant, moment(t.Next), zeronull.Timestamptz(moment(t.Previous)), t.Fired)
	return err
}
