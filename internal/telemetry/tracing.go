// Package telemetry holds a node's Prometheus metrics, and sets up the export of its traces.
package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// Tracing sets the global tracer provider to export by OTLP over HTTP, as the standard OTEL_*
// variables say. If they name no endpoint it does nothing. Shutdown sends the spans that are left.
func Tracing(ctx context.Context, version string) (shutdown func(context.Context) error, err error) {
	if otlpSetting("ENDPOINT") == "" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") ||
		strings.EqualFold(os.Getenv("OTEL_TRACES_EXPORTER"), "none") {
		return func(context.Context) error { return nil }, nil
	}
	// The exporter would pass over an endpoint that it cannot read, and send to its default.
	if !isWebURL(otlpSetting("ENDPOINT")) {
		return nil, errors.New("OTEL_EXPORTER_OTLP_ENDPOINT or its TRACES form is not an http or https URL: write it like http://collector:4318")
	}
	if protocol := otlpSetting("PROTOCOL"); protocol != "" && !strings.EqualFold(protocol, "http/protobuf") {
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL or its TRACES form is %q: use http/protobuf, which collectors take on port 4318", protocol)
	}
	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "sluice"), attribute.String("service.version", version)),
		resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return nil, fmt.Errorf("setting up the export of traces: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	otel.SetTracerProvider(provider)
	return provider.Shutdown, nil
}

func otlpSetting(name string) string {
	return cmp.Or(strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name)), strings.TrimSpace(os.Getenv("OTEL_EXPORTER_OTLP_"+name)))
}

func isWebURL(s string) bool {
	u, err := url.Parse(s)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}
