package recipes

import (
	"context"

	"github.com/sluice/sluice/job"
	"github.com/sluice/sluice/jobs"
)

// Fulfil reserves, charges and ships an order. Release and Refund undo the first two.
const (
	Fulfil  = jobs.Kind[Order, struct{}]("fulfil")
	Release = jobs.Kind[Order, struct{}]("release")
	Refund  = jobs.Kind[Order, struct{}]("refund")
)

func (a *App) fulfil(ctx context.Context, order Order) (none struct{}, err error) {
	if err := job.Undo(ctx, "reserve", Release.Request(order)); err != nil {
		return none, err
	}
	if _, err := job.Step(ctx, "reserve", func(ctx context.Context) (struct{}, error) { return a.Shop.Reserve(ctx, order) }); err != nil {
		return none, err
	}
	if err := job.Undo(ctx, "charge", Refund.Request(order)); err != nil {
		return none, err
	}
	if _, err := job.Step(ctx, "charge", func(ctx context.Context) (struct{}, error) { return a.Shop.Charge(ctx, order) }); err != nil {
		return none, err
	}
	if _, err := job.WaitFor[struct{}](ctx, "packed", 0); err != nil {
		return none, err
	}
	return job.Step(ctx, "ship", func(ctx context.Context) (struct{}, error) { return a.Shop.Ship(ctx, order) })
}
