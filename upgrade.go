package sluice

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/internal/engine/lease"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/migrations"
)

// schemaInterval is how often a node looks at whether the schema lets it work.
const schemaInterval = time.Second

var errUpgrading = errors.New("a migration that leaves builds behind is under way")

// checkSchema returns nil if the node may work. The announcement is read first and by
// itself, so that the version is read from a snapshot that sees how the migration ended.
func checkSchema(ctx context.Context, s *store.Store) error {
	return store.Patiently(ctx, func(ctx context.Context) error {
		switch announced, err := store.UpgradeAnnounced(ctx, s.Pool.Pool); {
		case err != nil:
			return err
		case announced:
			return errUpgrading
		}
		return migrations.Check(ctx, s.Pool.Pool)
	})
}

// barred tells the schema's refusal from a failure to ask.
func barred(err error) bool {
	return errors.Is(err, errUpgrading) || errors.Is(err, migrations.ErrIncompatible)
}

// startAfterUpgrade starts the node once no migration is announced, whichever side of it this build is on.
func (n *Node) startAfterUpgrade(ctx context.Context, s *store.Store) (*lease.Keeper, error) {
	keeper, err := n.start(ctx, s)
	if errors.Is(err, errUpgrading) {
		n.logger.InfoContext(ctx, "the node waits for a migration to end")
	}
	for errors.Is(err, errUpgrading) && pause(ctx) {
		keeper, err = n.start(ctx, s)
	}
	return keeper, err
}

// watchSchema returns when the node must stop working: ctx has ended, or the schema leaves it behind.
func (n *Node) watchSchema(ctx context.Context, s *store.Store) {
	for pause(ctx) {
		if err := checkSchema(ctx, s); barred(err) {
			n.leftBehind.Store(true)
			n.logger.WarnContext(ctx, "the node is left behind, and will take no more work", "reason", err)
			return
		}
	}
}

// idle keeps a node that has drained, until ctx ends or it can start again, as it can when a migration is given up.
func (n *Node) idle(ctx context.Context, s *store.Store) (keeper *lease.Keeper, started bool) {
	var logged string
	for unused := false; ctx.Err() == nil; pause(ctx) {
		var err error
		if !unused {
			err = n.prepare()
		}
		if err == nil {
			keeper, err = n.start(ctx, s)
		}
		unused = barred(err)
		n.idleOffline.Store(err != nil && !barred(err))
		if err == nil {
			return keeper, true
		}
		if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			n.logger.WarnContext(ctx, "the node is idle", "reason", err)
		}
	}
	return nil, false
}

// pause waits until the next look at the schema, and is false if ctx ends first.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(schemaInterval):
		return true
	}
}
