// Package camel is the backend that drives an Apache Camel route through its HTTP consumer.
//
// It is the HTTP backend with Camel's conventions added. The idempotency key is
// the exchange's breadcrumbId. An exception that the route does not handle is an
// error, told without its stack frames. A body of plain text is text even when
// its Content-Type says JSON, because Camel answers with the request's type
// unless the route sets one.
package camel

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/routing"
)

// Pattern is the route's message exchange pattern.
type Pattern string

const (
	// InOut routes give the outcome in their reply.
	InOut Pattern = "in_out"
	// InOnly routes accept the job in their reply, and report the outcome to the callback URL.
	InOnly Pattern = "in_only"
)

// Config is a worker's `camel` section in config.yaml.
type Config struct {
	// URL is the address of the route's HTTP consumer.
	URL string `yaml:"url"`
	// Pattern says when the route gives its outcome. Default: InOut.
	Pattern Pattern `yaml:"pattern"`
	// Headers are added to every request, and so to the message.
	Headers map[string]string `yaml:"headers"`
	// SigningSecret is as in [http.Config].
	SigningSecret string `yaml:"signing_secret"`
}

// Backend is one Camel route.
type Backend struct{ *http.Backend }

// New checks the config and returns its backend. It makes no connection.
func New(external routing.External, config Config) (*Backend, error) {
	var mode http.Mode
	switch Pattern(strings.ToLower(string(config.Pattern))) {
	case InOut, "":
		mode = http.Sync
	case InOnly:
		mode = http.Async
	default:
		return nil, fmt.Errorf("pattern is %q: use in_out or in_only", config.Pattern)
	}
	for _, name := range slices.Sorted(maps.Keys(config.Headers)) {
		if lower := strings.ToLower(name); strings.HasPrefix(lower, "camel") || strings.HasPrefix(lower, "org.apache.camel") {
			return nil, fmt.Errorf("headers: Camel keeps names like %.40q for itself and drops them from a request: use another name", name)
		}
	}
	backend, err := http.New(external, http.Config{
		URL:           config.URL,
		Mode:          mode,
		Headers:       config.Headers,
		SigningSecret: config.SigningSecret,
		WrapTransport: withConventions,
	})
	if err != nil {
		return nil, err
	}
	return &Backend{backend}, nil
}
