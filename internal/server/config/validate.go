package config

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/sluice/sluice/internal/plumbing/connect"
	"github.com/sluice/sluice/internal/server/address"
	"github.com/sluice/sluice/routing"
	"github.com/sluice/sluice/schedule/cron"
)

func (c *Config) validate() error {
	err := c.Wrap(first(
		c.Database.validate(),
		c.HTTP.validate(),
		routing.ValidateName("node.name", c.Node.Name),
		need(c.Node.Lease >= time.Second, "node.lease is too short to renew: use at least 1s")))

	seen := map[[3]string]Place{}
	entry := func(at Place, identity [3]string, invalid error) {
		if earlier, ok := seen[identity]; ok && invalid == nil {
			invalid = fmt.Errorf("%s has that name too: rename or remove one", earlier.entry)
		}
		seen[identity], err = at, first(err, at.Wrap(invalid))
	}
	for _, e := range c.Capabilities {
		entry(e.Place, [3]string{"capability", e.Name}, e.validate())
	}
	for _, e := range c.Limits {
		entry(e.Place, [3]string{"limit", e.Name}, first(routing.ValidateLimitName(e.Name), e.Quota().Validate()))
	}
	for _, e := range c.Workers {
		entry(e.Place, [3]string{"worker", e.Name}, e.validate())
	}
	var conditions []string
	for _, e := range c.Conditions {
		entry(e.Place, [3]string{"condition", e.Name}, e.validate())
		conditions = append(conditions, e.Name)
	}
	for _, e := range c.Schedules {
		invalid := e.validate()
		if _, ok := seen[[3]string{"condition", e.Condition}]; !ok && e.Condition != "" {
			invalid = fmt.Errorf("unknown condition %q: declare it under conditions", e.Condition)
			if closest(e.Condition, conditions) != "" {
				invalid = unknown("condition", e.Condition, conditions)
			}
		}
		entry(e.Place, [3]string{"schedule", e.Name, cmp.Or(e.Tenant, routing.DefaultTenant)}, invalid)
	}
	return err
}

func (d Database) validate() error {
	return first(databaseURL("database.url", d.URL), databaseURL("database.listen_url", d.ListenURL),
		need(d.MaxConnections >= 0, "database.max_connections is negative: leave it out for no limit"))
}

// validate also names the tokens that have no name, and trims the line end that
// a secret read from a file brings with it.
func (s *Server) validate() error {
	secrets := map[string]int{}
	for i := range s.Tokens {
		t := &s.Tokens[i]
		t.Name, t.Token = cmp.Or(t.Name, "token-"+strconv.Itoa(i+1)), strings.TrimSpace(t.Token)
		earlier, repeated := secrets[t.Token]
		secrets[t.Token] = i
		err := first(
			routing.ValidateName("name", t.Name),
			need(t.Token != "", "the token is empty: give it a long random value, or remove the entry"),
			need(!strings.ContainsFunc(t.Token, unicode.IsSpace), "the token has a space in it: part several with commas"),
			need(len(t.Scopes) > 0, "scopes is empty: list read, enqueue, work or admin"),
			t.validateConfinement(),
			need(!repeated, fmt.Sprintf("it is the same token as [%d]: keep one", earlier)))
		if err != nil {
			return fmt.Errorf("http.tokens[%d]: %w", i, err)
		}
	}

	_, port, err := net.SplitHostPort(s.Listen)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return fmt.Errorf("http.listen is %.60q: write host:port, like 127.0.0.1:8080", s.Listen)
	}
	if !address.IsLoopback(s.Listen) && len(s.Tokens) == 0 {
		return fmt.Errorf("http.listen is %q, which is beyond loopback, and there is no token: set http.tokens or SLUICE_HTTP_TOKENS, or listen on 127.0.0.1", s.Listen)
	}
	if s.BasePath, err = address.BasePath("http.base_path", s.BasePath); err != nil {
		return err
	}
	if s.PublicURL != "" {
		return webURL("http.public_url", s.PublicURL)
	}
	return nil
}

func (t *Token) validateConfinement() error {
	var errs []error
	for _, list := range []struct {
		key   string
		names []string
	}{{"capabilities", t.Capabilities}, {"tenants", t.Tenants}, {"workers", t.Workers}} {
		errs = append(errs,
			need(list.names == nil || len(list.names) > 0, list.key+" is empty: list at least one, or leave it out to allow all"),
			need(list.names == nil || list.key == "tenants" || slices.Equal(t.Scopes, []string{"work"}),
				list.key+" confines only the scope work: write scopes: [work], and use another token for the rest"))
		for _, name := range list.names {
			errs = append(errs, routing.ValidateName("one of "+list.key, name))
		}
	}
	return first(errs...)
}

