//go:build peers

package server_test

import (
	"context"
	"errors"
	"iter"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/local"
	"github.com/sluice/sluice/examples/recipes"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/server"
)

func TestBrowserOnAnotherSiteReadsLiveOutputThroughNginxACutAndARetry(t *testing.T) {
	t.Parallel()
	address, origin := freeAddress(t)
	pieces := make(chan string, 1)
	app := &recipes.App{Pool: pgtest.Pool(t), SluiceURL: origin + "/sluice"}
	app.Compose = func(ctx context.Context, _ string) iter.Seq2[string, error] {
		return func(yield func(string, error) bool) {
			if local.TaskFrom(ctx).Attempt == 1 {
				_ = yield(<-pieces, nil) && yield(<-pieces, errors.New("the model has hung up"))
				return
			}
			for piece := range pieces {
				yield(piece, nil)
			}
		}
	}
	config := app.Config()
	config.MaxConnections = pgtest.NodeConnections
	node, err := sluice.New(app.Pool, config)
	must(t, err)
	upstream := httptest.NewServer(server.Handler(node, server.Options{BasePath: "/sluice"}))
	t.Cleanup(upstream.Close)
	pgtest.Run(t, node)
	startNginx(t, address, "location /sluice/ { proxy_pass "+upstream.URL+"; }")

	mux := http.NewServeMux()
	mux.HandleFunc("/drafts", app.StartDraft)
	mux.Handle("/", http.FileServer(http.Dir("../examples/recipes")))
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)

	b := newBrowser(t)
	b.open("http://"+host+site.URL[len("http://127.0.0.1"):]+"/live.html", "Write")
	b.submit("/drafts")
	pieces <- "A false start"
	b.reads("A false start")
	pieces <- ""
	pieces <- "<b>Once</b>"
	b.until(`output.textContent === "<b>Once</b>"`)
	upstream.CloseClientConnections()
	pieces <- " upon a time"
	close(pieces)
	b.until(`state.textContent === "succeeded" && output.textContent === "<b>Once</b> upon a time"`)
}
