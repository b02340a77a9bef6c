package script

import (
	"fmt"

	"github.com/sluice/sluice/backend/internal/program"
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

// reserved are the variables that Env may not set.
var reserved = []string{"SLUICE_ATTEMPT", "SLUICE_CAPABILITY", "SLUICE_IDEMPOTENCY_KEY", "SLUICE_JOB_ID", "SLUICE_TENANT", "TRACEPARENT"}

func (c Config) validate() error {
	for _, name := range reserved {
		if _, given := c.Env[name]; given {
			return fmt.Errorf("env: %s is set by Sluice: remove it", name)
		}
	}
	return program.Check(c.Command, c.Dir, c.Env)
}
