package script

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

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
	switch {
	case len(c.Command) == 0 || strings.TrimSpace(c.Command[0]) == "":
		return errors.New("command is empty: list the program and its arguments, like [python3, read.py]")
	case strings.ContainsRune(strings.Join(c.Command, "")+c.Dir, 0):
		return errors.New("command or dir holds a NUL character: remove it")
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		_, ours := taskVariables(routing.Task{})[name]
		switch {
		case name == "" || strings.ContainsAny(name, "=\x00"):
			before, _, _ := strings.Cut(name, "=")
			return fmt.Errorf("env: the name that starts %.40q is empty or holds = or NUL: write NAME: value", before)
		case ours:
			return fmt.Errorf("env: %s is set by Sluice: remove it", name)
		case strings.ContainsRune(c.Env[name], 0):
			return fmt.Errorf("env: the value of %s holds a NUL character: remove it", name)
		}
	}
	return nil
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

// inherited matches the only variables of the node's that a script sees. Windows writes "Path".
var inherited = regexp.MustCompile(`^(PATH|Path|HOME|LANG|LANGUAGE|LC_[A-Z]+)=`)

// environment lists a script's variables. Of two with one name, the later counts.
func (c Config) environment(task routing.Task) []string {
	environment := slices.DeleteFunc(os.Environ(), func(variable string) bool { return !inherited.MatchString(variable) })
	for _, variables := range []map[string]string{c.Env, taskVariables(task)} {
		for name, value := range variables {
			environment = append(environment, name+"="+value)
		}
	}
	return environment
}

var secretName = regexp.MustCompile(`(?i)TOKEN|SECRET|PASS|KEY|AUTH|CREDENTIAL|URL|DSN`)

// secrets lists the values that are kept out of reasons and errors.
func (c Config) secrets() []string {
	var secrets []string
	for name, value := range c.Env {
		if secretName.MatchString(name) {
			secrets = append(secrets, strings.TrimSpace(value))
		}
	}
	return secrets
}
