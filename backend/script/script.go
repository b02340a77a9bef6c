// Package script is the backend that runs a program for each attempt.
//
// The program reads the job's input on stdin and writes its output to stdout.
// Exit status 0 is Success, 65 Failed and 69 Declined, with the end of stderr as
// the reason; 75 says that it is unavailable, and any other is an ordinary error.
// Both streams go to the job's log as they are written.
// It sees none of the node's environment but PATH, HOME and the locale.
//
// The program and all that it starts are killed when the attempt ends, and when
// the node dies, even by SIGKILL. On Unix that needs /bin/sh, and does not reach
// a descendant that has moved to a process group of its own.
package script

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/sluice/sluice/backend/internal/program"
	"github.com/sluice/sluice/backend/internal/workertext"
	"github.com/sluice/sluice/internal/plumbing/joblog"
	"github.com/sluice/sluice/internal/plumbing/secret"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const (
	// linger is how long a program's children may go on writing after it has exited.
	linger        = 2 * time.Second
	longestReason = 2000
)

// Backend is one program.
type Backend struct {
	routing.External
	config  Config
	secrets []string
	// unlogged is the secrets in all their forms.
	unlogged secret.Set
}

// New checks the config and returns its backend. It does not look for the
// program: while that is missing, the worker is unavailable.
func New(external routing.External, config Config) (*Backend, error) {
	if err := config.validate(); err != nil {
		return nil, err
	}
	config.Command, config.Env = slices.Clone(config.Command), maps.Clone(config.Env)
	secrets := program.Secrets(config.Env)
	return &Backend{External: external, config: config, secrets: secrets, unlogged: secret.Of(secrets)}, nil
}

// Execute runs the program once.
func (b *Backend) Execute(ctx context.Context, _ routing.Function, task routing.Task) (routing.Reply, error) {
	running, stop := context.WithCancel(ctx)
	defer stop()
	stdout, stderr := &head{limit: task.MaxOutput, stop: stop}, &program.Tail{}
	printed := &lines{log: joblog.From(ctx), level: joblog.Info, secrets: b.unlogged}
	warned := &lines{log: joblog.From(ctx), level: joblog.Warn, secrets: b.unlogged, patience: promptAfter}

	name := b.config.Command[0]
	cmd := exec.CommandContext(running, name, b.config.Command[1:]...)
	cmd.Dir, cmd.Env = b.config.Dir, program.Environment(program.Variables(task), b.config.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(task.Input), io.MultiWriter(stdout, printed), io.MultiWriter(stderr, warned)
	cmd.WaitDelay = linger
	err := program.Run(cmd)
	printed.flush()
	warned.flush()

	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case stdout.overflowed:
		return routing.Done{Outcome: workertext.TooMuch(task.MaxOutput)}, nil
	case cmd.ProcessState == nil:
		return nil, noteTermination(outcome.Unavailable(b.startError(err)), err)
	}
	reason := workertext.End(workertext.Redact(stderr.String(), append([]string{task.AttemptToken}, b.secrets...)...), longestReason)
	kind, concluded := program.Concludes(cmd.ProcessState.ExitCode())
	if !concluded {
		ended := fmt.Errorf("%s: %s: %s", name, cmd.ProcessState, cmp.Or(reason, "nothing on stderr"))
		if cmd.ProcessState.ExitCode() == program.Unavailable {
			ended = outcome.Unavailable(ended)
		}
		return nil, noteTermination(ended, err)
	}
	o, err := workertext.Outcome(outcome.Record{Kind: kind, Reason: cmp.Or(reason, cmd.ProcessState.String())}, stdout.kept)
	if err != nil {
		return nil, err
	}
	return routing.Done{Outcome: o}, nil
}

// noteTermination marks err if the error of the program's run says that it was terminated.
func noteTermination(err, ofRun error) error {
	if errors.Is(ofRun, program.ErrTerminated) {
		return terminatedError{err}
	}
	return err
}

// terminatedError is the error of a program that was sent SIGTERM.
type terminatedError struct{ error }

func (e terminatedError) Unwrap() error { return e.error }

// Terminated has the node hand the attempt back, if the signal turns out to be for it too.
func (terminatedError) Terminated() {}

// startError adds the causes that the system hides behind "no such file".
func (b *Backend) startError(err error) error {
	if _, dirErr := os.Stat(cmp.Or(b.config.Dir, ".")); dirErr != nil {
		return fmt.Errorf("the script cannot start: dir: %w", dirErr)
	}
	if os.IsNotExist(err) {
		return fmt.Errorf("the script cannot start: %w: check the path, and that its #! line names a program and does not end in CRLF", err)
	}
	return fmt.Errorf("the script cannot start: %w", err)
}

// Recover asks for another attempt: the program died with its node.
func (*Backend) Recover(context.Context, routing.Interruption) (routing.Verdict, error) {
	return routing.RunAgain{}, nil
}
