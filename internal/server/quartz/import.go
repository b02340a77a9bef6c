package quartz

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype/zeronull"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/schedule"
)

// ErrNameTaken means that a scheduler with the same name was imported from other tables.
var ErrNameTaken = errors.New("the two would become one, since only a name tells schedulers apart in Sluice: " +
	"give this one another org.quartz.scheduler.instanceName, and set sched_name in its tables to that")

// errRehearsed rolls back a transaction that went well.
var errRehearsed = errors.New("rehearsed")

// errGone rolls back the import of a schedule that an earlier import made, and that has gone since.
var errGone = errors.New("it was imported before, and has finished or been unscheduled since")

// Apply stores the move, and corrects the verdicts by what the database holds and refuses.
// All that is for the job store takes one transaction, and each schedule one of its own.
func (m *Move) Apply(ctx context.Context, target *pgxpool.Pool) error {
	return m.apply(ctx, target, nil)
}

// Rehearse is [Move.Apply], but it rolls each transaction back.
func (m *Move) Rehearse(ctx context.Context, target *pgxpool.Pool) error {
	return m.apply(ctx, target, errRehearsed)
}

func (m *Move) apply(ctx context.Context, target *pgxpool.Pool, ending error) error {
	inTransaction := func(work func(pgx.Tx) error) error {
		err := pgx.BeginFunc(ctx, target, func(tx pgx.Tx) error { return cmp.Or(work(tx), ending) })
		if errors.Is(err, errRehearsed) {
			return nil
		}
		return err
	}
	if err := inTransaction(func(tx pgx.Tx) error { return m.claimNames(ctx, tx) }); err != nil {
		return fmt.Errorf("the import stored nothing: %w", err)
	}
	client := schedule.NewClient(target)
	for i, item := range m.Items {
		if !item.isSchedule() {
			continue
		}
		switch err := inTransaction(func(tx pgx.Tx) error { return item.putSchedule(ctx, client, tx) }); {
		case errors.Is(err, schedule.ErrInvalid):
			m.Items[i] = Item{Name: item.Name, Verdict: Refused, Note: err.Error()}
		case errors.Is(err, errGone):
			m.Items[i] = Item{Name: item.Name, Verdict: Idle, Note: err.Error()}
		case err != nil:
			return fmt.Errorf("the import stopped at trigger %q, and can be run again: %w", item.Name, err)
		}
	}
	if err := inTransaction(func(tx pgx.Tx) error { return m.fillStore(ctx, tx) }); err != nil {
		return fmt.Errorf("the import left the job store as it was, and can be run again: %w", err)
	}
	return nil
}

// claimNames records which tables each scheduler is from, and refuses one that was imported from others.
func (m *Move) claimNames(ctx context.Context, tx pgx.Tx) error {
	names := map[string]bool{}
	for _, item := range m.Items {
		if item.jobRow != nil || item.isSchedule() {
			names[item.trigger.Scheduler] = true
		}
	}
	for _, k := range slices.AppendSeq(slices.Clone(m.pausedGroups), maps.Keys(m.calendars)) {
		names[k.scheduler] = true
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		var first string
		err := tx.QueryRow(ctx, `
			insert into sluice.quartz_import (scheduler, kind, item_group, item_name, tenant, digest) values ($1, 'origin', '', '', '', $2)
			on conflict on constraint quartz_import_pkey do update set seen_at = now() returning digest`, name, m.origin).Scan(&first)
		if err != nil {
			return err
		} else if first != m.origin {
			return fmt.Errorf("scheduler %q is in %s, and one of that name was imported from %s; %w", name, m.origin, first, ErrNameTaken)
		}
	}
	return nil
}

