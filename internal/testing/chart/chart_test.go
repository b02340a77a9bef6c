//go:build kubernetes

package chart

import (
	"bytes"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/testing/kubetest"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/migrations"
)

const chart = "../../../deploy/helm/sluice"

var cluster *kubetest.Cluster

func TestMain(m *testing.M) { kubetest.Main(m, &cluster) }

func helm(args ...string) *exec.Cmd {
	return exec.Command("helm", append([]string{"--kubeconfig", cluster.Kubeconfig, "--set", "image=sluice:1,database.secret=db"}, args...)...)
}

// deploy installs or upgrades the chart, and runs its hook.
func (k kubelet) deploy(t *testing.T, config string, flags ...string) error {
	cmd := helm("upgrade", "--install", "sluice", chart, "--namespace", k.namespace, "--timeout", "1m", "--set-literal", "config="+config,
		"--set-json", `http={"base_path": "jobs/", "tokens": [{"token": "a-token-of-my-own", "scopes": ["read"]}]}`)
	cmd.Args, cmd.Stderr = append(cmd.Args, flags...), t.Output()
	check(t, cmd.Start())
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	pgtest.Eventually(t, "helm to end", func() bool {
		for _, p := range k.pending(t, "migration") {
			k.finish(t, p)
		}
		return len(ended) > 0
	})
	return <-ended
}

// node waits for a node's Pod that has a grace period.
func (k kubelet) node(t *testing.T, seconds int) (node pod) {
	pgtest.Eventually(t, fmt.Sprintf("a Pod with %d s of grace", seconds), func() bool {
		return slices.ContainsFunc(k.pending(t, "node"), func(p pod) bool {
			node = p
			return p.Spec.TerminationGracePeriodSeconds == seconds
		})
	})
	return node
}

func (k kubelet) may(t *testing.T, token, path string) bool {
	status, _, err := cluster.Request(t.Context(), token, http.MethodGet, path, "")
	check(t, err)
	return status != http.StatusForbidden
}

func TestChartRendersOrSaysWhatIsWrong(t *testing.T) {
	if out, err := helm("lint", "--strict", chart, "--set", "alerts.enabled=true,serviceMonitor.enabled=true").CombinedOutput(); err != nil {
		t.Errorf("lint: %v\n%s", err, out)
	}
	for value, want := range map[string]string{
		"alerts.enabled=true":                              "- alert: SluiceIsDown",
		"serviceMonitor.enabled=true":                      "path: /metrics",
		"config=workers: [{kubernetes: {namespace: gpu}}]": `{name: release-name-sluice.default, namespace: "gpu"}`,
		"image=":                           "set image",
		"replica=3":                        "'replica' not allowed",
		"config.log.level=info":            "config must be text",
		"config=HTTP: {}":                  "move it to the chart's value http",
		"config=node:\n shutdown_grace: 9": "as a duration",
	} {
		if out, _ := helm("template", chart, "--set", value).CombinedOutput(); !bytes.Contains(out, []byte(want)) {
			t.Errorf("with %s, want %q in:\n%s", value, want, out)
		}
	}
}

func TestChartInstallsAndUpgrades(t *testing.T) {
	k, url := kubelet{cluster.Namespace(t), t.TempDir()}, pgtest.Empty(t)
	if out, err := exec.Command("go", "build", "-o", k.bin, "../../../cmd/...").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cluster.Do(t, http.MethodPatch, k.path(""), `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`, nil)
	cluster.Do(t, http.MethodPost, k.path("/secrets"), fmt.Sprintf("{metadata: {name: db}, stringData: {url: %q}}", url), nil)

	pool := pgtest.Connect(t, url)
	if k.deploy(t, "workers: [{name: idle}]") == nil || migrations.Check(t.Context(), pool) == nil {
		t.Fatal("a config that no node accepts did not stop the migration")
	}
	check(t, k.deploy(t, `workers: [{name: echo, capabilities: [echo], sql: {query: "select $1::jsonb"}}]`))
	node := k.node(t, 50)
	admin, account := k.secret(t, "sluice-tokens", "admin"), cluster.TokenOf(t, k.namespace, "sluice")
	if node.Spec.AutomountServiceAccountToken || k.may(t, account, k.path("/pods")) {
		t.Error("a node without a kubernetes worker has rights")
	}
	k.serve(t, node, admin)

	check(t, k.deploy(t, "node: {shutdown_grace: 1m30s}"))
	k.node(t, 115)

	jobs := kubelet{namespace: cluster.Namespace(t)}
	template := "metadata: {namespace: " + jobs.namespace + "}\nkind: Job\nspec: {template: {spec: {containers: [{name: main, image: render}]}}}"
	check(t, k.deploy(t, `
node: {shutdown_grace: 0s, lease: 2s}
workers:
  - name: render
    capabilities: [render]
    kubernetes: {template: /etc/sluice/render.yaml, poll_interval: 100ms}`,
		"--set-json", fmt.Sprintf(`files={"render.yaml": %q}`, template)))
	if node = k.node(t, 25); !node.Spec.AutomountServiceAccountToken || node.Metadata.Annotations["sluice/render.yaml"] != template {
		t.Error("a node with a kubernetes worker lacks its credentials or its template")
	}
	pgtest.Eventually(t, "rights in the worker's namespace", func() bool { return k.may(t, account, jobs.path("/pods")) })
	if k.may(t, account, k.path("/pods")) || k.may(t, account, jobs.path("/secrets/any")) {
		t.Error("the nodes may read Secrets, or another namespace")
	}
	if len(admin) != 40 || k.secret(t, "sluice-tokens", "admin") != admin {
		t.Error("the token did not outlast the upgrade")
	}
	k.outlive(t, node, jobs, pool)
}

