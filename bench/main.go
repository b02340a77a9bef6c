// Command bench measures Sluice beside River, DBOS, Graphile Worker and Quartz on
// one PostgreSQL, and prints the figures as Markdown. README.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	databaseURL string
	only        []string
	systems     []string
	rounds      int
	scale       float64
	workers     int
	soak        time.Duration
	soakRate    uint
	duration    time.Duration
	rate        uint
	together    bool
	trials      []string
	timeout     time.Duration
	cpuProfile  string
	statements  bool
}

// bench is one run of the command.
type bench struct {
	options
	server *server
}

func (b *bench) measures() []measure {
	return []measure{
		b.throughput(), b.defaults(), b.latency(), b.enqueue(), b.wal(), b.stale(), b.idle(),
		b.routes(), b.steps(), b.nodes(), b.limits(), b.schedules(), b.backlog(), b.soaking(),
		b.batches(), b.capabilities(), b.ordered(), b.pull(), b.sustained(), b.snapshot(), b.outage(), b.shed(), b.strategies(),
		b.quartzRuns(), b.quartzTriggers(), b.python(), b.history(), b.streams(),
	}
}

func main() {
	if spec, ok := os.LookupEnv(workerEnv); ok {
		exitOn(serve(spec), 1)
		return
	}
	b := &bench{}
	measures, err := b.parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	exitOn(err, 2)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = b.run(ctx, measures)
	stop()
	exitOn(err, 1)
}

func exitOn(err error, code int) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(code)
	}
}

// parse reads the flags and returns the measures that they pick.
func (b *bench) parse(args []string) ([]measure, error) {
	var systemNames []string
	for _, s := range systems {
		systemNames = append(systemNames, s.key)
	}
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.StringVar(&b.databaseURL, "database-url", "", "a superuser's `URL` on an otherwise idle server (default: start a throw-away one)")
	flags.StringSliceVar(&b.only, "only", nil, "the measures to take, by `name` (default: all but the long ones)")
	flags.StringSliceVar(&b.trials, "trials", nil, "the trials to run, by their `label` in the table (default: all)")
	flags.StringSliceVar(&b.systems, "systems", systemNames, "the systems to run, by `name`")
	flags.IntVar(&b.rounds, "rounds", 3, "how often to take each measure")
	flags.Float64Var(&b.scale, "scale", 1, "multiplies every count of jobs and every duration but the soak's")
	flags.IntVar(&b.workers, "workers", 2000, "the jobs that tuned Sluice and River run at once")
	flags.DurationVar(&b.soak, "soak", 10*time.Minute, "how long the soak lasts")
	flags.UintVar(&b.soakRate, "soak-rate", 0, "the jobs that the soak enqueues each second (default: half the rate at which Sluice works off a backlog)")
	flags.DurationVar(&b.duration, "duration", 0, "how long sustained and snapshot last, and how long the worker is down in outage and strategies (default: each its own)")
	flags.UintVar(&b.rate, "rate", 0, "the jobs that snapshot, strategies and capabilities enqueue each second (default: each its own)")
	flags.BoolVar(&b.together, "side-by-side", false, "run the trials of a round at once, each on its own database; they then share the cores")
	flags.DurationVar(&b.timeout, "timeout", 5*time.Minute, "how long one trial may take, beyond its set length")
	flags.StringVar(&b.cpuProfile, "cpuprofile", "", "write a CPU profile of each trial's Sluice node into this `directory`")
	flags.BoolVar(&b.statements, "statements", false, "print PostgreSQL's time per function and statement after each trial; this slows it")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	switch {
	case flags.NArg() > 0:
		return nil, fmt.Errorf("%q is not a flag: pick measures with --only", flags.Arg(0))
	case b.rounds < 1 || !(b.scale > 0 && b.scale <= 100) || b.workers < 1 || b.soak < time.Second || b.timeout <= 0 || b.duration != 0 && b.duration < time.Second:
		return nil, errors.New("a flag is out of range: use positive numbers, a --scale of at most 100 and a --soak or --duration of at least 1s")
	}

	all := b.measures()
	var names, labels []string
	for _, m := range all {
		names = append(names, m.name)
		for _, t := range m.trials {
			if len(b.only) == 0 || slices.Contains(b.only, m.name) {
				labels = append(labels, t.label)
			}
		}
	}
	if err := errors.Join(checkNames("--only", b.only, names), checkNames("--systems", b.systems, systemNames), checkNames("--trials", b.trials, labels)); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(m measure) bool {
		return !slices.Contains(b.only, m.name) && (len(b.only) > 0 || m.onRequest)
	}), nil
}

func checkNames(flag string, given, known []string) error {
	for _, name := range given {
		if !slices.Contains(known, name) {
			return fmt.Errorf("%s: %q is unknown: use %s", flag, name, strings.Join(known, ", "))
		}
	}
	return nil
}

func (b *bench) run(ctx context.Context, measures []measure) (err error) {
	began := time.Now()
	slog.SetLogLoggerLevel(slog.LevelWarn)
	if b.server, err = openServer(ctx, b.databaseURL); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.server.close(context.WithoutCancel(ctx))) }()
	described, err := b.server.describe(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("%s/%s, %d cores, %s. %s.\n\nScale %g. A figure is the median of its rounds, with the lowest and highest in brackets. Ratios are taken within each round.\n\n",
		runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version(), described, b.scale)

	var failed []string
	for _, m := range measures {
		if !b.take(ctx, m) {
			failed = append(failed, m.name)
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	fmt.Printf("All took %s.\n", time.Since(began).Round(time.Second))
	if len(failed) > 0 {
		return fmt.Errorf("a trial broke in %s: the cause is under its table", strings.Join(failed, ", "))
	}
	return nil
}

// count scales a number of jobs.
func (b *bench) count(n int) int { return max(10, int(float64(n)*b.scale)) }

// span scales a duration.
func (b *bench) span(d time.Duration) time.Duration {
	return max(time.Second, time.Duration(float64(d)*b.scale))
}

// lasting is the length of a measure that --duration sets.
func (b *bench) lasting(usual time.Duration) time.Duration { return cmp.Or(b.duration, b.span(usual)) }

// pace is the jobs each second of a measure that --rate sets.
func (b *bench) pace(usual uint) float64 { return float64(cmp.Or(b.rate, usual)) }
