// Package auth decides who sent a request, and what they may do.
package auth

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/sluice/sluice/internal/plumbing/actor"
)

// A Scope is a kind of request that a caller may make.
type Scope string

// The scopes. Admin implies the others, and none of those implies anything.
const (
	Read    Scope = "read"
	Enqueue Scope = "enqueue"
	Work    Scope = "work"
	Admin   Scope = "admin"
)

// A Caller is whoever sent a request. The zero value is a stranger.
type Caller struct {
	Name        string
	Scopes      []Scope
	Confinement Confinement
}

// A Confinement narrows a caller: Tenants under every scope, and the others in its claims. An empty list allows all.
type Confinement struct{ Capabilities, Tenants, Workers []string }

// May reports whether c may act in scope on every tenant. So whatever gives no thought to tenants is closed to a confined caller.
func (c Caller) May(scope Scope) bool { return c.Has(scope) && !c.Confined() }

// Has reports whether c was given scope. Whoever asks must keep c to its tenants.
func (c Caller) Has(scope Scope) bool {
	return slices.Contains(c.Scopes, scope) || slices.Contains(c.Scopes, Admin)
}

// Confined reports whether c reaches only some tenants.
func (c Caller) Confined() bool { return len(c.Confinement.Tenants) > 0 }

// Key tells callers apart, for their shares of what is limited. It is the same on every node, and is made of no secret.
func (c Caller) Key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", c.Name, c.Confinement))
	return hex.EncodeToString(sum[:8])
}

type callerKey struct{}

// WithCaller returns the context of a request that was admitted as c's. What it changes is recorded under c's name.
func WithCaller(ctx context.Context, c Caller) context.Context {
	return context.WithValue(actor.With(ctx, c.Name), callerKey{}, c)
}

// CallerOf returns the caller whom the API or the dashboard admitted. On an attempt's own routes it is a stranger.
func CallerOf(ctx context.Context) Caller {
	c, _ := ctx.Value(callerKey{}).(Caller)
	return c
}

// A Token makes its bearer a [Caller].
type Token struct {
	Name        string
	Token       string
	Scopes      []Scope
	Confinement Confinement
}

// Access knows a server's callers. It keeps only digests of their tokens, and is safe for concurrent use.
type Access struct {
	grants    []grant
	authorize func(*http.Request) Caller
	open      bool
}

type grant struct {
	digest [sha256.Size]byte
	caller Caller
}

// New returns the access that tokens give. Unless authorize is nil, it is asked about a request that has none of them.
func New(tokens []Token, authorize func(*http.Request) Caller) *Access {
	a := &Access{authorize: authorize}
	for _, t := range tokens {
		a.grants = append(a.grants, grant{sha256.Sum256([]byte(t.Token)), Caller{t.Name, t.Scopes, t.Confinement}})
	}
	return a
}

// NewOpen returns the access under which every caller may do everything. Its server must turn away other machines.
func NewOpen() *Access { return &Access{open: true} }

// Open reports whether a is from [NewOpen].
func (a *Access) Open() bool { return a.open }

// Closed reports whether a was told of no caller, and so admits none.
func (a *Access) Closed() bool { return !a.open && !a.HasTokens() && a.authorize == nil }

// HowToOpen is what a closed server answers.
const HowToOpen = "This node has no tokens, so it serves nobody: set SLUICE_HTTP_TOKENS or http.tokens to a long random secret, and send that " +
	"as Authorization: Bearer. To serve this machine without one, set http.open: true. In Go, these are server.Options.Tokens and Open."

// HasTokens reports whether a stranger could become a caller by showing a token.
func (a *Access) HasTokens() bool { return len(a.grants) > 0 }

// Identify returns r's caller. A bearer header that is none of the tokens is passed over: it may be a proxy's, or the application's.
func (a *Access) Identify(r *http.Request) Caller {
	switch g := a.find(Bearer(r.Header.Get("Authorization"))); {
	case g != nil:
		return g.caller
	case a.authorize != nil:
		return a.authorize(r)
	case a.open:
		return Caller{Name: "localhost", Scopes: []Scope{Admin}}
	}
	return Caller{}
}

// Bearer returns the token in an Authorization header, or "".
func Bearer(header string) string {
	if scheme, token, _ := strings.Cut(header, " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// find compares digests, and all of them, so that its time says nothing of any token's length, text or place.
func (a *Access) find(token string) *grant {
	digest := sha256.Sum256([]byte(token))
	match := -1
	for i := range a.grants {
		match = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], a.grants[i].digest[:]), i, match)
	}
	if match < 0 || token == "" {
		return nil
	}
	return &a.grants[match]
}
