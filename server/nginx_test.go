//go:build peers

package server_test

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/server"
)

// host is an ordinary name, to which Chromium sends none of the headers that it keeps for loopback and TLS.
const host = "ops.example"

const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    server {
        listen %s;
        location / { return 418 "outside every dashboard"; }
        %s
    }
}`

func freeAddress(t *testing.T) (address, origin string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	return listener.Addr().String(), fmt.Sprintf("http://%s:%d", host, listener.Addr().(*net.TCPAddr).Port)
}

func startNginx(t *testing.T, address string, locations ...string) {
	dir := t.TempDir()
	file := filepath.Join(dir, "nginx.conf")
	must(t, os.WriteFile(file, fmt.Appendf(nil, nginxConfig, address, strings.Join(locations, "\n")), 0o600))
	program, err := exec.LookPath("nginx")
	if err != nil {
		program = "/usr/sbin/nginx" // Debian's is not on a user's path.
	}
	nginx := exec.CommandContext(t.Context(), program, "-p", dir, "-c", file, "-e", "stderr")
	nginx.Stderr = t.Output()
	must(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() })
	pgtest.Eventually(t, "nginx to listen", func() bool {
		conn, err := net.Dial("tcp", address)
		return err == nil && conn.Close() == nil
	})
}

// documented returns the manual's location block, for another path and upstream.
func documented(t *testing.T, path, upstream string) string {
	manual, err := os.ReadFile("../docs/how-to/go-to-production.md")
	must(t, err)
	block := regexp.MustCompile("(?s)```nginx\n(.*?)```").FindSubmatch(manual)
	if block == nil {
		t.Fatal("docs/how-to/go-to-production.md has no nginx example")
	}
	return strings.NewReplacer("/sluice/", path+"/", "http://127.0.0.1:8080", upstream).Replace(string(block[1]))
}

type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) browser {
	options := []chromedp.ExecAllocatorOption{
		chromedp.WSURLReadTimeout(time.Minute), chromedp.Flag("host-resolver-rules", "MAP "+host+" 127.0.0.1, MAP * ~NOTFOUND"),
	}
	for _, flag := range []string{"headless", "disable-gpu", "hide-scrollbars", "no-first-run", "no-proxy-server", "disable-background-networking", "disable-component-update"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

// until waits for a condition in JavaScript to hold. An error, as in the midst of a navigation, counts as not yet.
func (b browser) until(condition string) {
	b.t.Helper()
	pgtest.Eventually(b.t, condition, func() bool {
		holds, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`document.readyState === "complete" && Boolean(`+condition+`)`))
		return holds
	})
}

func (b browser) reads(text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.body.innerText.includes(%q)`, text))
}

func (b browser) open(url, text string) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, chromedp.Navigate(url)))
	b.reads(text)
}

// submit presses the button of the form whose action ends so, and agrees to any question.
func (b browser) submit(action string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`document.querySelector("form[action$='%s'] button")`, action))
	_, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool](
		fmt.Sprintf(`window.confirm = () => true; document.querySelector("form[action$='%s'] button").click(); true`, action)))
	must(b.t, err)
}

func (b browser) signIn(url string) {
	b.t.Helper()
	b.open(url, "Sign in")
	b.until(`document.getElementById("token").value = "0ps-secret"`)
	b.submit("login")
}

func TestBrowserThroughNginxOnAnOrdinaryHostNameAndUnderAPath(t *testing.T) {
	a := newApplication(t)
	_, err := a.pool.Exec(t.Context(), `select sluice.enqueue('payroll')`)
	must(t, err)
	address, origin := freeAddress(t)
	tokens := []server.Token{{Name: "night-shift", Secret: "0ps-secret", Scopes: []server.Scope{server.Admin}}}
	upstream := func(options server.Options) string {
		web := httptest.NewServer(a.server(options))
		t.Cleanup(web.Close)
		return web.URL
	}
	bare := func(path, upstream, more string) string {
		return fmt.Sprintf("location %s/ { proxy_pass %s; %s }", path, upstream, more)
	}
	startNginx(t, address,
		documented(t, "/sluice", upstream(server.Options{BasePath: "/sluice", Tokens: tokens})),
		documented(t, "/open", upstream(server.Options{BasePath: "/open", Open: true})),
		bare("/unset", upstream(server.Options{BasePath: "/unset"}), ""),
		bare("/bare", upstream(server.Options{BasePath: "/bare", Tokens: tokens}), ""),
		bare("/told", upstream(server.Options{BasePath: "/told", Tokens: tokens, PublicURL: origin}), `proxy_set_header Authorization "Bearer the-proxys-own";`),
		bare("/stripped", upstream(server.Options{BasePath: "/stripped", Tokens: tokens})+"/", ""),
		bare("/untold", upstream(server.Options{Tokens: tokens})+"/", ""))
	b := newBrowser(t)

	b.open(origin+"/sluice/jobs/1", "Sign in")
	b.until(`!document.body.innerText.includes("base_path")`)
	b.signIn(origin + "/sluice/jobs/1")
	b.reads("payroll")
	b.until(`document.styleSheets[0].cssRules.length > 0 && [...document.images].every(image => image.naturalWidth > 0)`)
	b.until(`[...document.links].every(link => link.pathname.startsWith("/sluice/"))`)
	b.submit("/jobs/cancel")
	b.reads("Cancelled job 1")
	pgtest.Eventually(t, "the log to name the token", func() bool { return strings.Contains(a.logged(), "by=night-shift") })

	b.signIn(origin + "/told/jobs")
	b.reads("payroll")
	b.submit("/logout")
	b.reads("Sign in")
	b.open(origin+"/sluice/jobs", "payroll")
	_, err = a.pool.Exec(t.Context(), `select sluice.enqueue('arrives-later')`)
	must(t, err)
	b.reads("arrives-later")

	b.signIn(origin + "/bare/")
	b.reads("set http.public_url")
	b.open(origin+"/open/", "set http.tokens")
	b.open(origin+"/unset/", "set SLUICE_HTTP_TOKENS")
	b.open(origin+"/stripped/", "end nginx's proxy_pass with no slash")
	b.open(origin+"/untold/jobs/1", "set http.base_path")
	b.until(`document.querySelector("main form").action.endsWith("/untold/login")`)
}
