package scheduler

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/cli/command"
	"github.com/sluice/sluice/internal/cli/jobfile"
	"github.com/sluice/sluice/internal/cli/render"
	"github.com/sluice/sluice/jobs"
)

// enqueueFile streams a file's jobs into one transaction, a batch at a time.
func (e *enqueuer) enqueueFile(cmd *cobra.Command, pool *pgxpool.Pool) error {
	name, source, size := "stdin", cmd.InOrStdin(), int64(-1)
	if e.file != "-" {
		f, err := os.Open(e.file)
		if err != nil {
			return command.Usage(err)
		}
		defer f.Close()
		name, source = render.Text(e.file), f
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
	}
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(cmd.ErrOrStderr()), progressbar.OptionSetVisibility(render.IsTerminal(cmd.ErrOrStderr())),
		progressbar.OptionSetDescription("enqueueing"), progressbar.OptionShowBytes(true), progressbar.OptionThrottle(100*time.Millisecond))
	count, err := enqueueAll(cmd.Context(), pool, jobfile.NewReader(io.TeeReader(source, bar), e.request))
	_ = bar.Clear()

	if _, bad := errors.AsType[*jobfile.LineError](err); bad {
		return command.Usage(fmt.Errorf("%s: %w; nothing was enqueued", name, err))
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if *e.asJSON {
		return render.JSON(cmd.OutOrStdout(), map[string]int{"jobs": count})
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), "enqueued", render.Count(count, "job"))
	return err
}

func enqueueAll(ctx context.Context, pool *pgxpool.Pool, file *jobfile.Reader) (count int, err error) {
	client := jobs.NewClient(pool)
	tx, err := pool.Begin(ctx)
	if err != nil {
		return 0, err
	}
	defer tx.Rollback(ctx)
	for {
		batch, err := interruptibly(ctx, file.Next)
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			_, err = client.EnqueueManyTx(ctx, tx, batch.Requests)
		}
		if errors.Is(err, jobs.ErrInvalid) {
			_ = tx.Rollback(ctx)
			return 0, blame(ctx, pool, batch, err)
		}
		if _, bad := errors.AsType[*jobfile.LineError](err); bad {
			return 0, err
		} else if err != nil {
			return 0, fmt.Errorf("nothing was enqueued: %w", err)
		}
		count += len(batch.Requests)
	}
	if err := tx.Commit(ctx); err != nil {
		return 0, fmt.Errorf("the commit was not confirmed, so look at the jobs before you repeat it: %w", err)
	}
	return count, nil
}

// blame finds the line for which the database refused a batch, by sending
// its jobs one at a time in a transaction that never commits.
func blame(ctx context.Context, pool *pgxpool.Pool, batch jobfile.Batch, refusal error) error {
	if tx, err := pool.Begin(ctx); err == nil {
		defer tx.Rollback(ctx)
		for i, r := range batch.Requests {
			if _, err := jobs.NewClient(pool).EnqueueTx(ctx, tx, r); errors.Is(err, jobs.ErrInvalid) {
				return &jobfile.LineError{Line: batch.Lines[i], Err: plainly(err)}
			}
		}
	}
	return &jobfile.LineError{Line: batch.Lines[0], Err: fmt.Errorf("it or one up to line %d was refused: %w", batch.Lines[len(batch.Lines)-1], plainly(refusal))}
}
