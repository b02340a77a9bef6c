package api

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgerrcode"

	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/schedule"
)

type missedSlots struct {
	Missed []schedule.Span `json:"missed" nullable:"false" doc:"Oldest first."`
}

func (s *Server) listMissed(ctx context.Context, in *schedulePath) (missedSlots, error) {
	spans, err := s.read.schedules.Missed(ctx, string(in.Tenant), in.Name)
	return missedSlots{spans}, err
}

// SlotSpan has both its ends. It is exported so that huma sees its fields where it is embedded.
type SlotSpan struct {
	Since string `json:"since" format:"date-time" doc:"The earliest slot to include."`
	Until string `json:"until" format:"date-time" doc:"The latest slot to include."`
}

type backfillRequest struct {
	Name   string    `path:"name" doc:"The schedule's."`
	Tenant oneTenant `query:"tenant"`
	Body   struct {
		SlotSpan
		DryRun bool `json:"dry_run,omitempty" doc:"Only count the slots."`
	}
}

type dismissRequest struct {
	Name   string    `path:"name" doc:"The schedule's."`
	Tenant oneTenant `query:"tenant"`
	Body   SlotSpan
}

func (in *backfillRequest) confine(_ context.Context, _ *Server, to tenants) error {
	return settle(to, &in.Tenant)
}

func (in *dismissRequest) confine(_ context.Context, _ *Server, to tenants) error {
	return settle(to, &in.Tenant)
}

type slotCount struct {
	Slots int64 `json:"slots" doc:"How many were backfilled or dismissed, or would be in a dry run."`
}

func (s *Server) backfill(ctx context.Context, in *backfillRequest) (slotCount, error) {
	sql := `select sluice.backfill($1, $2, $3, $4)`
	if in.Body.DryRun {
		sql = `select sluice.backfill($1, $2, $3, $4, dry_run => true)`
	}
	return s.onSlots(ctx, sql, schedulePath{in.Name, in.Tenant}, in.Body.SlotSpan)
}

func (s *Server) dismissSlots(ctx context.Context, in *dismissRequest) (slotCount, error) {
	return s.onSlots(ctx, `select sluice.dismiss_slots($1, $2, $3, $4)`, schedulePath{in.Name, in.Tenant}, in.Body)
}

func (s *Server) onSlots(ctx context.Context, sql string, of schedulePath, within SlotSpan) (slotCount, error) {
	since, sinceErr := parseTime("since", within.Since)
	until, untilErr := parseTime("until", within.Until)
	if err := cmp.Or(sinceErr, untilErr); err != nil {
		return slotCount{}, invalid(err)
	}
	slots, err := call[int64](ctx, s, sql, of.Name, since, until, string(of.Tenant))
	if sqlstate.Is(err, pgerrcode.NoDataFound) {
		err = fmt.Errorf("%w: %q in tenant %q", schedule.ErrNotFound, of.Name, of.Tenant)
	}
	return slotCount{slots}, err
}
