package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/api"
	"github.com/sluice/sluice/internal/cli/assemble"
	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/config"
	"github.com/sluice/sluice/internal/telemetry"
)

func runCommand() *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Run a node, with its HTTP API and dashboard", Args: cobra.NoArgs,
		Long: `Run a node, with its HTTP API and dashboard.

SIGTERM or Ctrl-C drains it: it claims nothing more, gives running attempts
node.shutdown_grace to finish, hands the rest back and exits with 0. A second
signal stops it at once.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := command.Config(cmd)
			if err != nil {
				return err
			}
			err = runNode(cmd.Context(), c, command.Logger(cmd.ErrOrStderr(), c.Log), func(net.Addr) {})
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
// calls started, with the HTTP server's address, once the node is taking work.
func runNode(ctx context.Context, c *config.Config, logger *slog.Logger, started func(net.Addr)) error {
	parts, err := build(c)
	if err != nil {
		return err
	}
	defer func() {
		if err := parts.Close(); err != nil {
			logger.Warn("a backend did not close cleanly", "error", err)
		}
	}()
	pool, err := command.Connect(ctx, c.Database)
	if err != nil {
		return err
	}
	defer pool.Close()

	flush, err := telemetry.Tracing(ctx, command.Version())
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

	listener, err := net.Listen("tcp", c.HTTP.Listen)
	if err != nil {
		return fmt.Errorf("%w: choose another address with http.listen or SLUICE_HTTP_LISTEN", err)
	}
	defer listener.Close()
	parts.Logger, parts.CallbackURL = logger, callbackURL(c.HTTP.PublicURL, listener.Addr().String())
	node, server, err := newNode(pool, c.HTTP, parts.Config)
	if err != nil {
		return c.Wrap(err)
	}
	for _, warning := range warnings(c) {
		logger.WarnContext(ctx, warning)
	}
	logger.InfoContext(ctx, "serving HTTP", "address", listener.Addr().String(), "version", command.Version())
	return serve(ctx, node, server, listener, started)
}

// build finds the mistakes in c that only its parts can see.
func build(c *config.Config) (*assemble.Parts, error) {
	if _, err := command.PoolConfig(c.Database); err != nil {
		return nil, err
	}
	for _, w := range c.Workers {
		callsBack := w.HTTP != nil && w.HTTP.Mode == "async" || w.Camel != nil && w.Camel.Pattern == "in_only"
		if callsBack && callbackURL(c.HTTP.PublicURL, c.HTTP.Listen) == "" {
			return nil, w.Wrap(fmt.Errorf("it reports to a callback URL, and http.listen %q is no address to give it: set http.public_url", c.HTTP.Listen))
		}
	}
	return assemble.New(c)
}

// newNode ties a node to its server, which counts its results and tells of its health.
func newNode(pool *pgxpool.Pool, http config.Server, settings sluice.Config) (node *sluice.Node, server *api.Server, err error) {
	server, err = api.New(api.Config{
		Pool: pool, HTTP: http, Health: func() sluice.Health { return node.Health() }, Version: command.Version(), Logger: settings.Logger,
	})
	if err != nil {
		return nil, nil, err
	}
	settings.Observe = server.Observe
	node, err = sluice.New(pool, settings)
	return node, server, err
}

// serve keeps the server up until the node has drained, for callbacks and
// probes. If the server stops first, the node drains.
func serve(ctx context.Context, node *sluice.Node, server *api.Server, listener net.Listener, started func(net.Addr)) error {
	working, drain := context.WithCancel(ctx)
	defer drain()
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	ended := make(chan error, 2)
	go func() {
		defer drain()
		ended <- server.Serve(serving, listener)
	}()
	go func() {
		defer stopServing()
		ended <- node.Run(working)
	}()
	select {
	case <-node.Started():
		started(listener.Addr())
	case <-serving.Done():
	}
	return errors.Join(<-ended, <-ended)
}

// callbackURL is empty when there is no public URL and the node listens on every address.
func callbackURL(publicURL, listen string) string {
	if publicURL != "" {
		return strings.TrimRight(publicURL, "/") + api.CallbackPath
	}
	host, _, _ := net.SplitHostPort(listen)
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		return ""
	}
	return "http://" + listen + api.CallbackPath
}
