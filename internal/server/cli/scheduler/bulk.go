package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plumbing/batch"
	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/plumbing/sqlstate"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/jobfile"
	"github.com/sluice/sluice/internal/server/cli/render"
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
	var count tally
	begun := false
	err := batch.Transact(cmd.Context(), pool, true, func(tx pgx.Tx) (err error) {
		if begun {
			if f, ok := source.(*os.File); !ok || size < 0 || rewind(f) != nil {
				return errors.New("another transaction is adding the same keys in another order: run the command again")
			}
			bar.Reset()
		}
		begun = true
		count, err = enqueueAll(cmd.Context(), tx, jobfile.NewReader(io.TeeReader(source, bar), e.request))
		return err
	})
	_ = bar.Clear()

	if refused, ok := errors.AsType[batchError](err); ok {
		err = refused.blame(cmd.Context(), pool)
	}
	_, badLine := errors.AsType[*jobfile.LineError](err)
	switch {
	case badLine:
		return command.Usage(fmt.Errorf("%s: %w; nothing was enqueued", name, err))
	case errors.Is(err, batch.ErrUnconfirmed):
		return fmt.Errorf("%s: look at the jobs before you repeat it, since %w", name, err)
	case err != nil:
		return fmt.Errorf("%s: nothing was enqueued: %w", name, err)
	case *e.asJSON:
		return render.JSON(cmd.OutOrStdout(), count)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), count)
	return err
}

func rewind(f *os.File) error {
	_, err := f.Seek(0, io.SeekStart)
	return err
}

// A tally counts a file's lines.
type tally struct {
	Jobs       int `json:"jobs"`
	Created    int `json:"created"`
	Duplicates int `json:"duplicates"`
}

func (t tally) String() string {
	line := "enqueued " + render.Count(t.Jobs, "job")
	if t.Duplicates > 0 {
		line += fmt.Sprintf(": %d new, %s", t.Created, render.Count(t.Duplicates, "duplicate"))
	}
	return line
}

func enqueueAll(ctx context.Context, tx pgx.Tx, file *jobfile.Reader) (count tally, err error) {
	for client := jobs.NewClient(nil); ; {
		next, err := interruptibly(ctx, file.Next)
		if errors.Is(err, io.EOF) {
			return count, nil
		} else if err != nil {
			return count, err
		}
		receipts, err := client.SubmitTx(ctx, tx, next.Requests...)
		if errors.Is(err, jobs.ErrInvalid) {
			return count, batchError{err, next}
		} else if err != nil {
			return count, err
		}
		file.Enqueued(next, receipts)
		for _, receipt := range receipts {
			if count.Jobs++; receipt.Created {
				count.Created++
			} else {
				count.Duplicates++
			}
		}
	}
}

// A batchError is the refusal of a batch.
type batchError struct {
	error
	jobfile.Batch
}

// blame finds the line that was refused.
func (e batchError) blame(ctx context.Context, pool *pgxpool.Pool) error {
	if refused, ok := errors.AsType[*jobs.RequestError](e.error); ok {
		return &jobfile.LineError{Line: e.Lines[refused.Index], Err: errors.New(render.Text(refused.Err.Error()))}
	}
	if len(e.Lines) == 1 {
		return &jobfile.LineError{Line: e.Lines[0], Err: plainly(e.error)}
	}
	// The database names no job when it cannot read the JSON, as with a number that is out of its range.
	for i, r := range e.Requests {
		if input, ok := r.Input.(json.RawMessage); ok {
			if _, err := connect.To(pool).Exec(ctx, `select $1::text::jsonb is null`, string(input)); sqlstate.BadData(err) {
				return &jobfile.LineError{Line: e.Lines[i], Err: fmt.Errorf("input cannot be stored: %w", plainly(err))}
			}
		}
	}
	return &jobfile.LineError{Line: e.Lines[0], Err: fmt.Errorf("it or one up to line %d was refused: %w", e.Lines[len(e.Lines)-1], plainly(e.error))}
}
