//go:build kubernetes

package chart

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

type probe struct{ HTTPGet struct{ Path string } }

type container struct {
	Command []string
	Env     []struct {
		Name, Value string
		ValueFrom   *struct{ SecretKeyRef struct{ Name, Key string } }
	}
	StartupProbe, LivenessProbe, ReadinessProbe probe
}

type pod struct {
	Metadata struct {
		Name        string
		Annotations map[string]string
	}
	Spec struct {
		InitContainers, Containers    []container
		ServiceAccountName            string
		AutomountServiceAccountToken  bool
		TerminationGracePeriodSeconds int
	}
	Status struct{ Phase string }
}

// A kubelet runs the containers of one namespace's Pods as processes, from the programs in bin.
type kubelet struct{ namespace, bin string }

func (k kubelet) path(rest string) string { return "/api/v1/namespaces/" + k.namespace + rest }

// pending returns a component's Pods that have not been run.
func (k kubelet) pending(t *testing.T, component string) []pod {
	var list struct{ Items []pod }
	cluster.Do(t, http.MethodGet, k.path("/pods?fieldSelector=status.phase=Pending&labelSelector=app.kubernetes.io/component="+component), "", &list)
	return list.Items
}

func (k kubelet) secret(t *testing.T, name, key string) string {
	var secret struct{ Data map[string][]byte }
	cluster.Do(t, http.MethodGet, k.path("/secrets/"+name), "", &secret)
	return string(secret.Data[key])
}

func (k kubelet) command(t *testing.T, p pod, c container) *exec.Cmd {
	cmd := exec.Command(filepath.Join(k.bin, c.Command[0]), c.Command[1:]...)
	cmd.Dir, cmd.Stderr = t.TempDir(), t.Output()
	write := func(name, text string) {
		check(t, os.WriteFile(filepath.Join(cmd.Dir, name), []byte(strings.ReplaceAll(text, "/etc/sluice", cmd.Dir)), 0o600))
	}
	for key, text := range p.Metadata.Annotations {
		if name, ok := strings.CutPrefix(key, "sluice/"); ok {
			write(name, text)
		}
	}
	if p.Spec.AutomountServiceAccountToken { // A kubeconfig stands in for the mount.
		admin, err := os.ReadFile(cluster.Kubeconfig)
		check(t, err)
		write("kubeconfig", strings.Replace(string(admin), cluster.Token, cluster.TokenOf(t, k.namespace, p.Spec.ServiceAccountName), 1))
		cmd.Env = []string{"KUBECONFIG=kubeconfig"}
	}
	for _, v := range c.Env {
		value := strings.Replace(v.Value, "/etc/sluice", cmd.Dir, 1)
		if from := v.ValueFrom; from != nil {
			value = k.secret(t, from.SecretKeyRef.Name, from.SecretKeyRef.Key)
		}
		cmd.Env = append(cmd.Env, v.Name+"="+value)
	}
	return cmd
}

// finish runs a Pod's containers in order, and reports how that went.
func (k kubelet) finish(t *testing.T, p pod) {
	phase := "Succeeded"
	for _, c := range append(p.Spec.InitContainers, p.Spec.Containers...) {
		if k.command(t, p, c).Run() != nil {
			phase = "Failed"
			break
		}
	}
	cluster.Do(t, http.MethodPatch, k.path("/pods/"+p.Metadata.Name+"/status"), `{"status": {"phase": "`+phase+`"}}`, nil)
	if phase == "Failed" { // This spares the test the Job's back-off.
		cluster.Do(t, http.MethodPatch, "/apis/batch/v1/namespaces/"+k.namespace+"/jobs/sluice-migrate", `{"spec": {"backoffLimit": 0}}`, nil)
	}
}