func (m *Move) fillStore(ctx context.Context, tx pgx.Tx) error {
	var batch pgx.Batch
	for k, content := range m.calendars {
		batch.Queue(`select sluice.import_quartz_calendar($1, $2, $3)`, k.scheduler, k.name, content)
	}
	for _, k := range m.pausedGroups {
		batch.Queue(`select sluice.import_quartz_pause($1, $2)`, k.scheduler, k.name)
	}
	schedulers, refused := map[string]bool{}, []string{}
	for i, item := range m.Items {
		if item.Verdict == Refused {
			refused = append(refused, item.Name)
		}
		if item.jobRow == nil {
			continue
		}
		schedulers[item.jobRow.Scheduler] = true
		job, jobErr := json.Marshal(item.jobRow)
		trigger, triggerErr := json.Marshal(item.triggerRow)
		if err := errors.Join(jobErr, triggerErr); err != nil {
			return err
		}
		last := batch.Queue(`select sluice.import_quartz_job($1::text::jsonb)`, string(job))
		if item.triggerRow != nil {
			last = batch.Queue(`select sluice.import_quartz_trigger($1::text::jsonb, $2::text::jsonb)`, string(job), string(trigger))
		}
		if item.Capability != "" {
			last.QueryRow(func(row pgx.Row) error { return m.Items[i].hear(row) })
		}
	}
	for _, name := range slices.Sorted(maps.Keys(schedulers)) {
		batch.Queue(`select sluice.drop_fired_imports($1, $2)`, name, refused).QueryRow(m.addFired)
	}
	return tx.SendBatch(ctx, &batch).Close()
}

// hear corrects the item by what the job store did with it.
func (item *Item) hear(row pgx.Row) error {
	var outcome string
	err := row.Scan(&outcome)
	switch outcome {
	case "kept":
		item.Note = "Sluice has run or changed it, and keeps its own"
	case "schedule":
		item.Capability, item.Note = "", "an earlier import made a schedule of it, which stays as it is"
	case "gone":
		item.Verdict, item.Capability, item.Note = Idle, "", errGone.Error()
	}
	return err
}

func (m *Move) addFired(row pgx.Row) error {
	var names []string
	err := row.Scan(&names)
	for _, name := range names {
		m.Items = append(m.Items, Item{Name: name, Verdict: Idle, Note: "Quartz has fired or deleted it since an earlier import, so it is deleted here too"})
	}
	return err
}

func (item Item) putSchedule(ctx context.Context, client *schedule.Client, tx pgx.Tx) error {
	s, t := item.schedule, item.trigger
	var (
		gone, existed, stopped bool
		next, previous, fired  int64
	)
	err := tx.QueryRow(ctx, `
		select gone, existed, coalesce(stopped, $6), greatest(next_time, $7), greatest(previous_time, $8), greatest(fired, $9)
		from sluice.import_as_schedule($1, $2, $3, $4, $5)`,
		t.Scheduler, t.Group, t.Name, s.Tenant, t.Start, t.stopped(), t.Next, t.Previous, t.Fired).Scan(&gone, &existed, &stopped, &next, &previous, &fired)
	if err != nil {
		return err
	} else if gone {
		return errGone
	}
	if err := client.PutTx(ctx, tx, s); err != nil {
		return err
	}
	// Once a schedule is here, whoever runs Sluice decides about its pause.
	if stopped && !existed {
		if _, err := tx.Exec(ctx, `select sluice.pause_schedule($1, $2)`, s.Name, s.Tenant); err != nil {
			return err
		}
	}
	if err := item.adoptJob(ctx, tx); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `select sluice.adopt_progress($1, $2, $3, $4, $5)`, s.Name, s.Tenant, moment(next), zeronull.Timestamptz(moment(previous)), fired)
	return err
}

func (item Item) adoptJob(ctx context.Context, tx pgx.Tx) error {
	_, plain, err := item.job.Data.Encode()
	job, jobErr := json.Marshal(item.job)
	trigger, triggerErr := json.Marshal(item.stored)
	if err := errors.Join(err, jobErr, triggerErr); err != nil {
		return err
	}
	_, err = tx.Exec(ctx, `select sluice.adopt_quartz_job($1, $2, $3, $4::text::jsonb, $5::text::jsonb, $6::text::jsonb)`,
		item.schedule.Name, item.schedule.Tenant, item.trigger.Scheduler, string(job), string(plain), string(trigger))
	return err
}
