package scheduler

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/server/address"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/server"
)

// stopTime is how long requests have to end, once the node has drained.
const stopTime = 5 * time.Second

// listen refuses an address beyond loopback if there are no tokens. The configuration cannot tell where the name localhost leads.
func listen(c config.Server) (net.Listener, error) {
	listener, err := net.Listen("tcp", c.Listen)
	if err != nil {
		return nil, fmt.Errorf("%w: choose another address with http.listen or SLUICE_HTTP_LISTEN", err)
	}
	if bound := listener.Addr().String(); len(c.Tokens) == 0 && !address.IsLoopback(bound) {
		return nil, errors.Join(fmt.Errorf("http.listen leads to %s, which is beyond loopback, and there is no token: set http.tokens, or listen on 127.0.0.1", bound), listener.Close())
	}
	return listener, nil
}

func newServer(node *sluice.Node, reads *pgxpool.Pool, c config.Server, logger *slog.Logger) (*http.Server, error) {
	options := server.Options{BasePath: c.BasePath, PublicURL: c.PublicURL, Open: c.Open, Reads: reads}
	for _, t := range c.Tokens {
		token := server.Token{Name: t.Name, Secret: t.Token, Confinement: server.Confinement{Capabilities: t.Capabilities, Tenants: t.Tenants, Workers: t.Workers}}
		for _, scope := range t.Scopes {
			token.Scopes = append(token.Scopes, server.Scope(scope))
		}
		options.Tokens = append(options.Tokens, token)
	}
	handler, err := server.New(node, options)
	if err != nil {
		return nil, err
	}
	if len(c.Tokens) == 0 && !c.Open {
		logger.Info("the API, dashboard and metrics answer 401: set SLUICE_HTTP_TOKENS or http.tokens, or http.open for this machine alone")
	}
	// The API extends these for the requests that wait.
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: time.Minute, IdleTimeout: 2 * time.Minute,
		MaxHeaderBytes: 64 << 10, ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}, nil
}

// serve keeps the server up until the node has drained, for callbacks and
// probes. If the server stops first, the node drains.
func serve(ctx context.Context, node *sluice.Node, web *http.Server, listener net.Listener, started func()) error {
	working, drain := context.WithCancel(ctx)
	defer drain()
	served, ran := make(chan error, 1), make(chan error, 1)
	go func() {
		defer drain()
		served <- web.Serve(listener)
	}()
	go func() { ran <- node.Run(working) }()
	select {
	case <-node.Started():
		started()
	case <-node.Stopped():
	}
	err := <-ran

	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTime)
	defer cancel()
	if web.Shutdown(grace) != nil {
		_ = web.Close() // It cuts off what has outlasted the grace.
	}
	if stopped := <-served; !errors.Is(stopped, http.ErrServerClosed) {
		err = errors.Join(err, fmt.Errorf("serving HTTP on %s: %w", listener.Addr(), stopped))
	}
	return err
}

// callbackURL is empty when there is no public URL and the node listens on every address. A public URL may end in the base path or leave it out.
func callbackURL(c config.Server, listen string) string {
	if c.PublicURL != "" {
		return strings.TrimSuffix(strings.TrimRight(c.PublicURL, "/"), c.BasePath) + c.BasePath + api.CallbackPath
	}
	host, _, _ := net.SplitHostPort(listen)
	if ip, _ := netip.ParseAddr(host); host == "" || ip.IsUnspecified() {
		return ""
	}
	return "http://" + listen + c.BasePath + api.CallbackPath
}
