package scheduler

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/engine/store"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
)

const (
	// followEvery is how often --follow asks for more.
	followEvery = 200 * time.Millisecond
	// lateLines is how long it goes on after a job has faulted or been cancelled, whose worker may still be stopping.
	lateLines = 2 * time.Second
)

func showLog() *cobra.Command {
	var ids jobIDs
	cmd := &cobra.Command{Use: "logs ID", Short: "Print a job's log", Args: cobra.MatchAll(ids.parse, cobra.ExactArgs(1))}
	asJSON := jsonFlag(cmd)
	follow := cmd.Flags().BoolP("follow", "f", false, "go on until the job is final")
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
		p := logPrinter{client: jobs.NewClient(pool), id: ids[0], out: cmd.OutOrStdout(), asJSON: *asJSON}
		if err := p.catchUp(cmd.Context()); err != nil || !*follow {
			return err
		}
		return p.follow(cmd.Context())
	})
	return cmd
}

type logPrinter struct {
	client *jobs.Client
	id     int64
	out    io.Writer
	asJSON bool
	// after is the last line printed.
	after int64
}

// follow outlasts a restart of the database.
func (p *logPrinter) follow(ctx context.Context) error {
	for ended := time.Duration(0); ; {
		// The state is read first, so that the last lines are not missed.
		job, err := p.client.Get(ctx, p.id)
		if err == nil {
			err = p.catchUp(ctx)
		}
		switch {
		case err != nil && !store.Transient(err):
			return err
		case err != nil || !job.State.Final():
			ended = 0
		case job.State == jobs.Succeeded || ended >= lateLines:
			return nil
		default:
			ended += followEvery
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(followEvery):
		}
	}
}

func (p *logPrinter) catchUp(ctx context.Context) error {
	for {
		lines, more, err := p.client.Logs(ctx, p.id, p.after, 0)
		if err != nil {
			return err
		}
		for _, line := range lines {
			if err := p.print(line); err != nil {
				return err
			}
			p.after = line.ID
		}
		if !more {
			return nil
		}
	}
}

// print indents a message's further lines, so that none passes for a line of the log.
func (p *logPrinter) print(line jobs.LogLine) error {
	if p.asJSON {
		return render.JSON(p.out, line)
	}
	parts := render.Lines(line.Message)
	for i, part := range parts {
		parts[i] = render.Text(part)
	}
	_, err := fmt.Fprintf(p.out, "%s  #%d  %-5s  %s\n", render.Time(line.At), line.Attempt, line.Level, strings.Join(parts, "\n    "))
	return err
}
