package mcp

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Config is a worker's `mcp` section in config.yaml. It has a URL or a Command.
type Config struct {
	// Tool is the name of the tool to call.
	Tool string `yaml:"tool"`

	// URL is the server's streamable HTTP endpoint. A user and password in it are sent as basic authentication.
	URL string `yaml:"url"`
	// Headers are added to every request to URL. Their values are kept out of errors and reasons.
	Headers map[string]string `yaml:"headers"`

	// Command is a stdio server's program and its arguments. No shell reads them.
	Command []string `yaml:"command"`
	// Dir is the command's working directory. Default: the node's.
	Dir string `yaml:"dir"`
	// Env is the command's environment, over the node's PATH, HOME and locale.
	Env map[string]string `yaml:"env"`
}

// cloned returns a copy that the caller cannot change.
func (c Config) cloned() Config {
	c.URL = strings.TrimSpace(c.URL)
	c.Headers, c.Command, c.Env = maps.Clone(c.Headers), slices.Clone(c.Command), maps.Clone(c.Env)
	return c
}

var (
	headerName   = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	headerValue  = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]*$`)
	headerOfOurs = regexp.MustCompile(`(?i)^(accept|content-(type|length)|last-event-id|mcp-(session-id|protocol-version|method|name))$`)
)

func (c Config) validate() error {
	switch stdio := len(c.Command) > 0; {
	case strings.TrimSpace(c.Tool) == "":
		return errors.New("tool is empty: name the tool to call")
	case stdio == (c.URL != ""):
		return errors.New("url or command must be set, and not both: url is for streamable HTTP, command for stdio")
	case stdio && len(c.Headers) > 0:
		return errors.New("headers is set beside command: give a stdio server its settings in env")
	case !stdio && (c.Dir != "" || len(c.Env) > 0):
		return errors.New("dir or env is set beside url: they apply only to a command")
	case stdio && strings.TrimSpace(c.Command[0]) == "":
		return errors.New("command has no program: list it and its arguments, like [node, server.js]")
	case strings.ContainsRune(strings.Join(c.Command, "")+c.Dir, 0):
		return errors.New("command or dir holds a NUL character: remove it")
	}
	given := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		switch {
		case !headerName.MatchString(name):
			before, _, _ := strings.Cut(name, ":")
			return fmt.Errorf("headers: the name that starts %.40q is not a header's: write Name: value", before)
		case headerOfOurs.MatchString(name):
			return fmt.Errorf("headers: %s is set by Sluice: remove it", name)
		case !headerValue.MatchString(strings.TrimSpace(c.Headers[name])):
			return fmt.Errorf("headers: the value of %s holds a line break or control character: remove it", name)
		case given[strings.ToLower(name)]:
			return fmt.Errorf("headers: %s is given twice, in different letter case: keep one", name)
		}
		given[strings.ToLower(name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(c.Env)) {
		if before, _, cut := strings.Cut(name, "="); name == "" || cut || strings.ContainsRune(name+c.Env[name], 0) {
			return fmt.Errorf("env: the variable %.40q has no name, = in its name, or a NUL: write NAME: value", before)
		}
	}
	return nil
}

// inherited matches the only variables of the node's that a server sees. Windows writes "Path".
var inherited = regexp.MustCompile(`^(PATH|Path|HOME|LANG|LANGUAGE|LC_[A-Z]+)=`)

// environment is never nil, which to os/exec would mean all of the node's.
func (c Config) environment() []string {
	environment := []string{}
	for _, variable := range os.Environ() {
		if inherited.MatchString(variable) {
			environment = append(environment, variable)
		}
	}
	for name, value := range c.Env {
		environment = append(environment, name+"="+value)
	}
	return environment
}

var secretName = regexp.MustCompile(`(?i)TOKEN|SECRET|PASS|KEY|AUTH|CREDENTIAL|URL|DSN`)

// secrets lists what a server might echo that no error or reason may hold.
func (c Config) secrets() []string {
	var secrets []string
	if target, err := url.Parse(c.URL); err == nil {
		password, _ := target.User.Password()
		secrets = slices.Concat(slices.Collect(maps.Values(target.Query()))...)
		secrets = append(secrets, password, target.RawQuery)
	}
	for _, value := range c.Headers {
		value = strings.TrimSpace(value)
		_, credentials, _ := strings.Cut(value, " ")
		secrets = append(secrets, value, credentials)
	}
	for name, value := range c.Env {
		if secretName.MatchString(name) {
			secrets = append(secrets, strings.TrimSpace(value))
		}
	}
	return secrets
}
