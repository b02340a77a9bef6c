package kubernetes

import (
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/routing"
)

const manifest = `
kind: Job
spec: {template: {spec: {containers: [{name: main, image: "reader:1"}]}}}`

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestANodeInAPodUsesItsNamespaceAndItsLatestToken(t *testing.T) {
	seen := make(chan string, 1)
	server := httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header.Get("Authorization") }))
	defer server.Close()
	host, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	t.Setenv("KUBECONFIG", "")
	t.Setenv("KUBERNETES_SERVICE_HOST", host)
	t.Setenv("KUBERNETES_SERVICE_PORT", port)
	defer func(usual string) { serviceAccount = usual }(serviceAccount)
	serviceAccount = t.TempDir()
	write(t, serviceAccount, "ca.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	write(t, serviceAccount, "namespace", "billing\n")

	b, err := New(routing.External{}, Config{Template: write(t, t.TempDir(), "job.yaml", manifest)})
	if err != nil || b.namespace != "billing" {
		t.Fatalf("got %+v and the error %v", b, err)
	}
	defer b.Close()
	for _, token := range []string{"first", "second"} {
		write(t, serviceAccount, "token", token+"\n")
		if err := b.Abandon(t.Context(), routing.Task{Handle: "billing/x"}); err != nil {
			t.Fatal(err)
		}
		if got := <-seen; got != "Bearer "+token {
			t.Errorf("got %q, want the token %q", got, token)
		}
	}
}

func TestAWorkerThatMapsItsInputIsRefused(t *testing.T) {
	_, err := sluice.New(pgtest.Pool(t), sluice.Config{
		Workers:  []routing.Worker{{Name: "pods", Capabilities: []string{"read"}, Function: routing.None{}, MapInput: ".url"}},
		Backends: []routing.Backend{&Backend{External: routing.External{BackendName: "pods"}}},
	})
	if err == nil || !strings.Contains(err.Error(), "map_input does not reach a Pod") {
		t.Errorf("got the error %v", err)
	}
}

func TestABadTemplateOrKubeconfigIsRefusedWithItsCause(t *testing.T) {
	const plugin = `{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}], clusters: [{name: c}], users: [{name: u, user: {exec: {command: x}}}]}`
	for _, c := range []struct{ template, kubeconfig, want string }{
		{"kind: Pod", "", "kind: Job"},
		{manifest + "\n---" + manifest, "", "not one manifest"},
		{"kind: Job", "", "no container"},
		{strings.Replace(manifest, "{template", "{completions: 3, template", 1), "", "completions: 3"},
		{manifest, "current-context: gone", `no context named "gone"`},
		{manifest, plugin, "has exec"},
	} {
		dir := t.TempDir()
		_, err := New(routing.External{}, Config{Template: write(t, dir, "job.yaml", c.template), Kubeconfig: write(t, dir, "config", c.kubeconfig)})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got the error %v, want %q", err, c.want)
		}
	}
}
