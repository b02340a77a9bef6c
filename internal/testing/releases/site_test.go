//go:build peers

package releases

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

var profiles = []string{"producer", "reporter", "reader", "operator", "node"}

// A site is a database that a release has set up, with a role for each profile, and the workers that its nodes call.
type site struct {
	*testing.T
	*workers
	pool *pgxpool.Pool
	// urls are by profile, or "owner".
	urls map[string]string
}

func newSite(t *testing.T, release build) *site {
	t.Helper()
	owner := pgtest.Empty(t)
	s := &site{t, newWorkers(t), pgtest.Connect(t, owner), map[string]string{"owner": owner}}
	s.migrate(release)
	for _, profile := range profiles {
		s.exec(`call sluice.grant_profile($1, $2)`, profile, s.addRole(profile))
	}
	return s
}

// addRole makes a role that may do nothing yet, and returns its name in the server.
func (s *site) addRole(nickname string) string {
	s.Helper()
	password := rand.Text()
	name := "sluice_" + nickname + "_" + strings.ToLower(rand.Text())
	s.exec(fmt.Sprintf(`create role %s login password '%s'`, name, password))
	s.Cleanup(func() {
		_, err := s.pool.Exec(context.Background(), fmt.Sprintf(`drop owned by %s; drop role %[1]s`, name))
		must(s.T, err)
	})
	u, err := url.Parse(s.urls["owner"])
	must(s.T, err)
	u.User = url.UserPassword(name, password)
	s.urls[nickname] = u.String()
	return name
}

func (s *site) migrate(b build) {
	s.Helper()
	b.run(s.T, "migrate", "up", "--database-url", s.urls["owner"])
}

func (s *site) exec(sql string, args ...any) {
	s.Helper()
	if _, err := s.pool.Exec(s.Context(), sql, args...); err != nil {
		s.Fatalf("%s: %v", sql, err)
	}
}

func query[T any](s *site, sql string, args ...any) T {
	s.Helper()
	return pgtest.Value[T](s, s.pool, sql, args...)
}

// until waits for a statement to answer true.
func (s *site) until(sql string, args ...any) {
	s.Helper()
	pgtest.Eventually(s.T, fmt.Sprint(sql, " ", args), func() bool { return query[bool](s, sql, args...) })
}

// enqueue takes the arguments of sluice.enqueue as SQL.
func (s *site) enqueue(format string, args ...any) int64 {
	s.Helper()
	return query[int64](s, `select sluice.enqueue(`+fmt.Sprintf(format, args...)+`)`)
}

// reach waits until a job is in a state, with a reason that starts a given way.
func (s *site) reach(id int64, state, reason string) {
	s.Helper()
	s.until(`select state = $2 and starts_with(coalesce(reason, ''), $3) from sluice.jobs where id = $1`, id, state, reason)
}

// A node is a process of `scheduler run`.
type node struct {
	build
	site      *site
	name, log string
	address   string
	cmd       *exec.Cmd
}

// start runs the node "a" or "b" until the test ends. A node that logs an error fails the test.
func (s *site) start(b build, name, role string) *node {
	s.Helper()
	dir := s.TempDir()
	must(s.T, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(s.config(name)), 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	must(s.T, err)
	defer log.Close()

	n := &node{build: b, site: s, name: name, log: log.Name(), cmd: b.command(s.Context(), "scheduler", "run", "--database-url", s.urls[role])}
	n.cmd.Dir, n.cmd.Stderr = dir, log
	must(s.T, n.cmd.Start())
	s.Cleanup(func() {
		_ = n.cmd.Wait()
		if text := n.logged(); s.Failed() || strings.Contains(text, "level=ERROR") {
			s.Errorf("node %s (%s) logged:\n%s", name, b.name, text)
		}
	})
	started := regexp.MustCompile(`(?s)address=(\S+).*the node has started`)
	pgtest.Eventually(s.T, "node "+name+" to start", func() bool { return started.MatchString(n.logged()) })
	n.address = "http://" + started.FindStringSubmatch(n.logged())[1]
	return n
}

func (n *node) logged() string {
	text, err := os.ReadFile(n.log)
	must(n.site.T, err)
	return string(text)
}

// stop sends a signal, and waits for the process to end.
func (n *node) stop(signal os.Signal) {
	n.site.Helper()
	must(n.site.T, n.cmd.Process.Signal(signal))
	if err := n.cmd.Wait(); signal != os.Kill {
		must(n.site.T, err)
	}
}

// call makes a request, which must succeed, and returns the answer's body.
func (n *node) call(method, path, token, body string) []byte {
	s := n.site
	s.Helper()
	request, err := http.NewRequestWithContext(s.Context(), method, n.address+path, strings.NewReader(body))
	must(s.T, err)
	request.Header.Set("Content-Type", "application/json")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	reply, err := http.DefaultClient.Do(request)
	must(s.T, err)
	defer reply.Body.Close()
	answer, err := io.ReadAll(reply.Body)
	must(s.T, err)
	if reply.StatusCode >= http.StatusMultipleChoices {
		s.Fatalf("%s %s on %s answered %s: %s", method, path, n.build.name, reply.Status, answer)
	}
	return answer
}
