package server

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/sluice/sluice/internal/server/auth"
)

// Options say where a server is mounted, and who may use it.
//
// With none of Authorize, Tokens and Open, it answers health checks and workers' reports, each
// of which has a token of its own. The API, the dashboard and the metrics then answer 401.
type Options struct {
	// BasePath is the path at which clients reach the server, such as "/sluice". Default: the root.
	BasePath string
	// Authorize says who sent a request that has none of Tokens, as a rule from the application's own session.
	// It is called concurrently, and must not read the body. Writes from other sites' pages are refused before it is asked.
	Authorize func(*http.Request) Caller
	// Tokens are taken as bearer headers, and at the dashboard's sign-in page.
	Tokens []Token
	// Open allows everything to each request from this machine that names localhost and shows no proxy. It counts only
	// without Authorize and Tokens. A proxy need not show itself, so never put one before an open server.
	Open bool
	// PublicURL is the address in browsers' address bars. It is needed only over plain HTTP, behind a proxy that rewrites Host.
	PublicURL string
	// Reads is the pool for listings, searches, pages, metrics and changes by a filter. It has the database and the
	// rights of the node's. Default: four connections of the server's own.
	Reads *pgxpool.Pool
}

// A Caller is whoever sent a request. The zero value may do nothing.
type Caller struct {
	// Name is the actor of its acts in sluice.audit. Default: the database's role.
	Name   string
	Scopes []Scope
	// Confinement narrows what its scopes reach.
	Confinement Confinement
}

// A Token is a secret that makes its bearer a [Caller].
type Token struct {
	// Name is the actor of its acts in sluice.audit. Default: token-1, token-2 and so on.
	Name   string
	Secret string
	Scopes []Scope
	// Confinement narrows what its scopes reach.
	Confinement Confinement
}

// AdminTokens returns a token with the scope [Admin] for each secret in a list that commas part, such as
// the value of SLUICE_HTTP_TOKENS. An empty list gives none.
func AdminTokens(secrets string) []Token {
	var tokens []Token
	for secret := range strings.SplitSeq(secrets, ",") {
		if strings.TrimSpace(secret) != "" {
			tokens = append(tokens, Token{Secret: secret, Scopes: []Scope{Admin}})
		}
	}
	return tokens
}

// A Confinement narrows a caller. A nil list allows all. One that is empty but not nil, or has an
// empty name, is taken for a look-up that found nothing: its caller may do nothing, and its token is an error.
type Confinement struct {
	// Capabilities are those that it may claim, as a pull worker.
	Capabilities []string
	// Tenants are those whose jobs, groups and schedules it reaches, under every scope. Another tenant's job is 404.
	// What is about all tenants, such as the dashboard, the workers and the metrics, is refused to it.
	Tenants []string
	// Workers are the names that it may claim under.
	Workers []string
}

func (c Confinement) blank() bool {
	return slices.ContainsFunc([][]string{c.Capabilities, c.Tenants, c.Workers}, func(names []string) bool {
		return names != nil && len(names) == 0 || slices.Contains(names, "")
	})
}

// A Scope is a kind of request that a caller may make. It reaches every tenant, unless a [Confinement] narrows it.
type Scope string

const (
	// Read is looking: the dashboard's pages, the API's listings, and the metrics.
	Read Scope = "read"
	// Enqueue is adding jobs and sending signals through the API.
	Enqueue Scope = "enqueue"
	// Work is claiming attempts, as a pull worker does.
	Work Scope = "work"
	// Admin is all of these, and every other change.
	Admin Scope = "admin"
)

func (o Options) access() (*auth.Access, error) {
	var tokens []auth.Token
	for i, t := range o.Tokens {
		name, secret := cmp.Or(t.Name, "token-"+strconv.Itoa(i+1)), strings.TrimSpace(t.Secret)
		switch {
		case secret == "":
			return nil, fmt.Errorf("token %q has no secret: give it a long random one, or leave it out", name)
		case slices.ContainsFunc(tokens, func(earlier auth.Token) bool { return earlier.Token == secret }):
			return nil, fmt.Errorf("token %q has the secret of an earlier one: keep one", name)
		case len(t.Scopes) == 0 || slices.ContainsFunc(t.Scopes, Scope.unknown):
			return nil, fmt.Errorf("token %q has the scopes %q: list some of read, enqueue, work and admin", name, t.Scopes)
		case t.Confinement.blank():
			return nil, fmt.Errorf("token %q is confined to an empty list or name: list at least one name, or leave the list nil to allow all", name)
		}
		tokens = append(tokens, auth.Token{Name: name, Token: secret, Scopes: internal(t.Scopes), Confinement: auth.Confinement(t.Confinement)})
	}
	switch {
	case o.Authorize == nil && tokens == nil && o.Open:
		return auth.NewOpen(), nil
	case o.Authorize == nil:
		return auth.New(tokens, nil), nil
	}
	return auth.New(tokens, func(r *http.Request) auth.Caller {
		caller := o.Authorize(r)
		if caller.Confinement.blank() {
			return auth.Caller{}
		}
		return auth.Caller{Name: caller.Name, Scopes: internal(caller.Scopes), Confinement: auth.Confinement(caller.Confinement)}
	}), nil
}

func (s Scope) unknown() bool { return !slices.Contains([]Scope{Read, Enqueue, Work, Admin}, s) }

func internal(scopes []Scope) []auth.Scope {
	converted := make([]auth.Scope, len(scopes))
	for i, scope := range scopes {
		converted[i] = auth.Scope(scope)
	}
	return converted
}
