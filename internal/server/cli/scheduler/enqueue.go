package scheduler

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/jobfile"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/jobs"
)

type enqueuer struct {
	request jobs.Request
	delay   time.Duration
	within  time.Duration
	file    string
	wait    bool
	timeout time.Duration
	asJSON  *bool
}

func enqueueCommand() *cobra.Command {
	var e enqueuer
	cmd := &cobra.Command{
		Use: "enqueue CAPABILITY [JSON|-]", Short: "Enqueue a job, or a file of jobs", Args: e.check, RunE: e.run,
		Long: `Enqueue a job and print its id. The input is JSON, or - to read it from stdin.
If a job has the key already, its id is printed, with a note on stderr. With
--json it prints "id" and "created", or with --wait the whole job. --wait shows
progress on stderr, and waits on while the database restarts.

With --file, enqueue every job in a JSON Lines file, or none if a line is bad.
Each line is an object with the fields of sluice.submit. CAPABILITY and the
flags stand in for the fields that a line leaves out. A line's "after" may
list the "ref" of earlier lines. A line has at most 16 MiB. The command prints
how many "jobs" there were, how many it "created" and how many were "duplicates".
Past 10,000 lines or 8 MiB, input can deadlock with a transaction that adds the
same keys. A file is then read again; for stdin, repeat the command.`,
		Example: `  scheduler enqueue read-invoice '{"pages": 3}' --wait
  echo '{"capability": "read-invoice", "input": {"pages": 3}}' | scheduler enqueue --file -`,
	}
	r, flags := &e.request, cmd.Flags()
	flags.StringVar(&r.Tenant, "tenant", "default", "the `TENANT` whom the work is for")
	flags.StringVar(&r.Key, "key", "", "the job's `KEY`: a repeat prints the first job's id")
	flags.TimeVar(&r.RunAt, "run-at", time.Time{}, jobfile.TimeLayouts, "start no earlier than `TIME`, like 2027-01-31T09:00:00Z")
	flags.DurationVar(&e.delay, "delay", 0, "start no earlier than this `DURATION` from now, like 90s or 2h")
	flags.TimeVar(&r.StartBy, "start-by", time.Time{}, jobfile.TimeLayouts, "fault the job if it has not started by `TIME`")
	flags.DurationVar(&e.within, "start-within", 0, "fault the job if it has not started within this `DURATION` from now")
	flags.DurationVar(&r.Timeout, "job-timeout", 0, "expire an attempt after this `DURATION` without a result or progress, in place of the worker's timeout")
	flags.Var(limitsFlag{&r.Limits}, "limit", "need room in a limit, written `NAME[:KEY][=COST]`; repeat it for up to 8; if the key has an =, write the cost too")
	flags.Var(tagsFlag{&r.Tags}, "tag", "give the job a tag, written `NAME:VALUE`; repeat it for up to 16")
	flags.IntVar(&r.Priority, "priority", 2, "`N` from 1 (first) to 4")
	flags.StringVar(&r.GroupKey, "group-key", "", "tie the job to the group with this `KEY`")
	flags.StringVar(&r.OrderKey, "order-key", "", "run after the tenant's earlier jobs with this `KEY`")
	flags.Int64SliceVar(&r.After, "after", nil, "run once the jobs with these `IDS` have succeeded")
	flags.StringVar((*string)(&r.AfterMode), "after-mode", string(jobs.AfterSucceeded), "`MODE` ended runs the job once those are final, however they ended")
	flags.StringVar(&r.Debounce.Key, "debounce-key", "", "give the input to a job with this `KEY` that has not started, if there is one")
	flags.DurationVar(&r.Debounce.Wait, "debounce-wait", 0, "start once no input has come for this `DURATION`")
	flags.DurationVar(&r.Debounce.MaxWait, "debounce-max-wait", 0, "but no later than this `DURATION` after the first")
	flags.StringVarP(&e.file, "file", "f", "", "read jobs from a JSON Lines `FILE`, or - for stdin")
	flags.BoolVar(&e.wait, "wait", false, "print the job's output once it has succeeded; exit with 1 if it ends otherwise")
	flags.DurationVar(&e.timeout, "timeout", 0, "stop waiting after this `DURATION`, and leave the job as it is")
	e.asJSON = jsonFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("run-at", "delay")
	cmd.MarkFlagsMutuallyExclusive("start-by", "start-within")
	cmd.MarkFlagsMutuallyExclusive("file", "wait")
	cmd.MarkFlagsMutuallyExclusive("file", "key")
	cmd.MarkFlagsRequiredTogether("debounce-key", "debounce-wait")
	return cmd
}

