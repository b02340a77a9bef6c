//go:build peers

package mcp_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

const pythonSDK = "2.4.1"

// installPython returns the interpreter of a virtual environment that has Python's SDK.
var installPython = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	venv := filepath.Join(cache, "sluice", "mcp-python-"+pythonSDK)
	python, installed := filepath.Join(venv, "bin", "python"), filepath.Join(venv, "installed")
	if _, err := os.Stat(installed); err == nil {
		return python, nil
	}
	for _, argv := range [][]string{{"python3", "-m", "venv", venv}, {python, "-m", "pip", "install", "mcp==" + pythonSDK}} {
		if output, err := exec.CommandContext(context.Background(), argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%q: %w\n%s", argv, err, output)
		}
	}
	return python, os.WriteFile(installed, nil, 0o600)
})

func pythonServer(t *testing.T, transport string) []string {
	python, err := installPython()
	if err != nil {
		t.Fatal(err)
	}
	return []string{python, "-W", "ignore", "testdata/server.py", transport}
}

func pythonOverHTTP(t *testing.T) mcp.Config {
	argv := pythonServer(t, "http")
	server := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	server.Stderr = t.Output()
	stdout, err := server.StdoutPipe()
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	var port string
	if _, err := fmt.Fscanln(stdout, &port); err != nil {
		t.Fatal(err)
	}
	return mcp.Config{Tool: "read", URL: "http://127.0.0.1:" + port + "/mcp"}
}

// Over stdio the two sides agree on version 2025-11-25, and over HTTP on 2026-07-28.
func TestPythonSDK(t *testing.T) {
	t.Parallel()
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		b := open(t, mcp.Config{Tool: "read", Command: pythonServer(t, "stdio")})
		checkPython(t, b)

		slow := task(`{"do":"hang"}`)
		slow.Deadline = time.Now().Add(2 * time.Second)
		reply, err := new(executor.Executor).Execute(t.Context(), b, slow)
		if done, ok := reply.(routing.Done); !ok || done.Outcome.Record().Kind != outcome.KindExpired {
			t.Errorf("got %+v and the error %v, want Expired", reply, err)
		}
		expect(t, b, `{"do":"await a cancellation"}`, outcome.KindSuccess, "did")
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		config := pythonOverHTTP(t)
		b, otherNode := open(t, config), open(t, config)
		checkPython(t, b)
		expect(t, b, `{"do":"rounds"}`, outcome.KindSuccess, `{"did":"rounds"}`)

		if got, err := pollToEnd(t.Context(), otherNode, awaited(t, b, `{"do":"task"}`)); string(got.Output) != `{"looks":2}` {
			t.Errorf("the task gave %+v and the error %v", got, err)
		}
		if err := otherNode.Abandon(t.Context(), awaited(t, b, `{"do":"endless task"}`)); err != nil {
			t.Error(err)
		}
		expect(t, b, `{"do":"await a cancellation"}`, outcome.KindSuccess, "did")
	})
}

func checkPython(t *testing.T, b *mcp.Backend) {
	t.Helper()
	expect(t, b, `{"do":"echo","number":9007199254740993}`, outcome.KindSuccess, `{"number":9007199254740993,"key":"job-1"}`)
	expect(t, b, `{"do":"fail"}`, outcome.KindFailed, "page is blank")
	expect(t, b, `{"do":7}`, outcome.KindFailed, "valid string")
	expect(t, b, `{"do":"elicit"}`, outcome.KindDeclined, "asks for input")
	expect(t, b, `{"do":"sample"}`, outcome.KindDeclined, "asks for input")
}
