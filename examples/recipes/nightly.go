package recipes

import (
	"context"
	"fmt"
	"time"

	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/schedule"
)

// DayNotClosed is given each night that has not been closed by four o'clock.
const DayNotClosed = jobs.Kind[schedule.Miss, struct{}]("day-not-closed")

// Nightly closes each day at two.
var Nightly = schedule.Schedule{
	Name: "nightly", Capability: "close-day", Cron: "0 2 * * *", Zone: "Europe/Berlin",
	SucceedWithin: 2 * time.Hour, OnMiss: string(DayNotClosed),
}

func (a *App) dayNotClosed(ctx context.Context, miss schedule.Miss) (struct{}, error) {
	return struct{}{}, a.Notify(ctx, "on-call", fmt.Sprintf("%s has not run for %s: %s", miss.Schedule, miss.Slot.Format(time.DateOnly), miss.Cause))
}
