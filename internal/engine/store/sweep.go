package store

import "context"

// TakeBackOrphans takes back a page of the tickets that dead processes had claimed, and returns how
// many, or -1 if all that are left are locked.
func (s *Store) TakeBackOrphans(ctx context.Context) (int, error) {
	return value[int](ctx, s, CallTimeout, `select sluice.take_back(null, null, 'its node died or lost the database')`)
}

// TakeBack takes back a page of a live process's tickets, with no crash counted: the given ones, or all
// if nil. It answers as TakeBackOrphans does.
func (s *Store) TakeBack(ctx context.Context, process int32, tickets []int64, why string) (int, error) {
	return value[int](ctx, s, CallTimeout, `select sluice.take_back($1, $2::bigint[], $3)`, process, tickets, why)
}

// RepairCursor is a place among the open jobs. The zero value is the beginning.
type RepairCursor struct {
	capability *string
	id         *int64
}

// Repair gives new tickets to the jobs of the next page that need one, and returns how many.
func (s *Store) Repair(ctx context.Context, at *RepairCursor) (int, error) {
	var repaired int
	err := s.row(ctx, CallTimeout, `select after_capability, after_id, repaired from sluice.repair($1::text, $2::bigint)`, []any{at.capability, at.id}, &at.capability, &at.id, &repaired)
	return repaired, err
}

// FollowClock dates anew a page of what the database's clock has stepped back behind, and reports whether more may be left.
func (s *Store) FollowClock(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, CallTimeout, `select sluice.follow_clock()`)
}

// CatchUpSequences moves on the sequences that a move of the database has left behind the ids in use.
// To run out of time is no failure: that takes an old snapshot's dead rows, and a move brings none along.
func (s *Store) CatchUpSequences(ctx context.Context) error {
	err := s.exec(ctx, `select sluice.catch_up_sequences()`)
	if timedOut(err) {
		return ctx.Err()
	}
	return err
}

// Unstrand empties a page of absent workers' queues, and returns how many jobs it moved.
func (s *Store) Unstrand(ctx context.Context) (int, error) {
	return value[int](ctx, s, CallTimeout, `select sluice.unstrand()`)
}

// Promote makes a page of tickets that are nearly due visible to claims, and returns how many.
func (s *Store) Promote(ctx context.Context) (int, error) {
	return value[int](ctx, s, CallTimeout, `select sluice.promote_tickets()`)
}

// RetireAbsent retires the workers that have been absent for an hour.
func (s *Store) RetireAbsent(ctx context.Context) error {
	return s.exec(ctx, `select sluice.retire_absent()`)
}

// DropOldBookmarks removes the release pass's bookmarks that it has not renewed lately.
func (s *Store) DropOldBookmarks(ctx context.Context) error {
	return s.exec(ctx, `select sluice.drop_old_bookmarks()`)
}

// Archive moves a page of ended jobs to the history, and reports whether there may be more.
func (s *Store) Archive(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.archive_page()`)
}

// FoldTallies adds a page of the latest endings to the tallies, and reports whether there may be more.
func (s *Store) FoldTallies(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select greatest(sluice.count_old_jobs(), sluice.fold_tallies())`)
}

// PurgeAudit deletes a page of the operators' acts that are past their retention, and reports whether there may be more.
func (s *Store) PurgeAudit(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.purge_audit()`)
}

// Purge deletes a page of the jobs that ended a given way and are past their retention, and reports whether to go on at once.
func (s *Store) Purge(ctx context.Context, ending string) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.purge($1)`, ending)
}

// Erase does a page of a tenant's erasure, and reports whether to go on at once.
func (s *Store) Erase(ctx context.Context) (more bool, err error) {
	return value[bool](ctx, s, sweepTimeout, `select sluice.erase_page()`)
}
