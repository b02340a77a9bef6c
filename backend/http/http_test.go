package http_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/sluice/sluice/backend/backendtest"
	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/backend/internal/testworker"
	"github.com/sluice/sluice/outcome"
	"github.com/sluice/sluice/routing"
)

func open(t *testing.T, config httpbackend.Config) *httpbackend.Backend {
	t.Helper()
	b, err := httpbackend.New(routing.External{BackendName: "reader"}, config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = b.Close() })
	return b
}

var task = routing.Task{
	JobID: 7, Attempt: 2, Capability: "billing.eu: read", Tenant: " Zürich\n100%", Input: json.RawMessage(`{"pages":2}`),
	IdempotencyKey: "key-7", CallbackToken: "token-of-seven", CallbackURL: "http://127.0.0.1/v1/callback",
	Deadline:    time.Date(2030, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600)),
	TraceParent: "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01", MaxOutput: 1000,
}

func tell(t *testing.T, b routing.Backend) string {
	return testworker.Tell(t.Context(), b, routing.None{}, task)
}

func TestSyncConforms(t *testing.T) {
	backendtest.Run(t, backendtest.Subject{
		Start: func(t *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
			return open(t, httpbackend.Config{URL: testworker.Sync(t, work)}), routing.None{}
		},
		Down: func(t *testing.T) (routing.Backend, routing.Function) {
			return open(t, httpbackend.Config{URL: testworker.Down(t)}), routing.None{}
		},
	})
}

func TestAsyncConforms(t *testing.T) {
	backendtest.Run(t, backendtest.Subject{
		Start: func(t *testing.T, work backendtest.Work) (routing.Backend, routing.Function) {
			return open(t, httpbackend.Config{URL: testworker.Async(t, work), Mode: httpbackend.Async}), routing.None{}
		},
		Down: func(t *testing.T) (routing.Backend, routing.Function) {
			return open(t, httpbackend.Config{URL: testworker.Down(t), Mode: httpbackend.Async}), routing.None{}
		},
		Lacks: []backendtest.Feature{backendtest.Errors, backendtest.Stops},
	})
}

type headers = map[string]string

