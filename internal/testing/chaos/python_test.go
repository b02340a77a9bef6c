//go:build unix && peers

package chaos

import (
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/pgtest"
)

const pythonClient = "../../../clients/python"

func TestNoPythonJobIsRepeatedForWhatRunsBesideIt(t *testing.T) {
	p, path, runs := newPair(t, time.Minute), pythonPath(t), filepath.Join(t.TempDir(), "runs")
	other := p.node
	other.Name = "two"
	victim := Start(t, p.node)
	Start(t, other)
	balancer := httptest.NewServer(&httputil.ReverseProxy{
		Transport: balanced(p.node.Sockets).Transport,
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "nodes" },
	})
	t.Cleanup(balancer.Close)

	// One job in ten is unruly. Those that never end have a short timeout.
	_, err := p.pool.Exec(t.Context(), `
		select sluice.submit(jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
			'capability', case when n = 60 or n % 2 = 1 then 'async python' else 'plain python' end, 'input', how,
			'timeout', case when how in ('spin', 'hang') then '3s' end)) order by n))
		from generate_series(1, 100) n, coalesce(case when n % 10 = 0 then
			('{keep the GIL,spin,hang,fork,crash,hang,crash,fork}'::text[])[n / 10] end, 'behave') how`)
	must(t, err)
	for range 2 {
		startPython(t, runs, "PYTHONPATH="+path, "SLUICE_URL="+balancer.URL, "SLUICE_TOKEN="+workToken)
	}
	p.until(`select count(*) > 10 from sluice.jobs where schedule is null and state = 'succeeded'`)
	victim.Kill()
	Start(t, p.node)
	p.until(`select bool_and(finished_at is not null) from sluice.jobs where schedule is null`)

	noted, err := os.ReadFile(runs)
	must(t, err)
	wrong := pgtest.Value[[]int64](t, p.pool, `
		select array(
			select j.id from sluice.jobs j, cardinality(array_positions($1::text[], j.id::text)) runs
			where j.schedule is null and not case j.input #>> '{}'
				when 'crash' then j.state = 'faulted' and runs = 2
				when 'spin' then j.state = 'faulted' and runs <= 1
				when 'hang' then j.state = 'faulted' and runs <= 1
				else j.state = 'succeeded' and runs = 1 end)`, strings.Fields(string(noted)))
	if len(wrong) > 0 {
		t.Errorf("%d jobs ended wrongly or ran too often, such as\n%s", len(wrong), describe(t, p.pool, wrong[:min(len(wrong), 3)]))
	}
}

// pythonPath has the client's source, and what that needs unless python3 has it already.
func pythonPath(t *testing.T) string {
	source, packages := filepath.Join(pythonClient, "src"), t.TempDir()
	probe := exec.CommandContext(t.Context(), "python3", "-B", "-c", "import sluice")
	probe.Env = append(os.Environ(), "PYTHONPATH="+source)
	if probe.Run() != nil {
		install := exec.CommandContext(t.Context(), "python3", "-m", "pip", "install", "-q", "--no-compile", "--target", packages, pythonClient)
		if out, err := install.CombinedOutput(); err != nil {
			t.Fatalf("pip: %v\n%s", err, out)
		}
	}
	return source + string(os.PathListSeparator) + packages
}

// startPython starts an instance, which must drain and exit with status 0 when the test ends.
func startPython(t *testing.T, runs string, env ...string) {
	worker := exec.CommandContext(t.Context(), "python3", "-B", "testdata/worker.py", runs)
	worker.Env, worker.Stderr = append(os.Environ(), env...), t.Output()
	worker.Cancel, worker.WaitDelay = func() error { return worker.Process.Signal(syscall.SIGTERM) }, time.Minute
	started, err := worker.StdoutPipe()
	must(t, err)
	must(t, worker.Start())
	_, _ = started.Read(make([]byte, 64))
	t.Cleanup(func() {
		if _ = worker.Wait(); !worker.ProcessState.Success() {
			t.Errorf("a Python worker was asked to stop, and ended with %s", worker.ProcessState)
		}
	})
}
