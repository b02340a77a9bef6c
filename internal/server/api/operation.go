package api

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice/internal/server/auth"
)

// operations returns the handler of /v1 and /openapi.json.
func (s *Server) operations(version string) *http.ServeMux {
	config := huma.DefaultConfig("Sluice", cmp.Or(version, "devel"))
	// Huma's docs page loads its scripts from a CDN, and its hook adds a $schema field to every body.
	config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", nil
	config.Info.Description = overview
	config.OnAddOperation = append(config.OnAddOperation, describe)
	config.RejectUnknownQueryParameters = true
	config.Components.Schemas = newSchemas()
	config.Transformers = []huma.Transformer{plainProblems}
	format := huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: decode}
	config.Formats = map[string]huma.Format{"application/json": format, "json": format}
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{
		"token": {Type: "http", Scheme: "bearer", Description: "One of http.tokens. A node with http.open needs none."},
	}

	mux := http.NewServeMux()
	s.api = humago.New(mux, config)
	s.jobOperations()
	s.streamOperations(mux)
	s.attemptOperations()
	s.pullOperations()
	s.scheduleOperations()
	s.quartzOperations()
	s.clusterOperations()
	s.limitOperations()
	s.erasureOperations()
	mux.HandleFunc("POST "+CallbackPath, s.callback)
	describeCallback(s.api.OpenAPI())
	describeFields(config.Components.Schemas)
	openAnswers(s.api.OpenAPI())
	return mux
}

// An operation is a route of the API.
type operation struct {
	id string
	// route is a method and a path.
	route   string
	scope   auth.Scope
	summary string
}

// waitID is the one operation that may take longer than workTime.
const waitID = "wait"

// A reply is a successful answer.
type reply[T any] struct{ Body T }

// change is the answer of an operation that may find nothing to do.
type change struct {
	Changed bool `json:"changed" doc:"False if there was nothing to do."`
}

// handle registers an operation. Every one goes through here, so none can lack a scope or a limit,
// and none is open to a confined caller unless its input is [confinable].
func handle[In, Out any](s *Server, op operation, do func(context.Context, *In) (Out, error)) {
	method, path, _ := strings.Cut(op.route, " ")
	limit := workTime
	if op.id == waitID {
		limit += maxWait
	}
	enter := s.enter(op)
	if _, ok := any(new(In)).(confinable); ok {
		enter = s.enterBy(s.admitConfined, op)
	}
	huma.Register(s.api, huma.Operation{
		OperationID: op.id, Method: method, Path: path, Summary: op.summary,
		Security:     []map[string][]string{{"token": {string(op.scope)}}},
		MaxBodyBytes: maxBody, BodyReadTimeout: readTime,
		// Huma validates a copy in which every number is a float64. Here decode and the clients do it.
		SkipValidateBody: true,
		Middlewares:      huma.Middlewares{enter},
	}, func(ctx context.Context, in *In) (*reply[Out], error) {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		if in, ok := any(in).(confinable); ok {
			if err := in.confine(ctx, s, tenantsOf(ctx)); err != nil {
				return nil, s.problem(ctx, op.id, err)
			}
		}
		out, err := do(ctx, in)
		if err != nil {
			return nil, s.problem(ctx, op.id, err)
		}
		return &reply[Out]{out}, nil
	})
}

// enter refuses what can be refused before the body is read, puts the caller in the context, and continues its trace.
func (s *Server) enter(op operation) func(huma.Context, func(huma.Context)) {
	return s.enterBy(s.admit, op)
}

func (s *Server) enterBy(admit admission, op operation) func(huma.Context, func(huma.Context)) {
	return func(ctx huma.Context, next func(huma.Context)) {
		r, w := humago.Unwrap(ctx)
		caller, ok := admit(w, r, op.scope)
		if !ok || !fits(w, r, ctx.Operation()) {
			return
		}
		traced := propagation.TraceContext{}.Extract(auth.WithCaller(r.Context(), caller), propagation.HeaderCarrier(r.Header))
		traced, span := s.tracer.Start(traced, op.route, trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		ctx = huma.WithContext(ctx, traced)
		next(ctx)
		span.SetAttributes(attribute.Int("http.response.status_code", ctx.Status()))
		if ctx.Status() >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, "")
		}
	}
}

// fits reports whether the request has a form that op can read whole, and answers the request if it has not.
func fits(w http.ResponseWriter, r *http.Request, op *huma.Operation) bool {
	contentType := r.Header.Get("Content-Type")
	mediaType, _, _ := mime.ParseMediaType(contentType)
	switch queryErr := checkQuery(r.URL.RawQuery, r.Method == http.MethodPost); {
	case queryErr != nil:
		refuse(w, http.StatusBadRequest, queryErr.Error())
	case r.ContentLength > maxBody:
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body has %d bytes and the limit is %d: send less at a time", r.ContentLength, maxBody))
	case op.RequestBody == nil && !empty(r.Body):
		// A tenant in the body of a cancel would be passed over, and the default tenant's work cancelled.
		refuse(w, http.StatusUnprocessableEntity, "this operation takes no body: put its parameters in the query")
	case op.RequestBody != nil && contentType != "" && mediaType != "application/json" && (op.RequestBody.Required || !empty(r.Body)):
		refuse(w, http.StatusUnsupportedMediaType, fmt.Sprintf("the Content-Type is %.100q: send application/json", contentType))
	default:
		return true
	}
	return false
}

// checkQuery refuses a query of which a part would be dropped, so that no listing loses a filter unnoticed.
// In a write an empty value is most often an unset variable, and a filter without it would reach further.
func checkQuery(raw string, writes bool) error {
	query, err := url.ParseQuery(raw)
	if err != nil {
		return fmt.Errorf("the query cannot be read: %w: percent-encode its values", err)
	}
	for name, values := range query {
		if len(values) > 1 && name != "tag" {
			return fmt.Errorf("the query has %.40q more than once: keep one", name)
		}
		if slices.Contains(values, "") && (writes || name == "tenant") {
			return fmt.Errorf("the query's %.40s is empty: give it a value, or leave it out", name)
		}
	}
	return nil
}

// empty reports whether body says nothing, in any of the ways that JSON clients do.
func empty(body io.Reader) bool {
	const enough = 16
	start, _ := io.ReadAll(io.LimitReader(body, enough))
	return len(start) < enough && slices.Contains([]string{"", "{}", "null"}, strings.TrimSpace(string(start)))
}