// outlive kills a node that is watching a Job, and has another see that Job to its end.
func (k kubelet) outlive(t *testing.T, node pod, jobs kubelet, pool *pgxpool.Pool) {
	start := func() (kill func()) {
		cmd := k.command(t, node, node.Spec.Containers[0])
		cmd.Env = append(cmd.Env, "SLUICE_HTTP_LISTEN=127.0.0.1:0")
		check(t, cmd.Start())
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
	}
	await := func(what, condition string, pods int) []pod {
		var list struct{ Items []pod }
		pgtest.Eventually(t, what, func() bool {
			cluster.Do(t, http.MethodGet, jobs.path("/pods"), "", &list)
			return len(list.Items) == pods && pgtest.Value[bool](t, pool, "select "+condition+" from sluice.jobs where capability = 'render'")
		})
		return list.Items
	}
	pgtest.Value[int64](t, pool, "select sluice.enqueue('render')")
	kill := start()
	defer kill()
	first := await("a Pod", "state = 'awaiting'", 1)[0]
	kill()
	defer start()()
	cluster.Do(t, http.MethodPatch, jobs.path("/pods/"+first.Metadata.Name+"/status"),
		`{"status": {"phase": "Succeeded", "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 0, "message": "42"}}}]}}`, nil)
	await("the first Pod's output, and no Pod", "state = 'succeeded' and attempts = 1 and output = '42'", 0)
}

// serve runs a node's Pod, probes it, tries its tokens, and stops it.
func (k kubelet) serve(t *testing.T, p pod, admin string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	check(t, listener.Close())
	c := p.Spec.Containers[0]
	cmd := k.command(t, p, c)
	cmd.Env = append(cmd.Env, "SLUICE_HTTP_LISTEN="+listener.Addr().String())
	check(t, cmd.Start())
	defer func() {
		check(t, cmd.Process.Signal(syscall.SIGTERM))
		check(t, cmd.Wait())
	}()
	status := func(method, path, token string) int {
		request, err := http.NewRequest(method, "http://"+listener.Addr().String()+path, strings.NewReader(`{"capability": "echo"}`))
		check(t, err)
		request.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
		reply, err := http.DefaultClient.Do(request)
		if err != nil {
			return 0
		}
		defer reply.Body.Close()
		return reply.StatusCode
	}
	for _, probe := range []probe{c.StartupProbe, c.LivenessProbe, c.ReadinessProbe} {
		pgtest.Eventually(t, probe.HTTPGet.Path, func() bool { return status(http.MethodGet, probe.HTTPGet.Path, "") == http.StatusOK })
	}
	for token, enqueue := range map[string]int{
		admin: http.StatusOK, k.secret(t, "sluice-tokens", "metrics"): http.StatusForbidden, "a-token-of-my-own": http.StatusForbidden,
	} {
		got := [2]int{status(http.MethodGet, "/jobs/metrics", token), status(http.MethodPost, "/jobs/v1/jobs", token)}
		if want := [2]int{http.StatusOK, enqueue}; got != want {
			t.Errorf("a scrape and an enqueue got %v, want %v", got, want)
		}
	}
}
