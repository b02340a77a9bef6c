package kubernetes

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"
)

type kubeconfig struct {
	Current                   string `yaml:"current-context"`
	Contexts, Clusters, Users []entry
}

// entry is a context, a cluster or a user.
type entry struct {
	Name    string
	Context struct{ Cluster, User, Namespace string }
	Cluster struct {
		Server     string
		CA         string `yaml:"certificate-authority"`
		CAData     string `yaml:"certificate-authority-data"`
		ServerName string `yaml:"tls-server-name"`
		Insecure   bool   `yaml:"insecure-skip-tls-verify"`
		Proxy      string `yaml:"proxy-url"`
	}
	User struct {
		Token, Username, As string
		TokenFile           string `yaml:"tokenFile"`
		Cert                string `yaml:"client-certificate"`
		CertData            string `yaml:"client-certificate-data"`
		Key                 string `yaml:"client-key"`
		KeyData             string `yaml:"client-key-data"`
		Exec                *struct{}
		Provider            *struct{} `yaml:"auth-provider"`
	}
	// dir is that of the entry's file, from which its paths start.
	dir string
}

// readKubeconfigs merges files as kubectl does: the first to name a thing has it.
func readKubeconfigs(paths []string) (all kubeconfig, err error) {
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) && len(paths) > 1 {
			continue
		} else if err != nil {
			return all, fmt.Errorf("%w: give the path of one, or run the node in the cluster", err)
		}
		var one kubeconfig
		if yaml.Unmarshal(text, &one) != nil {
			// The parser's error may quote a token.
			return all, fmt.Errorf("%s is not a kubeconfig: check it with kubectl config view", path)
		}
		for _, entries := range [][]entry{one.Clusters, one.Users} {
			for i := range entries {
				entries[i].dir = filepath.Dir(path)
			}
		}
		all = kubeconfig{
			cmp.Or(all.Current, one.Current),
			append(all.Contexts, one.Contexts...), append(all.Clusters, one.Clusters...), append(all.Users, one.Users...),
		}
	}
	return all, nil
}

func fromKubeconfig(paths []string, contextName string) (c credentials, err error) {
	all, err := readKubeconfigs(paths)
	if err != nil {
		return c, err
	}
	context, err := named(all.Contexts, "context", cmp.Or(contextName, all.Current))
	if err != nil {
		return c, err
	}
	cluster, noCluster := named(all.Clusters, "cluster", context.Context.Cluster)
	user, noUser := named(all.Users, "user", context.Context.User)
	if err := cmp.Or(noCluster, noUser); err != nil {
		return c, err
	}
	at, as := cluster.Cluster, user.User
	if as.Exec != nil || as.Provider != nil || as.Username != "" || as.As != "" {
		return c, fmt.Errorf("the user %q has exec, auth-provider, username or as: give it only a token, a tokenFile or a client certificate", user.Name)
	}
	if server, err := url.Parse(at.Server); err != nil || server.Host == "" || server.Scheme != "https" && server.Scheme != "http" {
		return c, fmt.Errorf("the server of the cluster %q is not an http or https URL", cluster.Name)
	}
	c = credentials{
		server: at.Server, namespace: context.Context.Namespace, token: as.Token, tokenFile: user.path(as.TokenFile), proxy: http.ProxyFromEnvironment,
		tls: &tls.Config{ServerName: at.ServerName, InsecureSkipVerify: at.Insecure},
	}
	if at.Proxy != "" {
		proxy, err := url.Parse(at.Proxy)
		if err != nil {
			return c, fmt.Errorf("the proxy-url of the cluster %q is not a URL", cluster.Name)
		}
		c.proxy = http.ProxyURL(proxy)
	}
	ca, noCA := cluster.load(at.CAData, at.CA)
	cert, noCert := user.load(as.CertData, as.Cert)
	key, noKey := user.load(as.KeyData, as.Key)
	if err := cmp.Or(noCA, noCert, noKey); err != nil {
		return c, err
	}
	if cert != nil {
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			return c, fmt.Errorf("the client certificate of the user %q: %w", user.Name, err)
		}
		c.tls.Certificates = []tls.Certificate{pair}
	}
	c.tls.RootCAs, err = roots(ca)
	return c, err
}

func named(entries []entry, kind, name string) (entry, error) {
	i := slices.IndexFunc(entries, func(e entry) bool { return e.Name == name })
	if i < 0 {
		return entry{}, fmt.Errorf("it has no %s named %q: check context, or current-context in the file", kind, name)
	}
	return entries[i], nil
}

func (e entry) path(path string) string {
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(e.dir, path)
}

// load returns what the entry gives in base64 or in a file, or nil.
func (e entry) load(data, path string) (loaded []byte, err error) {
	if data != "" {
		loaded, err = base64.StdEncoding.DecodeString(data)
	} else if path != "" {
		loaded, err = os.ReadFile(e.path(path))
	}
	if err != nil {
		return nil, fmt.Errorf("a certificate or key of %q: %w", e.Name, err)
	}
	return loaded, nil
}
