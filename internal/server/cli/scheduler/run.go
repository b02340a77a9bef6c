package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/cli/assemble"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/tracing"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/migrations"
)

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Run a node, with its HTTP API and dashboard", Args: cobra.NoArgs,
		Long: `Run a node, with its HTTP API and dashboard. Without a config file it has no
workers of its own.

SIGTERM, SIGHUP or Ctrl-C drains it: it claims nothing more, gives running
attempts node.shutdown_grace to finish, hands the rest back and exits with 0.
It serves HTTP until the end. A SIGTERM or Ctrl-C after that stops it at once.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := command.Config(cmd)
			if err != nil {
				return err
			}
			err = runNode(cmd.Context(), c, command.Logger(cmd.ErrOrStderr(), c.Log), func(string) {})
			return unlessStopped(cmd.Context(), err)
		},
	}
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// runNode runs the node that c describes until ctx ends and it has drained. It
// calls started, with the dashboard's URL, once the node is taking work.
func runNode(ctx context.Context, c *config.Config, logger *slog.Logger, started func(url string)) error {
	parts, err := build(c)
	if err != nil {
		return err
	}
	defer func() {
		if err := parts.Close(); err != nil {
			logger.Warn("a backend did not close cleanly", "error", err)
		}
	}()
	pool, err := command.ConnectFor(ctx, c.Database, connect.Options{Use: connect.Requests, Size: parts.RequestConnections})
	if err != nil {
		return err
	}
	defer pool.Close()
	// Without a budget, the server opens a pool for its reads. The smallest budgets leave it one connection for all.
	var reads *pgxpool.Pool
	if parts.ReadConnections > 0 {
		if reads, err = connect.Open(pool.Config(), connect.Options{Use: connect.Requests, Size: parts.ReadConnections}); err != nil {
			return err
		}
		defer reads.Close()
	} else if parts.RequestConnections > 0 {
		reads = pool
	}
	// A node that could not start listens on nothing. During an upgrade, it waits to see.
	upgrading, err := store.UpgradeAnnounced(ctx, pool)
	if err == nil && !upgrading {
		err = migrations.Check(ctx, pool)
	}
	if err != nil {
		return err
	}

	flush, err := tracing.Start(ctx, command.Version(), logger)
	if err != nil {
		return command.Usage(err)
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := flush(ctx); err != nil {
			logger.Warn("the last traces were not sent", "error", err)
		}
	}()

	listener, err := listen(c.HTTP)
	if err != nil {
		return err
	}
	defer listener.Close()
	parts.Logger, parts.CallbackURL = logger, callbackURL(c.HTTP, listener.Addr().String())
	node, err := sluice.New(pool, parts.Config)
	if err != nil {
		return c.Wrap(err)
	}
	web, err := newServer(node, reads, c.HTTP, logger)
	if err != nil {
		return c.Wrap(err)
	}
	for _, warning := range warnings(c) {
		logger.WarnContext(ctx, warning)
	}
	logger.InfoContext(ctx, "serving HTTP", "address", listener.Addr().String(), "version", command.Version())
	return serve(ctx, node, web, listener, func() { started("http://" + listener.Addr().String() + c.HTTP.BasePath + "/") })
}

// build finds the mistakes in c that only its parts can see.
func build(c *config.Config) (*assemble.Parts, error) {
	if _, err := command.PoolConfig(c.Database); err != nil {
		return nil, err
	}
	for _, w := range c.Workers {
		callsBack := w.HTTP != nil && w.HTTP.Mode == "async" || w.Camel != nil && w.Camel.Pattern == "in_only"
		if callsBack && callbackURL(c.HTTP, c.HTTP.Listen) == "" {
			return nil, w.Wrap(fmt.Errorf("it reports to a callback URL, and http.listen %q is no address to give it: set http.public_url", c.HTTP.Listen))
		}
	}
	return assemble.New(c)
}
