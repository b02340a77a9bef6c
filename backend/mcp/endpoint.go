package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/backend/internal/dial/httpdial"
	"github.com/sluice/sluice/backend/internal/header"
	"github.com/sluice/sluice/outcome"
)

const maxRefusal = 64 << 10

var errInputTooLarge = errors.New("the server answered 413 Request Entity Too Large: send a reference to the data, or raise the server's limit")

// endpoint is a server that speaks streamable HTTP.
type endpoint struct {
	url       *url.URL
	headers   map[string]string
	limit     *messageLimit
	transport *httpdial.Transport
}

func newEndpoint(config Config, limit *messageLimit) (*endpoint, error) {
	parsed, err := url.Parse(config.URL)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("url is not an http or https URL: write it like http://127.0.0.1:3001/mcp")
	}
	return &endpoint{url: parsed, headers: config.Headers, limit: limit, transport: httpdial.NewTransport(&http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 100, IdleConnTimeout: time.Minute,
	})}, nil
}

// String names only the host: some servers take their key in the path.
func (e *endpoint) String() string { return "at " + e.url.Host }

// origin is the URL without its secrets, for those who quote it in errors. The link puts in the real one.
func (e *endpoint) origin() string {
	return (&url.URL{Scheme: e.url.Scheme, Host: e.url.Host}).String()
}

func (e *endpoint) open(ctx context.Context) (*sdk.ClientSession, error) {
	link := &link{endpoint: e}
	connection, err := (&sdk.StreamableClientTransport{
		Endpoint:             e.origin(),
		HTTPClient:           &http.Client{Transport: link},
		DisableStandaloneSSE: true,
		MaxEventSize:         -1,
	}).Connect(ctx)
	if err != nil {
		return nil, err
	}
	client := newClient()
	client.AddSendingMiddleware(link.learnVersion, link.noteTasks, askForLogs)
	session, err := client.Connect(ctx, &tap{Connection: connection}, nil)
	if trouble, ok := errors.AsType[*transportError](err); ok {
		return nil, trouble
	} else if err != nil {
		return nil, err
	}
	link.version.Store(&session.InitializeResult().ProtocolVersion)
	askSessionForLogs(ctx, session)
	return session, nil
}

// refusal explains a status outside 2xx.
func refusal(request *http.Request, response *http.Response) error {
	// The status says enough if the body breaks off.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusal))
	status := response.StatusCode
	err := fmt.Errorf("the server answered %d %s", status, http.StatusText(status))
	// The specification has 404 for a session that is gone. Many servers say 400.
	forgotten := status == http.StatusNotFound || status == http.StatusBadRequest && strings.Contains(strings.ToLower(string(body)), "session")

	var reply struct {
		Error *jsonrpc.Error `json:"error"`
	}
	explained := json.Unmarshal(body, &reply) == nil && reply.Error != nil
	switch {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return outcome.Unauthorized(fmt.Errorf("%w: check the credentials in headers", err))
	case status == http.StatusTooManyRequests, status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout:
		if explained {
			err = fmt.Errorf("%w: %s", err, reply.Error.Message)
		}
		err = outcome.Unavailable(err)
	case explained && reply.Error.Code == jsonrpc.CodeInvalidParams:
		return reply.Error
	case forgotten && request.Method == http.MethodPost && request.Header.Get(sessionHeader) != "":
		return lapsed(err)
	case status == http.StatusRequestEntityTooLarge:
		return errInputTooLarge
	case explained:
		err = fmt.Errorf("%w: %w", err, reply.Error)
	case status < http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		err = fmt.Errorf("%w: check that url is the server's streamable HTTP endpoint", err)
	}
	if delay, asked := header.RetryAfter(response.Header); asked || status == http.StatusTooManyRequests {
		return outcome.RetryAfter(err, delay)
	}
	return err
}
