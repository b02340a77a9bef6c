package api_test

import (
	"encoding/hex"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace/noop"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/proto"

	"github.com/sluice/sluice"
	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/internal/server/api"
	"github.com/sluice/sluice/internal/server/cli/tracing"
	"github.com/sluice/sluice/internal/testing/pgtest"
	"github.com/sluice/sluice/jobs"
	"github.com/sluice/sluice/routing"
)

const (
	traceID     = "0af7651916cd43dd8448eb211c80319c"
	callerSpan  = "b7ad6b7169203331"
	traceparent = "traceparent: 00-" + traceID + "-" + callerSpan + "-01"
)

func TestATraceReachesTheWorkerWhenNothingIsExported(t *testing.T) {
	s := newSite(t)
	next := s.runRemote(httpbackend.Sync)
	s.enqueue(`{"capability": "remote"}`, traceparent)
	if got := next().Get("traceparent"); !strings.Contains(got, traceID) {
		t.Errorf("the worker got %q", got)
	}
}

func TestOneExportedTraceRunsFromEnqueueToAnHTTPWorker(t *testing.T) {
	var spans sync.Map // by id
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		var export collector.ExportTraceServiceRequest
		if err := proto.Unmarshal(body, &export); err != nil {
			t.Error(err)
		}
		for _, resource := range export.GetResourceSpans() {
			for _, scope := range resource.GetScopeSpans() {
				for _, span := range scope.GetSpans() {
					spans.Store(hex.EncodeToString(span.GetSpanId()), span)
				}
			}
		}
	}))
	defer endpoint.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", endpoint.URL)
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "10")
	shutdown, err := tracing.Start(t.Context(), "test", slog.Default())
	must(t, err)
	defer otel.SetTracerProvider(noop.NewTracerProvider())

	s := serve(t, api.Config{Pool: pgtest.Pool(t)})
	next := s.runRemote(httpbackend.Sync)
	s.enqueue(`{"capability": "remote"}`, traceparent)
	id := strings.Split(next().Get("traceparent"), "-")[2]
	for _, name := range []string{"run remote", "POST /v1/jobs"} {
		var span *tracepb.Span
		pgtest.Eventually(t, "the span "+name, func() bool {
			found, _ := spans.Load(id)
			span, _ = found.(*tracepb.Span)
			return span != nil
		})
		if span.GetName() != name || hex.EncodeToString(span.GetTraceId()) != traceID {
			t.Errorf("want %q in the caller's trace, got %v", name, span)
		}
		id = hex.EncodeToString(span.GetParentSpanId())
	}
	if id != callerSpan {
		t.Errorf("the first span's parent is %s", id)
	}
	must(t, shutdown(t.Context()))
}

// busySite has seen a job succeed, a job that nobody takes and a request for no route.
func busySite(t *testing.T) *site {
	s := newSite(t)
	s.do("PUT /v1/limits/tokens", `{"concurrency": 1}`).is(200)
	s.run(sluice.Config{Workers: []routing.Worker{echo}})
	s.do("GET "+s.enqueue(`{"capability": "echo", "tenant": "unbounded"}`)+"/wait?timeout=60s", "").is(200, "succeeded")
	s.enqueue(`{"capability": "unbounded"}`)
	s.do("UNBOUNDED /v1/unbounded", "").is(404)
	s.server.Observe(jobs.Result{Capability: "echo", Worker: "echoer", Event: jobs.EventAwaiting})
	pgtest.Eventually(t, "the attempt to be counted", func() bool { return strings.Contains(s.do("GET /metrics", "").body, "sluice_attempts_total") })
	return s
}

func TestNoLabelComesFromAJobOrARequest(t *testing.T) {
	a := busySite(t).do("GET /metrics", "").is(200,
		`sluice_attempts_total{capability="echo",result="succeeded",worker="echoer"} 1`,
		`sluice_attempt_duration_seconds_count{capability="echo",worker="echoer"} 1`,
		`sluice_unserved_jobs{capability="(other)"} 1`,
		`sluice_worker_live_nodes{capability="echo",worker="echoer"} 1`,
		`sluice_http_requests_total{code="200",route="POST /v1/jobs"} 2`,
		`sluice_http_requests_total{code="404",route="(other)"} 1`,
		"sluice_live_nodes 1", "sluice_ready 1")
	if strings.Contains(strings.ToLower(a.body), "unbounded") {
		t.Errorf("a label holds a caller's text:\n%s", a.body)
	}
}

func TestTheAlertRulesAndTheManualNameRealMetrics(t *testing.T) {
	scrape := busySite(t).do("GET /metrics", "").body
	text, err := os.ReadFile("../../../examples/prometheus/alerts.yml")
	must(t, err)
	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	must(t, yaml.Unmarshal(text, &file))
	metric := regexp.MustCompile(`(sluice_\w+)(?:\{(\w+))?`)
	for _, rule := range file.Groups[0].Rules {
		uses := metric.FindAllStringSubmatch(rule.Expr, -1)
		if len(uses) == 0 {
			t.Errorf("%s uses no metric of Sluice's", rule.Alert)
		}
		for _, use := range uses {
			if !regexp.MustCompile(`(?m)^` + use[1] + `\b.*` + use[2]).MatchString(scrape) {
				t.Errorf("%s uses %s, which is not exported", rule.Alert, use[0])
			}
		}
	}

	manual, err := os.ReadFile("../../../docs/reference/metrics.md")
	must(t, err)
	for _, exported := range regexp.MustCompile(`# TYPE (sluice_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(string(manual), "`"+exported[1]+"`") {
			t.Errorf("docs/reference/metrics.md lacks %s", exported[1])
		}
	}
}
