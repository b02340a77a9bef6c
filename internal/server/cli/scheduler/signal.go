package scheduler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/jobfile"
	"github.com/sluice/sluice/jobs"
)

func signalJob() *cobra.Command {
	var (
		ids      jobIDs
		key      jobs.Key
		signalID string
	)
	cmd := &cobra.Command{
		Use: "signal [ID] NAME [JSON|-]", Short: "Send a job a named signal",
		Long: "Send a job a named signal, which is kept until the job waits for it.\n" +
			"Name the job by its id, or by --capability and --key. The payload is JSON, or - to read it from stdin.",
		Example: `  scheduler jobs signal 42 approved '{"by": "finance"}'
  scheduler jobs signal --capability ship-order --key 'order 7' paid --signal-id evt_81`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch err := noEmptyFlags(cmd); {
			case err != nil:
				return err
			case key == jobs.Key{} && (len(args) < 2 || len(args) > 3):
				return errors.New("give a job's id, the signal's name, and optionally its payload as JSON in single quotes")
			case key == jobs.Key{}:
				return ids.parse(cmd, args[:1])
			case key.Capability == "" || key.Key == "":
				return errors.New("a key is one of a capability: give both --capability and --key, or else a job's id")
			case len(args) < 1 || len(args) > 2:
				return errors.New("with --key give no id: only the signal's name, and optionally its payload as JSON in single quotes")
			}
			return nil
		},
		RunE: onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, args []string) (err error) {
			args = args[len(ids):]
			var payload json.RawMessage
			if len(args) > 1 {
				if payload, err = readArgument(cmd, args[1]); err != nil {
					return command.Usage(fmt.Errorf("the payload: %w", err))
				}
			}
			client := jobs.NewClient(pool)
			if len(ids) == 0 {
				job, err := client.GetByKey(cmd.Context(), key)
				if err != nil {
					return err
				}
				ids = jobIDs{job.ID}
			}
			send := func(ctx context.Context, id int64) (bool, error) {
				return client.Signal(ctx, id, args[0], payload, jobs.WithSignalID(signalID))
			}
			return ids.change(cmd, client, send, "signalled", "only an unfinished job takes a signal")
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&key.Key, "key", "", "the job's key, in place of its id")
	flags.StringVar(&key.Capability, "capability", "", "with --key: the job's capability")
	flags.StringVar(&key.Tenant, "tenant", "", `with --key: the job's tenant (default "default")`)
	flags.StringVar(&signalID, "signal-id", "", "makes a repeat harmless: the job gets one signal with this id")
	return cmd
}

// readArgument returns the JSON of an argument, or of stdin if it is "-".
func readArgument(cmd *cobra.Command, argument string) (json.RawMessage, error) {
	source := cmd.InOrStdin()
	if argument != "-" {
		source = strings.NewReader(argument)
	}
	return interruptibly(cmd.Context(), func() (json.RawMessage, error) { return jobfile.ReadInput(source) })
}
