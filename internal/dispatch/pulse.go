package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/loop"
	"github.com/sluice/sluice/internal/store"
)

const (
	pulseEvery = 100 * time.Millisecond
	// pulseSpread keeps nodes out of step. Otherwise the one that looks a moment before
	// another would claim a ticket each time that it fell due, though only the other can take it.
	pulseSpread = pulseEvery / 4
	// lookEvery is how often a node asks whether the tickets that it has been working on still exist.
	lookEvery = 300 * time.Millisecond
	// rereadEvery bounds the age of the settings, whose changes the catalogue's version does not show.
	rereadEvery = 10 * time.Second
)

// loops keep a node moving. Notifications only make them quicker.
func (d *Dispatcher) loops() []loop.Loop {
	loops := []loop.Loop{
		d.pulseLoop(),
		{Name: "releasing held jobs", Every: time.Minute, Early: d.releaseNow, Do: d.release},
	}
	if d.store.CanListen() {
		loops = append(loops, loop.Loop{Name: "listening for notifications", Every: time.Second, Do: d.listen})
	}
	return loops
}

func (d *Dispatcher) pulseLoop() loop.Loop {
	return loop.Loop{Name: "looking for due work", Every: pulseEvery, Spread: pulseSpread, Early: d.pulseNow, Do: d.pulse()}
}

func (d *Dispatcher) pulse() func(context.Context) (bool, error) {
	var looked time.Time
	return func(ctx context.Context) (bool, error) {
		var working []int64
		if time.Since(looked) >= lookEvery {
			looked, working = time.Now(), d.queue.Working(pulseEvery)
		}
		p, err := d.store.Pulse(ctx, working)
		if err != nil {
			return false, err
		}
		d.queue.GiveUp(p.Gone)
		if seen := d.catalogue.Load(); seen.version() != p.Version || time.Since(seen.readAt) > rereadEvery {
			err = d.refresh(ctx, seen)
		}
		for _, name := range p.Due {
			d.queue.Wake(name)
		}
		if p.Release {
			d.releaseNow.Send()
		}
		return false, errors.Join(err, d.review(ctx))
	}
}

func (d *Dispatcher) release(ctx context.Context) (bool, error) {
	moved, err := d.store.Release(ctx)
	if moved && !d.store.CanListen() {
		d.pulseNow.Send()
	}
	return moved, err
}

func (d *Dispatcher) listen(ctx context.Context) (bool, error) {
	return false, d.store.Listen(ctx, func(topic string) {
		switch topic {
		case store.TopicHeld:
			d.releaseNow.Send()
		case store.TopicCatalogue:
			d.pulseNow.Send()
		default:
			d.queue.Wake(topic)
		}
	})
}

// review starts and ends the cool-downs of this node's workers.
func (d *Dispatcher) review(ctx context.Context) error {
	var errs error
	seen := d.catalogue.Load()
	for name, w := range d.workers {
		if period, change := w.health.review(seen.coolingLeft(name)); change {
			d.Logger.InfoContext(ctx, "a worker's cool-down changes", "worker", name, "passed_over_for", period)
			errs = errors.Join(errs, d.store.Cool(ctx, name, period), d.refresh(ctx, d.catalogue.Load()))
		}
	}
	return errs
}
