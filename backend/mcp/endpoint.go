package mcp

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sluice/sluice/outcome"
)

const (
	versionHeader = "Mcp-Protocol-Version"
	sessionHeader = "Mcp-Session-Id"
	maxRedirects  = 5
	// maxResumes is how often a broken event stream is asked for again before the call is an error.
	maxResumes = 2
	maxRefusal = 64 << 10
)

var errInputTooLarge = errors.New("the server answered 413 Request Entity Too Large: send a reference to the data, or raise the server's limit")

// endpoint is a server that speaks streamable HTTP.
type endpoint struct {
	url     *url.URL
	headers map[string]string
	limit   *messageLimit
}

func newEndpoint(config Config, limit *messageLimit) (*endpoint, error) {
	parsed, err := url.Parse(config.URL)
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, errors.New("url is not an http or https URL: write it like http://127.0.0.1:3001/mcp")
	}
	return &endpoint{url: parsed, headers: config.Headers, limit: limit}, nil
}

// String names only the host: some servers take their key in the path.
func (e *endpoint) String() string { return "at " + e.url.Host }

func (e *endpoint) open(ctx context.Context) (*sdk.ClientSession, error) {
	link := &link{endpoint: e, transport: &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 100, IdleConnTimeout: time.Minute,
	}}
	// The SDK quotes its URL in errors, so it gets one without secrets.
	connection, err := (&sdk.StreamableClientTransport{
		Endpoint:             (&url.URL{Scheme: e.url.Scheme, Host: e.url.Host}).String(),
		HTTPClient:           &http.Client{Transport: link},
		MaxRetries:           maxResumes,
		DisableStandaloneSSE: true,
		MaxEventSize:         -1,
	}).Connect(ctx)
	if err != nil {
		return nil, err
	}
	client := newClient()
	client.AddSendingMiddleware(link.learnVersion)
	session, err := client.Connect(ctx, &tap{Connection: connection, closed: link.transport.CloseIdleConnections}, nil)
	if trouble, ok := errors.AsType[*transportError](err); ok {
		return nil, trouble
	} else if err != nil {
		return nil, err
	}
	link.version.Store(&session.InitializeResult().ProtocolVersion)
	return session, nil
}

// link carries one session's HTTP requests. The SDK would end the whole session
// over one refused or oversized reply; the link makes that one request's error.
type link struct {
	*endpoint
	transport *http.Transport
	version   atomic.Pointer[string]
}

// learnVersion notes the agreed version, which the SDK tells only to a connection that is not wrapped.
func (l *link) learnVersion(next sdk.MethodHandler) sdk.MethodHandler {
	return func(ctx context.Context, method string, request sdk.Request) (sdk.Result, error) {
		result, err := next(ctx, method, request)
		if agreed, ok := result.(*sdk.InitializeResult); ok && err == nil {
			l.version.Store(&agreed.ProtocolVersion)
		}
		return result, err
	}
}

func (l *link) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.send(request)
	if err == nil {
		err = l.admit(request, response)
	}
	if err != nil {
		return nil, &transportError{err}
	}
	return response, nil
}

func (l *link) send(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL = l.url
	request.Header.Set("User-Agent", "sluice")
	for name, value := range l.headers {
		request.Header.Set(name, strings.TrimSpace(value))
	}
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if version := l.version.Load(); version != nil {
		request.Header.Set(versionHeader, *version)
	}
	response, err := (&http.Client{Transport: l.transport, CheckRedirect: followOnServer}).Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return nil, withURL.Err
	}
	return response, err
}

// followOnServer follows a redirect such as /mcp to /mcp/, but none that would
// take the headers to another server or drop the message.
func followOnServer(next *http.Request, via []*http.Request) error {
	first := via[0]
	if len(via) > maxRedirects || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// admit bounds a response's body, or closes it and says why it is no answer.
func (l *link) admit(request *http.Request, response *http.Response) error {
	body := response.Body
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	accepted := response.StatusCode < http.StatusMultipleChoices
	if accepted && mediaType == "text/event-stream" {
		response.Body = &eventStream{ReadCloser: body, ctx: request.Context(), limit: l.limit.get()}
		return nil
	}
	defer body.Close()
	if !accepted {
		return refusal(request, response)
	}
	message, err := io.ReadAll(io.LimitReader(body, int64(l.limit.get())+1))
	switch {
	case err != nil:
		return err
	case len(message) > l.limit.get():
		return errTooLarge
	}
	response.Body = io.NopCloser(bytes.NewReader(message))
	return nil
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
	case explained && reply.Error.Code == jsonrpc.CodeInvalidParams:
		return reply.Error
	case forgotten && request.Method == http.MethodPost && request.Header.Get(sessionHeader) != "":
		return lapsedError{err}
	case status == http.StatusRequestEntityTooLarge:
		return errInputTooLarge
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fmt.Errorf("%w: check the credentials in headers", err)
	case explained:
		err = fmt.Errorf("%w: %w", err, reply.Error)
	case status < http.StatusBadRequest || status == http.StatusNotFound || status == http.StatusMethodNotAllowed:
		err = fmt.Errorf("%w: check that url is the server's streamable HTTP endpoint", err)
	}
	return outcome.RetryAfter(err, retryAfter(response.Header))
}

func retryAfter(header http.Header) time.Duration {
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	seconds, _ := strconv.ParseUint(header.Get("Retry-After"), 10, 32)
	return time.Duration(seconds) * time.Second
}

// eventStream is a body of server-sent events that aborts its request at an event over the limit.
type eventStream struct {
	io.ReadCloser
	ctx   context.Context
	limit int
	// event and line count the bytes since the last blank line and line break.
	event, line int
}

func (s *eventStream) Read(p []byte) (int, error) {
	n, err := s.ReadCloser.Read(p)
	for _, c := range p[:n] {
		s.event++
		switch {
		case c == '\n' && s.line == 0:
			s.event = 0
		case c == '\n':
			s.line = 0
		case c != '\r':
			s.line++
		}
	}
	if s.event <= s.limit {
		return n, err
	}
	if x, ok := exchangeIn(s.ctx); ok {
		x.abort(errTooLarge)
	}
	return 0, errTooLarge
}
