package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/spf13/cobra"

	"github.com/sluice/sluice/flow"
	"github.com/sluice/sluice/internal/server/cli/jobfile"
	"github.com/sluice/sluice/internal/server/cli/render"
	"github.com/sluice/sluice/internal/server/inspect"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

func limitsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "limits", Short: "List, set, remove, pause and resume limits by key"}
	cmd.AddCommand(listLimits(), setLimit(), pauseLimit(),
		limitCommand("remove NAME [KEY]", "Remove what was set, for one key or for each", 1, "removed what was set for %s", setQuota(&flow.Quota{})),
		limitCommand("resume NAME KEY", "End a key's pause", 2, "resumed %s",
			func(ctx context.Context, c *flow.Client, args []string) error {
				return c.ResumeLimit(ctx, args[0], args[1])
			}))
	return cmd
}

// A limitChange is given a limit's name, and perhaps a key.
type limitChange func(ctx context.Context, c *flow.Client, args []string) error

// limitCommand makes a command that needs the name, or with needs of 2 the key too.
func limitCommand(use, short string, needs int, done string, change limitChange) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short,
		Args: cobra.MatchAll(cobra.RangeArgs(needs, 2), func(_ *cobra.Command, args []string) error { return routing.ValidateName("the name", args[0]) }),
		RunE: onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, args []string) error {
			if err := change(cmd.Context(), flow.NewClient(pool), args); err != nil {
				return plainly(err)
			}
			subject := fmt.Sprintf("each key of %q", args[0])
			if len(args) > 1 {
				subject = fmt.Sprintf("key %q of %q", args[1], args[0])
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), done+"\n", subject)
			return err
		}),
	}
}

func setQuota(q *flow.Quota) limitChange {
	return func(ctx context.Context, c *flow.Client, args []string) error {
		if len(args) == 1 {
			return c.SetLimit(ctx, args[0], *q)
		}
		return c.SetKeyLimit(ctx, args[0], args[1], *q)
	}
}

func setLimit() *cobra.Command {
	var quota flow.Quota
	cmd := limitCommand("set NAME [KEY]", "Set a limit for one key, or for each that has no setting of its own", 1, "set %s", setQuota(&quota))
	cmd.Example = "  scheduler limits set llm-tokens acme --rate 90000/m"
	cmd.Flags().IntVar(&quota.Concurrency, "concurrency", 0, "the cost `N` that may be under way at once, or 0 for any")
	rate := cmd.Flags().String("rate", "", "the cost that may start in a period: a `RATE` like 100/s or 5/10s")
	cmd.MarkFlagsOneRequired("concurrency", "rate")
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error {
		parsed, err := routing.ParseRate(*rate)
		quota.Rate = flow.Rate(parsed)
		quota.Exempt = quota == flow.Quota{}
		return cmp.Or(noEmptyFlags(cmd), err, quota.Validate())
	})
	return cmd
}

func pauseLimit() *cobra.Command {
	var (
		until  time.Time
		length time.Duration
	)
	cmd := limitCommand("pause NAME KEY", "Start no attempt under one key for a while; those under way go on", 2, "paused %s",
		func(ctx context.Context, c *flow.Client, args []string) error {
			if length > 0 {
				return c.PauseLimitFor(ctx, args[0], args[1], length)
			}
			return c.PauseLimit(ctx, args[0], args[1], until)
		})
	cmd.Flags().DurationVar(&length, "for", 0, "pause it for this `DURATION`, like 90s or 2h")
	cmd.Flags().TimeVar(&until, "until", time.Time{}, jobfile.TimeLayouts, "pause it until `TIME`, like 2027-01-31T09:00:00Z")
	cmd.MarkFlagsMutuallyExclusive("for", "until")
	cmd.Args = cobra.MatchAll(cmd.Args, func(*cobra.Command, []string) error {
		if length <= 0 && !until.After(time.Now()) {
			return errors.New("the pause would be over at once: give --for a duration like 10m, or --until a time to come")
		}
		return nil
	})
	return cmd
}

func listLimits() *cobra.Command {
	cmd := &cobra.Command{Use: "list [NAME [KEY]]", Short: "List limits, and the keys that are set, paused, in use or waited for"}
	asJSON, most := jsonFlag(cmd), cmd.Flags().Int("limit", 100, "list at most `N` rows")
	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(2), func(*cobra.Command, []string) error {
		if *most < 1 || *most > 1_000_000 {
			return fmt.Errorf("--limit is %d: use 1 to 1000000", *most)
		}
		return nil
	})
	cmd.RunE = onDatabase(func(cmd *cobra.Command, pool *pgxpool.Pool, args []string) error {
		f := flow.Filter{Most: *most + 1}
		if len(args) > 0 {
			f.Name = args[0]
		}
		if len(args) > 1 {
			f.Key = &args[1]
		}
		found, err := flow.NewClient(pool).Limits(cmd.Context(), f)
		if err != nil {
			return err
		}
		if len(found) > *most {
			found = found[:*most]
			defer fmt.Fprintln(cmd.ErrOrStderr(), "There are more: name a limit and a key, or raise --limit")
		}
		return printList(cmd, *asJSON, found, []string{"NAME", "KEY", "LIMIT", "SOURCE", "IN USE", "WAITING", "PAUSED UNTIL"}, limitRow)
	})
	return cmd
}

func limitRow(u flow.Usage) []string {
	key, quota := "(each)", u.Quota()
	if u.Key != nil {
		key = cmp.Or(*u.Key, `""`)
	}
	return []string{
		u.Name, key, inspect.DescribeLimit(flow.Limit{Concurrency: quota.Concurrency, Rate: quota.Rate}), cmp.Or(u.Source, "unknown"),
		fmt.Sprint(u.InUse), fmt.Sprint(u.Waiting), render.Time(u.PausedUntil),
	}
}

// limitsFlag collects limits that are written as [jobs.Limit.String] does.
type limitsFlag struct{ limits *[]jobs.Limit }

func (limitsFlag) Type() string { return "limit" }

func (f limitsFlag) String() string { return describeLimits(*f.limits) }

// Set takes the cost from after the last equals sign, so a key that has one needs its cost spelt out.
func (f limitsFlag) Set(text string) error {
	l := jobs.Limit{Cost: 1}
	if at := strings.LastIndexByte(text, '='); at >= 0 {
		var err error
		if l.Cost, err = strconv.Atoi(strings.TrimSpace(text[at+1:])); err != nil || l.Cost < 1 {
			return fmt.Errorf("the cost is %.40q: write NAME, NAME:KEY or NAME:KEY=COST, with a cost from 1", text[at+1:])
		}
		text = text[:at]
	}
	var keyed bool
	if l.Name, l.Key, keyed = strings.Cut(text, ":"); keyed && l.Key == "" {
		return errors.New("the key is empty: give one, or leave out the colon")
	}
	*f.limits = append(*f.limits, l)
	return jobs.ValidateLimits(*f.limits)
}

func describeLimits(limits []jobs.Limit) string {
	texts := make([]string, len(limits))
	for i, l := range limits {
		texts[i] = l.String()
	}
	return strings.Join(texts, ", ")
}
