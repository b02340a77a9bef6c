package script

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/sluice/sluice/backend/internal/program"
	"github.com/sluice/sluice/routing"
)

// Config is a worker's `script` section in config.yaml.
type Config struct {
	// Command is the program and its arguments. No shell reads them. A bare
	// name is looked up in the node's PATH, and a relative path starts at Dir.
	Command []string `yaml:"command"`
	// Dir is the working directory. Default: the node's.
	Dir string `yaml:"dir"`
	// Env is added to the environment, over what comes from the node's.
	Env map[string]string `yaml:"env"`
}

func (c Config) validate() error {
	for _, name := range slices.Sorted(maps.Keys(taskVariables(routing.Task{}))) {
		if _, given := c.Env[name]; given {
			return fmt.Errorf("env: %s is set by Sluice: remove it", name)
		}
	}
	return program.Check(c.Command, c.Dir, c.Env)
}

func taskVariables(task routing.Task) map[string]string {
	return map[string]string{
		"SLUICE_JOB_ID":          strconv.FormatInt(task.JobID, 10),
		"SLUICE_ATTEMPT":         strconv.Itoa(task.Attempt),
		"SLUICE_CAPABILITY":      task.Capability,
		"SLUICE_TENANT":          task.Tenant,
		"SLUICE_IDEMPOTENCY_KEY": task.IdempotencyKey,
		"TRACEPARENT":            task.TraceParent,
	}
}
