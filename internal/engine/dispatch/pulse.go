package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/loop"
	"github.com/sluice/sluice/internal/engine/store"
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
		d.noticeLoop(),
		{Name: "releasing held jobs", Every: time.Minute, Early: d.releaseNow, Do: d.release},
		d.health.Probes(d.process, d.canProbe),
		{Name: "diverting stopped workers' jobs", Every: 250 * time.Millisecond, Do: d.divert()},
		{Name: "sharing workers' load", Every: shareEvery, Do: d.shareLoad()},
	}
	if d.store.CanListen() {
		loops = append(loops, loop.Loop{Name: "listening for notifications", Every: time.Second, Optional: true, Do: d.listen})
	}
	return loops
}

func (d *Dispatcher) pulseLoop() loop.Loop {
	return loop.Loop{Name: "looking for due work", Every: pulseEvery, Spread: pulseSpread, Early: d.pulseNow, Do: d.pulse()}
}

func (d *Dispatcher) pulse() func(context.Context) (bool, error) {
	var (
		looked  time.Time
		planned heads
	)
	return func(ctx context.Context) (bool, error) {
		var working []*store.Ticket
		if time.Since(looked) >= lookEvery {
			looked, working = time.Now(), d.queue.Working(pulseEvery)
		}
		told, heed := d.health.Tell(ctx), d.health.Expect()
		search := planned.next(d.queue.Cursors)
		p, err := d.store.Pulse(ctx, d.process(), working, search, d.limitedPullWorkers())
		if err != nil {
			planned = heads{} // A database that has crashed or failed over may have old tickets back.
			return false, err
		}
		planned.note(search.Reach, p)
		heed(p.Workers)
		d.queue.GiveUp(p.Gone)
		if seen := d.catalogue.Load(); seen.version() != p.Version || time.Since(seen.readAt) > rereadEvery {
			err = d.refresh(ctx, seen)
		}
		d.queue.WakeAt(p.Heads...)
		if p.Release {
			d.releaseNow.Send()
		}
		return false, errors.Join(err, told)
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
			if lane, ok := store.ParseLane(topic); ok {
				d.queue.WakeAt(lane)
			} else {
				d.queue.Wake(topic)
			}
		}
	})
}