func (e *enqueuer) check(cmd *cobra.Command, args []string) error {
	if err := noEmptyFlags(cmd); err != nil {
		return err
	}
	switch {
	case e.file == "" && len(args) == 0:
		return errors.New("name a capability, or a file of jobs with --file")
	case e.file != "" && len(args) > 1:
		return errors.New("with --file, each line holds its own input: leave out the JSON")
	case len(args) > 2:
		return fmt.Errorf("there are %d arguments after the capability: put the JSON in single quotes", len(args)-1)
	case e.request.Priority < 1 || e.request.Priority > 4:
		return fmt.Errorf("--priority is %d: use 1 (first) to 4", e.request.Priority)
	case e.delay < 0 || e.timeout < 0:
		return errors.New("--delay or --timeout is negative: use a duration like 90s")
	case e.within <= 0 && cmd.Flags().Changed("start-within"):
		return fmt.Errorf("--start-within is %s, which no job can meet: use a duration like 90s", e.within)
	case e.request.Timeout <= 0 && cmd.Flags().Changed("job-timeout"):
		return fmt.Errorf("--job-timeout is %s: use a duration like 90s, or leave it out for the worker's", e.request.Timeout)
	case e.timeout > 0 && !e.wait:
		return errors.New("--timeout bounds --wait: add that, or give the job a timeout with --job-timeout")
	}
	return nil
}

func (e *enqueuer) run(cmd *cobra.Command, args []string) error {
	if len(args) > 0 {
		e.request.Capability = args[0]
	}
	if len(args) > 1 {
		input, err := readArgument(cmd, args[1])
		if err != nil {
			return command.Usage(err)
		}
		e.request.Input = input
	}
	return onPool(command.OpenProducer, e.enqueue)(cmd, args)
}

func (e *enqueuer) enqueue(cmd *cobra.Command, pool *pgxpool.Pool, _ []string) error {
	ctx, client := cmd.Context(), jobs.NewClient(pool)
	if err := e.setTimes(ctx, pool); err != nil {
		return err
	}
	if e.file != "" {
		return e.enqueueFile(cmd, pool)
	}
	receipts, err := client.Submit(ctx, e.request)
	if err != nil {
		return err
	}
	receipt := receipts[0]
	switch {
	case receipt.Created || *e.asJSON:
	case e.request.Debounce.Key != "" && e.request.Key == "":
		fmt.Fprintf(cmd.ErrOrStderr(), "Job %d had not started, so it took the input and waits anew.\n", receipt.ID)
	case e.request.Debounce.Key != "":
		fmt.Fprintf(cmd.ErrOrStderr(), "Nothing was added: job %d has the key already, or had not started and took the input.\n", receipt.ID)
	default:
		fmt.Fprintf(cmd.ErrOrStderr(), "This is a duplicate: job %d has the key already, so nothing was added.\n", receipt.ID)
	}
	switch {
	case e.wait:
		return e.await(cmd, client, receipt.ID)
	case *e.asJSON:
		return render.JSON(cmd.OutOrStdout(), receipt)
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), receipt.ID)
	return err
}

// setTimes counts --delay and --start-within from now by the database's clock, which decides what is due.
func (e *enqueuer) setTimes(ctx context.Context, pool *pgxpool.Pool) error {
	if e.delay == 0 && e.within == 0 {
		return nil
	}
	var now time.Time
	if err := connect.To(pool).QueryRow(ctx, `select now()`).Scan(&now); err != nil {
		return err
	}
	if e.delay > 0 {
		e.request.RunAt = now.Add(e.delay)
	}
	if e.within > 0 {
		e.request.StartBy = now.Add(e.within)
	}
	return nil
}

func (e *enqueuer) await(cmd *cobra.Command, client *jobs.Client, id int64) error {
	ctx := cmd.Context()
	if e.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}
	show := fmt.Sprintf("`%s jobs show %d` tells its story", cmd.Root().Name(), id)
	job, err := waitAloud(ctx, cmd.ErrOrStderr(), client, id)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("stopped waiting for job %d, which goes on; %s", id, show)
	case err != nil:
		return fmt.Errorf("job %d is enqueued, but waiting for it: %w", id, err)
	case *e.asJSON:
		err = render.JSON(cmd.OutOrStdout(), job)
	case job.State == jobs.Succeeded:
		err = render.JSON(cmd.OutOrStdout(), job.Output)
	}
	if job.State != jobs.Succeeded {
		return fmt.Errorf("job %d is %s; %s", id, standing(job), show)
	}
	return err
}

// interruptibly gives up on read when ctx ends: a read of a terminal or a pipe cannot be cancelled.
func interruptibly[T any](ctx context.Context, read func() (T, error)) (T, error) {
	var value, none T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return none, context.Cause(ctx)
	}
}
