//go:build peers

package pull

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const generator = "org.openapitools:openapi-generator-cli:7.25.0"

// The generator validates the document before it writes anything. It needs Maven and a JDK.
func TestAClientThatIsGeneratedFromOpenAPIRunsAJob(t *testing.T) {
	n, dir := newNode(t), t.TempDir()
	run := func(program string, args ...string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), program, args...)
		var complaints strings.Builder
		cmd.Dir, cmd.Stderr = dir, &complaints
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%s: %v\n%s%s", cmd, err, out, &complaints)
		}
		return string(out)
	}
	must(t, os.CopyFS(dir, os.DirFS("testdata/generated")))
	run("mvn", "--batch-mode", "--quiet", "dependency:copy", "-Dartifact="+generator, "-Dmdep.stripVersion", "-DoutputDirectory=.")
	run("java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-jar", "openapi-generator-cli.jar", "generate",
		"-i", n.url+"/openapi.json", "-g", "go", "-o", "sluice", "-p", "packageName=sluice,withGoMod=false",
		"--global-property", "apis,models,supportingFiles,apiTests=false,apiDocs=false,modelDocs=false")
	run("go", "mod", "init", "generated")
	run("go", "get", "gopkg.in/validator.v2@v2.0.1")
	if got, want := run("go", "run", ".", n.url), "true map[pages:3] 1 enqueued\n"; got != want {
		t.Errorf("the client printed %q, want %q", got, want)
	}
}
