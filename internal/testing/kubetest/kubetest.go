// Package kubetest runs a Kubernetes control plane on loopback: etcd, the API
// server with RBAC, and the controllers, all found on PATH. It has no scheduler
// and no kubelet, so no container runs. Tests that use it have the build tag kubernetes.
package kubetest

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"
)

const patience = 2 * time.Minute

// Cluster is a running control plane.
type Cluster struct {
	// URL is the API server's, and CA the certificate, in PEM, that it serves.
	URL string
	CA  []byte
	// Token is an administrator's, and Kubeconfig the path of a file that holds it.
	Token, Kubeconfig string

	client *http.Client
	dir    string
	stops  []func()
}

// Main is a TestMain that runs a package's tests with one cluster, which it stores in *cluster.
func Main(m *testing.M, cluster **Cluster) {
	c, err := Start()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer c.Stop()
	*cluster = c
	m.Run()
}

// Request calls the API with a token, and returns the reply's status and body. The body
// of the request is JSON or YAML, and that of a PATCH is a JSON merge patch.
func (c *Cluster) Request(ctx context.Context, token, method, path, body string) (int, []byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/yaml")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.client.Do(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	return response.StatusCode, reply, err
}

// Do is Request as the administrator. It stops the test unless the call succeeds, and decodes the reply into out, if that is not nil.
func (c *Cluster) Do(t testing.TB, method, path, body string, out any) {
	t.Helper()
	status, reply, err := c.Request(t.Context(), c.Token, method, path, body)
	if err == nil && status >= http.StatusMultipleChoices {
		err = fmt.Errorf("status %d: %s", status, bytes.TrimSpace(reply))
	}
	if err == nil && out != nil {
		err = json.Unmarshal(reply, out)
	}
	if err != nil {
		t.Fatalf("%s %s: %v", method, path, err)
	}
}

// Namespace makes a namespace, waits until it can have Pods, and returns its name.
func (c *Cluster) Namespace(t testing.TB) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:10])
	c.Do(t, http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+name+"}", nil)
	if err := c.await("/api/v1/namespaces/" + name + "/serviceaccounts/default"); err != nil {
		t.Fatal(err)
	}
	return name
}

// TokenOf returns a new token of a service account.
func (c *Cluster) TokenOf(t testing.TB, namespace, account string) string {
	t.Helper()
	var reply struct{ Status struct{ Token string } }
	c.Do(t, http.MethodPost, "/api/v1/namespaces/"+namespace+"/serviceaccounts/"+account+"/token", "spec: {}", &reply)
	return reply.Status.Token
}

// await waits until the API server has something at a path.
func (c *Cluster) await(path string) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	for tick := time.Tick(50 * time.Millisecond); ; <-tick {
		if status, _, _ := c.Request(ctx, c.Token, http.MethodGet, path, ""); status == http.StatusOK {
			return nil
		}
		if ctx.Err() != nil {
			return fmt.Errorf("waited %s for %s\n%s", patience, path, c.lastWords())
		}
	}
}
