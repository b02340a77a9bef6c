//go:build peers

package releases

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/internal/server/cli/command"
	"github.com/sluice/sluice/internal/server/cli/migrate"
	"github.com/sluice/sluice/internal/server/cli/scheduler"
)

const programVariable = "SLUICE_TEST_PROGRAM"

var programs = map[string]func() *cobra.Command{"scheduler": scheduler.Command, "migrate": migrate.Command}

// TestMain lets the test binary stand in for the present programs, so that nothing is linked twice.
func TestMain(m *testing.M) {
	if program := programs[os.Getenv(programVariable)]; program != nil {
		command.Main(program())
	}
	m.Run()
}

// A build is the source and the programs of a release, or of the present code.
type build struct {
	Release
	name, source string
	// bin is empty for the present code.
	bin string
}

var present = build{name: "present", source: root}

func (b build) command(ctx context.Context, program string, args ...string) *exec.Cmd {
	path := filepath.Join(b.bin, program)
	if b.bin == "" {
		path, _ = os.Executable()
	}
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(os.Environ(), programVariable+"="+program, "GORACE=atexit_sleep_ms=0", "SLUICE_CONFIG=", "SLUICE_DATABASE_URL=",
		"SLUICE_HTTP_OPEN=true") // A release that lacks the setting would refuse it in a file.
	return cmd
}

// run returns what a program prints, and fails the test unless it exits with 0.
func (b build) run(t *testing.T, program string, args ...string) []byte {
	t.Helper()
	out, err := output(b.command(t.Context(), program, args...))
	must(t, err)
	return out
}

func output(cmd *exec.Cmd) ([]byte, error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return out, nil
}

// eachRelease runs a test against every release.
func eachRelease(t *testing.T, test func(t *testing.T, release build)) {
	t.Parallel()
	builds, err := released()
	must(t, err)
	for _, b := range builds {
		t.Run(b.name, func(t *testing.T) { test(t, b) })
	}
}

// released builds each release in the user's cache, where a later run finds it up to date.
var released = sync.OnceValues(func() ([]build, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	var builds []build
	for _, r := range All {
		dir := filepath.Join(cache, "sluice-releases", r.Commit)
		b := build{r, r.Commit[:7], filepath.Join(dir, "source"), filepath.Join(dir, "bin")}
		if err := checkOut(r.Commit, b.source); err != nil {
			return nil, err
		}
		if _, err := output(exec.Command("cp", "-r", "testdata/producer", filepath.Join(b.source, "cmd"))); err != nil {
			return nil, err
		}
		if _, err := output(exec.Command("go", "build", "-C", b.source, "-buildvcs=false", "-o", b.bin+"/", "./cmd/...")); err != nil {
			return nil, err
		}
		builds = append(builds, b)
	}
	return builds, nil
})

// checkOut writes a commit's files to dir, all or none, unless they are there.
func checkOut(commit, dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	archive, err := output(exec.Command("git", "-C", root, "archive", commit))
	if err != nil {
		return fmt.Errorf("%w: these tests need the history, which a shallow clone gets with `git fetch --unshallow`", err)
	}
	partial := fmt.Sprint(dir, ".", os.Getpid())
	if err := os.MkdirAll(partial, 0o755); err != nil {
		return err
	}
	unpack := exec.Command("tar", "-x", "-C", partial)
	unpack.Stdin = bytes.NewReader(archive)
	if _, err := output(unpack); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func TestEachReleaseIsListedWithItsOwnSchemaAndChecksum(t *testing.T) {
	eachRelease(t, func(t *testing.T, release build) {
		if got := checksum(t, release.source, release.Schema+1); got != release.Migrations {
			t.Errorf("its migrations have the checksum %s, and the list says %q for schema %d", got, release.Migrations, release.Schema)
		}
	})
}
