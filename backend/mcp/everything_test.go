//go:build peers

package mcp_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice/backend/mcp"
	"github.com/sluice/sluice/internal/engine/executor"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

// installEverything returns the main script of the protocol's reference server, which is written in TypeScript.
var installEverything = sync.OnceValues(func() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "sluice", "mcp-everything")
	install := exec.CommandContext(context.Background(), "npm", "install", "--prefix", prefix, "--prefer-offline", "--ignore-scripts", "--no-audit",
		"@modelcontextprotocol/server-everything@2026.8.31", "@modelcontextprotocol/sdk@1.32.3")
	if output, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("npm install: %w\n%s", err, output)
	}
	return filepath.Join(prefix, "node_modules", "@modelcontextprotocol", "server-everything", "dist", "index.js"), nil
})

// everything is the command that runs the server. It announces itself to the listener.
func everything(t *testing.T, transport string, listener net.Listener) []string {
	script, err := installEverything()
	if err != nil {
		t.Fatal(err)
	}
	return []string{"node", "--require", "./testdata/leash.cjs", script, transport, listener.Addr().String()}
}

type webServer struct {
	port, url string
	leash     net.Conn
	kill      func()
}

// everythingOverHTTP starts the server on a port, or on any if that is "0".
func everythingOverHTTP(t *testing.T, port string) webServer {
	listener := listen(t)
	argv := everything(t, "streamableHttp", listener)
	server := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	server.Env, server.Stderr = append(os.Environ(), "PORT="+port), t.Output()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	kill := sync.OnceFunc(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	t.Cleanup(kill)
	leash := accept(t, listener)
	if _, err := fmt.Fscanln(leash, &port); err != nil {
		t.Fatal(err)
	}
	return webServer{port, "http://127.0.0.1:" + port + "/mcp", leash, kill}
}

func TestServerEverything(t *testing.T) {
	t.Run("stdio", func(t *testing.T) {
		checkEverything(t, mcp.Config{Command: everything(t, "stdio", listen(t))})
	})
	t.Run("http", func(t *testing.T) {
		checkEverything(t, mcp.Config{URL: everythingOverHTTP(t, "0").url})
	})
}

func checkEverything(t *testing.T, config mcp.Config) {
	tool := func(name string) *mcp.Backend {
		config.Tool = name
		return open(t, config)
	}
	echo := tool("echo")
	expect(t, echo, `{"message":"請求書"}`, outcome.KindSuccess, `[{"type":"text","text":"Echo: 請求書"}]`)
	expect(t, echo, `{"message":7}`, outcome.KindFailed, "expected string")
	expect(t, echo, `{"message":"`+strings.Repeat("x", 70<<10)+`"}`, outcome.KindFailed, "over the limit of 65536 bytes")
	if config.URL == "" {
		// This server writes a response's id after its result, which here is too long to hold.
		expect(t, echo, `{"message":"`+strings.Repeat("x", 5<<20)+`"}`, outcome.KindFailed, "over the limit of 65536 bytes")
	}
	expect(t, tool("get-structured-content"), `{"location":"Chicago"}`, outcome.KindSuccess, `{"temperature":`)
	expect(t, tool("get-total"), `{}`, outcome.KindFailed, `"get-sum"`)
}

func TestServerEverythingAbortsAnExpiredCall(t *testing.T) {
	check := func(t *testing.T, config mcp.Config, leash func() net.Conn) {
		config.Tool = "trigger-long-running-operation"
		b := open(t, config)
		const quick = `{"duration":0.01,"steps":1}`
		expect(t, b, quick, outcome.KindSuccess, "completed")

		slow := task(`{"duration":600,"steps":1}`)
		slow.Deadline = time.Now().Add(2 * time.Second)
		reply, err := new(executor.Executor).Execute(t.Context(), b, slow)
		if done, ok := reply.(routing.Done); !ok || done.Outcome.Record().Kind != outcome.KindExpired {
			t.Errorf("got %+v and the error %v, want Expired", reply, err)
		}
		// The reason is the one in the cancellation. A dropped connection has another.
		for lines := bufio.NewScanner(leash()); lines.Text() != "aborted: context deadline exceeded"; {
			if !lines.Scan() {
				t.Fatalf("the server did not abort the call: %v", lines.Err())
			}
		}
		expect(t, b, quick, outcome.KindSuccess, "completed")
	}
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		listener := listen(t)
		check(t, mcp.Config{Command: everything(t, "stdio", listener)}, func() net.Conn { return accept(t, listener) })
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		server := everythingOverHTTP(t, "0")
		check(t, mcp.Config{URL: server.url}, func() net.Conn { return server.leash })
	})
}

func TestServerEverythingIsRejoinedAfterItRestarts(t *testing.T) {
	server := everythingOverHTTP(t, "0")
	b := open(t, mcp.Config{URL: server.url, Tool: "get-sum"})
	expect(t, b, `{"a":1,"b":2}`, outcome.KindSuccess, "is 3")
	server.kill()
	_ = expectError(t, b, "127.0.0.1:"+server.port)
	everythingOverHTTP(t, server.port)
	expect(t, b, `{"a":2,"b":2}`, outcome.KindSuccess, "is 4")
}

func TestServerEverythingIsRestartedAfterItDies(t *testing.T) {
	listener := listen(t)
	b := open(t, mcp.Config{Command: everything(t, "stdio", listener), Tool: "get-sum"})
	expect(t, b, `{"a":1,"b":2}`, outcome.KindSuccess, "is 3")
	leash := accept(t, listener)
	_, _ = io.WriteString(leash, "die")
	wantGone(t, leash)
	// An attempt that is quicker than the news of the death is an error, and its retry is not.
	_, _ = try(t.Context(), b, `{"a":0,"b":0}`)
	expect(t, b, `{"a":2,"b":2}`, outcome.KindSuccess, "is 4")
}

// This server refuses to run the tool but as a task, which takes four seconds, and shows a task only to the session that began it.
func TestServerEverythingRunsAToolAsATask(t *testing.T) {
	t.Parallel()
	const tool, input, report = "simulate-research-query", `{"topic":"tides"}`, "Research Report: tides"
	t.Run("stdio", func(t *testing.T) {
		t.Parallel()
		expect(t, open(t, mcp.Config{Command: everything(t, "stdio", listen(t)), Tool: tool}), input, outcome.KindSuccess, report)
	})
	t.Run("http", func(t *testing.T) {
		t.Parallel()
		config := mcp.Config{URL: everythingOverHTTP(t, "0").url, Tool: tool}
		first, otherNode := open(t, config), open(t, config)
		wanted := awaited(t, first, input)
		_ = first.Close()
		if got, err := pollToEnd(t.Context(), otherNode, wanted); !strings.Contains(string(got.Output), report) {
			t.Errorf("got %+v and the error %v, want the report", got, err)
		}
		if err := otherNode.Abandon(t.Context(), wanted); err != nil {
			t.Errorf("abandoning a task that has ended: %v", err)
		}
	})
}