func answers(t *testing.T, status int, header headers, body string) string {
	return testworker.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
		for name, value := range header {
			w.Header().Set(name, value)
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func TestReplyMeansWhatTheContractSays(t *testing.T) {
	isJSON := headers{"Content-Type": "Application/JSON; charset=utf-8"}
	full := `"` + strings.Repeat("x", task.MaxOutput-2) + `"`
	for _, c := range []struct {
		name   string
		mode   httpbackend.Mode
		status int
		header headers
		body   string
		want   string
	}{
		{"JSON", "", 200, isJSON, `{"a":1}`, `success {"a":1}`},
		{"JSON with a BOM and CRLF", "", 201, isJSON, "\ufeff{\"a\":1}\r\n", `success {"a":1}`},
		{"undeclared JSON", "", 200, nil, `[1]`, `success [1]`},
		{"text", "", 200, nil, `<b> \u0000`, `success "<b> \\u0000"`},
		{"no body", "", 204, nil, "", "success"},
		{"declared JSON and no body", "", 200, isJSON, "", "success"},
		{"broken JSON", "", 200, isJSON, `{"a":`, "error: *says JSON*"},
		{"broken JSON of a derived type", "", 200, headers{"Content-Type": "application/ld+json"}, `no`, "error: *says JSON*"},
		{"not UTF-8", "", 200, nil, "caf\xe9", "failed: *not valid UTF-8"},
		{"at the limit", "", 200, isJSON, full, "success " + full},
		{"past the limit", "", 200, isJSON, full + " ", "failed: *limit of 1000 bytes"},
		{"cut short", "", 200, headers{"Content-Length": "99"}, `12`, "error: *broke off*"},
		{"outcome over status", "", 503, headers{"Sluice-Outcome": "Declined", "Sluice-Reason": "100% full"}, `[1]`, "declined [1]: 100% full"},
		{"encoded reason", "", 200, headers{"Sluice-Outcome": "failed", "Sluice-Reason": "a%0Ab+%C3%A9"}, "", "failed: a\nb+é"},
		{"unknown outcome", "", 200, headers{"Sluice-Outcome": "done"}, "", `error: *unknown outcome "done"*`},
		{"408", "", 408, nil, "", "error: *HTTP 408*"},
		{"425", "", 425, nil, "", "error: *HTTP 425*"},
		{"429", "", 429, nil, "", "error: *HTTP 429*"},
		{"504 is no expiry", "", 504, nil, "late", "error: *HTTP 504 Gateway Timeout: late"},
		{"404", "", 404, nil, "no\x00such\xff\r\n", "failed: HTTP 404 Not Found: no\uFFFDsuch\uFFFD"},
		{"long 400", "", 400, nil, "x" + strings.Repeat("é", 9000), "failed: HTTP 400 Bad Request: x" + strings.Repeat("é", 499) + "..."},
		{"accepted", "async", 202, isJSON, "ok", "pending"},
		{"accepted with 200", "ASYNC", 200, nil, "", "pending"},
		{"declined at once", "async", 200, headers{"Sluice-Outcome": "declined"}, "", "declined"},
		{"refused", "async", 422, nil, "", "failed: HTTP 422*"},
		{"busy", "async", 503, nil, "", "error: *HTTP 503*"},
	} {
		t.Run(c.name, func(t *testing.T) {
			testworker.Match(t, tell(t, open(t, httpbackend.Config{URL: answers(t, c.status, c.header, c.body), Mode: c.mode})), c.want)
		})
	}
}

func TestRequestSaysWhichJobItIs(t *testing.T) {
	for mode, callback := range map[httpbackend.Mode][2]string{"sync": {}, "async": {task.CallbackURL, task.CallbackToken}} {
		url := testworker.Serve(t, func(_ http.ResponseWriter, r *http.Request) {
			for name, want := range (headers{
				"Content-Type": "application/json", "Idempotency-Key": "key-7", "Sluice-Job-Id": "7", "Sluice-Attempt": "2",
				"Sluice-Capability": "billing.eu: read", "Sluice-Tenant": "%20Z%C3%BCrich%0A100%25",
				"Sluice-Deadline": "2030-01-02T03:04:05.000Z", "traceparent": task.TraceParent,
				"Sluice-Callback-Url": callback[0], "Sluice-Callback-Token": callback[1],
				"X-Api-Key": "abc", "Authorization": "Basic YW5uOnBAc3M=", "Webhook-Signature": "",
			}) {
				if got := r.Header.Get(name); got != want {
					t.Errorf("%s: %s is %q, want %q", mode, name, got, want)
				}
			}
			testworker.Match(t, r.Method+" "+r.Host+r.RequestURI, "POST reader.example/read?v=2")
		})
		url = strings.Replace(url, "//", "//ann:p%40ss@", 1) + "/read?v=2"
		got := tell(t, open(t, httpbackend.Config{URL: url, Mode: mode, Headers: headers{"x-api-key": "abc\r\n", "host": "reader.example"}}))
		if got != "success" && got != "pending" {
			t.Error(got)
		}
	}
}

func TestAsyncTaskWithoutCallbackURLIsNotSent(t *testing.T) {
	url := testworker.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the task was sent") })
	got := testworker.Tell(t.Context(), open(t, httpbackend.Config{URL: url, Mode: httpbackend.Async}), routing.None{}, routing.Task{})
	testworker.Match(t, got, "error: *set http.public_url")
}

func TestRetryAfterIsPassedOn(t *testing.T) {
	for value, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "Wed, 02 Jan 2030 03:05:05 GMT": time.Minute, "Wed, 02 Jan 2030 03:00:00 GMT": 0,
		"99999999999999999999": (1<<31 - 1) * time.Second, "-5": 0, "NaN": 0, "soon": 0, "": 0,
	} {
		url := answers(t, 429, headers{"Retry-After": value, "Date": "Wed, 02 Jan 2030 03:04:05 GMT"}, "")
		_, err := open(t, httpbackend.Config{URL: url}).Execute(t.Context(), routing.None{}, task)
		if got := outcome.RequestedDelay(err); err == nil || got != want {
			t.Errorf("Retry-After %q asks for %s with the error %v, want %s", value, got, err, want)
		}
	}
}

func TestRedirectIsNotFollowed(t *testing.T) {
	elsewhere := testworker.Serve(t, func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") })
	for _, status := range []int{301, 302, 303, 307, 308} {
		url := answers(t, status, headers{"Location": elsewhere}, "")
		testworker.Match(t, tell(t, open(t, httpbackend.Config{URL: url})), fmt.Sprintf("failed: HTTP %d *not followed*", status))
	}
}

func TestEndlessReplyIsNotReadToItsEnd(t *testing.T) {
	for status, want := range map[int]string{200: "failed: *limit of 1000 bytes", 400: "failed: HTTP 400*", 500: "error: *HTTP 500*"} {
		url := testworker.Serve(t, func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			for err := error(nil); err == nil; {
				_, err = io.WriteString(w, strings.Repeat("x", 4096))
			}
		})
		testworker.Match(t, tell(t, open(t, httpbackend.Config{URL: url})), want)
	}
}

func TestSignatureVerifiesWithTheOfficialLibrary(t *testing.T) {
	secret := func(letter string) string {
		return "whsec_" + base64.StdEncoding.EncodeToString([]byte(strings.Repeat(letter, 32)))
	}
	verifier, err := standardwebhooks.NewWebhook(secret("a"))
	if err != nil {
		t.Fatal(err)
	}
	url := testworker.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if err := verifier.Verify(body, r.Header); err != nil {
			w.WriteHeader(http.StatusUnauthorized)
		}
		_, _ = io.WriteString(w, r.Header.Get("Webhook-Id"))
	})
	testworker.Match(t, tell(t, open(t, httpbackend.Config{URL: url, SigningSecret: secret("a") + "\n"})), `success "key-7"`)
	testworker.Match(t, tell(t, open(t, httpbackend.Config{URL: url, SigningSecret: secret("b")})), "failed: HTTP 401*")
}

