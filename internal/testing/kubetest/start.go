package kubetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const kubeconfig = `apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`

// Start starts a cluster and waits until its controllers work. The caller calls Stop.
func Start() (*Cluster, error) {
	dir, err := os.MkdirTemp("", "kubetest")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir, Token: rand.Text(), Kubeconfig: filepath.Join(dir, "kubeconfig")}
	if err := c.start(); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting a Kubernetes control plane: %w", err)
	}
	return c, nil
}

// Stop ends the cluster's processes and deletes its files.
func (c *Cluster) Stop() {
	for _, stop := range slices.Backward(c.stops) {
		stop()
	}
	_ = os.RemoveAll(c.dir)
}

func (c *Cluster) start() error {
	ports, err := freePorts(3)
	if err != nil {
		return err
	}
	etcd, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	c.URL = "https://127.0.0.1:" + ports[2]
	if err := c.writeCredentials(); err != nil {
		return err
	}
	if err := errors.Join(
		c.run("etcd", "--data-dir=etcd", "--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
			"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer, "--unsafe-no-fsync"),
		c.run("kube-apiserver", "--etcd-servers="+etcd, "--bind-address=127.0.0.1", "--secure-port="+ports[2],
			"--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24",
			"--tls-cert-file=cert.pem", "--tls-private-key-file=key.pem", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC",
			"--service-account-issuer="+c.URL, "--service-account-key-file=key.pem", "--service-account-signing-key-file=key.pem",
			"--enable-admission-plugins=OwnerReferencesPermissionEnforcement", "--kubelet-preferred-address-types=InternalIP"),
	); err != nil {
		return err
	}
	if err := c.await("/readyz"); err != nil {
		return err
	}
	if err := c.run("kube-controller-manager", "--kubeconfig="+c.Kubeconfig, "--secure-port=0", "--leader-elect=false",
		"--kube-api-qps=500", "--kube-api-burst=500", "--flex-volume-plugin-dir=plugins",
		"--controllers=job,garbagecollector,ttl-after-finished,serviceaccount,resourcequota,namespace,deployment,replicaset,disruption",
	); err != nil {
		return err
	}
	return c.await("/api/v1/namespaces/default/serviceaccounts/default")
}

// writeCredentials makes one key, which both serves TLS and signs the tokens of service accounts.
func (c *Cluster) writeCredentials() error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	self := &x509.Certificate{
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
	}
	self.Subject.CommonName = "kubetest"
	cert, err := x509.CreateCertificate(rand.Reader, self, self, &key.PublicKey, key)
	if err != nil {
		return err
	}
	private, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	c.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	write := func(name string, data []byte) error { return os.WriteFile(filepath.Join(c.dir, name), data, 0o600) }
	return errors.Join(
		write("cert.pem", c.CA),
		write("key.pem", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: private})),
		write("tokens.csv", []byte(c.Token+",admin,admin,system:masters\n")),
		write("kubeconfig", fmt.Appendf(nil, kubeconfig, c.URL, filepath.Join(c.dir, "cert.pem"), c.Token)),
	)
}

// run starts a program, which sees none of this process's environment.
func (c *Cluster) run(program string, args ...string) error {
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = c.dir, []string{"HOME=" + c.dir}, log, log, diesWithParent()
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("%w: install etcd and kubernetes-server from conda-forge, and put them on PATH", err)
	}
	c.stops = append(c.stops, func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	return nil
}

// lastWords returns the end of each program's log.
func (c *Cluster) lastWords() string {
	var words strings.Builder
	logs, _ := filepath.Glob(filepath.Join(c.dir, "*.log"))
	for _, path := range logs {
		log, _ := os.ReadFile(path)
		fmt.Fprintf(&words, "%s:\n%s\n", filepath.Base(path), log[max(0, len(log)-1500):])
	}
	return words.String()
}

func freePorts(n int) ([]string, error) {
	ports := make([]string, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[i] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
