package http

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync/atomic"
)

var errConnectionLost = errors.New("the connection was closed")

// newPost returns a request that the transport sends again only over HTTP/2, where it does so if
// the server says that it did not process it, as by GOAWAY. Over HTTP/1 it would repeat any request
// that has an idempotency key and got no reply, and each sending that may have run must be an attempt in the history.
func newPost(ctx context.Context, url string, body []byte) (*http.Request, error) {
	var overHTTP2 atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		conn, secure := got.Conn.(*tls.Conn)
		overHTTP2.Store(secure && conn.ConnectionState().NegotiatedProtocol == "h2")
	}})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.GetBody = func() (io.ReadCloser, error) {
		if !overHTTP2.Load() {
			return nil, errConnectionLost
		}
		return io.NopCloser(bytes.NewReader(body)), nil
	}
	return request, nil
}