func (c Capability) validate() error {
	var onFault error
	if c.OnFault != nil && *c.OnFault != "" {
		onFault = routing.ValidateName("on_fault", *c.OnFault)
	}
	return first(
		routing.ValidateName("name", c.Name),
		c.Policy().Validate(),
		onFault,
		need(c.Limit == nil || c.Limit.Concurrency >= 0, "limit.concurrency is negative: use 0 for no limit"),
		need(c.Limit == nil || c.Limit.PerTenant >= 0, "limit.per_tenant is negative: use 0 for no limit"))
}

func (w Worker) validate() error {
	var given []string
	err := w.Routing().Validate()
	add := func(key string, errs ...error) {
		given = append(given, key)
		if invalid := first(errs...); invalid != nil && err == nil {
			err = fmt.Errorf("%s.%w", key, invalid)
		}
	}
	if b := w.HTTP; b != nil {
		add("http", webURL("url", b.URL))
	}
	if b := w.Script; b != nil {
		add("script", command(b.Command))
	}
	if b := w.SQL; b != nil {
		add("sql", required("query", b.Query), databaseURL("url", b.URL))
	}
	if b := w.MCP; b != nil {
		add("mcp", required("tool", b.Tool), b.validateServer())
	}
	if b := w.GitHubActions; b != nil {
		add("github_actions", required("repo", b.Repo), required("workflow", b.Workflow), required("token", b.Token))
	}
	if b := w.Kubernetes; b != nil {
		add("kubernetes", required("template", b.Template))
	}
	if b := w.Camel; b != nil {
		add("camel", webURL("url", b.URL))
	}
	return first(
		need(len(given) <= 1, "it has "+strings.Join(given, " and ")+": keep one, and make another worker of the rest"),
		err,
		need(len(given) == 1, "nothing says where it runs: add http, script, sql, mcp, github_actions, kubernetes or camel"),
		need(w.Kubernetes == nil || w.MapInput == "", "map_input does not reach a Pod, which fetches the input as it is stored: remove it"),
		need(w.Name != "local" || w.SQL != nil, `name "local" belongs to the in-process backend: choose another`))
}

func (m *MCP) validateServer() error {
	if m.Command == nil {
		return first(
			need(m.URL != "", "url is missing: set it, or command for a server on stdio"),
			webURL("url", m.URL),
			need(m.Dir == "" && len(m.Env) == 0, "dir and env are for a command: remove them"))
	}
	return first(
		need(m.URL == "", "url and command are both set: keep one"),
		command(m.Command),
		need(len(m.Headers) == 0, "headers are for a url: use env"))
}

func (c Condition) validate() error {
	return first(routing.ValidateName("name", c.Name), required("sql", c.SQL), databaseURL("url", c.URL))
}

func (s Schedule) validate() error {
	var timings int
	for _, given := range []bool{s.Cron != "", s.Every != 0, s.Period != "", !s.At.IsZero()} {
		if given {
			timings++
		}
	}
	var cronErr, zoneErr error
	if _, err := cron.Parse(s.Cron); err != nil && s.Cron != "" {
		cronErr = fmt.Errorf("cron: %w", err)
	}
	if _, err := cron.LoadZone(s.Zone); err != nil {
		zoneErr = fmt.Errorf("zone: %w", err)
	}
	return first(
		routing.ValidateName("name", s.Name),
		routing.ValidateName("capability", s.Capability),
		routing.ValidateName("tenant", cmp.Or(s.Tenant, routing.DefaultTenant)),
		need(timings == 1, "give exactly one of cron, every and at, or else period"),
		cronErr,
		zoneErr,
		need(s.Priority <= 4, "priority is over 4: use 1 (first) to 4"),
		need(s.EndAt.IsZero() || !s.EndAt.Before(s.StartAt), "end_at is before start_at: swap them"))
}

func required(key, value string) error {
	return need(strings.TrimSpace(value) != "", key+" is missing or empty: set it")
}

func command(words []string) error {
	return need(len(words) > 0 && words[0] != "", "command is empty: list the program and its arguments, like [python3, read.py]")
}

// webURL does not quote the value, or the parser, which would: it may hold a password.
func webURL(key, value string) error {
	u, err := url.Parse(value)
	return first(
		required(key, value),
		need(err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "", key+" is not a web address: write it like https://host/path"))
}

// databaseURL passes the empty value, and is as discreet as [webURL].
func databaseURL(key, value string) error {
	if value == "" {
		return nil
	}
	if _, err := connect.Parse(value); err != nil {
		return fmt.Errorf("%s %w", key, err)
	}
	return nil
}
