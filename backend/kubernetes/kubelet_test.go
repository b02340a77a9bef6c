//go:build kubernetes

package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/internal/testing/kubetest"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

var cluster *kubetest.Cluster

func TestMain(m *testing.M) { kubetest.Main(m, &cluster) }

// rights are all that the backend is said to need.
const rights = `
metadata: {name: sluice}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}`

// site is a namespace and a machine of the same name, whose kubelet the test plays.
type site struct {
	t      *testing.T
	name   string
	config Config

	mu   sync.Mutex
	logs map[string]string
}

func newSite(t *testing.T) *site {
	s := &site{t: t, name: cluster.Namespace(t), logs: map[string]string{}}
	rbac := "/apis/rbac.authorization.k8s.io/v1/namespaces/" + s.name
	cluster.Do(t, http.MethodPost, rbac+"/roles", rights, nil)
	cluster.Do(t, http.MethodPost, rbac+"/rolebindings", `{metadata: {name: sluice}, roleRef: {kind: Role, name: sluice}, subjects: [{kind: ServiceAccount, name: default}]}`, nil)
	token := cluster.TokenOf(t, s.name, "default")
	pgtest.Eventually(t, "the role to hold", func() bool {
		status, _, _ := cluster.Request(t.Context(), token, http.MethodGet, s.path("pods"), "")
		return status == http.StatusOK
	})

	kubelet := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		defer s.mu.Unlock()
		fmt.Fprint(w, s.logs[strings.Split(r.URL.Path, "/")[3]])
	}))
	t.Cleanup(kubelet.Close)
	cluster.Do(t, http.MethodPost, "/api/v1/nodes", fmt.Sprintf(
		`{metadata: {name: %s}, status: {addresses: [{type: InternalIP, address: 127.0.0.1}], daemonEndpoints: {kubeletEndpoint: {Port: %d}}}}`,
		s.name, kubelet.Listener.Addr().(*net.TCPAddr).Port), nil)

	dir := t.TempDir()
	write(t, dir, "ca.crt", string(cluster.CA))
	s.config = Config{Template: write(t, dir, "job.yaml", manifest), PollInterval: 50 * time.Millisecond, Kubeconfig: write(t, dir, "config", fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}]
clusters: [{name: c, cluster: {server: %q, certificate-authority: ca.crt}}]
users: [{name: u, user: {token: %s}}]`, s.name, cluster.URL, token))}
	return s
}

func (s *site) backend() *Backend {
	b, err := New(routing.External{BackendName: "pods"}, s.config)
	if err != nil {
		s.t.Fatal(err)
	}
	return b
}

func (s *site) path(rest string) string { return "/api/v1/namespaces/" + s.name + "/" + rest }

// do is for a Pod that may have been deleted meanwhile.
func (s *site) do(method, path, body string, out any) bool {
	status, reply, err := cluster.Request(context.Background(), cluster.Token, method, s.path(path), body)
	if err != nil || status >= http.StatusMultipleChoices && status != http.StatusNotFound && status != http.StatusConflict {
		s.t.Errorf("%s %s: %d %s %v", method, path, status, reply, err)
	}
	return status < http.StatusMultipleChoices && (out == nil || json.Unmarshal(reply, out) == nil)
}

type seenPod struct {
	Metadata struct{ Name, DeletionTimestamp string }
	Spec     struct {
		NodeName   string
		Containers []struct {
			EnvFrom []struct{ SecretRef struct{ Name string } }
		}
	}
}

// run is one container's life.
type run struct {
	*site
	pod string
	env map[string]string
}

// serve starts each Pod that has its Secret, by calling container, whose context ends when the Pod is deleted.
func (s *site) serve(t *testing.T, container func(context.Context, run)) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		kills := map[string]context.CancelFunc{}
		for tick := time.Tick(30 * time.Millisecond); t.Context().Err() == nil; <-tick {
			var list struct{ Items []seenPod }
			s.do(http.MethodGet, "pods", "", &list)
			for _, p := range list.Items {
				name := p.Metadata.Name
				var secret struct{ Data map[string][]byte }
				if p.Metadata.DeletionTimestamp != "" {
					if kill := kills[name]; kill != nil {
						kill()
					}
					s.do(http.MethodDelete, "pods/"+name+"?gracePeriodSeconds=0", "", nil)
				} else if p.Spec.NodeName == "" && s.do(http.MethodGet, "secrets/"+p.Spec.Containers[0].EnvFrom[0].SecretRef.Name, "", &secret) &&
					s.do(http.MethodPost, "pods/"+name+"/binding", fmt.Sprintf("metadata: {name: %s}\ntarget: {name: %s}", name, s.name), nil) {
					r := run{s, name, map[string]string{}}
					for key, value := range secret.Data {
						r.env[key] = string(value)
					}
					var ctx context.Context
					ctx, kills[name] = context.WithCancel(t.Context())
					running.Go(func() { container(ctx, r) })
				}
			}
		}
	})
}

func (r run) status(phase, state string) {
	r.do(http.MethodPatch, "pods/"+r.pod+"/status",
		fmt.Sprintf(`{"status": {"phase": %q, "containerStatuses": [{"name": "main", "image": "reader:1", "state": %s}]}}`, phase, state), nil)
}

func (r run) start() { r.status("Running", `{"running": {}}`) }

func (r run) exit(code int, reason string) {
	r.status(map[bool]string{true: "Succeeded", false: "Failed"}[code == 0], fmt.Sprintf(`{"terminated": {"exitCode": %d, "reason": %q}}`, code, reason))
}

// leave exits well, with a termination message.
func (r run) leave(message string) {
	r.status("Succeeded", fmt.Sprintf(`{"terminated": {"exitCode": 0, "message": %q}}`, message))
}

func (r run) print(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.logs[r.pod] += time.Now().UTC().Format(time.RFC3339Nano) + " " + line + "\n"
}

// call makes a request with the attempt's token, and returns the reply.
func (r run) call(method, url, body string) string {
	request, _ := http.NewRequest(method, url, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+r.env["SLUICE_ATTEMPT_TOKEN"])
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	reply, _ := io.ReadAll(response.Body)
	return string(reply)
}

// limit sets a quota, and waits until it holds.
func (s *site) limit(hard string) {
	cluster.Do(s.t, http.MethodPost, s.path("resourcequotas"), "metadata: {name: q}\nspec: {hard: {"+hard+"}}", nil)
	pgtest.Eventually(s.t, "the quota to be counted", func() bool {
		var quota struct {
			Status struct{ Used map[string]string }
		}
		return s.do(http.MethodGet, "resourcequotas/q", "", &quota) && len(quota.Status.Used) > 0
	})
}

// awaitEmpty waits until no Job, Pod or Secret is left.
func (s *site) awaitEmpty() {
	s.t.Helper()
	for _, path := range []string{"/apis/batch/v1/namespaces/" + s.name + "/jobs", s.path("pods"), s.path("secrets")} {
		pgtest.Eventually(s.t, "nothing at "+path, func() bool {
			var list struct{ Items []struct{} }
			cluster.Do(s.t, http.MethodGet, path, "", &list)
			return len(list.Items) == 0
		})
	}
}
