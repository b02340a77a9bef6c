package mcp

import (
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/sluice/sluice/backend/internal/header"
	"github.com/sluice/sluice/backend/internal/program"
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

var headerOfOurs = regexp.MustCompile(`(?i)^(accept|content-(type|length)|last-event-id|mcp-(session-id|protocol-version|method|name))$`)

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
	case stdio:
		return program.Check(c.Command, c.Dir, c.Env)
	}
	return header.Check(c.Headers, headerOfOurs)
}

// secrets lists what a server might echo that no error or reason may hold.
func (c Config) secrets() []string {
	secrets := program.Secrets(c.Env)
	if target, err := url.Parse(c.URL); err == nil {
		secrets = append(secrets, header.Secrets(target, c.Headers)...)
	}
	return secrets
}
