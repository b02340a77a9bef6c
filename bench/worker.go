package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/flow"
)

// workerEnv holds a worker process's spec as JSON. With it set, this program is such a process.
const workerEnv = "SLUICE_BENCH_WORKER"

// spec tells a worker process how to run.
type spec struct {
	System string `json:"system"`
	URL    string `json:"url"`
	Name   string `json:"name"`
	// Workers is how many jobs run at once, in Sluice, River and the systems for Python.
	Workers int `json:"workers"`
	// Async has Python run them as coroutines in one process, and not in a process each.
	Async bool `json:"async"`
	// Defaults leaves every other setting as it ships.
	Defaults bool `json:"defaults"`
	// Prompt asks for the settings that start a job soonest, where they differ from those that run most.
	Prompt bool `json:"prompt"`
	// Others is a number of further capabilities or queues, each with a worker.
	Others  int    `json:"others"`
	Profile string `json:"profile"`
	// Steps is how many a job of Sluice or DBOS has.
	Steps int `json:"steps"`
	// Lines is how many a job of Sluice logs.
	Lines int `json:"lines"`
	// Retention is how long Sluice and River keep a finished job.
	Retention time.Duration `json:"retention"`

	// Tuning is the settings of a program in peers/. Before it is ready, it
	// creates its schema if Install is set, and adds Seed jobs.
	Tuning  json.RawMessage `json:"tuning"`
	Install bool            `json:"install"`
	Seed    int             `json:"seed"`

	// The rest is for Sluice alone.
	Capabilities []sluice.Capability   `json:"capabilities"`
	NamedLimits  map[string]flow.Quota `json:"named_limits"`
	// Decline puts a worker that declines every job ahead of the one that does it.
	Decline bool `json:"decline"`
	// HTTP has the worker be an HTTP server in the node's process.
	HTTP bool `json:"http"`
	// Service has it be the HTTP server at this URL. To a Python worker it is the node.
	Service string `json:"service"`
	// Pull has it be a pull worker in the node's process.
	Pull *pulling `json:"pull"`
	// Uneven puts three workers in its place.
	Uneven *uneven `json:"uneven"`
}

// input is every job's input.
type input struct {
	// Sent is when a timed job was about to be enqueued, in microseconds since 1970.
	Sent int64 `json:"sent,omitempty"`
}

func timedInput() input { return input{Sent: time.Now().UnixMicro()} }

// tally is what the jobs of one process have done.
type tally struct {
	calls  atomic.Int64
	mu     sync.Mutex
	delays []float64
}

// record is the whole work of a job.
func (t *tally) record(in input) {
	if in.Sent != 0 {
		delay := milliseconds(time.Since(time.UnixMicro(in.Sent)))
		t.mu.Lock()
		t.delays = append(t.delays, delay)
		t.mu.Unlock()
	}
	t.calls.Add(1)
}

func (t *tally) takeDelays() []float64 {
	t.mu.Lock()
	defer t.mu.Unlock()
	delays := t.delays
	t.delays = nil
	return delays
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// An engine is a system written in Go, ready to work.
type engine struct {
	start   func() error
	enqueue func(input) error
	stop    func() error
}

var engines = map[string]func(context.Context, spec, *tally) (engine, error){
	"sluice": openSluice, "river": openRiver, "dbos": openDBOS,
}

// serve is a worker process. It writes an empty array when it is ready, and then
// answers each line of its input with a line that is a JSON array of numbers:
//
//	start    begins to work jobs
//	enqueue  adds one timed job through the system's own client
//	calls    gives the number of jobs run
//	delays   gives each timed job's milliseconds from enqueue to start, since the last asking
//
// It stops when its input ends. The programs in peers/ do the same, and Quartz's also answers
// schedule with the milliseconds that it took to store a new job and its trigger.
func serve(encoded string) error {
	slog.SetLogLoggerLevel(slog.LevelWarn)
	var (
		s spec
		t tally
	)
	if err := json.Unmarshal([]byte(encoded), &s); err != nil {
		return err
	}
	e, err := engines[s.System](context.Background(), s, &t)
	if err != nil {
		return err
	}
	if s.Profile != "" {
		file, err := os.Create(s.Profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	// A blocking read can leave no thread polling the network for 10 ms, which would count as the system's latency.
	if err := syscall.SetNonblock(syscall.Stdin, true); err != nil {
		return err
	}
	in, out := os.NewFile(uintptr(syscall.Stdin), "stdin"), json.NewEncoder(os.Stdout)
	fmt.Println("[]")
	for lines := bufio.NewScanner(in); lines.Scan(); {
		var answer []float64
		switch lines.Text() {
		case "start":
			err = e.start()
		case "enqueue":
			err = e.enqueue(timedInput())
		case "calls":
			answer = []float64{float64(t.calls.Load())}
		case "delays":
			answer = t.takeDelays()
		}
		if err != nil {
			return err
		}
		if err := out.Encode(answer); err != nil {
			return err
		}
	}
	return e.stop()
}
