package api

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/auth"
)

func (s *Server) mayListen(address string) error {
	if s.tokens.Open() && !isLoopback(address) {
		return fmt.Errorf("http.listen is %q, which is beyond loopback, and there is no token: set http.tokens or SLUICE_HTTP_TOKENS, or listen on 127.0.0.1", address)
	}
	return nil
}

// isLoopback takes a host with or without a port. It resolves no name, since a name's owner decides where it leads.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// guard keeps other sites' pages from using a browser against the node.
//
// Without tokens, a foreign Host means DNS rebinding, or a proxy that has made the open API
// public. Only callbacks may come that way: each has a token of its own.
func (s *Server) guard(next http.Handler, publicURL string) (http.Handler, error) {
	origins := http.NewCrossOriginProtection()
	if publicURL != "" && !s.tokens.Open() {
		// Behind a proxy that rewrites Host, this is the dashboard's own origin.
		public, err := url.Parse(publicURL)
		if err != nil || origins.AddTrustedOrigin(public.Scheme+"://"+strings.ToLower(public.Host)) != nil {
			return nil, errors.New("http.public_url is not a URL: write it like https://sluice.example.com")
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		switch {
		case s.tokens.Open() && !isLoopback(r.Host) && r.URL.Path != CallbackPath:
			refuse(w, http.StatusForbidden, fmt.Sprintf("the Host is %.100q, and without tokens only loopback is served: use localhost, or set http.tokens", r.Host))
		case origins.Check(r) != nil:
			refuse(w, http.StatusForbidden, "the request comes from another site's page, which may not write here: send it from a server")
		default:
			next.ServeHTTP(w, r)
		}
	}), nil
}

// bearer returns the token in an Authorization header, or "".
func bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// admit reports whether the request's token has scope, and answers the request if it has not.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, scope auth.Scope) bool {
	switch token := bearer(r.Header.Get("Authorization")); {
	case s.tokens.Allows(token, scope):
		return true
	case s.tokens.Knows(token):
		refuse(w, http.StatusForbidden, fmt.Sprintf("the token lacks the scope %s: add it in http.tokens, or use another token", scope))
	default:
		refuse(w, http.StatusUnauthorized, "the token is missing or unknown: send one of http.tokens as Authorization: Bearer")
	}
	return false
}
