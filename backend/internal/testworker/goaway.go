package testworker

import (
	"crypto/tls"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
)

// GoingAway serves handler over HTTP/2 until the test ends, and returns its URL. Every other connection answers its first request
// with a GOAWAY that leaves it unprocessed, and the rest go away after one reply. The test fails if no request was turned away.
// It has the process trust the server, so it must come before any other use of TLS.
func GoingAway(t *testing.T, handler http.Handler) string {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Connection", "close")
		handler.ServeHTTP(w, r)
	}))
	door := &turnstile{Listener: server.Listener, server: server}
	server.Listener, server.EnableHTTP2 = door, true
	server.StartTLS()
	t.Cleanup(func() {
		if server.Close(); door.refused.Load() == 0 {
			t.Error("no request met a GOAWAY")
		}
	})
	roots := filepath.Join(t.TempDir(), "roots.pem")
	if err := os.WriteFile(roots, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SSL_CERT_FILE", roots)
	return server.URL
}

// turnstile keeps every other connection from its server.
type turnstile struct {
	net.Listener
	server  *httptest.Server
	refused atomic.Int32
}

func (l *turnstile) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	go l.turnAway(tls.Server(conn, l.server.TLS))
	return l.Listener.Accept()
}

// turnAway reads a whole request, and says that none was processed. The frames are those of RFC 9113.
func (l *turnstile) turnAway(conn net.Conn) {
	const (
		prefaceSize, headers, endStream = 24, 1, 1

		settings = "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		goAway   = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	)
	defer conn.Close()
	// Any error shows in the next read.
	_, _ = io.CopyN(io.Discard, conn, prefaceSize)
	_, _ = io.WriteString(conn, settings)
	for frame := make([]byte, 9); ; {
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		_, _ = io.CopyN(io.Discard, conn, int64(frame[0])<<16|int64(frame[1])<<8|int64(frame[2]))
		if frame[3] <= headers && frame[4]&endStream != 0 {
			l.refused.Add(1)
			_, _ = io.WriteString(conn, goAway)
		}
	}
}
