package kubernetes

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// serviceAccount is where a Pod has its credentials.
var serviceAccount = "/var/run/secrets/kubernetes.io/serviceaccount"

// credentials say where a cluster is and how to be let in.
type credentials struct {
	server, namespace string
	tls               *tls.Config
	proxy             func(*http.Request) (*url.URL, error)
	token, tokenFile  string
}

// bearer reads a token's file for each request, since the kubelet replaces it.
func (c credentials) bearer() (string, error) {
	if c.tokenFile == "" {
		return c.token, nil
	}
	token, err := os.ReadFile(c.tokenFile)
	return strings.TrimSpace(string(token)), err
}

func findCredentials(config Config) (credentials, error) {
	paths := filepath.SplitList(cmp.Or(config.Kubeconfig, os.Getenv("KUBECONFIG")))
	if len(paths) == 0 {
		if host := os.Getenv("KUBERNETES_SERVICE_HOST"); host != "" && config.Context == "" {
			return inCluster(net.JoinHostPort(host, cmp.Or(os.Getenv("KUBERNETES_SERVICE_PORT"), "443")))
		}
		home, err := os.UserHomeDir()
		if err != nil {
			return credentials{}, fmt.Errorf("the node is not in a Pod, and %w: set kubeconfig", err)
		}
		paths = []string{filepath.Join(home, ".kube", "config")}
	}
	found, err := fromKubeconfig(paths, config.Context)
	if err != nil {
		return credentials{}, fmt.Errorf("kubeconfig: %w", err)
	}
	return found, nil
}

func inCluster(address string) (credentials, error) {
	c := credentials{server: "https://" + address, tls: &tls.Config{}, tokenFile: filepath.Join(serviceAccount, "token")}
	ca, err := os.ReadFile(filepath.Join(serviceAccount, "ca.crt"))
	if err != nil {
		return c, fmt.Errorf("the node's Pod has no service account: %w: set automountServiceAccountToken", err)
	}
	namespace, _ := os.ReadFile(filepath.Join(serviceAccount, "namespace"))
	c.namespace = strings.TrimSpace(string(namespace))
	c.tls.RootCAs, err = roots(ca)
	return c, err
}

// roots returns nil, which stands for the system's, if there is no authority.
func roots(ca []byte) (*x509.CertPool, error) {
	if len(ca) == 0 {
		return nil, nil
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(ca) {
		return nil, errors.New("the cluster's certificate authority is not in PEM")
	}
	return pool, nil
}
