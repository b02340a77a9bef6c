//go:build peers && unix

package server_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func pythonWorker(t *testing.T, api, capability string) {
	packages := t.TempDir()
	build(t, "python3", "-m", "pip", "install", "-q", "--no-compile", "--target", packages, "../clients/python")
	work(t, api, []string{"PYTHONPATH=" + packages}, "python3", "testdata/errands/errands.py", capability)
}

// javaWorker has javac compile only the part of the client that the worker uses.
func javaWorker(t *testing.T, api, capability string) {
	classes := t.TempDir()
	list := filepath.Join(classes, "libraries")
	build(t, "mvn", "-q", "-B", "-f", "../clients/java",
		"org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath", "-Dmdep.outputFile="+list)
	libraries, err := os.ReadFile(list)
	must(t, err)
	path := classes + ":" + string(libraries)
	build(t, "javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", path, "-d", classes,
		"-sourcepath", "../clients/java/src/main/java", "testdata/errands/Errands.java")
	work(t, api, nil, "java", "-XX:TieredStopAtLevel=1", "-cp", path, "Errands", capability)
}

func build(t *testing.T, program string, args ...string) {
	t.Helper()
	if output, err := exec.CommandContext(t.Context(), program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// work runs a pull worker until the test ends.
func work(t *testing.T, api string, environment []string, program string, args ...string) {
	t.Helper()
	worker := exec.CommandContext(t.Context(), program, args...)
	worker.Env = append(append(os.Environ(), "SLUICE_URL="+api, "SLUICE_TOKEN=0ps-secret"), environment...)
	worker.Stderr = t.Output()
	must(t, worker.Start())
	t.Cleanup(func() { _ = worker.Wait() })
}
