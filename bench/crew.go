package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// child is a worker process, as the benchmark sees it.
type child struct {
	cmd     *exec.Cmd
	in      io.WriteCloser
	out     *json.Decoder
	process *process.Process
	// peak is the most resident memory seen, in bytes.
	peak uint64
}

// A crew is the worker processes of one trial.
type crew []*child

// withCrew gives run n worker processes that are ready but not started, and stops them after it.
func (b *bench) withCrew(ctx context.Context, s *system, db *database, config spec, n int, run func(crew) error) (err error) {
	var workers crew
	defer func() { err = errors.Join(err, workers.stop()) }()
	for i := range n {
		config.Name = nodeName(i)
		if b.cpuProfile != "" && s.key == sluiceSystem.key && i == 0 {
			if err := os.MkdirAll(b.cpuProfile, 0o750); err != nil {
				return err
			}
			config.Profile = filepath.Join(b.cpuProfile, trialName(ctx)+".prof")
		}
		c, err := spawn(ctx, s, db, config)
		if err != nil {
			return err
		}
		workers, config.Profile = append(workers, c), ""
	}
	return run(workers)
}

func spawn(ctx context.Context, s *system, db *database, config spec) (*child, error) {
	config.System, config.URL = s.key, db.url
	if s.tuning != nil {
		config.Tuning = s.tuning(config)
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return nil, err
	}
	c := &child{}
	if c.cmd, err = s.command(ctx); err != nil {
		return nil, err
	}
	c.cmd.Env, c.cmd.Stderr = append(c.cmd.Environ(), workerEnv+"="+string(encoded)), os.Stderr
	if c.in, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	c.out, c.process = json.NewDecoder(out), &process.Process{Pid: int32(c.cmd.Process.Pid)}
	if _, err := c.read(); err != nil {
		return nil, errors.Join(err, crew{c}.stop())
	}
	return c, nil
}

func (c *child) read() (answer []float64, err error) {
	if err := c.out.Decode(&answer); err != nil {
		return nil, fmt.Errorf("the worker process gave no answer, and its log may say why: %w", err)
	}
	return answer, nil
}

// tell gives every process a command, and returns their answers end to end.
func (cs crew) tell(command string) ([]float64, error) {
	for _, c := range cs {
		if _, err := fmt.Fprintln(c.in, command); err != nil {
			return nil, fmt.Errorf("the worker process has gone, and its log may say why: %w", err)
		}
	}
	var all []float64
	for _, c := range cs {
		answer, err := c.read()
		if err != nil {
			return nil, err
		}
		all = append(all, answer...)
	}
	return all, nil
}

func (cs crew) start() error {
	_, err := cs.tell("start")
	return err
}

// killLast ends the last Sluice node with kill -9, and starts another of its name.
func (cs crew) killLast(ctx context.Context, db *database, config spec) error {
	last := len(cs) - 1
	if err := cs[last].cmd.Process.Kill(); err != nil {
		return err
	}
	_ = cs[last].cmd.Wait() // It says only that the process was killed.
	config.Name = nodeName(last)
	c, err := spawn(ctx, sluiceSystem, db, config)
	if err != nil {
		return err
	}
	cs[last] = c
	return crew{c}.start()
}

func nodeName(i int) string { return fmt.Sprint("node-", i+1) }

func (cs crew) calls() (int, error) {
	counts, err := cs.tell("calls")
	sum := 0
	for _, n := range counts {
		sum += int(n)
	}
	return sum, err
}

// await waits until the processes have run that many jobs between them, and watches their memory meanwhile.
func (cs crew) await(ctx context.Context, calls int) error {
	made := 0
	err := poll(ctx, func() (done bool, err error) {
		n, err := cs.calls()
		if err != nil {
			return false, err
		}
		made = n
		_, err = cs.memory(ctx)
		return made >= calls, err
	})
	if err != nil {
		return fmt.Errorf("after %d of %d calls: %w", made, calls, err)
	}
	return nil
}

// memory returns the most megabytes that any one process has been seen to hold.
func (cs crew) memory(ctx context.Context) (float64, error) {
	var most uint64
	for _, c := range cs {
		info, err := c.process.MemoryInfoWithContext(ctx)
		if err != nil {
			return 0, err
		}
		c.peak = max(c.peak, info.RSS)
		most = max(most, c.peak)
	}
	return float64(most) / 1e6, nil
}

func (cs crew) stop() error {
	var errs []error
	for _, c := range cs {
		errs = append(errs, c.in.Close())
	}
	for _, c := range cs {
		impatient := time.AfterFunc(time.Minute, func() { _ = c.cmd.Process.Kill() })
		if err := c.cmd.Wait(); err != nil {
			errs = append(errs, fmt.Errorf("the worker process: %w", err))
		}
		impatient.Stop()
	}
	return errors.Join(errs...)
}
