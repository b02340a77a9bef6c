package main

import (
	"context"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

//go:embed peers
var peers embed.FS

// graphileTuning is what the performance page of Graphile Worker's manual measures with.
// Batching is left off where a prompt start counts.
func graphileTuning(s spec) json.RawMessage {
	if s.Prompt {
		return json.RawMessage(`{"concurrentJobs": 24, "maxPoolSize": 25}`)
	}
	return json.RawMessage(`{"concurrentJobs": 24, "maxPoolSize": 25, "localQueue": {"size": 500}, "completeJobBatchDelay": 0, "failJobBatchDelay": 0}`)
}

var graphileSystem = &system{
	key: "graphile", label: "Graphile Worker",
	command: func(ctx context.Context) (*exec.Cmd, error) {
		dir, err := build(ctx, "graphile", []string{"npm", "install", "--no-package-lock", "--ignore-scripts", "--no-audit", "--no-fund"})
		return exec.CommandContext(ctx, "node", filepath.Join(dir, "worker.mjs")), err
	},
	tuning:     graphileTuning,
	install:    installByWorker,
	seed:       func(ctx context.Context, _ *system, db *database, n int) error { return addToGraphile(ctx, db, n) },
	batch:      addToGraphile,
	unfinished: `select exists (select from graphile_worker.jobs)`,
	settings:   func(s spec) string { return "0.17.3; " + plain(graphileTuning(s)) },
}

func addToGraphile(ctx context.Context, db *database, n int) error {
	_, err := db.Exec(ctx, `
		select count(*) from graphile_worker.add_jobs(array(
			select json_populate_record(null::graphile_worker.job_spec, '{"identifier": "noop", "payload": {}}') from generate_series(1, $1::integer)))`, n)
	return err
}

// quartzTuning acquires as many triggers at once as there are threads, under the lock that
// Quartz's manual asks for with batches, and has three more connections than threads.
const quartzTuning = `{"jobStore.isClustered": true, "threadPool.threadCount": 25, "scheduler.batchTriggerAcquisitionMaxCount": 25, ` +
	`"jobStore.acquireTriggersWithinLock": true, "dataSource.db.maxConnections": 28}`

var quartzSystem = &system{
	key: "quartz", label: "Quartz",
	command: func(ctx context.Context) (*exec.Cmd, error) { return quartzWorker(ctx) },
	tuning:  func(spec) json.RawMessage { return json.RawMessage(quartzTuning) },
	install: installByWorker,
	seed: func(ctx context.Context, s *system, db *database, n int) error {
		return s.runOnce(ctx, db, spec{Seed: n})
	},
	unfinished: `select exists (select from qrtz_triggers)`,
	settings:   func(spec) string { return "2.5.2; JobStoreTX, HikariCP, " + plain([]byte(quartzTuning)) },
}

// quartzWorker returns the program in peers/quartz, with more on its class path.
func quartzWorker(ctx context.Context, classes ...string) (*exec.Cmd, error) {
	dir, err := build(ctx, "quartz",
		[]string{"mvn", "-q", "-B", "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies", "-DoutputDirectory=lib"},
		[]string{"javac", "-cp", filepath.Join("lib", "*"), "Worker.java"})
	path := strings.Join(append(classes, dir, filepath.Join(dir, "lib", "*")), string(filepath.ListSeparator))
	return exec.CommandContext(ctx, "java", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", path, "Worker"), err
}

// plain writes JSON settings for a table.
func plain(settings json.RawMessage) string {
	return strings.NewReplacer(`"`, "", ":", "", "{", "", "}", "").Replace(string(settings))
}

func installByWorker(ctx context.Context, s *system, db *database) error {
	return s.runOnce(ctx, db, spec{Install: true})
}

// runOnce has a worker process do what it does before it is ready, and no more.
func (s *system) runOnce(ctx context.Context, db *database, config spec) error {
	config.Name = "setup"
	c, err := spawn(ctx, s, db, config)
	if err != nil {
		return err
	}
	return crew{c}.stop()
}

// build copies a peer's files into the user's cache, runs steps there, and returns the
// directory. It does so once for each version of the files.
func build(ctx context.Context, peer string, steps ...[]string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	files, err := fs.Sub(peers, "peers/"+peer)
	if err != nil {
		return "", err
	}
	version, err := digest(files)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "sluice-bench", peer+"-"+version)
	built := filepath.Join(dir, "built")
	if _, err := os.Stat(built); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := errors.Join(os.RemoveAll(dir), os.CopyFS(dir, files)); err != nil {
		return "", err
	}
	for _, step := range steps {
		cmd := exec.CommandContext(ctx, step[0], step[1:]...)
		cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stderr, os.Stderr
		if err := cmd.Run(); err != nil {
			return "", fmt.Errorf("%s: %w: install what README.md lists, or leave %s out of --systems", step[0], err, peer)
		}
	}
	return dir, os.WriteFile(built, nil, 0o600)
}

func digest(files fs.FS) (string, error) {
	names, err := fs.Glob(files, "*")
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	for _, name := range names {
		content, err := fs.ReadFile(files, name)
		if err != nil {
			return "", err
		}
		hash.Write(content)
	}
	return fmt.Sprintf("%.6x", hash.Sum(nil)), nil
}
