package http_test

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	httpbackend "github.com/sluice/sluice/backend/http"
	"github.com/sluice/sluice/backend/internal/dial/httpdial"
	"github.com/sluice/sluice/backend/internal/testworker"
)

func TestRequestThatAGoAwayLeftUnprocessedIsSentAgain(t *testing.T) {
	var calls atomic.Int32
	url := testworker.GoingAway(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		w.Header().Set("Content-Type", "application/json")
		_, _ = io.Copy(w, r.Body)
	}))
	// Other tests here have had the process read its roots already.
	roots := x509.NewCertPool()
	if pem, err := os.ReadFile(os.Getenv("SSL_CERT_FILE")); !roots.AppendCertsFromPEM(pem) {
		t.Fatal("no certificate:", err)
	}
	b := open(t, httpbackend.Config{URL: url, WrapTransport: func(transport http.RoundTripper) http.RoundTripper {
		transport.(*httpdial.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
		return transport
	}})
	for range 3 {
		if got := tell(t, b); !strings.Contains(got, string(task.Input)) {
			t.Errorf("got %s, want a success with the input", got)
		}
	}
	if n := calls.Load(); n != 3 {
		t.Errorf("three attempts ran %d times", n)
	}
}
