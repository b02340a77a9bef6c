package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/config"
	"github.com/sluice/sluice/internal/server/devdb"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

// A scene is one of the demo's jobs, and the state that it should come to rest in.
type scene struct {
	title, lesson     string
	capability, input string
	rests             jobs.State
}

var scenes = []scene{
	{
		"A timeout is rerouted", "The same input would only time out again, so another worker gets it.",
		"read-invoice", `{"pages": 3, "blurred": true, "lines": [1200, 3000]}`, jobs.Succeeded,
	}, {
		"A worker declines", "Saying no is an outcome, not an error: nothing is retried.",
		"read-invoice", `{"pages": 40, "lines": [99000, 450]}`, jobs.Succeeded,
	}, {
		"An error is retried", "A 500 concludes nothing, so the same worker tries again, after a growing delay.",
		"send-receipt", `{"to": "accounts@example.com"}`, jobs.Succeeded,
	}, {
		"A worker goes away, and comes back", "An outage is the worker's fault, so the job spends none of its retries. It waits, and goes on by itself.",
		"file-invoice", `{"number": "2027-0042"}`, jobs.Succeeded,
	}, {
		"Nothing accepts it, so it waits", "No stand-in runs it and no attempt is spent. It starts when a capable node appears.",
		"translate-invoice", `{"into": "de"}`, jobs.Queued,
	}, {
		"A job faults at its third step, and is replayed", "Finished steps stay finished, so the replay does only the third.",
		"pay-invoice", `{"cents": 4200}`, jobs.Succeeded,
	},
}

const demoEnd = `
Every history above was read back from PostgreSQL. Next:

  scheduler dev    a node that keeps its data, with the dashboard; config.yaml has its workers
`

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Run six jobs on a throw-away database and print their histories", Args: noDatabase,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx, out := cmd.Context(), cmd.OutOrStdout()
			fmt.Fprint(out, "Starting a throw-away PostgreSQL and one Sluice node...\n\n")
			err := withEmbedded(ctx, devdb.Options{}, func(db config.Database) error {
				return demo(ctx, out, command.Logger(cmd.ErrOrStderr(), config.Log{Level: slog.LevelError}), db)
			})
			return unlessStopped(ctx, err)
		},
	}
}

func demo(ctx context.Context, out io.Writer, logger *slog.Logger, db config.Database) error {
	pool, err := command.Connect(ctx, db)
	if err != nil {
		return err
	}
	defer pool.Close()
	service, err := startServices()
	if err != nil {
		return err
	}
	defer service.Close()
	var backends []routing.Backend
	for _, name := range []string{"mailer", "archive"} {
		backend, err := http.New(routing.External{BackendName: name}, http.Config{URL: "http://" + service.Addr + "/" + name})
		if err != nil {
			return err
		}
		defer backend.Close()
		backends = append(backends, backend)
	}
	node, err := sluice.New(pool, sluice.Config{Name: "demo", Workers: demoWorkers(pool, service), Backends: backends, Logger: logger})
	if err != nil {
		return err
	}

	ctx, stop := context.WithTimeoutCause(ctx, 2*time.Minute, errors.New("the demo did not finish in two minutes"))
	defer stop()
	stopped := make(chan error, 1)
	go func() { stopped <- node.Run(ctx) }()
	select {
	case <-node.Started():
	case err := <-stopped:
		return err
	}
	err = perform(ctx, out, pool, service)
	stop()
	return errors.Join(err, <-stopped)
}

func perform(ctx context.Context, out io.Writer, pool *pgxpool.Pool, service *services) error {
	paint := render.PainterFor(out)
	fmt.Fprintln(out, "A job names a capability, and Sluice finds a worker that can do it. The workers are:")
	fmt.Fprintln(out)
	if err := render.Table(out, demoCast); err != nil {
		return err
	}
	for i, sc := range scenes {
		id, err := jobs.NewClient(pool).Enqueue(ctx, jobs.Request{Capability: sc.capability, Input: json.RawMessage(sc.input)})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "\n%s\n   %s\n\n   enqueue %s %s\n", paint(render.Bold, fmt.Sprintf("%d. %s", i+1, sc.title)), sc.lesson, sc.capability, sc.input)
		s, err := untilAtRest(ctx, pool, id, func(w inspect.Worker) {
			if !service.archiveIsBack.Swap(true) {
				fmt.Fprintf(out, "   %s is %s\n   %[1]s's deploy ends\n", w.Name, render.Text(w.Describe()))
			}
		})
		if err == nil && s.State == jobs.Faulted {
			s, err = replayScene(ctx, out, pool, s, service)
		}
		if err != nil {
			return err
		}
		if err := s.printSteps(out); err != nil {
			return err
		}
		if err := s.printTimeline(out); err != nil {
			return err
		}
		if s.State != sc.rests {
			return fmt.Errorf("job %d should be %s, and is %s", id, sc.rests, standing(s.Job))
		}
		fmt.Fprintf(out, "   job %d: %s  %s%s\n", id, paint(colourOf(s.State), string(s.State)), s.Reason, excerpt(s.Output))
	}
	_, err := io.WriteString(out, demoEnd)
	return err
}

// replayScene puts right what faulted a job, replays it, and follows it to its end.
func replayScene(ctx context.Context, out io.Writer, pool *pgxpool.Pool, s story, service *services) (story, error) {
	client := jobs.NewClient(pool)
	plan, err := client.PlanReplay(ctx, []int64{s.ID})
	if err != nil {
		return s, err
	}
	fmt.Fprintf(out, "   job %d is %s\n   the ledger is opened\n   replay %[1]d\n", s.ID, standing(s.Job))
	printPlan(out, plan)
	fmt.Fprintln(out)
	service.ledgerIsOpen.Store(true)
	if _, err := client.Replay(ctx, s.ID); err != nil {
		return s, err
	}
	return untilAtRest(ctx, pool, s.ID, func(inspect.Worker) {})
}

// untilAtRest follows a job, and tells of each of its workers that it sees down.
func untilAtRest(ctx context.Context, pool *pgxpool.Pool, id int64, down func(inspect.Worker)) (story, error) {
	for {
		s, err := readStory(ctx, pool, id)
		if err != nil || s.State.Final() || s.Cause == "unserved" {
			return s, err
		}
		for _, w := range s.Workers {
			if w.Status == inspect.WorkerDown {
				down(w.Worker)
			}
		}
		select {
		case <-ctx.Done():
			return s, context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
}
