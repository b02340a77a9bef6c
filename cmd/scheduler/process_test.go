package main

import (
	"bytes"
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

// TestMain lets the test binary stand in for the program, so that nothing is linked twice.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_SCHEDULER") != "" {
		main()
	}
	m.Run()
}

// A site is a working directory and a database.
type site struct {
	*testing.T
	dir, url string
	// env is added to the environment of its commands.
	env []string
	// bare leaves http.open unset.
	bare bool
}

func newSite(t *testing.T, config string) site {
	t.Parallel()
	s := site{T: t, dir: t.TempDir(), url: pgtest.URL(t)}
	s.configure(config)
	return s
}

func (s site) configure(config string) {
	if err := os.WriteFile(filepath.Join(s.dir, "config.yaml"), []byte(config), 0o600); err != nil {
		s.Fatal(err)
	}
}

type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

type process struct {
	*exec.Cmd
	stdout, stderr transcript
}

func (s site) start(stdin string, args ...string) *process {
	ctx, cancel := context.WithTimeout(s.Context(), 3*time.Minute)
	self, _ := os.Executable()
	p := &process{Cmd: exec.CommandContext(ctx, self, args...)}
	p.Env = append(os.Environ(), "BE_THE_SCHEDULER=1", "GORACE=atexit_sleep_ms=0",
		"SLUICE_CONFIG=", "SLUICE_DATABASE_URL="+s.url, "SLUICE_HTTP_LISTEN=127.0.0.1:0", "READER_TOKEN=t", "OCR_KEY=k")
	if !s.bare {
		p.Env = append(p.Env, "SLUICE_HTTP_OPEN=true")
	}
	p.Env = append(p.Env, s.env...)
	p.Dir, p.Stdin, p.Stdout, p.Stderr = s.dir, strings.NewReader(stdin), &p.stdout, &p.stderr
	if err := p.Start(); err != nil {
		s.Fatal(err)
	}
	s.Cleanup(func() {
		cancel()
		_ = p.Wait()
	})
	return p
}

// exits waits for p to end with code, and returns all that it wrote.
func (s site) exits(p *process, code int) string {
	s.Helper()
	_ = p.Wait()
	if p.ProcessState.ExitCode() != code {
		s.Fatalf("%q ended with %s, want exit code %d\n%s%s", p.Args[1:], p.ProcessState, code, &p.stdout, &p.stderr)
	}
	return p.stdout.String() + p.stderr.String()
}

func (s site) run(code int, args ...string) string {
	s.Helper()
	return s.exits(s.start("", args...), code)
}

// await returns the first group of pattern, once that shows in out.
func (s site) await(out *transcript, pattern string) string {
	s.Helper()
	var match []string
	pgtest.Eventually(s.T, pattern, func() bool {
		match = regexp.MustCompile(pattern).FindStringSubmatch(out.String())
		return match != nil
	})
	return match[1]
}

func (s site) node() (p *process, address string) {
	s.Helper()
	p = s.start("", "run")
	return p, "http://" + s.await(&p.stderr, `(?s)address=(\S+).*the node has started`)
}

func (s site) signal(p *process, signal os.Signal) {
	if err := p.Process.Signal(signal); err != nil {
		s.Fatal(err)
	}
}

func (s site) status(method, url, token, body string) int {
	request, _ := http.NewRequestWithContext(s.Context(), method, url, strings.NewReader(body))
	request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		s.Fatal(err)
	}
	defer reply.Body.Close()
	return reply.StatusCode
}

// history waits until job 1's events, each written worker:type, match pattern.
func (s site) history(pattern string) {
	s.Helper()
	pool := pgtest.Connect(s.T, s.url)
	pgtest.Eventually(s.T, "the history "+pattern, func() bool {
		var matches bool
		err := pool.QueryRow(s.Context(),
			`select string_agg(concat_ws(':', worker, type), ' ' order by id) ~ $1 from sluice.events where job_id = 1`, pattern).Scan(&matches)
		return err == nil && matches
	})
}

// shows checks that text has each of parts, in order.
func (s site) shows(text string, parts ...string) {
	s.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			s.Fatalf("%q is missing or out of order in\n%s", part, text)
		}
	}
}
