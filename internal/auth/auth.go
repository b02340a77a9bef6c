// Package auth decides what the bearer of a token may do.
package auth

import (
	"crypto/sha256"
	"crypto/subtle"
	"slices"

	"github.com/sluice/sluice/internal/config"
)

// A Scope is a kind of request that a token may make.
type Scope string

// The scopes. Admin implies the other two, and neither of those implies anything.
const (
	Read    Scope = "read"
	Enqueue Scope = "enqueue"
	Admin   Scope = "admin"
)

// Tokens keeps digests of the configured tokens. It is safe for concurrent use.
type Tokens struct{ grants []grant }

type grant struct {
	digest [sha256.Size]byte
	scopes []string
}

// New returns the checker for tokens.
func New(tokens []config.Token) *Tokens {
	t := new(Tokens)
	for _, token := range tokens {
		t.grants = append(t.grants, grant{sha256.Sum256([]byte(token.Token)), token.Scopes})
	}
	return t
}

// Open reports whether no tokens are set, so that everybody may do everything.
func (t *Tokens) Open() bool { return len(t.grants) == 0 }

// Knows reports whether token is one of the configured ones.
func (t *Tokens) Knows(token string) bool { return t.find(token) != nil }

// Allows reports whether the bearer of token may act in scope. It is always true if t is open.
func (t *Tokens) Allows(token string, scope Scope) bool {
	g := t.find(token)
	return t.Open() || g != nil && (slices.Contains(g.scopes, string(scope)) || slices.Contains(g.scopes, string(Admin)))
}

// find compares digests, and all of them, so that its time says nothing of any token's length, text or place.
func (t *Tokens) find(token string) *grant {
	digest := sha256.Sum256([]byte(token))
	match := -1
	for i := range t.grants {
		match = subtle.ConstantTimeSelect(subtle.ConstantTimeCompare(digest[:], t.grants[i].digest[:]), i, match)
	}
	if match < 0 || token == "" {
		return nil
	}
	return &t.grants[match]
}
