// Command signup is a small back end that welcomes each new user.
package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/migrations"
	"github.com/sluice/sluice/server"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := migrations.Up(ctx, pool); err != nil {
		return err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		return err
	}
	node, err := sluice.New(pool, config(printMail))
	if err != nil {
		return err
	}

	client := jobs.NewClient(pool)
	admins := server.AdminTokens(os.Getenv("SLUICE_HTTP_TOKENS"))
	http.Handle("/sluice/", server.Handler(node, server.Options{BasePath: "/sluice", Tokens: admins}))
	http.HandleFunc("POST /signups", func(w http.ResponseWriter, r *http.Request) {
		var id int64
		if err := pgx.BeginFunc(r.Context(), pool, func(tx pgx.Tx) (err error) {
			id, err = signUp(r.Context(), client, tx, r.FormValue("email"))
			return err
		}); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprintln(w, "job", id)
	})
	go func() { log.Fatal(http.ListenAndServe("127.0.0.1:8080", nil)) }()
	return node.Run(ctx) // It returns once ctx has ended and the running jobs have had time to finish.
}

func config(send Mailer) sluice.Config {
	return sluice.Config{Workers: []sluice.Worker{Welcome.Worker(send.welcome)}}
}

func printMail(_ context.Context, to, subject string) (string, error) {
	log.Printf("mail to %q: %s", to, subject)
	return rand.Text(), nil
}
