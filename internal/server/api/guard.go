package api

import (
	"errors"
	"fmt"
	"html"
	"net/http"
	"net/url"
	"strings"

	"github.com/sluice/sluice/internal/server/address"
	"github.com/sluice/sluice/internal/server/auth"
)

// trust returns the check of a write's origin. Behind a proxy that rewrites Host, publicURL is the dashboard's own.
func trust(publicURL string) (*http.CrossOriginProtection, error) {
	origins := http.NewCrossOriginProtection()
	if publicURL == "" {
		return origins, nil
	}
	public, err := url.Parse(publicURL)
	if err == nil {
		// A browser leaves out the scheme's own port.
		host := strings.TrimSuffix(strings.ToLower(public.Host), map[string]string{"http": ":80", "https": ":443"}[public.Scheme])
		err = origins.AddTrustedOrigin(public.Scheme + "://" + host)
	}
	if err != nil {
		return nil, errors.New("the public URL is not a web address: write it like https://sluice.example.com")
	}
	return origins, nil
}

// Guard keeps other sites' pages from using a browser against next, and keeps an open server to its own machine.
func (s *Server) Guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Content-Type-Options", "nosniff")
		if s.access.Open() && !hasOwnToken(r.URL.Path) && jobTokenOf(r) == "" {
			if sign := fromElsewhere(r); sign != "" {
				Refuse(w, r, http.StatusForbidden, sign+", and an open node serves only this machine: "+
					"use localhost directly, or set http.tokens (in Go, Options.Authorize)")
				return
			}
		}
		if s.origins.Check(asSent(r)) != nil {
			Refuse(w, r, http.StatusForbidden, fmt.Sprintf("the request comes from another site's page (%.100q, while Host is %.100q), which may not write here: "+
				"send it from a server. If the page is Sluice's own, behind a proxy, set http.public_url to its address, or have the proxy pass on Host with its port",
				r.Header.Get("Origin"), r.Host))
			return
		}
		next.ServeHTTP(w, r)
	})
}

// hasOwnToken reports whether path is for workers, whose requests are admitted by a token that they were sent.
func hasOwnToken(path string) bool {
	return path == CallbackPath || path == "/v1/attempt" || strings.HasPrefix(path, "/v1/attempt/")
}

// fromElsewhere returns what shows that r is not from this machine, or "". A foreign Host means a proxy or DNS rebinding.
func fromElsewhere(r *http.Request) string {
	if !address.IsLoopback(r.Host) {
		return fmt.Sprintf("the Host is %.100q", r.Host)
	}
	if !address.IsLoopback(r.RemoteAddr) {
		return fmt.Sprintf("the request is from %.100q", r.RemoteAddr)
	}
	for _, header := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "X-Real-IP", "Via"} {
		if r.Header.Get(header) != "" {
			return "the header " + header + " shows a proxy"
		}
	}
	return ""
}

// asSent returns r with the Host that the browser named, if a proxy says which. Another site's page cannot set that header.
func asSent(r *http.Request) *http.Request {
	host, _, _ := strings.Cut(r.Header.Get("X-Forwarded-Host"), ",")
	if origin, err := url.Parse(r.Header.Get("Origin")); err != nil || host == "" || !strings.EqualFold(origin.Host, host) {
		return r
	}
	sent := *r
	sent.Host = strings.ToLower(host)
	return &sent
}

// Refuse answers a browser with a page, and any other client with a problem. The page
// needs no other file, since what is refused here would be refused that too.
func Refuse(w http.ResponseWriter, r *http.Request, status int, detail string) {
	if !strings.Contains(r.Header.Get("Accept"), "text/html") {
		refuse(w, status, detail)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, refusalPage, http.StatusText(status), html.EscapeString(detail)) // It fails only if the client has gone.
}

const refusalPage = `<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>%[1]s · Sluice</title>
<body style="font: 16px/1.5 system-ui; max-width: 40em; margin: 4em auto; padding: 0 1em">
<h1>%[1]s</h1>
<p>Sluice refused this, because %[2]s.</p>
`

func bearer(header string) string { return auth.Bearer(header) }

// An admission returns the request's caller if that has scope, and answers the request if not.
type admission func(w http.ResponseWriter, r *http.Request, scope auth.Scope) (auth.Caller, bool)

// admit is the admission to what reaches every tenant.
func (s *Server) admit(w http.ResponseWriter, r *http.Request, scope auth.Scope) (auth.Caller, bool) {
	caller, ok := s.admitConfined(w, r, scope)
	if ok && caller.Confined() {
		refuse(w, http.StatusForbidden, "this route is about all tenants, and the caller is confined to some: use a token without tenants")
		return auth.Caller{}, false
	}
	return caller, ok
}

// admitConfined is the admission to what keeps its caller to its tenants.
func (s *Server) admitConfined(w http.ResponseWriter, r *http.Request, scope auth.Scope) (auth.Caller, bool) {
	switch caller := s.access.Identify(r); {
	case caller.Has(scope):
		return caller, true
	case s.access.Closed():
		refuse(w, http.StatusUnauthorized, auth.HowToOpen)
	case !s.access.HasTokens():
		refuse(w, http.StatusForbidden, fmt.Sprintf("the application does not give this request the scope %s: sign in to it, or ask for the right", scope))
	case len(caller.Scopes) > 0:
		refuse(w, http.StatusForbidden, fmt.Sprintf("the token lacks the scope %s: add it in http.tokens, or use another token", scope))
	default:
		refuse(w, http.StatusUnauthorized, "the token is missing or unknown: send one of http.tokens as Authorization: Bearer")
	}
	return auth.Caller{}, false
}