func TestSecretsReachNoErrorOrReason(t *testing.T) {
	echo := func(status int) string {
		return testworker.Serve(t, func(w http.ResponseWriter, r *http.Request) {
			dump, _ := httputil.DumpRequest(r, false)
			_, password, _ := r.BasicAuth()
			w.WriteHeader(status)
			_, _ = fmt.Fprintf(w, "%s %s %s", password, strings.Fields(r.Header.Get("X-Key"))[1], dump)
		})
	}
	for url, want := range map[string]string{echo(401): "failed: *[redacted]*", echo(500): "error: *[redacted]*", testworker.Down(t): "error: *no reply*"} {
		url = strings.Replace(url, "//", "//ann:hush-one@", 1) + "?key=hush%2Ftwo"
		got := tell(t, open(t, httpbackend.Config{URL: url, Mode: httpbackend.Async, Headers: headers{"X-Key": "Token hush-three"}}))
		testworker.Match(t, got, want)
		for _, secret := range []string{"hush", task.CallbackToken, base64.StdEncoding.EncodeToString([]byte("ann:hush-one"))} {
			if strings.Contains(got, secret) {
				t.Errorf("%q holds the secret %q", got, secret)
			}
		}
	}
}

func TestConnectionsAreReusedAtHighConcurrency(t *testing.T) {
	const concurrency, waves = 150, 4
	var peers sync.Map
	var connections atomic.Int32
	var arrived [waves]sync.WaitGroup
	url := testworker.Serve(t, func(w http.ResponseWriter, r *http.Request) {
		if _, known := peers.LoadOrStore(r.RemoteAddr, true); !known {
			connections.Add(1)
		}
		var wave int
		_ = json.NewDecoder(r.Body).Decode(&wave)
		arrived[wave].Done()
		arrived[wave].Wait()
		http.Error(w, "a body to drain", []int{200, 400, 503, 200}[wave])
	})
	b := open(t, httpbackend.Config{URL: url})
	for wave := range waves {
		arrived[wave].Add(concurrency)
		var attempts sync.WaitGroup
		for range concurrency {
			attempts.Go(func() {
				got := testworker.Tell(t.Context(), b, routing.None{}, routing.Task{Input: fmt.Append(nil, wave)})
				testworker.Match(t, got, "*a body to drain*")
			})
		}
		attempts.Wait()
	}
	if n := connections.Load(); n >= 2*concurrency {
		t.Errorf("%d waves of %d requests took %d connections", waves, concurrency, n)
	}
}

func TestRequestIsNeverRepeatedWithinAnAttempt(t *testing.T) {
	var requests atomic.Int32
	b := open(t, httpbackend.Config{URL: testworker.Serve(t, func(http.ResponseWriter, *http.Request) {
		if requests.Add(1) == 2 {
			panic(http.ErrAbortHandler)
		}
	})})
	testworker.Match(t, tell(t, b), "success")
	testworker.Match(t, tell(t, b), "error: *no reply*")
}

func TestConfigMistakeNamesItsKeyAndNoSecret(t *testing.T) {
	const url = "http://127.0.0.1/read"
	for want, config := range map[string]httpbackend.Config{
		"url is empty*":                     {},
		"url cannot be parsed*":             {URL: "http://ann:hush@host:port/"},
		"url is not an HTTP address*":       {URL: "hush:9000/read"},
		`mode is "later"*`:                  {URL: url, Mode: "later"},
		"headers: *not a header name*":      {URL: url, Headers: headers{"X Key": "hush"}},
		"headers: *X-Key*line break*":       {URL: url, Headers: headers{"X-Key": "hush\nX-Other: 1"}},
		"headers: sluice-tenant is set*":    {URL: url, Headers: headers{"sluice-tenant": "hush"}},
		"headers: x-key is given twice*":    {URL: url, Headers: headers{"X-Key": "hush", "x-key": "hush"}},
		"signing_secret is not*":            {URL: url, SigningSecret: "hush!"},
		"signing_secret*at least 24 bytes*": {URL: url, SigningSecret: "whsec_hush"},
	} {
		_, err := httpbackend.New(routing.External{}, config)
		testworker.Match(t, fmt.Sprint(err), want)
		if strings.Contains(fmt.Sprint(err), "hush") {
			t.Errorf("%q holds a secret", err)
		}
	}
}
